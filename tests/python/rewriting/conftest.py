"""The shop in a file, with every statement that is understood being rewritten."""

import sqlite3
from contextlib import closing

import pytest
from shop import SCHEMA, Trace

import gpumap


@pytest.fixture(autouse=True)
def always_rewrite(monkeypatch):
    monkeypatch.setenv("GPUMAP_REWRITE", "always")


def create(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
    return str(path)


@pytest.fixture
def path(tmp_path):
    return create(tmp_path / "shop.db")


@pytest.fixture
def plain_path(tmp_path):
    """Another copy, for plain sqlite3."""
    return create(tmp_path / "plain.db")


@pytest.fixture
def db(path):
    with closing(gpumap.connect(path)) as connection:
        yield connection


@pytest.fixture
def same(path, plain_path):
    """Checks that work(db) returns and leaves the same with gpumap as without. Gives its trace."""

    def check(work, **options):
        with (
            closing(sqlite3.connect(plain_path, **options)) as plain,
            closing(gpumap.connect(path, **options)) as db,
        ):
            trace = Trace(db)
            assert work(db) == work(plain)
            db.set_trace_callback(None)
            assert list(db.iterdump()) == list(plain.iterdump())
        return trace

    return check
