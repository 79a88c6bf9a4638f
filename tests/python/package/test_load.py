"""load() and loadable_path()."""

import sqlite3
import subprocess
import sys

import apsw
import pytest

import gpumap


def test_loadable_path_is_the_extension(connect):
    db = connect()
    db.enable_load_extension(True)
    db.load_extension(gpumap.loadable_path())
    assert db.execute("SELECT usable FROM gpumap_devices WHERE device = 'cpu'").fetchall() == [(1,)]


def test_loading_stays_refused(connect):
    db = connect()
    db.enable_load_extension(False)
    gpumap.load(db)
    assert db.execute("SELECT typeof(gpumap_version())").fetchall() == [("text",)]
    with pytest.raises((sqlite3.Error, apsw.Error), match="not authorized"):
        db.load_extension(gpumap.loadable_path())


def test_loading_stays_allowed(connect):
    db = connect()
    db.enable_load_extension(True)
    gpumap.load(db)
    with pytest.raises((sqlite3.Error, apsw.Error), match="cannot open shared object"):
        db.load_extension("./absent")


def test_loading_twice_keeps_maps_working(db):
    db.execute("CREATE VIRTUAL TABLE known USING gpumap(k)")
    db.execute("INSERT INTO known VALUES (1)")
    gpumap.load(db)
    assert gpumap.contains(db, "known", [1, 2]).tolist() == [True, False]


def test_python_without_extensions_is_told_what_to_do():
    class WithoutExtensions(sqlite3.Connection):
        load_extension = property()

    with pytest.raises(RuntimeError, match=r"^gpumap: .*pip install apsw"):
        gpumap.load(WithoutExtensions(":memory:"))


@pytest.mark.parametrize("given", ["shop.db", None, sqlite3])
def test_what_is_not_a_connection_is_told_what_to_pass(given):
    with pytest.raises(TypeError, match=r"^gpumap: expected a connection of sqlite3"):
        gpumap.load(given)


def last_words(script, folder):
    """Returns the last line of errors from a script that fails after printing "loaded"."""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.returncode) == ("loaded\n", 1), done.stderr
    return done.stderr.splitlines()[-1]


def test_second_copy_of_sqlite_is_refused(tmp_path):
    script = """
import apsw, sqlite3, gpumap
gpumap.load(sqlite3.connect(":memory:"))
print("loaded")
gpumap.load(apsw.Connection(":memory:"))
"""
    assert "gpumap: already loaded by another copy of SQLite" in last_words(script, tmp_path)


def test_only_contains_needs_numpy(tmp_path):
    script = """
import sqlite3, sys
sys.modules["numpy"] = None
import gpumap
db = sqlite3.connect(":memory:")
gpumap.load(db)
print("loaded")
gpumap.contains(db, "known", [1])
"""
    assert last_words(script, tmp_path).endswith("contains() needs numpy: pip install numpy")
