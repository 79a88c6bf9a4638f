"""install(), and python -m gpumap. Each changes a whole process, so each has its own."""

import py_compile
import subprocess
import sys
import zipapp

import pytest
from shop import QUERY, ROWS

REPORT = f"""
import sqlite3, sys
from sqlite3 import connect, dbapi2
for opener in (connect, sqlite3.connect, dbapi2.connect):
    db, texts = opener(sys.argv[1]), []
    db.set_trace_callback(texts.append)
    assert db.execute({QUERY!r}).fetchall() == {ROWS!r}
    print(any("gpumap_rewrite" in text for text in texts))
"""
SURROUNDINGS = """
import atexit, pickle, sys, neighbour
class Mine: pass
file = __file__  # Python 3.14 removes it before the exit handlers.
def report():
    print(__name__, file, sys.argv, sys.path[0], type(pickle.loads(pickle.dumps(Mine()))))
report()
atexit.register(report)
sys.exit(7)
"""


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("start", "is_rewritten"),
    [
        (["report.py"], False),
        (["-m", "gpumap", "report.py"], True),
        (["-m", "gpumap", "-m", "report"], True),
        (["-c", "import gpumap, report"], False),
        (["-c", "import gpumap; gpumap.install(); gpumap.install(); import report"], True),
    ],
)
def test_every_name_for_connect_rewrites(tmp_path, path, start, is_rewritten):
    (tmp_path / "report.py").write_text(REPORT)
    assert python(tmp_path, *start, path) == (0, f"{is_rewritten}\n" * 3, "")


@pytest.mark.parametrize(
    ("folder", "program"),
    [
        (".", ["app/job.py"]),
        ("app", ["job.py"]),
        ("app", ["-m", "job"]),
        (".", ["app"]),
        (".", ["app.pyz"]),
        (".", ["app/compiled"]),
    ],
)
def test_the_program_sees_what_it_would_under_python(tmp_path, folder, program):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").touch()
    (tmp_path / "app/job.py").write_text(SURROUNDINGS)
    (tmp_path / "app/__main__.py").write_text(SURROUNDINGS)
    zipapp.create_archive(tmp_path / "app")
    py_compile.compile(tmp_path / "app/job.py", tmp_path / "app/compiled")
    plain = python(tmp_path / folder, *program, "-m", "--help")
    assert plain[0] == 7
    assert python(tmp_path / folder, "-m", "gpumap", *program, "-m", "--help") == plain


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "usage:"), (["-m"], "usage:"), (["-x"], "usage:"), (["datasette"], "-m datasette")],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    status, _, errors = python(tmp_path, "-m", "gpumap", *arguments)
    assert status == 1
    assert message in errors
    assert "Traceback" not in errors


def test_a_bad_setting_stops_it_before_the_program_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUMAP_DEVICE", "abacus")
    (tmp_path / "job.py").write_text("print('started')")
    status, output, errors = python(tmp_path, "-m", "gpumap", "job.py")
    assert (status, output) == (1, "")
    assert "GPUMAP_DEVICE" in errors


# It is said to be deterministic, and is not.
PLANTED = f"""
import itertools, sqlite3, sys, gpumap
db = (gpumap.connect if sys.argv[2] == "own" else sqlite3.connect)(sys.argv[1])
print(db.execute({QUERY!r}).fetchall(), sys.flags.dont_write_bytecode, sys.flags.optimize)
calls = itertools.count()
db.create_function("drifting", 1, lambda _: next(calls), deterministic=True)
db.execute("SELECT max(drifting(id)) FROM events JOIN users ON id = user_id").fetchall()
sys.exit(7)
"""


@pytest.mark.parametrize(
    "start", [["-B", "-O", "-m", "gpumap"], ["-BOm", "gpumap"], ["-BOmgpumap"]]
)
@pytest.mark.parametrize("opener", ["own", "plain"])
def test_verify_and_report(tmp_path, path, start, opener):
    (tmp_path / "planted.py").write_text(PLANTED)
    code, output, told = python(
        tmp_path, *start, "--verify", "--report", "planted.py", path, opener
    )
    assert (code, output) == (7, f"{ROWS} 1 1\n")
    assert "gpumap did 2 of the runs" in told
    assert "compared 2 runs" in told
    assert "drifting" in told.partition("DIFFERENT in 1 of 1 run")[2].splitlines()[1]
