"""Draws the comparison of engines as SVG: chart.py RESULTS.csv... > chart.svg

There is a panel for each type of key and way of counting, with time against rows on log scales.
Where files hold the same result, the last one counts.
"""

from __future__ import annotations

import csv
import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from harness.report import short

ENGINES = {
    "sqlite": ("SQLite", "#6b7280"),
    "duckdb": ("DuckDB in Python", "#d98a00"),
    "cpu": ("gpumap, CPU", "#2563eb"),
    "gpu": ("gpumap, GPU", "#0a8f5a"),
}
KEYS = {"integer": "Integer keys", "text": "Text keys"}
WAYS = ["map built", "build included", "new process"]

LEFT, TOP, GAP = 64, 112, 22
WIDTH, HEIGHT, ROW = 256, 200, 262


@dataclass(frozen=True)
class Point:
    ms: float
    scaled: bool


Panel = dict[str, dict[int, Point]]  # By engine, then rows.


@dataclass(frozen=True)
class Axis:
    """Whole powers of ten from `low` to `high`."""

    low: int
    high: int

    @classmethod
    def covering(cls, values: list[float]) -> Axis:
        low = math.floor(math.log10(min(values)))
        return cls(low, max(low + 1, math.ceil(math.log10(max(values)))))

    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1)]

    def part(self, value: float) -> float:
        return (math.log10(value) - self.low) / (self.high - self.low)


def read(paths: list[str]) -> tuple[dict[tuple[str, str], Panel], dict[str, str]]:
    """The panels, by group and way, and the description of the machine."""
    panels: dict[tuple[str, str], Panel] = defaultdict(lambda: defaultdict(dict))
    machine = {}
    for path in paths:
        with open(path, newline="") as file:
            for row in csv.DictReader(file):
                if row["group"] == "machine":
                    machine[row["case"]] = row["note"]
                elif row["group"] in KEYS and row["engine"] in ENGINES and row["unit"] == "ms":
                    # The peers have no map, so their one count stands in both panels.
                    ways = WAYS[:2] if row["case"] == "count" else [row["case"].split(", ")[1]]
                    for way in ways:
                        point = Point(float(row["value"]), row["scaled_by"] != "1")
                        panels[row["group"], way][row["engine"]][int(row["rows"])] = point
    return panels, machine


def duration(ms: float) -> str:
    if ms >= 1000:
        return f"{ms / 1000:g} s"
    return f"{ms:g} ms" if ms >= 1 else f"{ms * 1000:g} &#181;s"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{words}</text>'


def dot(x: float, y: float, colour: str, hollow: bool = False) -> str:
    fill = "white" if hollow else colour
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{fill}" stroke="{colour}"/>'


def draw_panel(panel: Panel, title: str, rows: Axis, times: Axis, labelled: bool) -> Iterator[str]:
    def x(count: float) -> float:
        return 12 + rows.part(count) * (WIDTH - 24)

    def y(ms: float) -> float:
        return HEIGHT * (1 - times.part(ms))

    yield text(0, -10, title, 'font-weight="bold"')
    for ms in times.ticks():
        yield f'<path d="M0 {y(ms):.1f}h{WIDTH}" stroke="#e5e7eb"/>'
        if labelled:
            yield text(-8, y(ms) + 4, duration(ms), 'text-anchor="end"')
    for count in rows.ticks():
        yield text(x(count), HEIGHT + 17, short(round(count)), 'text-anchor="middle"')
    for engine, (_, colour) in ENGINES.items():
        points = [(x(n), y(point.ms), point.scaled) for n, point in sorted(panel[engine].items())]
        line = " ".join(f"{across:.1f},{down:.1f}" for across, down, _ in points)
        if points:
            yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield from (dot(across, down, colour, scaled) for across, down, scaled in points)


def draw(panels: dict[tuple[str, str], Panel], machine: dict[str, str]) -> Iterator[str]:
    lines = [(engine, line) for panel in panels.values() for engine, line in panel.items()]
    rows = Axis.covering([count for _, line in lines for count in line])
    times = Axis.covering([point.ms for _, line in lines for point in line.values()])
    groups = [group for group in KEYS if any((group, way) in panels for way in WAYS)]
    width, height = LEFT + len(WAYS) * (WIDTH + GAP), TOP + len(groups) * ROW - 26
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2937">'
    )
    yield f'<rect width="{width}" height="{height}" fill="white"/>'
    title = "Time to check N rows against N keys (lower is better)"
    yield text(LEFT, 26, title, 'font-size="16" font-weight="bold"')
    hardware = [machine[device] for device in ("gpu", "cpu") if device in machine]
    yield text(LEFT, 46, escape("; ".join(hardware)))
    drawn = {engine for engine, _ in lines}
    legend = [
        (name, colour, False) for engine, (name, colour) in ENGINES.items() if engine in drawn
    ]
    legend.append(("scaled up from part of the rows", ENGINES["sqlite"][1], True))
    for place, (name, colour, hollow) in enumerate(legend):
        yield dot(LEFT + 4 + place * 140, 68, colour, hollow)
        yield text(LEFT + 13 + place * 140, 72, name)
    for down, group in enumerate(groups):
        for across, way in enumerate(WAYS):
            yield f'<g transform="translate({LEFT + across * (WIDTH + GAP)} {TOP + down * ROW})">'
            yield from draw_panel(
                panels[group, way], f"{KEYS[group]}, {way}", rows, times, not across
            )
            yield "</g>"
    yield "</svg>"


def main() -> None:
    panels, machine = read(sys.argv[1:])
    if not panels:
        sys.exit("usage: chart.py RESULTS.csv... > chart.svg, with results for integer or text")
    print("\n".join(draw(panels, machine)))


if __name__ == "__main__":
    main()
