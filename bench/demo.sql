-- The data for bench/demo: users whose ids are scattered over 40 bits, and as many events. Each
-- event draws a user at random, and one in a hundred has an id that is no user's.
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA temp_store = MEMORY;

CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);
CREATE TABLE events(user_id INTEGER, amount INTEGER);

INSERT INTO users
SELECT value * 540000 + value * value % 270000, 'C' || (value % 47) FROM generate_series(1, 1000000);

WITH draws(n, is_orphan) AS MATERIALIZED (
    SELECT abs(random() % 1000000) + 1, value % 100 = 0 FROM generate_series(1, 1000000)
)
INSERT INTO events SELECT n * 540000 + n * n % 270000 + is_orphan, n % 1000 FROM draws;
