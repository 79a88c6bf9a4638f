.load ./gpumap
.bail on
-- A password audit: which accounts' digests are in a breach list, and how often was each seen?
-- For a longer list: gpumap -cmd '.parameter set @rows 4000000' < breached-passwords.sql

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

-- The job. A plain join would stay with SQLite, so IN first cuts the list down to what matters.
.timer on
CREATE TEMP TABLE exposed AS
WITH seen AS MATERIALIZED (SELECT * FROM breached WHERE sha1 IN (SELECT sha1 FROM accounts))
SELECT name, times FROM accounts JOIN seen USING (sha1);
.timer off

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS SELECT name, times FROM accounts JOIN breached USING (sha1);
.timer off

SELECT count(*) || ' accounts are exposed' FROM exposed;
SELECT name || ': seen ' || times || ' times' FROM exposed ORDER BY times DESC LIMIT 3;

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM exposed) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM exposed);
