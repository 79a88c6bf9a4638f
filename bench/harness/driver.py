"""A connection inside driver.c, for statements whose rows or preparing Python would slow down."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.data import File
from harness.session import Session, check

# A statement that gpumap wrongly leaves to SQLite may be quadratic, and is stopped after this.
LONGEST_SECONDS = 60

UNCHANGED = "unchanged"

Value = int | float | str | bytes | None
Rows = list[tuple[Value, ...]]

# How to read a value that driver.c has printed, by SQLite's number for its type.
READERS: dict[str, Callable[[str], Value]] = {
    "1": int,
    "2": float.fromhex,
    "3": lambda digits: bytes.fromhex(digits).decode(),
    "4": bytes.fromhex,
    "5": lambda _: None,
}

# Who ran a request, by driver.c's number for it.
WAYS = LEFT_ALONE, REWRITTEN, RAN_WHOLE, GAVE_WAY = "left alone", "rewritten", "whole", "gave way"


class CutOff(RuntimeError):
    """A request ran for longer than it was allowed."""


class Answer(NamedTuple):
    rows: int
    digest: str


class Driver:
    """`ms`, `way` and `values` describe the last request. `seconds` limits each, unless 0."""

    def __init__(self, process: subprocess.Popen[str], seconds: int) -> None:
        self.process = process
        self.seconds = seconds
        self.version = self.read_line()
        self.ms = 0.0
        self.way = LEFT_ALONE
        self.values: list[Value] = []

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the driver ended with status {self.process.wait()}")
        return line.strip()

    def ask(self, verb: str, text: str) -> Answer:
        """driver.c describes the verbs."""
        print(f"{verb} {self.seconds}\n{text}", end="\0", file=self.process.stdin, flush=True)
        verdict, _, rest = self.read_line().partition(" ")
        if verdict != "ok":
            raise CutOff(rest) if "interrupted" in rest else RuntimeError(rest)
        ms, rows, digest, way, *values = rest.split()
        self.ms, self.way = float(ms), WAYS[int(way)]
        self.values = [READERS[each[0]](each[1:]) for each in values]
        return Answer(int(rows), digest)

    def run(self, script: str) -> Answer:
        return self.ask("run", script)

    def fetch(self, sql: str, traced: bool = False) -> Rows:
        count = self.ask("trace" if traced else "keep", sql).rows
        width = len(self.values) // max(count, 1)
        return [tuple(self.values[row * width : (row + 1) * width]) for row in range(count)]

    def time(self, sql: str, expected: Answer) -> float:
        """Milliseconds from before it is prepared until after it is finalized."""
        check(self.run(sql), expected)
        return self.ms


@contextmanager
def drive(
    s: Session, engine: str, main: File | Path | None, *, tuned: bool = False, **attached: File
) -> Iterator[Driver]:
    """As `Session.connect`. With no `main`, the database is in memory.

    The engine UNCHANGED is the program for plain SQLite, under `gpumap --run`.
    """
    command = [str(s.options.driver), ":memory:" if main is None else s.uri(main)]
    if engine == UNCHANGED:
        command = [str(s.options.command), "--run", *command]
    elif engine != "sqlite":
        command.append(str(s.options.extension))
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        driver = Driver(process, 0 if engine == "sqlite" else LONGEST_SECONDS)
        driver.run(s.preamble("sqlite" if engine == UNCHANGED else engine, attached, tuned))
        yield driver
