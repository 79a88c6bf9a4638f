.load ./gpumap
.bail on
-- Accession to taxon: give each search hit its taxon, in the hits' order, with NULL for a miss.
-- For more accessions: gpumap -cmd '.parameter set @rows 4000000' < taxon-lookup.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-taxa.db' AS taxa;
DROP TABLE IF EXISTS taxa.accessions;
DROP TABLE IF EXISTS taxa.hits;
CREATE TABLE taxa.accessions(accession TEXT PRIMARY KEY, taxid INTEGER) WITHOUT ROWID;
CREATE TABLE taxa.hits(accession TEXT, score REAL);
INSERT INTO accessions
SELECT printf('XP_%09d.1', value), value * 31 % 250000 + 1 FROM size, generate_series(1, n);
INSERT INTO hits
SELECT printf('XP_%09d.1', value * 2654435761 % (n + n / 10)), value % 997 / 10.0
FROM size, generate_series(1, n / 4);

-- The job. The map's second column comes back as `value`.
CREATE VIRTUAL TABLE temp.taxon_of USING gpumap(accession, taxid, content='taxa.accessions');
.timer on
CREATE TEMP TABLE labelled AS
SELECT key AS accession, value AS taxid FROM gpumap_find('taxon_of', 'hits', 'accession');
.timer off

-- The same by SQLite alone.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS
SELECT accession, taxid FROM hits LEFT JOIN accessions USING (accession) ORDER BY hits.rowid;
.timer off

SELECT count(taxid) || ' of ' || count(*) || ' hits have a taxon' FROM labelled;

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM labelled) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT rowid, * FROM plain EXCEPT SELECT rowid, * FROM labelled);
