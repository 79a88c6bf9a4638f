-- .import makes TEXT columns. Their digits match an integer map, and are still read from pages.
.open import.db
.load ./gpumap
CREATE TABLE users(id INTEGER PRIMARY KEY);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000)
INSERT INTO users SELECT i * 3 FROM n;
CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='users');

.headers on
.once wanted.csv
SELECT printf('%06d', id / 3) AS id FROM users;
.headers off
.import --csv wanted.csv wanted

SELECT gpumap_count('known', 'wanted', 'id'), count(*) FROM wanted WHERE id IN (SELECT id FROM users);
-- => 1666|1666
SELECT last_reader, last_rows FROM gpumap_stats WHERE name = 'known';
-- => pages|5000

-- As text, 3 is not '000003'; as a copy in an INTEGER column, it is.
CREATE VIRTUAL TABLE temp.as_text USING gpumap(id, content='wanted');
CREATE VIRTUAL TABLE temp.as_integer USING gpumap(id INTEGER, content='wanted');
SELECT gpumap_contains('as_text', 3), gpumap_contains('as_integer', 3);
-- => 0|1
