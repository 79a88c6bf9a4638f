.load ./gpumap
.bail on
-- Two snapshots of a table, in two files: which rows were added, removed or changed?
-- For more rows: gpumap -cmd '.parameter set @rows 4000000' < snapshot-diff.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-old.db' AS old;
ATTACH 'example-new.db' AS new;
DROP TABLE IF EXISTS old.stock;
DROP TABLE IF EXISTS new.stock;
CREATE TABLE old.stock(sku INTEGER, price INTEGER, shelf TEXT);
CREATE TABLE new.stock(sku INTEGER, price INTEGER, shelf TEXT);
INSERT INTO old.stock
SELECT value * 2654435761 % 4294967296, value % 9000, nullif('S' || (value % 70), 'S0')
FROM size, generate_series(1, n);
INSERT INTO new.stock SELECT sku, price + (rowid % 300 = 0), shelf FROM old.stock WHERE rowid % 700;
INSERT INTO new.stock VALUES (-1, 100, 'S1');

-- The job. EXCEPT compares whole rows, and takes two NULLs as equal.
.timer on
CREATE TEMP TABLE gained AS SELECT * FROM new.stock EXCEPT SELECT * FROM old.stock;
CREATE TEMP TABLE lost AS SELECT * FROM old.stock EXCEPT SELECT * FROM new.stock;
.timer off

SELECT count(*) || ' added' FROM gained WHERE sku NOT IN (SELECT sku FROM lost);
SELECT count(*) || ' removed' FROM lost WHERE sku NOT IN (SELECT sku FROM gained);
SELECT count(*) || ' changed' FROM gained JOIN lost USING (sku);

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain_gained AS SELECT * FROM new.stock EXCEPT SELECT * FROM old.stock;
CREATE TEMP TABLE plain_lost AS SELECT * FROM old.stock EXCEPT SELECT * FROM new.stock;
.timer off

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM gained) = (SELECT count(*) FROM plain_gained)
   AND (SELECT count(*) FROM lost) = (SELECT count(*) FROM plain_lost)
   AND NOT EXISTS (SELECT * FROM plain_gained EXCEPT SELECT * FROM gained)
   AND NOT EXISTS (SELECT * FROM plain_lost EXCEPT SELECT * FROM lost);
