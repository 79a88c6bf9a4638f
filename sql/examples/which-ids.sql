.load ./gpumap
.bail on
-- "Which of these ids do I have?" A program binds all its ids as one JSON array, and gets back a
-- BLOB with a byte for each: 1 if the table has it.
-- For more items: gpumap -cmd '.parameter set @rows 4000000' < which-ids.sql

-- Sample data.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-items.db' AS store;
DROP TABLE IF EXISTS store.items;
CREATE TABLE store.items(id INTEGER PRIMARY KEY, title TEXT);
INSERT INTO items SELECT value * 3, 'item ' || value FROM size, generate_series(1, n);
CREATE TEMP VIEW wanted AS
SELECT value * 2654435761 % (n * 3) AS id FROM size, generate_series(1, n / 4);
.parameter set @ids "(SELECT json_group_array(id) FROM wanted)"

-- The job.
CREATE VIRTUAL TABLE temp.have USING gpumap(id, content='store.items');
.timer on
CREATE TEMP TABLE answer AS SELECT gpumap_mask('have', @ids) AS mask;
.timer off

-- The same by SQLite alone, with the mask in hex.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS
SELECT group_concat(iif(value IN (SELECT id FROM items), '01', '00'), '') AS mask
FROM json_each(@ids);
.timer off

SELECT 'the mask has ' || length(mask) || ' bytes and starts ' || hex(substr(mask, 1, 8))
FROM answer;
SELECT gpumap_count('have', @ids) || ' of the ids are present';
-- For the missing ids themselves:
SELECT 'id ' || key || ', at position ' || probe_rowid || ', is missing'
FROM gpumap_anti('have', @ids) LIMIT 3;

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict SELECT hex(answer.mask) = plain.mask FROM answer, plain;
