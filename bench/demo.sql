-- One question, answered by plain SQLite and by gpumap: how many events have a known user?
-- `make demo` runs this in a new database file, in the folder that holds gpumap.so.
.load ./gpumap

.print Making 3,000,000 users and 3,000,000 events ...
.output /dev/null
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1000000;
PRAGMA mmap_size = 1000000000;
CREATE TABLE users(id INTEGER PRIMARY KEY);
CREATE TABLE events(user_id INTEGER, amount INTEGER);
-- Ids are scattered over 40 bits. Events draw at random on twice as many, so about half match.
INSERT INTO users SELECT value * 360000 + value * value % 180000 FROM generate_series(1, 3000000);
WITH draws(n) AS MATERIALIZED (SELECT abs(random() % 6000000) FROM generate_series(1, 3000000))
INSERT INTO events SELECT n * 180000 + (n / 2) * (n / 2) % 180000, n % 1000 FROM draws;
PRAGMA journal_mode = DELETE;
.output

CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='users');

-- The clock stands still within a statement, so a second one notes when each answer came.
CREATE TEMP VIEW clock AS SELECT julianday('now') * 86400000;
CREATE TEMP TABLE laps(who, answer, ended);
CREATE TEMP VIEW results AS
SELECT rowid AS lap, who, answer, round(ended - lag(ended) OVER (ORDER BY rowid)) AS ms FROM laps;

.print
.print "SQLite: SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM users)"
.print "gpumap: SELECT gpumap_count('known', 'events', 'user_id')"
INSERT INTO laps(rowid, ended) SELECT 0, * FROM clock;

INSERT INTO laps(who, answer)
SELECT 'SQLite', count(*) FROM events WHERE user_id IN (SELECT id FROM users);
UPDATE laps SET ended = (SELECT * FROM clock) WHERE ended IS NULL;

INSERT INTO laps(who, answer)
SELECT 'gpumap, building its map', gpumap_count('known', 'events', 'user_id');
UPDATE laps SET ended = (SELECT * FROM clock) WHERE ended IS NULL;

INSERT INTO laps(who, answer)
SELECT 'gpumap, map built', gpumap_count('known', 'events', 'user_id');
UPDATE laps SET ended = (SELECT * FROM clock) WHERE ended IS NULL;

.print
SELECT printf('%-26s %,9d rows %,7d ms', who, answer, ms) || iif(lap = 1, '',
    printf('   %.0f times as fast', (SELECT ms FROM results WHERE lap = 1) / max(ms, 1)))
FROM results WHERE lap > 0;

.print
SELECT printf('Device: %s (%s)', device, d.name)
FROM gpumap_stats JOIN gpumap_devices d USING (device);
SELECT 'The GPU was not used: ' || iif(usable, 'so little work does not repay its start-up.', note)
FROM gpumap_devices WHERE device = 'gpu' AND device NOT IN (SELECT device FROM gpumap_stats);

CREATE TEMP TABLE verdict(answers CONSTRAINT "the answers agree" CHECK (answers = 1));
INSERT INTO verdict SELECT count(DISTINCT answer) FROM results;
