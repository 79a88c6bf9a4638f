.load ./gpumap
.bail on
-- A CSV checked against an id table: which of its rows name a customer who does not exist?
-- For more rows: sqlite3 -cmd '.parameter set @rows 4000000' < csv-check.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-customers.db' AS shop;
DROP TABLE IF EXISTS shop.customers;
DROP TABLE IF EXISTS shop.sheet;
CREATE TABLE shop.customers(id INTEGER PRIMARY KEY);
INSERT INTO customers SELECT value FROM size, generate_series(1, n) WHERE value % 100 <> 0;
.headers on
.mode csv
.once example-orders.csv
SELECT 'A' || value AS "order", value * 2654435761 % n + 1 AS customer_id, 'Oslo, NO' AS city
FROM size, generate_series(1, n);
.headers off
.mode list

-- Read the file. For semicolons, put `.mode csv` and `.separator ;` first and leave out --csv.
-- For title rows above the header, add --skip and their number.
.import --csv --schema shop example-orders.csv sheet

-- Stop at what would make present ids look missing.
CREATE TEMP TABLE problems(problem TEXT);
CREATE TEMP TABLE stop(problems CONSTRAINT "mend the file as said above" CHECK (problems = 0));
INSERT INTO problems
SELECT printf('No column is named customer_id: the header was read as [%s]. The file must be '
    || 'UTF-8 with commas, and have exactly that name on its first line.', group_concat(name, '] ['))
FROM pragma_table_info('sheet') GROUP BY NULL HAVING NOT max(name = 'customer_id' COLLATE NOCASE);
INSERT INTO problems
SELECT 'No rows were read below the header. Lines must end in LF or CRLF, not in CR alone.'
WHERE NOT EXISTS (SELECT 1 FROM sheet);
SELECT problem FROM problems;
INSERT INTO stop SELECT count(*) FROM problems;
-- Spreadsheets save long ids as 1.23457E+11, which has lost digits, or as 1,234.
INSERT INTO problems
SELECT printf('Row %d below the header has the id %Q. Ids must be plain digits: format the column '
    || 'as text, and remove totals and notes.', rowid, customer_id)
FROM sheet WHERE trim(customer_id) NOT REGEXP '^(\d+(\.0+)?)?$' LIMIT 5;
SELECT problem FROM problems;
INSERT INTO stop SELECT count(*) FROM problems;

-- The job. The imported ids are text, and match the integers as they would in a join.
CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='shop.customers');
.timer on
CREATE TEMP TABLE missing AS
SELECT probe_rowid AS row, key AS id FROM gpumap_anti('known', 'sheet', 'customer_id');

-- The same in plain SQL.
CREATE TEMP TABLE plain AS
SELECT rowid, customer_id FROM sheet
WHERE NOT EXISTS (SELECT 1 FROM customers WHERE id = customer_id);
.timer off

SELECT count(*) || ' rows have an unknown customer' FROM missing WHERE trim(id) <> '';
SELECT 'row ' || row || ': ' || trim(id) FROM missing WHERE trim(id) <> '' LIMIT 3;
SELECT count(*) || ' more are blank or have no id, the first being row ' || min(row)
FROM missing WHERE trim(coalesce(id, '')) = '' GROUP BY NULL;
SELECT 'gpumap notes: ' || last_note FROM gpumap_stats WHERE name = 'known' AND last_note <> '';

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with plain SQL" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM missing) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM missing);
