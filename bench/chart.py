"""Draws the mean times of TPC-H and SSB as SVG: chart.py RESULTS.csv... > chart.svg

There is a panel for each file and size, with a bar for each engine on a logarithmic scale.
"""

from __future__ import annotations

import csv
import math
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from harness.data import SCALE_1

SUITES = {"tpch": "TPC-H", "ssb": "SSB"}
# By the engine, and what follows a statement's name in the case.
SERIES = {
    ("sqlite", ""): ("SQLite", "#6b7280"),
    ("duckdb", ", warm"): ("DuckDB, warm", "#d98a00"),
    ("cpu", ", first run"): ("gpumap on the CPU, first run", "#93b4f5"),
    ("cpu", ", warm"): ("gpumap on the CPU, warm", "#2563eb"),
    ("gpu", ", first run"): ("gpumap on the GPU, first run", "#84c7ac"),
    ("gpu", ", warm"): ("gpumap on the GPU, warm", "#0a8f5a"),
}

MARGIN, TOP, GAP = 16, 72, 24
LABELS, WIDTH, BAR = 180, 260, 16


@dataclass(frozen=True)
class Bar:
    label: str
    colour: str
    ms: float


@dataclass(frozen=True)
class Panel:
    title: str
    bars: dict[str, list[Bar]]  # By suite.

    @property
    def height(self) -> int:
        return sum(len(bars) + 2 for bars in self.bars.values()) * BAR


def mean_times(rows: list[dict[str, str]]) -> list[Bar]:
    times = defaultdict(list)
    for row in rows:
        if row["unit"] == "ms" and (case := re.fullmatch(r"Q[\d.]+(.*)", row["case"])):
            times[row["engine"], case[1]].append(float(row["value"]))
    return [
        Bar(label, colour, statistics.geometric_mean(times[series]))
        for series, (label, colour) in SERIES.items()
        if series in times
    ]


def read(path: str) -> Iterator[Panel]:
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    machine = {row["case"]: row["note"] for row in rows if row["group"] == "machine"}
    hardware = f"{machine['threads']} cores, {machine.get('gpu', 'no GPU')}"
    for size in sorted({int(row["rows"]) for row in rows if row["group"] in SUITES}):
        of_size = [row for row in rows if int(row["rows"]) == size]
        bars = {
            name: mean_times([row for row in of_size if row["group"] == group])
            for group, name in SUITES.items()
        }
        title = f"Scale {size / SCALE_1:g}: {hardware}"
        yield Panel(title, {name: each for name, each in bars.items() if each})


def duration(ms: float) -> str:
    return f"{ms / 1000:.2g} s" if ms >= 999.5 else f"{ms:.0f} ms" if ms >= 10 else f"{ms:.2g} ms"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def draw_panel(panel: Panel, powers: range) -> Iterator[str]:
    def length(ms: float) -> float:
        return WIDTH * (math.log10(ms) - powers[0]) / (len(powers) - 1)

    yield text(0, -12, panel.title, 'font-weight="bold"')
    for ms in (10.0**power for power in powers):
        yield f'<path d="M{LABELS + length(ms):.1f} 0v{panel.height}" stroke="#e5e7eb"/>'
        yield text(LABELS + length(ms), panel.height + 14, duration(ms), 'text-anchor="middle"')
    y = 0
    for suite, bars in panel.bars.items():
        y += BAR
        yield text(LABELS - 8, y, suite, 'text-anchor="end" font-weight="bold"')
        for bar in bars:
            y += BAR
            yield text(LABELS - 8, y, bar.label, 'text-anchor="end"')
            yield (
                f'<rect x="{LABELS}" y="{y - BAR + 5}" width="{length(bar.ms):.1f}"'
                f' height="{BAR - 3}" fill="{bar.colour}"/>'
            )
            yield text(LABELS + length(bar.ms) + 4, y, duration(bar.ms))
        y += BAR


def draw(panels: list[Panel]) -> Iterator[str]:
    times = [math.log10(bar.ms) for panel in panels for bars in panel.bars.values() for bar in bars]
    powers = range(math.floor(min(times) - 0.3), math.ceil(max(times)) + 1)
    panel_width = LABELS + WIDTH + GAP
    width = 2 * MARGIN + len(panels) * panel_width
    height = TOP + max(panel.height for panel in panels) + 2 * MARGIN
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#1f2937">'
    )
    yield f'<rect width="{width}" height="{height}" fill="white"/>'
    title = "A statement's time, by the geometric mean (shorter is better)"
    yield text(MARGIN, 28, title, 'font-size="16" font-weight="bold"')
    for across, panel in enumerate(panels):
        yield f'<g transform="translate({MARGIN + across * panel_width} {TOP})">'
        yield from draw_panel(panel, powers)
        yield "</g>"
    yield "</svg>"


def main() -> None:
    panels = [panel for path in sys.argv[1:] for panel in read(path)]
    if not panels:
        sys.exit("usage: chart.py RESULTS.csv... > chart.svg, with results of tpch or ssb")
    print("\n".join(draw(panels)))


if __name__ == "__main__":
    main()
