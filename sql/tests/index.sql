-- An index over a table, through each way of asking.
.load ./gpumap
.nullvalue NULL
CREATE TABLE users(id INTEGER, name TEXT);
INSERT INTO users VALUES (7, 'Ada'), (42, 'Bob'), (7, 'Ada again'), (NULL, 'nobody'), (-3, 'Cy');
CREATE TABLE events(user_id);
INSERT INTO events VALUES (42), (8), (NULL), ('007'), (42.0);
CREATE VIRTUAL TABLE temp.known USING gpumap(id, name, content='users');

SELECT gpumap_count('known', 'events', 'user_id'), hex(gpumap_mask('known', 'events', 'user_id'));
-- => 3|0100000101
SELECT * FROM gpumap_semi('known', 'events', 'user_id');
-- => 1|42
-- => 4|007
-- => 5|42.0
SELECT * FROM gpumap_anti('known', 'events', 'user_id');
-- => 2|8
-- => 3|NULL
SELECT * FROM gpumap_find('known', '[7, 8]');
-- => 1|7|1|Ada|2
-- => 2|8|NULL|NULL|0
SELECT * FROM gpumap_join('known', 'events', 'user_id') WHERE probe_rowid = 4;
-- => 4|007|1|Ada
-- => 4|007|3|Ada again
SELECT gpumap_all('known', '[7, 42]'), gpumap_any('known', '[1, -3]'), gpumap_none('known', '[1]');
-- => 1|1|1
SELECT gpumap_equal('known', '[7, 42]'), gpumap_equal('known', '[7, 42, -3, null, 7]');
-- => 0|1
SELECT gpumap_contains('known', 7), gpumap_contains('known', 8), gpumap_contains('known', NULL);
-- => 1|0|0
SELECT name FROM known WHERE id MATCH '[42, 42, -3]' ORDER BY id;
-- => Cy
-- => Bob
SELECT gpumap_arg1, gpumap_arg2 FROM gpumap_semi('known', '[7]');
-- => known|[7]

-- Without a payload, value is NULL.
CREATE VIRTUAL TABLE temp.names USING gpumap(name COLLATE NOCASE, content='users');
SELECT * FROM gpumap_find('names', '["BOB"]');
-- => 1|BOB|2|NULL|1

-- The source is left as it was.
SELECT group_concat(name) FROM main.sqlite_schema;
-- => users,events
SELECT schema, rows, keys, builds FROM gpumap_stats WHERE name = 'known';
-- => temp|5|3|1
SELECT gpumap_version() GLOB '[0-9]*.[0-9]*';
-- => 1
