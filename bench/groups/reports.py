"""Reports on one indexed, skewed table of the application that harness/store.py describes.

The size is the number of sales.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness.data import File, Store
from harness.report import M, at_least
from harness.session import Group, Options, Session
from harness.store import COUNTRIES, WORDS
from statements import Constants, Statement

from .suite import Goals, summarise, time_statements

GAINS = [at_least(8, "cpu", M)]


def constants(run: int) -> Constants:
    """Each changes from run to run, and keeps about as many rows."""
    long_words = [word for word in reversed(WORDS) if len(word) > 4]
    return {
        "word": long_words[run % len(long_words)],
        "country": COUNTRIES[-1 - run % len(COUNTRIES)],
        "day": f"2023-02-{1 + run % 28:02}",
        "quantity": 30 + run,
    }


STATEMENTS = [
    Statement(
        "facet, unindexed",
        "SELECT country, count(*) AS n FROM sale GROUP BY country ORDER BY n DESC",
        first_over_sqlite=GAINS,
    ),
    Statement(
        "facet, indexed", "SELECT status, count(*) AS n FROM sale GROUP BY status ORDER BY n DESC"
    ),
    Statement(
        "date bucket",
        "SELECT strftime('%Y-%m', sold_at) AS month, count(*), count(DISTINCT customer) FROM sale"
        " WHERE quantity < {quantity} GROUP BY month",
        constants,
        first_over_sqlite=GAINS,
    ),
    Statement(
        "sum of prices",
        "SELECT channel, sum(price), sum(price * quantity), avg(price) FROM sale"
        " WHERE country <> '{country}' GROUP BY channel",
        constants,
        sums=(1, 2, 3),
        first_over_sqlite=GAINS,
    ),
    Statement("LIKE", "SELECT count(*) FROM sale WHERE note LIKE '%{word}%'", constants),
    Statement(
        "top ten rows",
        "SELECT id, sold_at, price * quantity AS amount, note FROM sale"
        " WHERE country <> '{country}' ORDER BY amount DESC LIMIT 10",
        constants,
    ),
    Statement(
        "top ten groups",
        "SELECT track, sum(quantity) AS sold FROM sale WHERE country <> '{country}'"
        " GROUP BY track ORDER BY sold DESC LIMIT 10",
        constants,
    ),
    Statement(
        "duplicates",
        "SELECT receipt, count(*), min(id) FROM sale GROUP BY receipt HAVING count(*) > 1",
    ),
    Statement(
        "view",
        "SELECT country, count(*), sum(amount) FROM billed WHERE day >= '{day}' GROUP BY country",
        constants,
        sums=(2,),
    ),
    Statement(
        "subquery",
        "SELECT purchases, count(*) FROM (SELECT customer, count(*) AS purchases FROM sale"
        " WHERE quantity < {quantity} GROUP BY customer) GROUP BY purchases LIMIT 20",
        constants,
    ),
]


def reports(s: Session) -> None:
    statements = [each for each in STATEMENTS if s.options.wants(each.name)]
    summarise(s, time_statements(s, statements, Store(s.rows)), Goals())


def files(options: Options, rows: int) -> Sequence[File]:
    return [Store(rows)]


REPORTS = Group(reports, files, [M], [M], cached=True)
