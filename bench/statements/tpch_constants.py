"""The constants of the statements derived from TPC-H, by the number of a run.

Run 0 has those that the specification validates with, and later runs others from the ranges that it
allows. Arithmetic on constants is done here, in decimal, since 0.06 + 0.01 in reals is less than
0.07.
"""

from __future__ import annotations

from datetime import date, timedelta

from . import Constants, turn
from .geography import NATIONS, REGION_OF, REGIONS

YEARS = range(1993, 1998)
SEGMENTS = ("AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD")
MODES = ("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB")
BRANDS = [f"Brand#{maker}{number}" for maker in range(1, 6) for number in range(1, 6)]
COLOURS = ("green", "forest", "coral", "ivory", "khaki", "lemon", "navy", "olive", "plum", "wheat")

# A part's type is a grade, a finish and a metal, and its container a size and a kind.
GRADES = ("STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO")
FINISHES = ("ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED")
METALS = ("TIN", "NICKEL", "BRASS", "STEEL", "COPPER")
SIZES = ("SM", "LG", "MED", "JUMBO", "WRAP")
KINDS = ("CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM")


def months(first: int, count: int) -> Constants:
    """A period, whose months count from January 1993."""
    start, end = (date(1993 + month // 12, 1 + month % 12, 1) for month in (first, first + count))
    return {"start": start, "end": end}


def year(first: int, steps: int) -> Constants:
    return months(12 * (turn(YEARS, first, steps) - 1993), 12)


def q1(run: int) -> Constants:
    days = 60 + (30 + 17 * run) % 61
    return {"last_day": date(1998, 12, 1) - timedelta(days)}


def q2(run: int) -> Constants:
    return {
        "size": turn(range(1, 51), 15, 7 * run),
        "metal": turn(METALS, "BRASS", run),
        "region": turn(REGIONS, "EUROPE", run),
    }


def q3(run: int) -> Constants:
    day = date(1995, 3, turn(range(1, 32), 15, 7 * run))
    return {"segment": turn(SEGMENTS, "BUILDING", run), "day": day}


def q4(run: int) -> Constants:
    return months((6 + 7 * run) % 58, 3)


def q5(run: int) -> Constants:
    return {"region": turn(REGIONS, "ASIA", run), **year(1994, run + run // 5)}


def q6(run: int) -> Constants:
    percent = 2 + (4 + 3 * run) % 8
    discounts = {"least": (percent - 1) / 100, "most": (percent + 1) / 100}
    return {**year(1994, run), **discounts, "quantity": 24 + run % 2}


def q7(run: int) -> Constants:
    return {"one": turn(NATIONS, "FRANCE", 2 * run), "other": turn(NATIONS, "GERMANY", 2 * run)}


def q8(run: int) -> Constants:
    nation = turn(NATIONS, "BRAZIL", 6 * run)
    words = (
        turn(GRADES, "ECONOMY", run),
        turn(FINISHES, "ANODIZED", run),
        turn(METALS, "STEEL", run),
    )
    return {"nation": nation, "region": REGION_OF[nation], "type": " ".join(words)}


def q9(run: int) -> Constants:
    return {"colour": turn(COLOURS, "green", run)}


def q10(run: int) -> Constants:
    return months(turn(range(1, 25), 9, 5 * run), 3)


def q11(run: int) -> Constants:
    return {"nation": turn(NATIONS, "GERMANY", run)}


def q12(run: int) -> Constants:
    return {"one": turn(MODES, "MAIL", run), "other": turn(MODES, "SHIP", run), **year(1994, run)}


def q13(run: int) -> Constants:
    return {
        "adjective": ("special", "pending", "unusual", "express")[run % 4],
        "noun": ("requests", "packages", "accounts", "deposits")[(run + run // 4) % 4],
    }


def q14(run: int) -> Constants:
    return months((32 + 7 * run) % 60, 1)


def q15(run: int) -> Constants:
    return months((36 + 7 * run) % 58, 3)


def q16(run: int) -> Constants:
    sizes = (turn(range(1, 51), size, run) for size in (49, 14, 23, 45, 19, 3, 36, 9))
    return {
        "brand": turn(BRANDS, "Brand#45", run),
        "type": f"{turn(GRADES, 'MEDIUM', run)} {turn(FINISHES, 'POLISHED', run)}",
        "sizes": ", ".join(map(str, sizes)),
    }


def q17(run: int) -> Constants:
    container = f"{turn(SIZES, 'MED', run)} {turn(KINDS, 'BOX', run)}"
    return {"brand": turn(BRANDS, "Brand#23", run), "container": container}


def q18(run: int) -> Constants:
    """The specification allows only 312 to 315, which are too few. These go down from 315."""
    return {"quantity": 316 - run if run else 300}


def q19(run: int) -> Constants:
    made: dict[str, object] = {}
    for size, brand, least in (("small", 12, 1), ("medium", 23, 10), ("large", 34, 20)):
        made[f"{size}_brand"] = turn(BRANDS, f"Brand#{brand}", run)
        made[f"{size}_least"] = least + run % 10
        made[f"{size}_most"] = least + run % 10 + 10
    return made


def q20(run: int) -> Constants:
    nation = turn(NATIONS, "CANADA", run)
    return {"colour": turn(COLOURS, "forest", run), "nation": nation, **year(1994, run)}


def q21(run: int) -> Constants:
    return {"nation": turn(NATIONS, "SAUDI ARABIA", run)}


def q22(run: int) -> Constants:
    codes = (turn(range(10, 35), code, run) for code in (13, 31, 23, 29, 30, 18, 17))
    return {"codes": ", ".join(f"'{code}'" for code in codes)}
