"""What the install tests share."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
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


def recipe(word):
    """The line of docs/recipes.md that runs a program of this name."""
    [line] = re.findall(rf"^gpumap .*--run {word} .*", (ROOT / "docs/recipes.md").read_text(), re.M)
    return line


class Server:
    """`told` is what it wrote on stderr, once it has been stopped."""

    def __init__(self, process, port):
        self.process, self.port, self.told = process, port, ""

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return json.load(opener.open(f"http://127.0.0.1:{self.port}{path}"))
            time.sleep(0.05)
        raise AssertionError(self.process.stderr.read())


@contextmanager
def serving(line, folder_of_commands):
    """Starts a server on a free port in place of 8000, and then stops it as Ctrl-C would."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    command = shlex.split(line.replace("8000", str(port)))
    settings = os.environ | {"PATH": f"{folder_of_commands}:{os.environ['PATH']}"}
    with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as process:
        server = Server(process, port)
        try:
            yield server
        finally:
            process.send_signal(signal.SIGINT)
            server.told = process.communicate()[1]
