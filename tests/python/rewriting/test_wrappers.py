"""install() and connect() among wrappers of sqlite3.connect, factories and proxies."""

import pickle
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from shop import QUERY, ROWS, Trace

import gpumap

CONNECT = sqlite3.connect


@pytest.fixture(autouse=True)
def restore_connect(monkeypatch):
    for module in (sqlite3, sqlite3.dbapi2):
        monkeypatch.setattr(module, "connect", CONNECT)


def strict(db):
    db.execute("PRAGMA foreign_keys = ON")
    return db


class Strict(sqlite3.Connection):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        strict(self)


class Proxy:
    """As tracing libraries make them."""

    def __init__(self, *arguments, **options):
        vars(self)["wrapped"] = strict(CONNECT(*arguments, **options))

    def __getattr__(self, name):
        return getattr(self.wrapped, name)


class DisguisedProxy(Proxy):
    __class__ = property(lambda self: type(self.wrapped))


def check(db, is_rewritten=True):
    with closing(db):
        trace = Trace(db)
        assert db.execute("PRAGMA foreign_keys").fetchall() == [(1,)]
        assert db.execute(QUERY).fetchall() == ROWS
        assert bool(trace.rewritten) == is_rewritten
        assert db.execute("SELECT gpumap_version()").fetchall()


WRAPPERS = {
    "passes all on": (lambda *given, **named: strict(CONNECT(*given, **named)), True),
    "partial": (partial(CONNECT, factory=Strict), True),
    "default factory": (lambda path, **named: CONNECT(path, **{"factory": Strict, **named}), True),
    "fixed factory": (lambda path, **named: CONNECT(path, factory=Strict, **named), True),
    "proxy": (Proxy, True),
    "disguised proxy": (DisguisedProxy, True),
    "proxy of a subclass": (lambda path: Proxy(path, factory=Strict), True),
    "takes no factory": (lambda path: strict(CONNECT(path)), False),
    "drops the factory": (lambda path, **_: strict(CONNECT(path)), False),
}


@pytest.mark.parametrize("module", [sqlite3, sqlite3.dbapi2], ids=["sqlite3", "dbapi2"])
@pytest.mark.parametrize("name", WRAPPERS)
def test_an_earlier_wrapper_stays(path, module, name):
    module.connect, is_rewritten = WRAPPERS[name]
    for _ in range(2):
        gpumap.install()
        check(module.connect(path), is_rewritten)


def test_a_later_wrapper_stays(path):
    gpumap.install()
    installed, calls = sqlite3.connect, []
    sqlite3.connect = lambda path: calls.append(path) or strict(installed(path))
    gpumap.install()
    check(sqlite3.connect(path))
    assert calls == [path]


def test_a_connection_that_a_wrapper_keeps_stays_open(path):
    kept = strict(CONNECT(path))
    sqlite3.connect = lambda *_, **__: kept
    gpumap.install()
    assert sqlite3.connect(path) is kept
    check(kept, is_rewritten=False)


def test_a_wrapper_may_lock_the_file(path):
    def locking(path, **options):
        db = strict(CONNECT(path, timeout=0, **options))
        db.execute("BEGIN EXCLUSIVE")
        return db

    sqlite3.connect = locking
    gpumap.install()
    check(sqlite3.connect(path))


def test_a_wrappers_proxy_is_what_the_program_gets(path):
    sqlite3.connect = DisguisedProxy
    gpumap.install()
    db = sqlite3.connect(path, factory=Strict)
    assert type(db) is DisguisedProxy and isinstance(db, Strict)
    check(db)


@pytest.mark.parametrize(
    ("factory", "is_rewritten"),
    [
        (lambda path, **_: Strict(path), True),
        (lambda path, **_: Proxy(path, factory=Strict), True),
        (lambda path, **_: strict(sqlite3.Connection(path)), False),
        (lambda path, **_: DisguisedProxy(path), False),
    ],
    ids=["subclass", "proxy of a subclass", "sqlite3's own", "proxy"],
)
def test_a_factory_function(path, factory, is_rewritten):
    check(gpumap.connect(path, factory=factory), is_rewritten)


def test_a_subclass_may_open_later(path):
    class Lazy(sqlite3.Connection):
        def __init__(self, *_, **__):
            pass

        def open(self):
            super().__init__(path)
            return strict(self)

    check(gpumap.connect(path, factory=Lazy).open())


def test_a_factory_may_make_anything(path):
    assert gpumap.connect(path, factory=lambda *_, **__: 7) == 7


def test_connect_can_be_kept_in_a_class_or_pickled(path):
    gpumap.install()

    class Database:
        connect = sqlite3.connect

    check(strict(Database().connect(path)))
    check(strict(pickle.loads(pickle.dumps(sqlite3.connect))(path)))
