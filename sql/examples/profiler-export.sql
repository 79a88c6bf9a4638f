.load ./gpumap
.bail on
-- Find where a GPU's time went, in a profiler's export that has no index.
-- For more launches: gpumap -cmd '.parameter set @rows 4000000' < profiler-export.sql

-- Sample data. A thread's id has its process's in the upper bits.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-profile.db' AS profile;
DROP TABLE IF EXISTS profile.strings;
DROP TABLE IF EXISTS profile.calls;
DROP TABLE IF EXISTS profile.kernels;
CREATE TABLE profile.strings(id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE profile.calls(start INTEGER, end INTEGER, thread INTEGER, correlation INTEGER);
CREATE TABLE profile.kernels(
    start INTEGER, end INTEGER, process INTEGER, correlation INTEGER, name INTEGER);
INSERT INTO strings SELECT value, 'kernel_' || value FROM generate_series(0, 299);
INSERT INTO calls
SELECT value * 9000, value * 9000 + 700, (value % 4 << 24) + value % 3, value / 4
FROM size, generate_series(1, n);
INSERT INTO kernels
SELECT value * 9000 + 900 + value % 77, value * 9000 + 1000 + value * value % 7001,
       value % 4 << 24, value / 4, value * value % 307 % 300
FROM size, generate_series(1, n);

-- The job: the kernels that took longest, and how long each waited after its launch.
CREATE TEMP VIEW longest AS
SELECT s.value AS name, count(*) AS launches, sum(k.end - k.start) AS ns,
       max(k.start - c.end) AS longest_wait
FROM kernels k
JOIN calls c ON c.correlation = k.correlation AND c.thread & ~0xFFFFFF = k.process
LEFT JOIN strings s ON s.id = k.name
GROUP BY 1 ORDER BY ns DESC, 1 LIMIT 5;
.timer on
CREATE TEMP TABLE answer AS SELECT * FROM longest;
.timer off
SELECT * FROM answer;

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS SELECT * FROM longest;
.timer off

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM answer) = 5
   AND NOT EXISTS (SELECT rowid, * FROM plain EXCEPT SELECT rowid, * FROM answer);
