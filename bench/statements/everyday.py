"""Everyday statements on applications' files, as people, dashboards and ORMs write them.

harness/store.py and harness/applications.py have the tables. A name starts with its application.
"""

from __future__ import annotations

from datetime import date, timedelta

from harness.applications import DAY_SECONDS, FIRST_SECOND
from harness.store import COUNTRIES, WORDS

from . import Constants, Statement


def constants(run: int) -> Constants:
    """Each changes from run to run, and keeps about as many rows."""
    long_words = [word for word in reversed(WORDS) if len(word) > 4]
    return {
        "word": long_words[run % len(long_words)],
        "country": COUNTRIES[-1 - run % len(COUNTRIES)],
        "sold_since": date(2024, 1, 1) + timedelta(run),
        "posted_since": date(2020, 1, 1) + timedelta(run),
        "logged_since": FIRST_SECOND + 30 * DAY_SECONDS + 3600 * run,
        "nanoseconds": 2000 + 10 * run,
        "bytes": 1024 + 8 * run,
        "few": 3 + run,
        "many": 30 + run,
    }


def statement(name: str, sql: str, *sums: int, writes: str = "") -> Statement:
    return Statement(name, sql, constants if "{" in sql else None, sums, writes=writes)


STORE = [
    statement(
        "store: top artists",
        """SELECT ar.name, SUM(s.price * s.quantity) AS revenue, COUNT(*) AS sales
        FROM artist ar
        JOIN album al ON al.artist = ar.id
        JOIN track t ON t.album = al.id
        JOIN sale s ON s.track = t.id
        WHERE s.status != 'cancelled' AND s.quantity < {many}
        GROUP BY ar.id ORDER BY revenue DESC LIMIT 10""",
        1,
    ),
    statement(
        "store: genres by month",
        """SELECT strftime('%Y-%m', sale.sold_at) AS month, coalesce(track.genre, 'Other') AS genre,
            round(sum(sale.price * sale.quantity), 2) AS revenue,
            count(DISTINCT sale.customer) AS buyers
        FROM sale INNER JOIN track ON track.id = sale.track
        WHERE sale.sold_at >= '{sold_since}'
        GROUP BY 1, 2 ORDER BY 1, 2""",
        2,
    ),
    statement(
        "store: best customers",
        """SELECT customer.id AS customer_id, customer.name AS customer_name,
            customer.email AS customer_email, anon_1.spent AS anon_1_spent
        FROM customer JOIN (
            SELECT sale.customer AS customer, sum(sale.price * sale.quantity) AS spent
            FROM sale WHERE sale.status IN ('paid', 'delivered') AND sale.quantity < {many}
            GROUP BY sale.customer) AS anon_1 ON customer.id = anon_1.customer
        ORDER BY anon_1.spent DESC LIMIT 25 OFFSET 0""",
        3,
    ),
    statement(
        "store: home and abroad",
        """SELECT c.country, count(*) AS sales,
            sum(CASE WHEN ar.country = c.country THEN 1 ELSE 0 END) AS domestic,
            avg(t.seconds) AS seconds
        FROM sale s
        LEFT JOIN customer c ON c.id = s.customer
        LEFT JOIN track t ON t.id = s.track
        LEFT JOIN album al ON al.id = t.album
        LEFT JOIN artist ar ON ar.id = al.artist
        WHERE s.country <> '{country}'
        GROUP BY c.country ORDER BY sales DESC""",
    ),
    statement(
        "store: top three of each genre",
        """WITH sold AS (
            SELECT t.genre, t.name, sum(s.quantity) AS copies
            FROM track t JOIN sale s ON s.track = t.id
            WHERE s.quantity < {many} GROUP BY t.id),
        ranked AS (
            SELECT *, rank() OVER (PARTITION BY genre ORDER BY copies DESC) AS place FROM sold)
        SELECT genre, place, name, copies FROM ranked WHERE place <= 3 ORDER BY genre, place""",
    ),
    statement(
        "store: cohorts",
        """WITH firsts AS (SELECT customer, min(day) AS first_day FROM billed GROUP BY customer)
        SELECT substr(f.first_day, 1, 7) AS cohort, substr(b.day, 1, 4) AS year,
            count(DISTINCT b.customer) AS customers, sum(b.amount) AS revenue
        FROM billed b JOIN firsts f USING (customer)
        WHERE b.country <> '{country}'
        GROUP BY cohort, year""",
        3,
    ),
    statement(
        "store: running revenue",
        """SELECT day, sum(amount) AS revenue, sum(sum(amount)) OVER (ORDER BY day) AS so_far
        FROM billed WHERE day >= '{sold_since}' GROUP BY day""",
        1,
        2,
    ),
    statement(
        "store: lapsed customers",
        """SELECT c.name, c.email, max(s.sold_at) AS last_seen, count(s.id) AS purchases
        FROM customer c, sale s
        WHERE s.customer = c.id
        GROUP BY c.id, c.name, c.email
        HAVING max(s.sold_at) < date('{sold_since}', '+1 year') AND count(s.id) > 1
        ORDER BY purchases DESC, last_seen LIMIT 100""",
    ),
    statement(
        "store: albums that never sold",
        """SELECT al.year, count(*) AS albums FROM album al
        WHERE NOT EXISTS (
            SELECT 1 FROM track t JOIN sale s ON s.track = t.id
            WHERE t.album = al.id AND s.sold_at >= '{sold_since}' AND s.channel = 'kiosk')
        GROUP BY al.year ORDER BY al.year DESC""",
    ),
    statement(
        "store: facet over a join",
        """select genre as value, count(*) as count from (
            select sale.id, sale.sold_at, sale.channel, sale.price, track.name, track.genre
            from sale join track on sale.track = track.id where sale.country != '{country}'
        ) where genre is not null group by genre order by count desc, value limit 31""",
    ),
    statement(
        "store: count of a search",
        """select count(*) from (
            select sale.*, customer.email from sale
            left join customer on customer.id = sale.customer
            where sale.note like '%{word}%' or customer.name like '%mor%')""",
    ),
]

FORUM = [
    statement(
        "forum: top posters",
        """SELECT "forum_user"."id", "forum_user"."username", "forum_user"."location",
            COUNT("forum_post"."id") AS "posts", SUM("forum_post"."score") AS "karma"
        FROM "forum_user"
        LEFT OUTER JOIN "forum_post" ON ("forum_user"."id" = "forum_post"."author_id")
        WHERE "forum_user"."is_active"
        GROUP BY "forum_user"."id", "forum_user"."username", "forum_user"."location"
        ORDER BY 4 DESC LIMIT {many}""",
    ),
    statement(
        "forum: a count for each user",
        """SELECT "forum_user"."username",
            COALESCE((SELECT COUNT(U0."id") AS "n" FROM "forum_post" U0
                WHERE (U0."author_id" = ("forum_user"."id") AND U0."score" >= {few})
                GROUP BY U0."author_id"), 0) AS "good_posts"
        FROM "forum_user" ORDER BY 2 DESC, 1 ASC LIMIT 50""",
    ),
    statement(
        "forum: busiest tags",
        """SELECT "forum_tag"."name", COUNT("forum_post"."id") AS "posts",
            COUNT(DISTINCT "forum_post"."author_id") AS "people"
        FROM "forum_tag"
        INNER JOIN "forum_thread_tags" ON ("forum_tag"."id" = "forum_thread_tags"."tag_id")
        INNER JOIN "forum_thread" ON ("forum_thread_tags"."thread_id" = "forum_thread"."id")
        INNER JOIN "forum_post" ON ("forum_thread"."id" = "forum_post"."thread_id")
        WHERE "forum_post"."created_at" >= '{posted_since} 00:00:00'
        GROUP BY "forum_tag"."name" ORDER BY 2 DESC LIMIT 20""",
    ),
    statement(
        "forum: tags used together",
        """SELECT t1.name, t2.name, count(*) AS threads
        FROM forum_thread_tags a
        JOIN forum_thread_tags b ON b.thread_id = a.thread_id AND b.tag_id > a.tag_id
        JOIN forum_tag t1 ON t1.id = a.tag_id
        JOIN forum_tag t2 ON t2.id = b.tag_id
        GROUP BY t1.name, t2.name ORDER BY threads DESC LIMIT {many}""",
    ),
    statement(
        "forum: unanswered threads",
        """SELECT c.name, count(*) AS unanswered
        FROM forum_thread t JOIN forum_category c ON c.id = t.category_id
        WHERE t.created_at >= '{posted_since}' AND NOT EXISTS (
            SELECT 1 FROM forum_post p
            WHERE p.thread_id = t.id AND p.author_id <> t.author_id AND p.score > 10)
        GROUP BY c.id ORDER BY unanswered DESC""",
    ),
    statement(
        "forum: pages of a search",
        """SELECT COUNT(*) FROM (
            SELECT DISTINCT "forum_thread"."id" AS "col1", "forum_thread"."title" AS "col2"
            FROM "forum_thread"
            LEFT OUTER JOIN "forum_post" ON ("forum_thread"."id" = "forum_post"."thread_id")
            WHERE ("forum_thread"."title" LIKE '%{word}%' ESCAPE '\\'
                OR "forum_post"."body" LIKE '%{word}%' ESCAPE '\\')) subquery""",
    ),
    statement(
        "forum: who votes for whom",
        """SELECT voter.username AS voter, author.username AS author, count(*) AS votes,
            count(*) FILTER (WHERE v.value < 0) AS against
        FROM forum_vote v
        JOIN forum_post p ON p.id = v.post_id
        JOIN forum_user voter ON voter.id = v.user_id
        JOIN forum_user author ON author.id = p.author_id
        WHERE voter.id != author.id
        GROUP BY voter.id, author.id HAVING votes > {few} ORDER BY votes DESC LIMIT 50""",
    ),
    statement(
        "forum: best post of each thread",
        """SELECT u.username, count(*) AS wins
        FROM (
            SELECT author_id,
                ROW_NUMBER() OVER (PARTITION BY thread_id ORDER BY score DESC) AS rn
            FROM forum_post WHERE created_at >= '{posted_since}') best
        JOIN forum_user u ON u.id = best.author_id
        WHERE rn = 1 GROUP BY u.username ORDER BY wins DESC LIMIT 20""",
    ),
    statement(
        "forum: refresh the counts",
        """UPDATE forum_user SET post_count = (
            SELECT count(*) FROM forum_post
            WHERE forum_post.author_id = forum_user.id AND created_at >= '{posted_since}')""",
        writes="forum_user",
    ),
]

HOME = [
    statement(
        "home: temperature by day",
        """SELECT rooms.name, date(readings.updated_ts, 'unixepoch') AS day,
            avg(CAST(readings.state AS FLOAT)) AS mean, max(CAST(readings.state AS FLOAT)) AS peak
        FROM readings
        JOIN sensors ON sensors.sensor_id = readings.sensor_id
        JOIN rooms ON rooms.room_id = sensors.room_id
        WHERE sensors.entity LIKE 'sensor.%temperature' AND readings.updated_ts > {logged_since}
            AND readings.state NOT IN ('unknown', 'unavailable')
        GROUP BY rooms.name, day ORDER BY day, rooms.name""",
        2,
    ),
    statement(
        "home: what fills the file",
        """SELECT sensors.entity, COUNT(*) AS cnt,
            COUNT(*) * 100 / (SELECT COUNT(*) FROM readings) AS cnt_pct,
            SUM(LENGTH(attributes.document)) AS bytes
        FROM readings
        LEFT JOIN attributes ON readings.attributes_id = attributes.attributes_id
        LEFT JOIN sensors ON readings.sensor_id = sensors.sensor_id
        GROUP BY sensors.entity ORDER BY cnt DESC LIMIT {many}""",
    ),
    statement(
        "home: weak batteries, in JSON",
        """SELECT s.entity, min(json_extract(a.document, '$.battery')) AS battery, count(*) AS n
        FROM readings r JOIN attributes a USING (attributes_id) JOIN sensors s USING (sensor_id)
        WHERE json_extract(a.document, '$.battery') < {many}
        GROUP BY s.entity ORDER BY n DESC LIMIT 20""",
    ),
    statement(
        "home: changes of state",
        """SELECT entity, count(*) AS changes, max(gap) AS longest_silence FROM (
            SELECT s.entity, r.state, lag(r.state) OVER w AS previous,
                r.updated_ts - lag(r.updated_ts) OVER w AS gap
            FROM readings r JOIN sensors s ON s.sensor_id = r.sensor_id
            WHERE r.updated_ts > {logged_since}
            WINDOW w AS (PARTITION BY r.sensor_id ORDER BY r.updated_ts))
        WHERE state IS NOT previous GROUP BY entity ORDER BY changes DESC""",
    ),
    statement(
        "home: roll up the days",
        """INSERT INTO daily (sensor_id, day, samples, low, high)
        SELECT r.sensor_id, date(r.updated_ts, 'unixepoch'), count(*),
            min(CAST(r.state AS REAL)), max(CAST(r.state AS REAL))
        FROM readings r JOIN sensors s ON s.sensor_id = r.sensor_id
        WHERE s.kind NOT IN ('motion', 'door') AND r.state != 'unavailable'
            AND r.updated_ts > {logged_since}
        GROUP BY 1, 2""",
        writes="daily",
    ),
]

DNS = [
    statement(
        "dns: top domains, in a view",
        """SELECT domain, count(domain) FROM lookups
        WHERE status IN (2, 3) AND timestamp >= {logged_since}
        GROUP BY domain ORDER BY count(domain) DESC LIMIT 10""",
    ),
    statement(
        "dns: clients over time",
        """SELECT (timestamp / 21600) * 21600 AS interval, client, count(*) AS total,
            sum(status IN (1, 4, 5)) AS blocked
        FROM lookups WHERE timestamp >= {logged_since} AND domain NOT LIKE 'mail.%'
        GROUP BY interval, client ORDER BY interval""",
    ),
    statement(
        "dns: what each list blocks",
        """SELECT lists.title, count(*) AS hits, count(DISTINCT log.client_id) AS clients
        FROM log, domains, listed, lists
        WHERE domains.id = log.domain_id AND listed.domain = domains.name
            AND lists.id = listed.list_id AND lists.enabled = 1 AND log.timestamp >= {logged_since}
        GROUP BY lists.id ORDER BY hits DESC""",
    ),
    statement(
        "dns: new domains",
        """SELECT d.name, c.hostname, count(*) AS n
        FROM log l
        JOIN domains d ON d.id = l.domain_id
        JOIN clients c ON c.id = l.client_id
        LEFT JOIN (
            SELECT DISTINCT domain_id, 1 AS hit FROM log WHERE timestamp < {logged_since}
        ) seen ON seen.domain_id = l.domain_id
        WHERE l.timestamp >= {logged_since} AND seen.hit IS NULL
        GROUP BY d.name, c.hostname ORDER BY n DESC, d.name LIMIT 50""",
    ),
    statement(
        "dns: facet of a view",
        """select client as value, count(*) as count from (
            select id, timestamp, type, status, reply_time, domain, client from lookups
            where "reply_time" < 0.0{many} and "domain" like '%api%'
        ) where client is not null group by client order by count desc, value limit 31""",
    ),
]

PROFILER = [
    statement(
        "profiler: kernel summary",
        """WITH summary AS (
            SELECT name, sum(duration) AS total, count(*) AS num, avg(duration) AS avg,
                min(duration) AS min, max(duration) AS max
            FROM NamedKernels WHERE duration > {nanoseconds} GROUP BY name)
        SELECT round(total * 100.0 / (SELECT sum(total) FROM summary), 1) AS "Time (%)",
            total AS "Total Time", num AS "Instances", avg, min, max, name
        FROM summary ORDER BY 2 DESC""",
    ),
    statement(
        "profiler: calls by process",
        """SELECT p.name, a.globalTid & 0xFFFFFF AS tid, s.value AS function, count(*) AS calls,
            sum(a.end - a.start) AS total
        FROM ApiCalls AS a
        JOIN Processes AS p ON p.globalPid = a.globalTid & 0xFFFFFFFFFF000000
        LEFT JOIN Strings AS s ON s.id = a.nameId
        WHERE a.end - a.start > {nanoseconds}
        GROUP BY 1, 2, 3 ORDER BY total DESC LIMIT 40""",
    ),
    statement(
        "profiler: launch latency",
        """SELECT k.name, count(*) AS launches, avg(k.start - a.end) AS queued,
            max(k.start - a.start) AS worst
        FROM NamedKernels AS k
        JOIN ApiCalls AS a ON a.correlationId = k.correlationId
            AND k.globalPid = (a.globalTid & 0xFFFFFFFFFF000000)
        WHERE k.duration > {nanoseconds}
        GROUP BY k.name ORDER BY launches DESC LIMIT 20""",
    ),
    statement(
        "profiler: idle gaps",
        """SELECT deviceId, streamId, start, gap FROM (
            SELECT deviceId, streamId, start,
                start - lag(end) OVER (PARTITION BY deviceId, streamId ORDER BY start) AS gap
            FROM Kernels)
        WHERE gap > {nanoseconds} ORDER BY gap DESC LIMIT 50""",
    ),
    statement(
        "profiler: kernels and copies",
        """WITH work AS (
            SELECT deviceId, end - start AS duration, s.value AS name
            FROM Kernels LEFT JOIN Strings s ON s.id = nameId
            UNION ALL
            SELECT deviceId, end - start,
                CASE direction WHEN 1 THEN '[to device]' WHEN 2 THEN '[to host]' ELSE '[peer]' END
            FROM Copies)
        SELECT deviceId, name, count(*), sum(duration) / 1e6 AS ms FROM work
        WHERE duration > {nanoseconds} GROUP BY deviceId, name ORDER BY ms DESC LIMIT 30""",
    ),
    statement(
        "profiler: slow outliers",
        """SELECT k.name, k.start, k.duration, round(k.duration / m.mean, 1) AS times
        FROM NamedKernels k
        JOIN (SELECT nameId, avg(end - start) AS mean FROM Kernels GROUP BY nameId) m USING (nameId)
        WHERE k.duration > {few} * m.mean ORDER BY k.duration DESC, k.start LIMIT 25""",
    ),
]

CATALOGUE = [
    statement(
        "catalogue: known files",
        """SELECT packages.vendor, count(*) AS count_1, sum(files.size) AS sum_1
        FROM files JOIN known ON known.sha1 = files.sha1
        JOIN packages ON packages.id = known.package_id
        WHERE files.size > {bytes} GROUP BY packages.vendor ORDER BY count_1 DESC LIMIT 20""",
    ),
    statement(
        "catalogue: wasted space",
        """SELECT d.path, count(*) AS copies, sum(f.size) AS wasted
        FROM files f
        JOIN (
            SELECT sha1, min(id) AS original FROM files WHERE size > {bytes}
            GROUP BY sha1 HAVING count(*) > 1) dup ON dup.sha1 = f.sha1 AND f.id <> dup.original
        JOIN folders d ON d.id = f.folder_id
        GROUP BY d.path ORDER BY wasted DESC LIMIT 20""",
    ),
    statement(
        "catalogue: record the changes",
        """INSERT INTO changes (file_id, kind, growth)
        SELECT files.id, CASE WHEN scan.name IS NULL THEN 'gone' ELSE 'modified' END AS anon_1,
            coalesce(scan.size, 0) - files.size AS anon_2
        FROM files LEFT OUTER JOIN scan
            ON scan.folder_id = files.folder_id AND scan.name = files.name
        WHERE scan.name IS NULL OR scan.size != files.size OR scan.mtime != files.mtime""",
        writes="changes",
    ),
    statement(
        "catalogue: apply the scan",
        """UPDATE files SET size = scan.size, mtime = scan.mtime, sha1 = NULL
        FROM scan
        WHERE scan.folder_id = files.folder_id AND scan.name = files.name
            AND scan.mtime > files.mtime""",
        writes="files",
    ),
    statement(
        "catalogue: delete orphans",
        """DELETE FROM files
        WHERE files.folder_id NOT IN (SELECT folders.id FROM folders) OR NOT (EXISTS (
            SELECT 1 FROM scan
            WHERE scan.folder_id = files.folder_id AND scan.name = files.name))""",
        writes="files",
    ),
    statement(
        "catalogue: delete duplicates",
        """DELETE FROM files WHERE sha1 IS NOT NULL AND size > {bytes}
            AND id NOT IN (SELECT MIN(id) FROM files GROUP BY sha1)""",
        writes="files",
    ),
    statement(
        "catalogue: list the unknown",
        """CREATE TABLE unknown AS
        SELECT f.id, d.path || '/' || f.name AS path, f.size, f.sha1
        FROM files f JOIN folders d ON d.id = f.folder_id LEFT JOIN known k ON k.sha1 = f.sha1
        WHERE k.sha1 IS NULL AND f.size > {bytes} AND (f.name LIKE '%.so' OR f.name LIKE '%.js')""",
        writes="unknown",
    ),
]

BY_APPLICATION = {
    "store": STORE,
    "forum": FORUM,
    "home": HOME,
    "dns": DNS,
    "profiler": PROFILER,
    "catalogue": CATALOGUE,
}
