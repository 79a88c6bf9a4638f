"""What the install tests share."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
VERSION = re.search(r'GPUMAP_VERSION "(.*)"', (ROOT / "ext/gpumap.h").read_text())[1]

# job.sql gives gpumap's count, then plain SQLite's.
JOB = (HERE / "job.sql").read_text()
ANSWER = f"{VERSION}|33333|33333\n"

# A user's environment rather than make's, and no nvcc, which would take minutes each time.
MAKE_VARIABLES = ("BUILD", "MAKEFLAGS", "MAKELEVEL", "MFLAGS")
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in MAKE_VARIABLES} | {"NVCC": ""}


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(target, stage, prefix="/opt/gpu map"):
    run("make", target, f"DESTDIR={stage}", f"PREFIX={prefix}", cwd=ROOT)


def install(folder, *requirements):
    """Returns the Python of a new environment that has the requirements.

    What pip builds here is not optimised, which saves most of the time. The wheel of `build` is.
    """
    run(sys.executable, "-m", "venv", folder / "venv")
    settings = ENVIRONMENT | {"CFLAGS": "-O0"}
    run(folder / "venv/bin/pip", "install", "--no-cache-dir", *requirements, env=settings)
    return folder / "venv/bin/python"


def build(repository, folder, kind):
    run(sys.executable, "-m", "build", kind, "--outdir", folder, repository, env=ENVIRONMENT)
    [built] = folder.iterdir()
    return built


def check_command(gpumap, folder):
    """The command has gpumap loaded and rewrites; and like the shell, it ends with its reader."""
    settings = {"GPUMAP_SQLITE3": os.environ["SQLITE3"], "GPUMAP_REWRITE": "always"}
    options = {"cwd": folder, "env": os.environ | settings}
    assert run(gpumap, "command.db", input=JOB, **options) == ANSWER
    query = "SELECT * FROM events WHERE user_id IN (SELECT id FROM users)"
    assert "gpumap_" in run(gpumap, "command.db", ".trace stdout", query, **options)
    with subprocess.Popen(
        [gpumap, "command.db", query], stdout=subprocess.PIPE, **options
    ) as shell:
        shell.stdout.close()
    assert shell.returncode == -signal.SIGPIPE
