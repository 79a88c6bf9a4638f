.load ./gpumap
.bail on
-- Known-file filtering: which files on a disk are missing from a reference list of digests?
-- The list is read-only and unindexed, repeats its digests, and spells them in upper case.
-- For a longer list: gpumap -cmd '.parameter set @rows 4000000' < known-files.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-reference.db' AS reference;
DROP TABLE IF EXISTS reference.files;
CREATE TABLE reference.files(sha1 TEXT, name TEXT);
INSERT INTO files
SELECT substr(hex(sha3(value % (n / 6))), 1, 40), 'file' || value FROM size, generate_series(1, n);
DETACH reference;
ATTACH 'example-disk.db' AS disk;
DROP TABLE IF EXISTS disk.found;
CREATE TABLE disk.found(path TEXT, sha1 TEXT);
INSERT INTO found
SELECT '/data/' || value, lower(substr(hex(sha3(value * 13)), 1, 40))
FROM size, generate_series(1, n / 40);

-- The job. Nothing is written to the list, and NOCASE joins the two spellings.
ATTACH 'file:example-reference.db?mode=ro' AS reference;
.timer on
CREATE TEMP TABLE unknown AS
SELECT path FROM found WHERE sha1 COLLATE NOCASE NOT IN (SELECT sha1 FROM files);
.timer off

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS
SELECT path FROM found WHERE sha1 COLLATE NOCASE NOT IN (SELECT sha1 FROM files);
.timer off

SELECT count(*) || ' unknown files, such as ' || min(path) FROM unknown;

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM unknown) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM unknown);
