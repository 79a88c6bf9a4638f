"""Results as they come: a table on stdout and a CSV file, with progress on stderr."""

from __future__ import annotations

import csv
import sys
from dataclasses import astuple, dataclass, fields
from pathlib import Path

K, M = 1_000, 1_000_000

LINE = "{:<10} {:>5}  {:<62} {:<7} {:>11} {:<5} {:>4}  {:<16} {}"


def short(count: int) -> str:
    """2000000 as 2M."""
    for unit, suffix in ((M, "M"), (K, "K")):
        if count and count % unit == 0:
            return f"{count // unit}{suffix}"
    return str(count)


def figure(value: float) -> str:
    """Three significant digits, or the whole number."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def progress(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Target:
    """A bound on a figure, for one engine and one size if they are given.

    The gpu targets are set for an H100 with 16 cores, the cpu ones for 2 cores.
    """

    relation: str
    bound: float
    engine: str | None = None
    rows: int | None = None

    def applies(self, engine: str, rows: int) -> bool:
        return self.engine in (None, engine) and self.rows in (None, rows)

    def verdict(self, value: float) -> str:
        met = value <= self.bound if self.relation == "<=" else value >= self.bound
        return f"{self.relation} {self.bound:g} {'met' if met else 'MISSED'}"


def at_most(bound: float, engine: str | None = None, rows: int | None = None) -> Target:
    return Target("<=", bound, engine, rows)


def at_least(bound: float, engine: str | None = None, rows: int | None = None) -> Target:
    return Target(">=", bound, engine, rows)


@dataclass(frozen=True)
class Row:
    """One result. A case that failed has no value."""

    group: str
    rows: int
    case: str
    engine: str
    value: float | None = None
    unit: str = ""
    runs: int | None = None
    target: str = ""
    scaled_by: int = 1  # The value is an estimate from this many times fewer rows.
    note: str = ""


class Report:
    """Appends each row at once, so that a crash loses nothing and forked processes can share it."""

    def __init__(self, path: Path, machine: dict[str, str]) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(",".join(field.name for field in fields(Row)) + "\n")
        for name, text in machine.items():
            self.store(Row("machine", 0, name, "", note=text))
            print(f"{name}: {text}")
        titles = ("group", "rows", "case", "engine", "median", "", "runs", "target", "note")
        print("\n" + LINE.format(*titles), flush=True)

    def store(self, row: Row) -> None:
        with self.path.open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow(astuple(row))

    def add(self, row: Row) -> None:
        self.store(row)
        value, note = "-" if row.value is None else figure(row.value), row.note
        if row.scaled_by > 1:
            value, note = f"~{value}", f"scaled from 1/{row.scaled_by} of the rows; {note}"
        where = (row.group, short(row.rows), row.case, row.engine)
        line = LINE.format(*where, value, row.unit, row.runs or "", row.target, note)
        print(line.rstrip("; "), flush=True)
