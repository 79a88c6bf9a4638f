-- Stored tables and indexes come back from .dump and from .backup.
.open original.db
.load ./gpumap
CREATE VIRTUAL TABLE seen USING gpumap(url TEXT COLLATE NOCASE, depth INTEGER, capacity=100);
INSERT INTO seen VALUES ('a', 1), ('b', 2), ('it''s', 3);
DELETE FROM seen WHERE url = 'B';
CREATE VIRTUAL TABLE by_depth USING gpumap(depth, url, content='seen');
.backup backup.db
.output dump.txt
.dump
.output

.open restored.db
.output ignored.txt
.dbconfig defensive off
.output
.read dump.txt
.open restored.db
.load ./gpumap
SELECT rowid, * FROM seen ORDER BY url;
-- => 1|a|1
-- => 3|it's|3
INSERT OR IGNORE INTO seen VALUES ('A', 9), ('c', 4);
SELECT gpumap_load('seen'), url FROM by_depth WHERE depth = 4;
-- => 3|c
PRAGMA integrity_check;
-- => ok

.restore backup.db
SELECT gpumap_load('seen'), gpumap_contains('seen', 'c'), gpumap_contains('by_depth', 3);
-- => 2|0|1

-- Without the extension, the file is still sound.
.open original.db
PRAGMA integrity_check;
-- => ok
