.load ./gpumap
.bail on
-- A crawler's seen set: a stored table in WAL mode, with small commits between the lookups.
-- For more URLs: gpumap -cmd '.parameter set @rows 4000000' < crawler.sql

-- Sample data: the URLs seen so far, in a gpumap table and in an ordinary one.
CREATE TEMP TABLE size AS SELECT coalesce(@rows, 20000) AS n;
ATTACH 'example-crawl.db' AS crawl;
PRAGMA crawl.journal_mode = WAL;
PRAGMA crawl.synchronous = NORMAL;
DROP TABLE IF EXISTS crawl.seen;
DROP TABLE IF EXISTS crawl.plain_seen;
CREATE VIRTUAL TABLE crawl.seen USING gpumap(url TEXT);
CREATE TABLE crawl.plain_seen(url TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO plain_seen
SELECT printf('https://site%d.example/page/%d', value % 1000, value)
FROM size, generate_series(1, n);
INSERT INTO seen SELECT url FROM plain_seen;
-- Three rounds of fetched pages. Their links repeat, and most are to pages already seen.
CREATE TEMP TABLE links AS
SELECT round, printf('https://site%d.example/page/%d', page % 1000, page) AS url
FROM (SELECT value % 3 + 1 AS round, value / 2 * 2654435761 % (n + n / 10) AS page
      FROM size, generate_series(1, n / 10));
CREATE TEMP TABLE queue(round INTEGER, url TEXT);

-- A crawler runs for long, so build the map at the start. Otherwise gpumap looks keys up in the
-- table's b-tree until that has cost as much as a build.
SELECT gpumap_load('seen') || ' URLs seen so far';

-- The job: queue each round's new links, then mark them as seen. Writes patch the map.
.timer on
INSERT INTO queue SELECT DISTINCT 1, key
FROM gpumap_anti('seen', (SELECT gpumap_keys(url) FROM links WHERE round = 1));
INSERT OR IGNORE INTO seen SELECT url FROM queue WHERE round = 1;

INSERT INTO queue SELECT DISTINCT 2, key
FROM gpumap_anti('seen', (SELECT gpumap_keys(url) FROM links WHERE round = 2));
INSERT OR IGNORE INTO seen SELECT url FROM queue WHERE round = 2;

INSERT INTO queue SELECT DISTINCT 3, key
FROM gpumap_anti('seen', (SELECT gpumap_keys(url) FROM links WHERE round = 3));
INSERT OR IGNORE INTO seen SELECT url FROM queue WHERE round = 3;
.timer off

-- The same by SQLite alone: a new link is queued in the first round that has it.
SELECT 'rewriting: ' || gpumap_config('rewrite', 'never');
.timer on
CREATE TEMP TABLE plain AS
SELECT min(round), url FROM links WHERE url NOT IN plain_seen GROUP BY url;
INSERT OR IGNORE INTO plain_seen SELECT url FROM links;
.timer off

-- For one URL at a time, changes() says whether it was new.
INSERT OR IGNORE INTO seen VALUES ('https://site1.example/page/1');
SELECT iif(changes(), 'new', 'seen before');
SELECT count(*) || ' links queued' FROM queue;
SELECT 'builds of the map: ' || builds FROM gpumap_stats WHERE name = 'seen';

CREATE TEMP TABLE verdict(same CONSTRAINT "gpumap agrees with SQLite" CHECK (same IS 1));
INSERT INTO verdict
SELECT (SELECT count(*) FROM queue) = (SELECT count(*) FROM plain)
   AND NOT EXISTS (SELECT * FROM plain EXCEPT SELECT * FROM queue)
   AND (SELECT count(*) FROM seen) = (SELECT count(*) FROM plain_seen)
   AND NOT EXISTS (SELECT url FROM plain_seen EXCEPT SELECT url FROM seen);
