-- The main job in small: how many events have a known user?
CREATE TABLE events AS
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
    SELECT i * 7919 AS user_id FROM n;
CREATE TABLE users AS SELECT user_id * 3 AS id FROM events;
CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='users');
SELECT gpumap_version(), gpumap_count('known', 'events', 'user_id'),
    (SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM users))
