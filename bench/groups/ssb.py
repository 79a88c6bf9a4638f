"""The Star Schema Benchmark, on plain SQLite, gpumap and DuckDB. The size is the scale factor.

statements/ssb.py has the statements, and star.c makes the data.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness.data import SCALE_1, SCALE_10, File, Star
from harness.session import Group, Options, Session
from statements import Statement
from statements.ssb import STATEMENTS

from .standard import forms, goals, time_beside_duck


def chosen(options: Options) -> list[Statement]:
    return [each for each in STATEMENTS if options.wants(each.name)]


def files(options: Options, rows: int) -> Sequence[File]:
    return [Star(rows, form) for form in forms(options)] if chosen(options) else []


def ssb(s: Session) -> None:
    time_beside_duck(s, chosen(s.options), files(s.options, s.rows), goals(gpu_warm_mean=25))


SSB = Group(ssb, files, [SCALE_1], [SCALE_10], cached=True, rows_per_scale=SCALE_1)
