"""Times a suite of statements, one trial for each, and holds the whole suite to its targets."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness.data import File
from harness.report import Target, at_most
from harness.session import Session
from statements import Statement

from .trial import Trial

WORTHWHILE_GAIN = 3


@dataclass(frozen=True)
class Goals:
    """A suite's targets. They apply only when all its statements run."""

    first_mean: Sequence[Target] = ()  # The geometric mean of first runs' speeds over SQLite.
    gaining_share: Sequence[Target] = ()  # The per cent whose first run has a worthwhile gain.
    warm_mean: Sequence[Target] = ()  # The geometric mean of warm runs' speeds over DuckDB.
    warm_least: Sequence[Target] = ()  # The least of those speeds.
    once_each: Sequence[Target] = ()  # All in one new process, over DuckDB's warm total.


def time_statement(trial: Trial, peer: Any) -> Trial:
    s, each = trial.s, trial.statement
    if each.constants and len(set(map(each.text, trial.runs))) < len(trial.runs):
        raise ValueError(f"{each.name} has too few constants for so many repeats")
    if s.options.sqlite:
        cutoff = s.options.cutoff if peer else 0
        trial.plain_ms = trial.attempt("sqlite", partial(trial.time_plain, cutoff))
    if peer:
        trial.duck_ms = trial.attempt("duckdb", partial(trial.time_duck, peer))
    bound = "at least: SQLite was cut off" if trial.was_cut_off else ""
    for device in s.devices:
        first = trial.first_ms[device] = trial.time_first(device)
        warm = trial.warm_ms[device] = (
            first if math.isnan(first) else trial.attempt(device, partial(trial.time_warm, device))
        )
        for kind, speed, targets, note in (
            ("first run: speed over SQLite", trial.plain_ms / first, each.first_over_sqlite, bound),
            ("warm: speed over SQLite", trial.later_plain_ms / warm, (), bound),
            ("warm: speed over DuckDB", trial.duck_ms / warm, each.warm_over_duck, ""),
        ):
            s.add(f"{each.name}, {kind}", device, speed, "x", *targets, note=note)
    return trial


def time_statements(
    s: Session, statements: Sequence[Statement], file: File | Path, peer: Any = None
) -> list[Trial]:
    """`peer` is a connection to DuckDB's own copy of the tables."""
    return [time_statement(Trial(s, each, file), peer) for each in statements]


def summarise_device(s: Session, trials: Sequence[Trial], goals: Goals, device: str) -> None:
    """A figure is left out if any statement failed, or had no peer, that it would cover."""
    names = [each.statement.name for each in trials]
    first = [each.plain_ms / each.first_ms[device] for each in trials]
    warm = [each.later_plain_ms / each.warm_ms[device] for each in trials]
    over_duck = [each.duck_ms / each.warm_ms[device] for each in trials]
    cut_off = [each.statement.name for each in trials if each.was_cut_off]
    bound = f"at least: SQLite was cut off in {', '.join(cut_off)}" if cut_off else ""

    def add_mean(kind: str, speeds: list[float], targets: Sequence[Target], note: str) -> None:
        mean = math.exp(statistics.fmean(map(math.log, speeds)))
        s.add(f"geometric mean, {kind}", device, mean, "x", *targets, note=note)

    def add_extreme(
        case: str, pick: Callable[[list[float]], float], ratios: list[float], *targets: Target
    ) -> None:
        if not any(map(math.isnan, ratios)):
            s.add(case, device, pick(ratios), "x", *targets, note=names[ratios.index(pick(ratios))])

    add_mean("first run: speed over SQLite", first, goals.first_mean, bound)
    add_mean("warm: speed over SQLite", warm, (), bound)
    add_mean("warm: speed over DuckDB", over_duck, goals.warm_mean, "")
    add_extreme("least, warm: speed over DuckDB", min, over_duck, *goals.warm_least)
    if not any(map(math.isnan, first)):
        gaining = sum(speed >= WORTHWHILE_GAIN for speed in first)
        case, share = f"first runs that gain {WORTHWHILE_GAIN} times", 100 * gaining / len(first)
        s.add(case, device, share, "%", *goals.gaining_share, note=f"{gaining} of {len(first)}")

    # Never slower: a first run may take 1.5 times SQLite's time or 1 ms more, and later ones 1.2.
    # A forced GPU is not held to that, as it must start CUDA however small the statement.
    limits = [at_most(1, engine) for engine in ("cpu", "auto")]
    used = [each.first_ms[device] / max(1.5 * each.plain_ms, each.plain_ms + 1) for each in trials]
    add_extreme("never slower, first run: most of the allowance", max, used, *limits)
    used = [1 / (1.2 * speed) for speed in warm]
    add_extreme("never slower, warm: most of the allowance", max, used, *limits)


def summarise(s: Session, trials: Sequence[Trial], goals: Goals) -> None:
    for device in s.devices if len(trials) > 1 else ():
        summarise_device(s, trials, Goals() if s.options.statements else goals, device)
