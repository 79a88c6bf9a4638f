.load ./gpumap
.bail on
-- A password audit: which accounts' digests are in a breach list, and how often was each seen?
-- For a longer list: sqlite3 -cmd '.parameter set @rows 4000000' < breached-passwords.sql

-- Sample data. Such lists come sorted and unindexed.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-audit.db' AS audit;
DROP TABLE IF EXISTS audit.breached;
DROP TABLE IF EXISTS audit.accounts;
CREATE TABLE audit.breached(sha1 TEXT, times INTEGER);
CREATE TABLE audit.accounts(name TEXT, sha1 TEXT);
INSERT INTO breached
SELECT substr(hex(sha3(value)), 1, 40), n / value FROM size, generate_series(1, n) ORDER BY 1;
INSERT INTO accounts
SELECT 'user' || value, substr(hex(sha3(value * 50)), 1, 40) FROM size, generate_series(1, n / 10);

-- Before building a large map, measure a small one of the same keys.
CREATE TEMP TABLE sample AS SELECT sha1 FROM breached LIMIT 100000;
CREATE VIRTUAL TABLE temp.trial USING gpumap(sha1, content='sample');
SELECT gpumap_load('trial') || ' digests in the sample';
SELECT printf('a map of 850 million would hold about %.0f GB', 850e6 * bytes / keys / 1e9)
FROM gpumap_stats WHERE name = 'trial';
DROP TABLE trial;

-- The job. `times` stays in the table, and is read only for the matches.
CREATE VIRTUAL TABLE temp.seen USING gpumap(sha1, times, content='audit.breached');
.timer on
CREATE TEMP TABLE exposed AS
SELECT a.name, j.value AS times
FROM gpumap_join('seen', 'accounts', 'sha1') j JOIN accounts a ON a.rowid = j.probe_rowid;

-- The same in plain SQL.
CREATE TEMP TABLE plain AS SELECT name, times FROM accounts JOIN breached USING (sha1);
.timer off

SELECT count(*) || ' accounts are exposed' FROM exposed;
SELECT name || ': seen ' || times || ' times' FROM exposed ORDER BY times DESC LIMIT 3;

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with plain SQL" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM exposed) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM exposed);
