"""pip install from a wheel, the sdist and a git URL, each away from the checkout."""

import os
import shutil
import sys

import pytest
from tools import ANSWER, JOB, ROOT, VERSION, check_command, run

# A user's environment rather than make's, and no nvcc, which would take minutes each time.
MAKE_VARIABLES = ("BUILD", "MAKEFLAGS", "MAKELEVEL", "MFLAGS")
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in MAKE_VARIABLES} | {"NVCC": ""}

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


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a new repository."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=folder)
    return folder


def install(folder, requirement):
    """Returns the Python of a new environment that has the requirement."""
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-cache-dir", requirement, env=ENVIRONMENT)
    return folder / "venv/bin/python"


def build(repository, folder, kind):
    run(sys.executable, "-m", "build", kind, "--outdir", folder, repository, env=ENVIRONMENT)
    [built] = folder.iterdir()
    return built


def test_wheel_with_numpy(repository, tmp_path):
    wheel = build(repository, tmp_path, "--wheel")
    assert wheel.name == f"gpumap-{VERSION}-py3-none-linux_{os.uname().machine}.whl"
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
