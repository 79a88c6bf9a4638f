"""Datasette and sqlite-utils as published, under python -m gpumap and pip's command."""

import json
import sqlite3
import subprocess
from contextlib import closing
from urllib.parse import urlencode

import pytest
from tools import install, recipe, run, serving

SHOP = """
    CREATE TABLE events AS
        WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 2000000)
        SELECT i * 7919 AS user_id FROM n;
    CREATE TABLE users AS SELECT user_id * 4 AS id FROM events;"""
COUNT = "SELECT count(*) AS n FROM events WHERE user_id IN (SELECT id FROM users)"

# A Datasette plugin, which only watches.
TRACE = """
from datasette import hookimpl

@hookimpl
def prepare_connection(conn):
    conn.set_trace_callback(lambda text: print(text, file=open("trace", "a"), flush=True))
"""


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return install(folder, wheel, "datasette==0.65.7", "sqlite-utils==4.4")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(SHOP)
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/trace.py").write_text(TRACE)
    return tmp_path


def datasette(python, sql, time_limit_ms):
    command = [python, "-m", "gpumap", "-m", "datasette", "shop.db", "--plugins-dir", "plugins"]
    command += ["--setting", "sql_time_limit_ms", str(time_limit_ms)]
    command += ["--get", "/shop.json?" + urlencode({"sql": sql})]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def test_datasette_answers(python, shop):
    assert datasette(python, COUNT, 600_000)["rows"] == [[500_000]]
    assert "gpumap_" in (shop / "trace").read_text().replace("gpumap_rewrite", "")


def test_the_recipe_for_a_datasette(python, shop):
    with serving(recipe("datasette"), python.parent) as server:
        answer = server.get("/shop.json?" + urlencode({"sql": COUNT}))
    assert answer["rows"] == [[500_000]]
    assert "in 1 run by gpumap" in server.told


def test_datasette_s_time_limit_stops_gpumap(python, shop):
    """The inner side has no end, so only the limit can stop gpumap from reading it."""
    endless = (
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i % 9 + 1 FROM n) SELECT i FROM n"
    )
    answer = datasette(python, COUNT.replace("SELECT id FROM users", endless), 300)
    assert answer["title"] == "SQL Interrupted"
    assert "gpumap_" in (shop / "trace").read_text().replace("gpumap_rewrite", "")


def test_sqlite_utils_reads_and_writes(python, shop):
    def query(sql):
        return json.loads(run(python, "-m", "gpumap", "-m", "sqlite_utils", "shop.db", sql))

    assert query(COUNT) == [{"n": 500_000}]
    assert query(f"SELECT gpumap_rewrite('{COUNT}') LIKE '%gpumap%' AS n") == [{"n": 1}]
    deleted = query("DELETE FROM events WHERE user_id NOT IN (SELECT id FROM users)")
    assert deleted == [{"rows_affected": 1_500_000}]
    assert query("SELECT count(*) AS n FROM events") == [{"n": 500_000}]
