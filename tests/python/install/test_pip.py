"""pip install from a wheel, the sdist and a git URL, each away from the checkout."""

import json
import re
import sys
from zipfile import ZipFile

from tools import ANSWER, ENVIRONMENT, JOB, VERSION, build, check_command, install, run

USE = """
import importlib.metadata, pathlib, sys, gpumap
db = gpumap.connect("job.db")
script, query = sys.argv[1].rsplit(";", 1)
db.executescript(script)
print(*db.execute(query).fetchone(), sep="|")
print(importlib.metadata.version("gpumap"))
print(pathlib.Path(gpumap.loadable_path()).with_name("py.typed").exists())
"""
CONTAINS = "print(gpumap.contains(db, 'known', [7919, 3 * 7919]))"


def test_wheel_has_the_tag_that_auditwheel_finds(wheel, tmp_path):
    report = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert wheel.name == f"gpumap-{VERSION}-py3-none-{report['sym_tag']}.whl"
    # One file names libraries that the tag does not promise. It is opened only in a process that
    # has loaded both.
    assert set(report["external_libs"]) == {"gpumap-shell.so", "libsqlite3.so.0"}
    ZipFile(wheel).extractall(tmp_path)
    naming = [
        file.name
        for file in tmp_path.glob("gpumap/gpumap*")
        if re.search(r"NEEDED.*(gpumap|sqlite)", run("readelf", "--dynamic", file))
    ]
    assert naming == ["gpumap-sqlite.so"]


def test_build_reports_while_a_compiler_is_silent(repository, tmp_path):
    (tmp_path / "make").write_text(
        f"#!/bin/sh\nuntil grep -q 'compiling, 1 s' {tmp_path}/log; do sleep 0.1; done; exit 3"
    )
    (tmp_path / "make").chmod(0o755)
    script = (
        f"PATH={tmp_path}:$PATH timeout 120 $0 -m hatchling build -t wheel >{tmp_path}/log 2>&1"
    )
    run("sh", "-c", f"! {script}", sys.executable, cwd=repository, env=ENVIRONMENT)
    assert "exit status 3" in (tmp_path / "log").read_text()


def test_wheel_with_numpy(wheel, tmp_path):
    python = install(tmp_path, f"{wheel}[numpy]")
    output = run(python, "-c", USE + CONTAINS, JOB, cwd=tmp_path)
    assert output == f"{ANSWER}{VERSION}\nTrue\n[False  True]\n"
    check_command(python.with_name("gpumap"), tmp_path)


def test_sdist(repository, tmp_path):
    python = install(tmp_path, build(repository, tmp_path, "--sdist"))
    assert run(python, "-c", USE, JOB, cwd=tmp_path) == f"{ANSWER}{VERSION}\nTrue\n"
    check_command(python.with_name("gpumap"), tmp_path)


def test_git_url(repository, tmp_path):
    python = install(tmp_path, f"git+{repository.as_uri()}")
    assert run(python, "-c", USE, JOB, cwd=tmp_path) == f"{ANSWER}{VERSION}\nTrue\n"
    check_command(python.with_name("gpumap"), tmp_path)
