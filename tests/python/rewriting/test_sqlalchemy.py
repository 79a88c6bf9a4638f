"""A pooled SQLAlchemy engine, and the SQL that its ORM writes."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pandas as pd
import pytest
import sqlalchemy as sa
from shop import QUERY, ROWS, Trace
from sqlalchemy import orm

import gpumap


class Base(orm.DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    id = sa.Column(sa.Integer, primary_key=True)
    country = sa.Column(sa.Text)
    events = orm.relationship("Event", back_populates="user")


class Event(Base):
    __tablename__ = "events"
    user_id = sa.Column(sa.ForeignKey("users.id"), primary_key=True)
    day = sa.Column(sa.Text, primary_key=True)
    amount = sa.Column(sa.Integer)
    user = orm.relationship(User, back_populates="events")


IDS = sa.select(User.id)
DAYS = sa.select(Event.day, Event.amount)
KNOWN = Event.user_id.in_(IDS)

STATEMENTS = {
    "in": DAYS.where(Event.user_id.in_(IDS.where(User.country == "fr"))),
    "not in": DAYS.where(Event.user_id.not_in(IDS)),
    "tuple": DAYS.where(sa.tuple_(Event.user_id, Event.day).in_(sa.select(User.id, User.country))),
    "has": DAYS.where(Event.user.has(country="jp")),
    "not any": IDS.where(~User.events.any(Event.amount > 10)),
    "outer join": DAYS.outerjoin(User).where(User.id.is_(None)),
    "join": DAYS.join(User).where(User.country.in_(["fr", "de"])).order_by(Event.day),
    "count": sa.select(sa.func.count()).select_from(DAYS.where(KNOWN).subquery()),
    "totals": sa.select(Event.day, sa.func.sum(Event.amount)).where(KNOWN).group_by(Event.day),
    "cte": DAYS.where(Event.user_id.in_(sa.select(IDS.cte("known")))),
    "except": sa.except_(sa.select(Event.user_id), IDS),
    "intersect": sa.intersect(sa.select(Event.user_id), IDS),
    "delete": sa.delete(Event).where(Event.user_id.not_in(IDS)),
    "update": sa.update(Event).where(~Event.user.has()).values(amount=0),
    "insert": sa.insert(User).from_select(
        ["id"], sa.select(Event.user_id).where(Event.user_id.not_in(IDS))
    ),
}


@pytest.fixture
def trace():
    return Trace()


@pytest.fixture
def engine(path, trace):
    engine = sa.create_engine(f"sqlite:///{path}", connect_args={"factory": gpumap.Connection})
    sa.event.listen(engine, "connect", lambda db, _: db.set_trace_callback(trace.add))
    yield engine
    engine.dispose()


def outcome(engine, statement):
    with orm.Session(engine) as session, session.begin():
        result = session.execute(statement)
        answer = result.rowcount if statement.is_dml else (list(result.keys()), result.all())
    with engine.connect() as connection:
        return answer, [connection.execute(t.select()).all() for t in Base.metadata.sorted_tables]


@pytest.mark.parametrize("name", STATEMENTS)
def test_statement(engine, trace, plain_path, name):
    plain = sa.create_engine(f"sqlite:///{plain_path}", poolclass=sa.NullPool)
    assert outcome(engine, STATEMENTS[name]) == outcome(plain, STATEMENTS[name])
    assert trace.rewritten, trace.asked


def test_rollback(engine, trace):
    with engine.connect() as connection:
        assert connection.execute(sa.delete(Event).where(KNOWN)).rowcount == len(ROWS)
        connection.rollback()
        assert connection.exec_driver_sql(QUERY).all() == ROWS
    assert len(trace.rewritten) == 2


def test_read_sql(engine, trace):
    assert pd.read_sql(DAYS.where(KNOWN), engine)["day"].tolist() == ["mon", "tue", "wed"]
    assert trace.rewritten


def test_every_pooled_connection_follows_the_schema(engine):
    size = 3
    all_connected = Barrier(size)

    def ask(_):
        with engine.connect() as connection:
            trace = Trace(connection.connection.driver_connection)
            all_connected.wait(60)
            return connection.exec_driver_sql(QUERY).all(), bool(trace.rewritten)

    with ThreadPoolExecutor(size) as threads:
        assert list(threads.map(ask, range(size))) == [(ROWS, True)] * size
        with engine.begin() as connection:
            connection.exec_driver_sql("DROP TABLE users")
            connection.exec_driver_sql("CREATE TABLE users AS SELECT 'x' AS name, '9' AS id")
        assert list(threads.map(ask, range(size))) == [([(9, "mon", 5)], True)] * size
    assert engine.pool.checkedin() == size


COUNT = sa.text("SELECT gpumap_count('known', 'events', 'user_id')")
KNOWN_TABLE = sa.text("CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='users')")


def test_load_takes_an_engine_with_old_and_new_connections(path):
    engine = sa.create_engine(f"sqlite:///{path}")
    engine.connect().close()
    gpumap.load(engine)
    with engine.connect() as pooled, engine.connect() as new:
        for connection in (pooled, new):
            connection.execute(KNOWN_TABLE)
            assert connection.scalar(COUNT) == len(ROWS)
        new.invalidate()
    with engine.connect() as first, engine.connect() as second:
        for connection in (first, second):
            assert connection.scalar(sa.text("SELECT typeof(gpumap_version())")) == "text"
    engine.dispose()


@pytest.mark.parametrize("part", [lambda c: c, lambda c: c.connection], ids=["whole", "proxy"])
def test_load_and_contains_take_a_connection(path, part):
    with sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool).connect() as connection:
        gpumap.load(part(connection))
        connection.execute(KNOWN_TABLE)
        assert connection.scalar(COUNT) == len(ROWS)
        assert gpumap.contains(part(connection), "known", [1, 9]).tolist() == [True, False]


def test_the_wrong_object_is_told_what_to_pass():
    engine = sa.create_engine("sqlite://")
    with pytest.raises(TypeError, match=r"not Session\..*pass session\.connection\(\)"):
        gpumap.load(orm.Session(engine))
    with pytest.raises(TypeError, match=r"Only load\(\) takes an engine"):
        gpumap.contains(engine, "known", [1])
    engine.dialect.name = "postgresql"
    with pytest.raises(TypeError, match=r"must use sqlite\+pysqlite, not postgresql"):
        gpumap.load(engine)
