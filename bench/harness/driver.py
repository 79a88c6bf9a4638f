"""A connection inside driver.c, for statements whose rows or preparing Python would slow down."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.data import File
from harness.session import Session, check

# A statement that gpumap wrongly leaves to SQLite may be quadratic, and is stopped after this.
LONGEST_SECONDS = 60


class Answer(NamedTuple):
    rows: int
    digest: str


class Driver:
    """`ms` and `rewritten` describe the last script."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.version = self.read_line()
        self.ms = 0.0
        self.rewritten = False

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the driver ended with status {self.process.wait()}")
        return line.strip()

    def run(self, script: str) -> Answer:
        print(script, end="\0", file=self.process.stdin, flush=True)
        verdict, _, rest = self.read_line().partition(" ")
        if verdict != "ok":
            raise RuntimeError(rest)
        ms, rows, digest, rewritten = rest.split()
        self.ms, self.rewritten = float(ms), rewritten == "1"
        return Answer(int(rows), digest)

    def time(self, sql: str, expected: Answer) -> float:
        """Milliseconds from before it is prepared until after it is finalized."""
        check(self.run(sql), expected)
        return self.ms


@contextmanager
def drive(
    s: Session, engine: str, main: File | Path | None, *, tuned: bool = False, **attached: File
) -> Iterator[Driver]:
    """As `Session.connect`. With no `main`, the database is in memory."""
    command = [str(s.options.driver), ":memory:" if main is None else s.uri(main)]
    command += ["0"] if engine == "sqlite" else [str(LONGEST_SECONDS), str(s.options.extension)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        driver = Driver(process)
        driver.run(s.preamble(engine, attached, tuned))
        yield driver
