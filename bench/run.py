"""Times gpumap through SQL beside plain SQLite and, if it is installed, DuckDB.

Every answer is checked. A wrong one or an error is reported, the other cases still run, and the
exit status is 1. A missed target is only marked: gpu targets are set for an H100 with 16 cores,
cpu targets for 2 cores.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import multiprocessing
import os
import re
import shlex
import sqlite3
import sys
import time
from dataclasses import replace
from pathlib import Path

from groups import GROUPS
from harness import duck
from harness.data import Tools, make_all
from harness.report import K, M, Report, Row, progress, short
from harness.session import Options, Session, run_shell

DEFAULT_GROUPS = ["integer", "bulk", "rowwise"]
DEVICES = ["cpu", "gpu", "auto"]


def size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*)([KM]?)", text.upper())
    rows = int(match[1]) * {"": 1, "K": K, "M": M}[match[2]] if match else 1
    if rows % K:
        raise argparse.ArgumentTypeError(f"{text!r} is not a multiple of 1000, such as 10K or 2M")
    return rows


def scaled(text: str, rows_per_scale: int) -> int:
    if not re.fullmatch(r"\d+(\.\d\d?)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a scale factor, such as 0.1 or 10")
    return round(float(text) * rows_per_scale)


def group(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.partition(":")
    if name not in (*GROUPS, "all"):
        raise argparse.ArgumentTypeError(f"{name!r} is not one of: all {' '.join(GROUPS)}")
    unit = GROUPS[name].rows_per_scale if name in GROUPS else 0
    texts = sizes.split(",") if sizes else []
    return name, [scaled(each, unit) if unit else size(each) for each in texts]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--group",
        type=group,
        nargs="+",
        action="extend",
        metavar="NAME[:ROWS,...]",
        help=f"what to run, such as text:1M,10M, or tpch:1 by its scale factor;"
        f" names are all, {', '.join(GROUPS)}"
        f" (default: {' '.join(DEFAULT_GROUPS)}, at sizes that suit the machine)",
    )
    add("--devices", nargs="+", choices=DEVICES, help="(default: all with a GPU, else cpu)")
    add("--no-duckdb", action="store_true", help="leave DuckDB out")
    add(
        "--no-sqlite",
        action="store_true",
        help="in tpch, ssb, everyday and reports, leave plain SQLite out;"
        " an answer that DuckDB does not give either is then marked NOT CHECKED",
    )
    add("--repeats", type=int, default=5, help="runs of each case (default: 5)")
    add("--seconds", type=float, default=5, help="repeat no case past this time (default: 5)")
    add(
        "--sqlite-rows",
        type=size,
        help="above this, plain SQLite gets a tenth or a hundredth of the rows"
        " (default: 4M; 10M for shop)",
    )
    add(
        "--statements",
        nargs="+",
        default=[],
        metavar="START",
        help="in tpch, ssb, everyday, reports and small, only the statements whose names start"
        " with these words, such as Q3, Q2.1 or forum",
    )
    add(
        "--cutoff",
        type=int,
        default=20,
        help="seconds that plain SQLite gets for a statement of tpch or ssb, if DuckDB can give"
        " the answers instead (default: 20; 0 for no limit)",
    )
    add("--no-indexes", action="store_true", help="load tpch and ssb sooner, without indexes")
    add("--timeout", type=float, help="seconds allowed for one group at one size")
    add("--generate-only", action="store_true", help="make the data files and stop")
    add("--extension", type=Path, default="build/gpumap.so")
    add("--generator", type=Path, default="build/bench/generate")
    add("--star", type=Path, default="build/bench/star", help="the generator for ssb")
    add("--driver", type=Path, default="build/bench/driver")
    add("--command", type=Path, default="build/gpumap-shell", help="the gpumap command")
    add("--package", type=Path, default="build/bench/python", help="the folder with gpumap/ in it")
    add("--shell", type=shlex.split, default="sqlite3", help="the command for the sqlite3 shell")
    add("--data", type=Path, default="build/bench/data", help="where data files are kept for reuse")
    add("--csv", type=Path, default="build/bench/results.csv")
    return parser.parse_args()


def describe(options: Options) -> dict[str, str]:
    """Asks a shell, since a process that has started CUDA cannot fork and use it."""
    script = f""".load "{options.extension}"
        SELECT 'gpumap', gpumap_version();
        SELECT device, name FROM gpumap_devices WHERE usable;
        SELECT 'threads', gpumap_config('threads');
        SELECT 'sqlite shell', sqlite_version();"""
    lines = run_shell(options, ":memory:", script).splitlines()
    machine = dict(line.split("|", 1) for line in lines)
    machine["sqlite library"] = sqlite3.sqlite_version
    machine["duckdb"] = importlib.metadata.version("duckdb") if options.duckdb else "not run"
    return machine


def choose(wanted: list[tuple[str, list[int]]], gpu: bool) -> list[tuple[str, int]]:
    """Each group and size to run."""
    chosen = []
    for pattern, sizes in wanted:
        for name in GROUPS if pattern == "all" else [pattern]:
            defaults = GROUPS[name].gpu_sizes if gpu else GROUPS[name].cpu_sizes
            if pattern == "all" and (lacking := GROUPS[name].lacks()):
                progress(f"{name} is left out: it needs {lacking}")
                continue
            if not (sizes or defaults):
                progress(f"{name} is left out: it is meant for a GPU")
            chosen += [(name, rows) for rows in sizes or defaults]
    return chosen


def run_here(session: Session) -> None:
    """Drivers, shells and workers inherit the cache's limit from this process."""
    if GROUPS[session.group].cached:
        os.environ.pop("GPUMAP_CACHE_LIMIT", None)
    else:
        os.environ["GPUMAP_CACHE_LIMIT"] = "0"
    with session.attempt("set-up", ""):
        GROUPS[session.group].run(session)
    sys.exit(session.failed)


def run_apart(session: Session, timeout: float | None) -> bool:
    """Run a group in its own process, so that a crash or a hang costs only that group."""
    started = time.perf_counter()
    child = multiprocessing.get_context("fork").Process(target=run_here, args=(session,))
    child.start()
    child.join(timeout)
    status = child.exitcode
    if status is None or status < 0:
        child.kill()
        child.join()
        note = f"ended by signal {-status}" if status else "ran out of time"
        session.report.add(Row(session.group, session.rows, "", "", target="FAILED", note=note))
    progress(f"{session.group} {short(session.rows)} took {time.perf_counter() - started:.1f} s")
    return status == 0


def main() -> int:
    arguments = parse_arguments()
    options = Options(
        extension=arguments.extension.resolve(),
        driver=arguments.driver.resolve(),
        command=arguments.command.resolve(),
        package=arguments.package.resolve(),
        shell=arguments.shell,
        data=arguments.data.resolve(),
        devices=[],
        duckdb=duck.installed() and not arguments.no_duckdb,
        sqlite=not arguments.no_sqlite,
        repeats=arguments.repeats,
        seconds=arguments.seconds,
        sqlite_rows=0,
        cutoff=arguments.cutoff,
        indexes=not arguments.no_indexes,
        statements=arguments.statements,
    )
    wanted = arguments.group or [(name, []) for name in DEFAULT_GROUPS]
    # Data of given sizes can be made while the extension is still being built.
    data_alone = arguments.generate_only and all(sizes for _, sizes in wanted)
    machine = {} if data_alone else describe(options)
    devices = arguments.devices or (DEVICES if "gpu" in machine else ["cpu"])
    options = replace(options, devices=[device for device in DEVICES if device in devices])
    chosen = choose(wanted, gpu="gpu" in machine)
    for_group = {
        name: replace(options, sqlite_rows=arguments.sqlite_rows or each.sqlite_rows)
        for name, each in GROUPS.items()
    }

    files = [file for name, rows in chosen for file in GROUPS[name].files(for_group[name], rows)]
    tools = Tools(arguments.generator.resolve(), arguments.star.resolve(), options.shell)
    good = make_all(files, options.data, tools)
    if not arguments.generate_only:
        if not hasattr(sqlite3.Connection, "load_extension"):
            sys.exit(f"{sys.executable} cannot load SQLite extensions; try the system's python3")
        report = Report(arguments.csv, machine)
        for name, rows in chosen:
            good &= run_apart(Session(for_group[name], report, name, rows), arguments.timeout)
        progress(f"wrote {arguments.csv}" + ("" if good else "; some cases FAILED"))
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
