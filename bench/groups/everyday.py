"""Everyday joins, subqueries, views, windows and writes, which statements/everyday.py has.

The size is the number of rows in each application's largest table. They run on a copy of its file,
which is open for writing, as the application would have it.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.data import Application, File, Store
from harness.report import M, at_least
from harness.session import Group, Options, Session
from statements import Statement
from statements.everyday import BY_APPLICATION

from .suite import Goals, summarise, time_statements
from .trial import Trial

GOALS = Goals(first_mean=[at_least(6, "cpu", M)], gaining_share=[at_least(80, "cpu", M)])


def chosen(options: Options, rows: int) -> dict[File, list[Statement]]:
    return {
        Store(rows) if name == "store" else Application(rows, name): wanted
        for name, statements in BY_APPLICATION.items()
        if (wanted := [each for each in statements if options.wants(each.name)])
    }


def everyday(s: Session) -> None:
    trials: list[Trial] = []
    for file, statements in chosen(s.options, s.rows).items():
        with tempfile.TemporaryDirectory(dir=s.options.data) as folder:
            trials += time_statements(s, statements, Path(shutil.copy(s.path(file), folder)))
    summarise(s, trials, GOALS)


def files(options: Options, rows: int) -> Sequence[File]:
    return list(chosen(options, rows))


EVERYDAY = Group(everyday, files, [M], [M], cached=True)
