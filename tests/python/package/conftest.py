"""Every test runs on both drivers."""

import sqlite3

import apsw
import pytest

import gpumap

DRIVERS = {
    "sqlite3": lambda path: sqlite3.connect(path, isolation_level=None),
    "apsw": apsw.Connection,
}


@pytest.fixture(params=DRIVERS)
def connect(request):
    """Opens connections that have not loaded gpumap."""
    opened = []

    def open_connection(path=":memory:"):
        opened.append(DRIVERS[request.param](str(path)))
        return opened[-1]

    yield open_connection
    for connection in opened:
        connection.close()


@pytest.fixture
def db(connect, tmp_path):
    connection = connect(tmp_path / "test.db")
    gpumap.load(connection)
    connection.execute("PRAGMA synchronous = OFF")
    return connection
