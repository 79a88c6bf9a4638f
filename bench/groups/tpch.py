"""Statements derived from TPC-H, on plain SQLite, gpumap and DuckDB. The size is the scale factor.

statements/tpch.py has them. Only the tables that the chosen ones name are loaded, unless there are
files with all the tables already.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from harness import dbgen
from harness.data import SCALE_1, SCALE_10, File, Tpch
from harness.report import at_least
from harness.session import Group, Options, Session
from statements import Statement
from statements.tpch import at_scale

from .standard import forms, goals, time_beside_duck


def chosen(options: Options, rows: int) -> list[Statement]:
    return [each for each in at_scale(rows) if options.wants(each.name)]


def files(options: Options, rows: int) -> Sequence[File]:
    words = {word for each in chosen(options, rows) for word in re.findall(r"\w+", each.sql)}
    names = tuple(name for name in dbgen.TABLES if name in words)
    whole = [Tpch(rows, tuple(dbgen.TABLES), form) for form in forms(options) if names]
    return [
        each if (options.data / each.name).exists() else Tpch(rows, names, each.form)
        for each in whole
    ]


def tpch(s: Session) -> None:
    aims = goals(gpu_warm_mean=15, once_each=[at_least(1.5, "gpu", SCALE_10)])
    time_beside_duck(s, chosen(s.options, s.rows), files(s.options, s.rows), aims)


def lacks() -> str:
    return "" if dbgen.find_program() else dbgen.PROGRAM


TPCH = Group(tpch, files, [SCALE_1], [SCALE_10], cached=True, rows_per_scale=SCALE_1, lacks=lacks)
