"""pandas' read_sql and to_sql."""

import pandas as pd
import pytest
from shop import KNOWN, QUERY, Trace

pytestmark = pytest.mark.filterwarnings("error")  # It warns of a connection that it does not know.


@pytest.mark.parametrize(
    ("sql", "options"),
    [
        (QUERY, {}),
        (f"{QUERY} AND amount > ?", {"params": [10]}),
        (f"{QUERY} AND day = :day", {"params": {"day": "none"}}),
        (f"SELECT day, sum(amount) FROM events WHERE {KNOWN} GROUP BY day", {"index_col": "day"}),
    ],
)
def test_read_sql(same, sql, options):
    def work(db):
        frame = pd.read_sql(sql, db, **options)
        return frame.to_csv(), list(frame.dtypes)

    assert same(work).rewritten


def test_chunks(same):
    trace = same(lambda db: [chunk.to_csv() for chunk in pd.read_sql(QUERY, db, chunksize=2)])
    assert trace.rewritten


def test_a_frame_replaces_the_inner_table(db):
    trace = Trace(db)
    sql = "SELECT day FROM events WHERE user_id IN (SELECT id FROM wanted)"
    for ids, days in [([9], ["mon"]), (["2", "x"], ["tue"]), ([1.0], ["mon", "wed"])]:
        pd.DataFrame({"id": ids}).to_sql("wanted", db, if_exists="replace", index=False)
        assert pd.read_sql(sql, db)["day"].tolist() == days
    assert sum("FROM wanted" in text for text in trace.rewritten) == 3
