"""Statements derived from TPC-H, on plain SQLite, gpumap and DuckDB. The size is the scale factor.

They are written to the definitions in the specification of the Transaction Processing Performance
Council. This is not an audited run, and its figures cannot be compared with published ones.

A statement's first run has the constants that the specification validates it with, and later runs
others from the ranges that it allows. Arithmetic on constants is done here, in decimal, since
0.06 + 0.01 in reals is less than 0.07. Only the tables that the chosen statements name are loaded.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import date, timedelta

from harness import dbgen, duck
from harness.data import LINEITEM_ROWS, File, Tpch
from harness.report import at_least, at_most
from harness.session import Group, Options, Session

from .suite import Constants, Statement, time_suite

SCALE_1, SCALE_10 = LINEITEM_ROWS, 10 * LINEITEM_ROWS


def q1_constants(run: int) -> Constants:
    days = 60 + (30 + 17 * run) % 61
    return {"last_day": date(1998, 12, 1) - timedelta(days)}


def q6_constants(run: int) -> Constants:
    year, percent = 1993 + (1 + run) % 5, 2 + (4 + 3 * run) % 8
    return {
        "year": year,
        "next_year": year + 1,
        "least": (percent - 1) / 100,
        "most": (percent + 1) / 100,
        "quantity": 24 + run % 2,
    }


STATEMENTS = [
    Statement(
        "Q1",
        """SELECT l_returnflag, l_linestatus,
            sum(l_quantity) AS quantity,
            sum(l_extendedprice) AS price,
            sum(l_extendedprice * (1 - l_discount)) AS discounted,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS charged,
            avg(l_quantity) AS mean_quantity,
            avg(l_extendedprice) AS mean_price,
            avg(l_discount) AS mean_discount,
            count(*) AS items
        FROM lineitem
        WHERE l_shipdate <= '{last_day}'
        GROUP BY l_returnflag, l_linestatus
        ORDER BY l_returnflag, l_linestatus""",
        q1_constants,
        sums=(3, 4, 5, 7, 8),  # Quantities are whole, so their sums are exact on every engine.
        first_over_sqlite=[at_least(15, "cpu", SCALE_1)],
        warm_over_duck=[at_least(1, "cpu", SCALE_1)],
        warm_ms=[at_most(5, "gpu", SCALE_10)],
    ),
    Statement(
        "Q6",
        """SELECT sum(l_extendedprice * l_discount) AS revenue
        FROM lineitem
        WHERE l_shipdate >= '{year}-01-01' AND l_shipdate < '{next_year}-01-01'
            AND l_discount BETWEEN {least} AND {most} AND l_quantity < {quantity}""",
        q6_constants,
        sums=(0,),
        first_over_sqlite=[at_least(3, "cpu", SCALE_1)],
        warm_over_duck=[at_least(1, "cpu", SCALE_1)],
        warm_ms=[at_most(2, "gpu", SCALE_10)],
    ),
]


def chosen(options: Options) -> list[Statement]:
    return [each for each in STATEMENTS if options.wants(each.name)]


def tables(options: Options) -> tuple[str, ...]:
    words = {word for each in chosen(options) for word in re.findall(r"\w+", each.sql)}
    return tuple(name for name in dbgen.TABLES if name in words)


def files(options: Options, rows: int) -> Sequence[File]:
    """SQLite's file, which gpumap reads too, and then DuckDB's if it is to run."""
    names = tables(options)
    ours = Tpch(rows, names, "indexed" if options.indexes else "unindexed")
    return [ours, *([Tpch(rows, names, "duckdb")] if options.duckdb else [])] if names else []


def tpch(s: Session) -> None:
    if not chosen(s.options):
        return
    ours, *theirs = files(s.options, s.rows)
    indexes = "keys and indexes" if s.options.indexes else "NO INDEXES, not even for compound keys"
    note = f"scale {s.rows / SCALE_1:g}: {', '.join(tables(s.options))}; {indexes}"
    s.add("file", "sqlite", s.path(ours).stat().st_size / 1e6, "MB", note=note)
    with duck.connect(s.path(theirs[0])) if theirs else nullcontext() as peer:
        time_suite(s, chosen(s.options), tables(s.options), ours, peer)


def lacks() -> str:
    return "" if dbgen.find_program() else dbgen.PROGRAM


TPCH = Group(tpch, files, [SCALE_1], [SCALE_10], cached=True, rows_per_scale=SCALE_1, lacks=lacks)
