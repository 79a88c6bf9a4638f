"""The job that test_drivers.py gives each driver."""

import sqlite3
import sys

report, cleanup = sys.argv[1:]
db = sqlite3.connect("shop.db")
db.set_trace_callback(print)
for least in (10, 500):
    rows = db.execute(report, [least])
    print(rows.description, rows.fetchall())
with db:
    print(db.execute(cleanup).rowcount)
