"""The installed command, on Debian's drivers for SQLite and on two drivers' own test suites."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from tools import HERE, ROOT, recipe, run, serving

DRIVERS = HERE / "drivers"
PYTHON = "/usr/bin/python3"
JAVA = ["java", "-cp", "/usr/share/java/sqlite-jdbc.jar:/usr/share/java/slf4j-api.jar"]
SHOP = """
    CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);
    CREATE TABLE events(user_id INTEGER, amount INTEGER);
    WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 200000)
    INSERT INTO events SELECT i * i % 10007, i % 1000 FROM n;
    INSERT INTO users SELECT rowid, char(97 + rowid % 7) FROM events LIMIT 9900;"""
REPORT = (
    "SELECT country, count(*) AS n FROM events JOIN users ON id = user_id"
    " WHERE amount >= ? GROUP BY country ORDER BY n DESC LIMIT 3"
)
CLEANUP = "DELETE FROM events WHERE user_id NOT IN (SELECT id FROM users)"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("original.db")) as db:
        db.executescript(SHOP)


def outcome(*command):
    """What a command prints and leaves in the shop; and what it tells on stderr."""
    shutil.copy("original.db", "shop.db")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    with closing(sqlite3.connect("shop.db")) as db:
        left = db.execute("SELECT count(*), sum(rowid) FROM events").fetchall()
    return (done.stdout, left), done.stderr


def fetch(folder, kind, package):
    """Downloads a package of binaries or of sources, with lists of its own."""
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian")
    lines = {f"{kind} {place} main\n" for place in found.splitlines()}
    (folder / "sources.list").write_text("".join(lines))
    (folder / "lists/partial").mkdir(parents=True)
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
    }
    apt = ["apt-get", "-qq", f"-oDir::Cache={folder}"]
    apt += [f"-oDir::{name}={folder / place}" for name, place in places.items()]
    run(*apt, "update")
    action = ["download"] if kind == "deb" else ["source", "--download-only", "--tar-only"]
    run(*apt, *action, package, cwd=folder)


def compile_report(*libraries):
    deps = ROOT / ".deps"
    paths = [f"-I{deps}/include", f"-L{deps}/lib", f"-Wl,-rpath,{deps}/lib"]
    run("cc", "-w", DRIVERS / "report.c", *paths, *libraries)


@pytest.mark.parametrize(
    "program",
    [
        ["php", DRIVERS / "report.php"],
        ["ruby", DRIVERS / "report.rb"],
        ["perl", DRIVERS / "report.pl"],
        [PYTHON, DRIVERS / "report.py"],
        [*JAVA, DRIVERS / "Report.java"],
        ["./a.out"],
    ],
    ids=lambda program: program[0],
)
def test_a_driver_gains_on_default_settings(gpumap, shop, program):
    compile_report("-lsqlite3")
    command = [*program, REPORT, CLEANUP]
    plain = outcome(*command)
    assert outcome(gpumap, "--run", *command) == plain
    seen, told = outcome(gpumap, "--report", "--verify", "--run", *command)
    assert seen == plain[0]
    assert "gpumap did 3 of the runs" in told
    assert re.search("compared 3 runs, .* were the same", told)


def test_a_program_with_address_sanitizer_starts(gpumap, shop):
    compile_report("-fsanitize=address", "-lsqlite3")
    assert outcome(gpumap, "--run", "./a.out", REPORT, CLEANUP) == outcome(
        "./a.out", REPORT, CLEANUP
    )


def test_ctypes_is_reached(gpumap, shop):
    script = f"""
import ctypes
library, db = ctypes.CDLL("libsqlite3.so.0"), ctypes.c_void_p()
library.sqlite3_open(b"shop.db", ctypes.byref(db))
print(library.sqlite3_exec(db, b"{CLEANUP}", None, None, None), library.sqlite3_changes(db))"""
    seen, told = outcome(gpumap, "--report", "--run", PYTHON, "-c", script)
    assert seen == outcome(PYTHON, "-c", script)[0]
    assert "gpumap did 1 of the runs" in told


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    fetch(folder, "deb", "libsqlite3-dev")
    run("dpkg", "-x", *folder.glob("*.deb"), folder)
    return next(folder.rglob("libsqlite3.a"))


@pytest.mark.parametrize("linking", [[], ["-static"]])
def test_a_program_with_its_own_sqlite_gets_one_line(gpumap, shop, archive, linking):
    compile_report(*linking, "-s", archive, "-lm")
    seen, told = outcome(gpumap, "--run", "./a.out", REPORT, CLEANUP)
    assert seen == outcome("./a.out", REPORT, CLEANUP)[0]
    assert re.fullmatch(r"gpumap: .*a.out has its own SQLite inside.*gpumap_rewrite.*\n", told)


def test_a_module_with_its_own_sqlite_beside_the_system_s(gpumap, shop):
    script = f"""
import apsw, sqlite3
for connect in (apsw.Connection, sqlite3.connect):
    print(list(connect("shop.db").execute({REPORT!r}, [10])))"""
    seen, told = outcome(gpumap, "--report", "--run", sys.executable, "-c", script)
    assert seen == outcome(sys.executable, "-c", script)[0]
    assert told.count("has its own SQLite inside") == 1
    assert "gpumap did 1 of the runs" in told


def test_the_recipe_for_a_php_application(gpumap, shop, tmp_path):
    shutil.copy("original.db", "shop.db")
    (tmp_path / "public").mkdir()
    (tmp_path / "public/index.php").write_text(
        f"""<?php $rows = (new PDO('sqlite:../shop.db'))->prepare("{REPORT}");
        $rows->execute([10]); echo json_encode($rows->fetchAll(PDO::FETCH_NUM));"""
    )
    with serving(recipe("php"), gpumap.parent) as server:
        rows = server.get("/")
    with closing(sqlite3.connect("shop.db")) as db:
        assert rows == [list(row) for row in db.execute(REPORT, [10])]
    assert "in 1 run by gpumap" in server.told


# ---- The drivers' own suites, which come from Debian as they are run ----


def unpack_sources(folder, package, pattern):
    fetch(folder, "deb-src", package)
    [archive] = folder.glob("*.orig.tar.?z")
    (folder / "sources").mkdir()
    run(
        "tar",
        "-xf",
        archive,
        "-C",
        folder / "sources",
        "--strip-components=1",
        "--wildcards",
        pattern,
    )
    return folder / "sources"


def results_of_suite(gpumap, command, folder, pattern):
    """Each test's result, which must be the same with gpumap; and the runs that gpumap did."""
    results = []
    for start in ([], [gpumap, "--report", "--run"]):
        options = {"cwd": folder, "env": os.environ | {"GPUMAP_REWRITE": "always"}}
        done = subprocess.run(start + command, capture_output=True, check=False, **options)
        output = (done.stdout + done.stderr).decode(errors="replace")
        assert done.returncode == 0, output
        results.append(sorted(re.findall(pattern, output, re.MULTILINE)))
    assert results[1] == results[0]
    return results[0], int(re.search(r"gpumap did (\d+) of the runs", output)[1])


def test_python_s_own_suite(gpumap, tmp_path):
    version = run(PYTHON, "-c", "import sys; print('%d.%d' % sys.version_info[:2], end='')")
    library = unpack_sources(tmp_path, f"python{version}", "*/Lib/test") / "Lib"
    command = [PYTHON, "-m", "unittest", "-v", "test.test_sqlite3"]
    results, runs = results_of_suite(
        gpumap, command, library, r"^(test\S* \S+)(?s:.*?) \.\.\. (\w+)"
    )
    assert [result for _, result in results].count("ok") > 400
    assert runs > 10


def test_perl_s_own_suite(gpumap, tmp_path):
    folder = unpack_sources(tmp_path, "libdbd-sqlite3-perl", "*")
    command = ["prove", "--recurse", "--verbose", "--merge", "--jobs=8", "t"]
    results, runs = results_of_suite(gpumap, command, folder, r"^((?:not )?ok) (\d+)")
    assert [result for result, _ in results].count("ok") > 3000
    assert runs > 100
