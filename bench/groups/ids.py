"""An unchanged count against ids that are scattered, and against ids from 1 to N."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from harness.data import File, pair
from harness.driver import drive
from harness.report import M, at_least, at_most
from harness.session import Group, Options, Session, peak_megabytes

COUNT = "SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM keys)"
SPELLINGS = {"scattered": "integer", "dense": "dense"}


def time_count(s: Session, device: str, case: str) -> float:
    keys, events = pair(s.rows, SPELLINGS[case])
    with s.attempt(case, device), drive(s, device, events, tuned=False, k=keys) as db:
        expected = db.run(f"SELECT {s.rows // 2}")
        ms = s.median(case, device, partial(db.time, COUNT, expected))
        peak = peak_megabytes(db.process.pid)
        s.add(f"{case}: peak host memory", device, peak, "MB", at_most(200, "cpu", 10 * M))
        return ms
    return math.nan


def ids(s: Session) -> None:
    for device in s.devices:
        scattered, dense = (time_count(s, device, case) for case in SPELLINGS)
        s.ratio("dense: speed over scattered", device, scattered / dense, at_least(2.5, "cpu"))


def files(options: Options, rows: int) -> Sequence[File]:
    return [file for spelling in SPELLINGS.values() for file in pair(rows, spelling)]


IDS = Group(ids, files, [10 * M], [100 * M])
