.load ./gpumap
.bail on
-- Insert only the new rows of a delivery, most of which an unindexed table has already.
-- For more rows: gpumap -cmd '.parameter set @rows 4000000' < insert-new.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-readings.db' AS store;
DROP TABLE IF EXISTS store.delivery;
DROP TABLE IF EXISTS store.readings;
DROP TABLE IF EXISTS store.plain;
CREATE TABLE store.delivery(meter INTEGER NOT NULL, day INTEGER NOT NULL, kwh REAL);
INSERT INTO delivery
SELECT value / 30 * 2654435761 % 4294967296, value % 30, value % 97 / 4.0
FROM size, generate_series(1, n);
CREATE TABLE store.readings AS SELECT * FROM delivery WHERE rowid % 100;
CREATE TABLE store.plain AS SELECT * FROM readings;

-- The job. A new row that is in the delivery twice would be inserted twice.
.timer on
INSERT INTO readings
SELECT d.* FROM delivery d LEFT JOIN readings r USING (meter, day) WHERE r.meter IS NULL;
.timer off
SELECT changes() || ' rows were new';

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
INSERT INTO plain
SELECT d.* FROM delivery d LEFT JOIN plain r USING (meter, day) WHERE r.meter IS NULL;
.timer off

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM readings) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM readings);
