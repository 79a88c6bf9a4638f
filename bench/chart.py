"""Draws the shop's statements as SVG: chart.py RESULTS.csv... > chart.svg

There is a panel for each file and size, with a bar for each engine on a logarithmic scale.
"""

from __future__ import annotations

import csv
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from groups.shop import DISTINCT_STATEMENTS
from harness.report import short

ENGINES = {
    "sqlite": ("SQLite", "#6b7280"),
    "duckdb": ("DuckDB", "#d98a00"),
    "cpu": ("gpumap, CPU", "#2563eb"),
    "gpu": ("gpumap, GPU", "#0a8f5a"),
}
CASES = [each.case for each in DISTINCT_STATEMENTS]

LEFT, TOP, GAP = 96, 96, 64
WIDTH, BAR, ROW = 340, 12, 62
HEIGHT = len(CASES) * ROW


@dataclass(frozen=True)
class Bar:
    ms: float
    scaled: bool


@dataclass(frozen=True)
class Panel:
    title: str
    bars: dict[tuple[str, str], Bar]  # By case and engine.


def read(path: str) -> Iterator[Panel]:
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    machine = {row["case"]: row["note"] for row in rows if row["group"] == "machine"}
    times = [row for row in rows if row["group"] == "shop" and row["unit"] == "ms"]
    for size in sorted({int(row["rows"]) for row in times}):
        bars = {
            (row["case"], row["engine"]): Bar(float(row["value"]), row["scaled_by"] != "1")
            for row in times
            if int(row["rows"]) == size and row["case"] in CASES and row["engine"] in ENGINES
        }
        hardware = f"{machine['threads']} cores, {machine.get('gpu', 'no GPU')}"
        yield Panel(f"{short(size)} rows: {hardware}", bars)


def duration(ms: float) -> str:
    return f"{ms / 1000:.3g} s" if ms >= 999.5 else f"{ms:.3g} ms"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def draw_panel(panel: Panel, powers: range) -> Iterator[str]:
    def x(ms: float) -> float:
        return WIDTH * (math.log10(ms) - powers[0]) / (len(powers) - 1)

    yield text(0, -12, panel.title, 'font-weight="bold"')
    for ms in (10.0**power for power in powers):
        yield f'<path d="M{x(ms):.1f} -4v{HEIGHT}" stroke="#e5e7eb"/>'
        label = f"{ms / 1000:,.0f} s" if ms >= 1000 else duration(ms)
        yield text(x(ms), HEIGHT + 12, label, 'text-anchor="middle"')
    for row, case in enumerate(CASES):
        for place, (engine, (_, colour)) in enumerate(ENGINES.items()):
            if bar := panel.bars.get((case, engine)):
                y = row * ROW + place * BAR
                yield box(0, y, x(bar.ms), colour)
                label = "~" * bar.scaled + duration(bar.ms)
                yield text(x(bar.ms) + 4, y + BAR - 3, label, 'font-size="10"')


def draw(panels: list[Panel]) -> Iterator[str]:
    times = [math.log10(bar.ms) for panel in panels for bar in panel.bars.values()]
    powers = range(math.floor(min(times) - 0.3), math.ceil(max(times)) + 1)
    width, height = LEFT + len(panels) * (WIDTH + GAP), TOP + HEIGHT + 24
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2937">'
    )
    yield f'<rect width="{width}" height="{height}" fill="white"/>'
    title = "Unchanged SQL, with every build (shorter is better)"
    yield text(LEFT, 26, title, 'font-size="16" font-weight="bold"')
    for place, (name, colour) in enumerate(ENGINES.values()):
        yield box(LEFT + place * 100, 43, BAR - 2, colour)
        yield text(LEFT + place * 100 + 14, 52, name)
    for row, case in enumerate(CASES):
        yield text(LEFT - 8, TOP + row * ROW + 2 * BAR, case, 'text-anchor="end"')
    for across, panel in enumerate(panels):
        yield f'<g transform="translate({LEFT + across * (WIDTH + GAP)} {TOP})">'
        yield from draw_panel(panel, powers)
        yield "</g>"
    yield "</svg>"


def main() -> None:
    panels = [panel for path in sys.argv[1:] for panel in read(path)]
    if not panels:
        sys.exit("usage: chart.py RESULTS.csv... > chart.svg, with results of the group shop")
    print("\n".join(draw(panels)))


if __name__ == "__main__":
    main()
