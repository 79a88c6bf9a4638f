.load ./gpumap
.bail on
-- A CSV checked against an id table: which of its rows name a customer who does not exist?
-- For more rows: gpumap -cmd '.parameter set @rows 4000000' < csv-check.sql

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
SELECT CASE
    WHEN instr(header, char(13)) THEN
        'The lines end in CR alone. Save the file with LF or CRLF.'
    WHEN NOT has_id THEN
        printf('No column is named customer_id: the header was read as [%s]. If semicolons or '
            || 'tabs part the columns, set .mode csv and .separator, and leave out --csv. If that '
            || 'is a title above the header, add --skip and the number of such rows. The file '
            || 'must be UTF-8, with no spaces around the name.', header)
    ELSE 'The file has a header and no rows.' END
FROM (SELECT group_concat(name, '] [') AS header, max(name = 'customer_id' COLLATE NOCASE) AS has_id
      FROM pragma_table_info('sheet'))
WHERE NOT has_id OR NOT EXISTS (SELECT 1 FROM sheet);
SELECT problem FROM problems;
INSERT INTO stop SELECT count(*) FROM problems;
-- Spreadsheets save long ids as 1.23457E+11, which has lost digits, or as 1,234.
INSERT INTO problems
SELECT printf('Row %d below the header has the id %Q. Ids must be plain digits: format the column '
    || 'as text, and remove totals and notes.', rowid, customer_id)
FROM sheet WHERE trim(customer_id) NOT REGEXP '^(\d+(\.0+)?)?$' LIMIT 5;
SELECT problem FROM problems;
INSERT INTO stop SELECT count(*) FROM problems;

-- The job. The imported ids are text, and SQL compares them with the integers as numbers.
.timer on
CREATE TEMP TABLE missing AS
SELECT rowid AS row, customer_id AS id FROM sheet
WHERE NOT EXISTS (SELECT 1 FROM customers WHERE id = customer_id);
.timer off

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS
SELECT rowid, customer_id FROM sheet
WHERE NOT EXISTS (SELECT 1 FROM customers WHERE id = customer_id);
.timer off

SELECT count(*) || ' rows have an unknown customer' FROM missing WHERE trim(id) <> '';
SELECT 'row ' || row || ': ' || trim(id) FROM missing WHERE trim(id) <> '' LIMIT 3;
SELECT count(*) || ' more are blank or have no id, the first being row ' || min(row)
FROM missing WHERE trim(coalesce(id, '')) = '' GROUP BY NULL;

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM missing) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM missing);
