require 'sqlite3'

report, cleanup = ARGV
db = SQLite3::Database.new('shop.db')
db.trace { |sql| puts sql }
rows = db.prepare(report)
[10, 500].each { |least| p rows.execute(least).to_a, rows.columns, rows.types }
rows.close
db.execute(cleanup)
p db.changes
db.close
