"""The statements of the suites that groups/suite.py times."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harness.report import Target

T = TypeVar("T")

Constants = Mapping[str, object]


@dataclass(frozen=True)
class Statement:
    """`constants(n)` fills the braces of `sql` for run n. With none, the text is run again."""

    name: str
    sql: str
    constants: Callable[[int], Constants] | None = None
    sums: Sequence[int] = ()  # The result's columns that come from sums of reals.
    may_tie: bool = False  # Whether it is ordered by such a sum, and many rows have nearly one.
    writes: str = ""  # The table that it changes or makes.
    for_duck: str = ""  # If DuckDB needs another spelling.
    first_over_sqlite: Sequence[Target] = ()
    warm_over_duck: Sequence[Target] = ()
    warm_ms: Sequence[Target] = ()

    def text(self, run: int, engine: str = "sqlite") -> str:
        sql = self.for_duck if engine == "duckdb" and self.for_duck else self.sql
        return sql.format_map(self.constants(run) if self.constants else {})


def turn(choices: Sequence[T], first: T, steps: int) -> T:
    """The choice that is so many steps after `first`, going round."""
    return choices[(choices.index(first) + steps) % len(choices)]
