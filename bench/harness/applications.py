"""Makes the databases of five more applications: `applications.py FILE NAME ROWS`.

The largest table of each has ROWS rows. As in store.py, a few parents have most of the children,
logs are in the order of their times, and every run makes the same rows. Each file is analysed.
"""

from __future__ import annotations

import json
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from hashlib import sha1

from harness.store import (
    COUNTRIES,
    LARGE_PRIME,
    WORDS,
    below,
    label,
    name,
    or_null,
    random,
    rank,
    word,
)

Row = Sequence[object]

# The home's sensors and the DNS log start at this Unix time, and last for this many days.
FIRST_SECOND, LOGGED_DAYS = 1_735_689_600, 90
DAY_SECONDS = 86_400

SENSOR_KINDS = ("temperature", "power", "humidity", "motion", "battery", "illuminance", "door")
ENDINGS = ("jpg", "py", "h", "js", "png", "txt", "json", "so", "pdf", "tmp", "log", "mp3", "bak")
GPUS = 4


def ids(count: int) -> range:
    return range(1, count + 1)


def popular(count: int) -> int:
    """An id up to `count`. The commonest ones are scattered among the rest."""
    return rank(count) * LARGE_PRIME % count + 1


def sentence(words: int) -> str:
    return " ".join(WORDS[below(len(WORDS))] for _ in range(words))


def fill(db: sqlite3.Connection, table: str, rows: Iterable[Row]) -> None:
    marks = ", ".join("?" for _ in db.execute(f"PRAGMA table_info({table})"))
    db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)


def forum(db: sqlite3.Connection, posts: int) -> None:
    """A forum's dump, with the names and indexes that Django would give it."""
    db.executescript("""
        CREATE TABLE forum_user(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT, username varchar(150) NOT NULL UNIQUE,
            location varchar(60), date_joined datetime NOT NULL, is_active bool NOT NULL,
            post_count integer NOT NULL);
        CREATE TABLE forum_category(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT, name varchar(60) NOT NULL);
        CREATE TABLE forum_tag(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT, name varchar(40) NOT NULL UNIQUE);
        CREATE TABLE forum_thread(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT, title varchar(200) NOT NULL,
            created_at datetime NOT NULL, author_id bigint NOT NULL REFERENCES forum_user,
            category_id bigint NOT NULL REFERENCES forum_category);
        CREATE TABLE forum_thread_tags(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT,
            thread_id bigint NOT NULL REFERENCES forum_thread,
            tag_id bigint NOT NULL REFERENCES forum_tag);
        CREATE TABLE forum_post(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT, body text NOT NULL,
            created_at datetime NOT NULL, score integer NOT NULL,
            author_id bigint REFERENCES forum_user,
            thread_id bigint NOT NULL REFERENCES forum_thread);
        CREATE TABLE forum_vote(
            id integer NOT NULL PRIMARY KEY AUTOINCREMENT, value smallint NOT NULL,
            post_id bigint NOT NULL REFERENCES forum_post,
            user_id bigint NOT NULL REFERENCES forum_user)""")
    users, threads, tags, categories = posts // 10, posts // 5, posts // 500, 40
    sentences = [sentence(2 + rank(30)) for _ in range(5000)]

    def moment(share: float) -> str:
        return (datetime(2018, 1, 1) + timedelta(days=8 * 365 * share)).isoformat(" ")

    def user(key: int) -> Row:
        location = or_null(0.4, label(COUNTRIES))
        return key, f"{word(key)}{key}", location, moment(key / users), random() < 0.9, 0

    def thread(key: int) -> Row:
        return key, sentence(5), moment(key / threads), popular(users), popular(categories)

    def taggings() -> Iterator[Row]:
        for key in ids(threads):
            for tag in sorted({popular(tags) for _ in range(1 + below(4))}):
                yield None, key, tag

    def post(key: int) -> Row:
        """Most answer a recent thread."""
        newest = 1 + (key - 1) * threads // posts
        body = f"{sentences[below(5000)]}. {sentences[below(5000)]}"
        author = or_null(0.02, popular(users))
        return key, body, moment(key / posts), rank(200) - 2, author, newest - rank(newest)

    def vote(key: int) -> Row:
        return key, 1 if random() < 0.9 else -1, key - rank(key), popular(users)

    fill(db, "forum_user", map(user, ids(users)))
    fill(db, "forum_category", ((key, name(500)) for key in ids(categories)))
    fill(db, "forum_tag", ((key, f"{word(key)}-{key}") for key in ids(tags)))
    fill(db, "forum_thread", map(thread, ids(threads)))
    fill(db, "forum_thread_tags", taggings())
    fill(db, "forum_post", map(post, ids(posts)))
    fill(db, "forum_vote", map(vote, ids(posts)))
    db.execute("CREATE UNIQUE INDEX forum_thread_tags_uniq ON forum_thread_tags(thread_id, tag_id)")
    for table in ("forum_thread", "forum_thread_tags", "forum_post", "forum_vote"):
        keys = db.execute('SELECT "from" FROM pragma_foreign_key_list(?)', (table,)).fetchall()
        for (column,) in keys:
            db.execute(f"CREATE INDEX {table}_{column} ON {table}({column})")


def home(db: sqlite3.Connection, readings: int) -> None:
    """A home's sensors. States are text, times are reals, and attributes are shared JSON."""
    db.executescript("""
        CREATE TABLE rooms(room_id INTEGER PRIMARY KEY, name VARCHAR(64), floor INTEGER);
        CREATE TABLE sensors(
            sensor_id INTEGER PRIMARY KEY, entity VARCHAR(255) UNIQUE, kind VARCHAR(32),
            room_id INTEGER REFERENCES rooms);
        CREATE TABLE attributes(attributes_id INTEGER PRIMARY KEY, document TEXT);
        CREATE TABLE readings(
            reading_id INTEGER PRIMARY KEY, sensor_id INTEGER REFERENCES sensors,
            state VARCHAR(255), attributes_id INTEGER REFERENCES attributes, updated_ts FLOAT);
        CREATE TABLE daily(
            sensor_id INTEGER, day TEXT, samples INTEGER, low FLOAT, high FLOAT,
            PRIMARY KEY (sensor_id, day))""")
    rooms, sensors, documents = 14, 300, readings // 50

    def kind_of(key: int) -> str:
        return SENSOR_KINDS[key % len(SENSOR_KINDS)]

    def sensor(key: int) -> Row:
        entity = f"sensor.{word(key + 12)}_{kind_of(key)}"
        return key, entity, kind_of(key), or_null(0.05, popular(rooms))

    def document(key: int) -> Row:
        facts = {"battery": 100 - rank(100), "signal": -30 - below(60), "name": name(500)}
        return key, json.dumps({**facts, "firmware": f"2.{rank(9)}"})

    def reading(key: int) -> Row:
        source = popular(sensors)
        if random() < 0.01:
            state = "unavailable"
        elif kind_of(source) in ("motion", "door"):
            state = label(("off", "on"))
        else:
            state = f"{15 + source % 10 + 6 * random():.1f}"
        updated = FIRST_SECOND + LOGGED_DAYS * DAY_SECONDS * (key - random()) / readings
        return key, source, state, or_null(0.02, popular(documents)), updated

    fill(db, "rooms", ((key, word(key + 12).title(), key % 3) for key in ids(rooms)))
    fill(db, "sensors", map(sensor, ids(sensors)))
    fill(db, "attributes", map(document, ids(documents)))
    fill(db, "readings", map(reading, ids(readings)))
    db.executescript("""
        CREATE INDEX ix_readings_sensor_updated ON readings(sensor_id, updated_ts);
        CREATE INDEX ix_readings_updated ON readings(updated_ts);
        CREATE INDEX ix_readings_attributes ON readings(attributes_id)""")


def dns(db: sqlite3.Connection, lookups: int) -> None:
    """A DNS filter's log. It stores each name once, and a view looks the names up."""
    db.executescript("""
        CREATE TABLE domains(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
        CREATE TABLE clients(id INTEGER PRIMARY KEY, address TEXT NOT NULL, hostname TEXT);
        CREATE TABLE lists(id INTEGER PRIMARY KEY, title TEXT NOT NULL, enabled BOOLEAN NOT NULL);
        CREATE TABLE listed(domain TEXT NOT NULL, list_id INTEGER NOT NULL REFERENCES lists);
        CREATE TABLE log(
            id INTEGER PRIMARY KEY, timestamp INTEGER NOT NULL, type INTEGER NOT NULL,
            status INTEGER NOT NULL, domain_id INTEGER NOT NULL, client_id INTEGER NOT NULL,
            reply_time REAL);
        CREATE VIEW lookups AS
            SELECT id, timestamp, type, status, reply_time,
                (SELECT name FROM domains WHERE domains.id = log.domain_id) AS domain,
                (SELECT address FROM clients WHERE clients.id = log.client_id) AS client
            FROM log""")
    domains, clients, lists = lookups // 20, 60, 12

    def domain(key: int) -> str:
        host = ("www", "api", "cdn", "ads", "telemetry", "mail", "static")[key % 7]
        return f"{host}.{word(key)}{key % 100}.example"

    def client(key: int) -> Row:
        return key, f"192.0.2.{key}", or_null(0.3, word(key + 12))

    def lookup(key: int) -> Row:
        second = FIRST_SECOND + LOGGED_DAYS * DAY_SECONDS * key // lookups
        status, reply = label((2, 3, 1, 4, 5)), or_null(0.2, rank(2000) / 1e4)
        return key, second, 1 + rank(8), status, popular(domains), popular(clients), reply

    fill(db, "domains", ((key, domain(key)) for key in ids(domains)))
    fill(db, "clients", map(client, ids(clients)))
    fill(db, "lists", ((key, name(500), key % 4 > 0) for key in ids(lists)))
    fill(db, "listed", ((domain(below(20 * domains)), popular(lists)) for _ in ids(5 * domains)))
    fill(db, "log", map(lookup, ids(lookups)))
    db.executescript("""
        CREATE INDEX log_timestamp ON log(timestamp);
        CREATE INDEX listed_domain ON listed(domain, list_id)""")


def profiler(db: sqlite3.Connection, calls: int) -> None:
    """A GPU profiler's export, with no index. A thread's id has its process's in the upper bits."""
    db.executescript("""
        CREATE TABLE Strings(id INTEGER PRIMARY KEY, value TEXT NOT NULL);
        CREATE TABLE Processes(globalPid INTEGER, pid INTEGER, name TEXT);
        CREATE TABLE ApiCalls(
            start INTEGER NOT NULL, end INTEGER NOT NULL, globalTid INTEGER,
            correlationId INTEGER, nameId INTEGER NOT NULL, returnValue INTEGER NOT NULL);
        CREATE TABLE Kernels(
            start INTEGER NOT NULL, end INTEGER NOT NULL, deviceId INTEGER NOT NULL,
            streamId INTEGER NOT NULL, correlationId INTEGER, globalPid INTEGER,
            nameId INTEGER NOT NULL, gridX INTEGER NOT NULL, blockX INTEGER NOT NULL);
        CREATE TABLE Copies(
            start INTEGER NOT NULL, end INTEGER NOT NULL, deviceId INTEGER NOT NULL,
            streamId INTEGER NOT NULL, correlationId INTEGER, globalPid INTEGER,
            bytes INTEGER NOT NULL, direction INTEGER NOT NULL);
        CREATE VIEW NamedKernels AS
            SELECT k.*, k.end - k.start AS duration, s.value AS name
            FROM Kernels AS k LEFT JOIN Strings AS s ON s.id = k.nameId""")
    launch, copy, other_calls, kernel_names = 1, 2, 30, 800
    processes = [1 << 48 | (4100 + gpu) << 24 for gpu in range(GPUS)]
    made: dict[int, list[Row]] = {launch: [], copy: []}

    def api_calls() -> Iterator[Row]:
        """Each process numbers its own calls, and most calls start some work on its GPU."""
        now, counts = 0, [0] * GPUS
        for _ in range(calls):
            gpu, share = below(GPUS), random()
            function = launch if share < 0.8 else copy if share < 0.9 else 3 + rank(other_calls)
            now += 500 + rank(200_000)
            counts[gpu] += 1
            yield now, now + 2000 + rank(50_000), processes[gpu] + rank(6), counts[gpu], function, 0
            start = now + 4000 + rank(100_000)
            end = start + 1000 + rank(2_000_000)
            work = (start, end, gpu, 7 + rank(8), counts[gpu], processes[gpu])
            if function == launch:
                made[launch].append((*work, 100 + rank(kernel_names), 1 + rank(9999), 128))
            elif function == copy:
                made[copy].append((*work, 4 << rank(24), 1 + rank(3)))

    def kernel_name(key: int) -> Row:
        operation = ("gemm", "reduce", "elementwise", "softmax", "gather")[key % 5]
        return 100 + key, f"void {word(key)}::{operation}_kernel<float, {32 << key % 4}>(Params)"

    fill(db, "Strings", ((key, f"api{word(key).title()}") for key in ids(2 + other_calls)))
    fill(db, "Strings", map(kernel_name, range(kernel_names)))
    fill(db, "Processes", ((each, each >> 24 & 0xFFFFFF, name(500)) for each in processes))
    fill(db, "ApiCalls", api_calls())
    fill(db, "Kernels", made[launch])
    fill(db, "Copies", made[copy])


def catalogue(db: sqlite3.Connection, files: int) -> None:
    """A catalogue of files, under WAL, with a newer scan of them and a list of known digests."""
    db.executescript("""
        CREATE TABLE folders(id INTEGER PRIMARY KEY, path TEXT NOT NULL, total_size INTEGER);
        CREATE TABLE files(
            id INTEGER PRIMARY KEY, folder_id INTEGER NOT NULL REFERENCES folders,
            name TEXT NOT NULL, size INTEGER NOT NULL, mtime INTEGER NOT NULL, sha1 TEXT);
        CREATE TABLE scan(folder_id INTEGER, name TEXT, size INTEGER, mtime INTEGER);
        CREATE TABLE packages(id INTEGER PRIMARY KEY, name TEXT NOT NULL, vendor TEXT);
        CREATE TABLE known(sha1 TEXT PRIMARY KEY, package_id INTEGER NOT NULL) WITHOUT ROWID;
        CREATE TABLE changes(id INTEGER PRIMARY KEY, file_id INTEGER, kind TEXT, growth INTEGER)""")
    folders, packages = files // 25, files // 200
    stems = [word(key) for key in range(2000)]
    scanned: list[Row] = []

    def digest(content: int) -> str:
        return sha1(str(content).encode(), usedforsecurity=False).hexdigest()

    def file(key: int) -> Row:
        """By the newer scan, 1% are gone, 1% have been renamed and 2% have grown."""
        content = 1 + rank(files) if random() < 0.1 else key
        folder, size = popular(folders), content * LARGE_PRIME % (1 << 8 + content % 18)
        title = f"{stems[rank(2000)]}_{key:x}.{label(ENDINGS)}"
        mtime, fate = FIRST_SECOND - rank(3000) * DAY_SECONDS - below(DAY_SECONDS), below(100)
        if fate > 3:
            scanned.append((folder, title, size, mtime))
        elif fate > 1:
            scanned.append((folder, title, size + 1 + rank(9999), FIRST_SECOND + key))
        elif fate:
            scanned.append((folder, f"old {title}", size, mtime))
        return key, folder, title, size, mtime, or_null(0.01, digest(content))

    def folder(key: int) -> Row:
        return key, f"/{label(('usr', 'home', 'var', 'opt'))}/{stems[rank(99)]}/{key}", None

    known = sorted(digest(3 * key) for key in ids(files))
    fill(db, "folders", (folder(key) for key in ids(folders) if key % 100))  # 1% were deleted.
    fill(db, "files", map(file, ids(files)))
    fill(db, "scan", scanned)
    fill(db, "packages", ((key, name(9999), stems[rank(300)].title()) for key in ids(packages)))
    fill(db, "known", ((each, popular(packages)) for each in known))
    db.executescript("""
        CREATE UNIQUE INDEX ix_files_folder_name ON files(folder_id, name);
        CREATE INDEX ix_scan_folder_name ON scan(folder_id, name);
        PRAGMA journal_mode = WAL""")


MAKERS: dict[str, Callable[[sqlite3.Connection, int], None]] = {
    each.__name__: each for each in (forum, home, dns, profiler, catalogue)
}


def make(path: str, application: str, rows: int) -> None:
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        MAKERS[application](db, rows)
        db.executescript("ANALYZE")


if __name__ == "__main__":
    make(sys.argv[1], sys.argv[2], int(sys.argv[3]))
