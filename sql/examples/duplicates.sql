.load ./gpumap
.bail on
-- De-duplication: keep the first row for each address, whatever its letter case.
-- For more rows: gpumap -cmd '.parameter set @rows 4000000' < duplicates.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-contacts.db' AS crm;
DROP TABLE IF EXISTS crm.contacts;
DROP TABLE IF EXISTS crm.plain;
CREATE TABLE crm.contacts(email TEXT, source TEXT);
INSERT INTO contacts
SELECT printf('user%d@example.org', value * 2654435761 % 4294967296), 'shop'
FROM size, generate_series(1, n);
INSERT INTO contacts SELECT upper(email), 'fair' FROM contacts WHERE rowid % 100 = 0;
INSERT INTO contacts VALUES (NULL, 'shop'), (NULL, 'fair');
CREATE TABLE crm.plain AS SELECT * FROM contacts;

-- The job. gpumap_find gives each row the lowest rowid that has its key. Rows with no key stay.
CREATE VIRTUAL TABLE temp.emails USING gpumap(email COLLATE NOCASE, content='crm.contacts');
.timer on
DELETE FROM contacts WHERE rowid IN (
    SELECT probe_rowid FROM gpumap_find('emails', 'contacts', 'email') WHERE map_rowid < probe_rowid);
.timer off
SELECT changes() || ' duplicates deleted';

-- The same by SQLite alone. Its time is in the GROUP BY, which rewriting would leave to it.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
DELETE FROM plain WHERE email NOT NULL
    AND rowid NOT IN (SELECT min(rowid) FROM plain GROUP BY email COLLATE NOCASE);
.timer off

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM contacts) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT rowid, * FROM plain EXCEPT SELECT rowid, * FROM contacts);
