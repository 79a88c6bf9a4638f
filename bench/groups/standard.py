"""What the groups tpch and ssb share: DuckDB as a peer, their targets, and two more measures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial

from harness import duck
from harness.data import SCALE_1, SCALE_10, File, Form
from harness.driver import RAN_WHOLE, CutOff, drive
from harness.report import Target, at_least
from harness.session import Options, Session
from statements import Statement

from .suite import Goals, summarise, time_statements
from .trial import Trial


def forms(options: Options) -> list[Form]:
    """That of SQLite's file, which gpumap reads too, and then DuckDB's if it is to run."""
    ours: Form = "indexed" if options.indexes else "unindexed"
    return [ours, "duckdb"] if options.duckdb else [ours]


def goals(gpu_warm_mean: float, once_each: Sequence[Target] = ()) -> Goals:
    return Goals(
        first_mean=[at_least(3, "cpu", SCALE_1), at_least(4, "cpu", SCALE_1)],
        warm_mean=[
            at_least(1.5, "cpu", SCALE_1),
            at_least(1.5, "cpu", SCALE_10),
            at_least(gpu_warm_mean, "gpu", SCALE_10),
        ],
        warm_least=[at_least(3, "gpu", SCALE_10)],
        once_each=once_each,
    )


def runs_whole(trial: Trial, device: str) -> bool:
    """Whether, under rewrite=always, gpumap takes the statement's totals and gives nothing back."""
    s = trial.s
    with s.attempt(trial.statement.name, device), suppress(CutOff):
        with drive(s, device, trial.file) as db:
            db.run("SELECT gpumap_config('rewrite', 'always')")
            trial.run_checked(db, trial.statement.text(0), traced=True)
        return db.way == RAN_WHOLE
    return False


def count_whole(s: Session, trials: Sequence[Trial], device: str) -> None:
    others = [each.statement.name for each in trials if not runs_whole(each, device)]
    note = f"of {len(trials)}" + (f"; not {', '.join(others)}" if others else "")
    count = len(trials) - len(others)
    s.add("run whole under rewrite=always", device, count, "", at_least(len(trials)), note=note)


def run_once_each(s: Session, trials: Sequence[Trial], device: str) -> float:
    """The total time of every statement's first text, in one new process."""
    with drive(s, device, trials[0].file) as db:
        return sum(each.run_checked(db, each.statement.text(0)) for each in trials)


def time_beside_duck(
    s: Session, statements: Sequence[Statement], files: Sequence[File], aims: Goals
) -> None:
    """`files` are in the order of `forms`."""
    if not statements:
        return
    ours, *theirs = files
    indexes = "keys and indexes" if s.options.indexes else "NO INDEXES, not even for compound keys"
    note = f"scale {s.rows / SCALE_1:g}: {ours.name}; {indexes}"
    s.add("file", "sqlite", s.path(ours).stat().st_size / 1e6, "MB", note=note)
    with duck.connect(s.path(theirs[0])) if theirs else nullcontext() as peer:
        trials = time_statements(s, statements, ours, peer)
    summarise(s, trials, aims)
    for device in s.back_ends:
        count_whole(s, trials, device)
    for device in s.devices if len(trials) > 1 else ():
        if not any(math.isnan(each.first_ms[device]) for each in trials):
            ms = s.median(
                "once each, in one process", device, partial(run_once_each, s, trials, device)
            )
            speed = sum(each.duck_ms for each in trials) / ms
            targets = () if s.options.statements else aims.once_each
            s.ratio("once each: speed over DuckDB, warm", device, speed, *targets)
