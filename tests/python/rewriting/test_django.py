"""Django's ORM, on one database through gpumap.Connection and on another without."""

import django
import pytest
from django.conf import settings
from django.db import connections, models, transaction
from django.db.models import Count, Exists, OuterRef, Q, Sum
from shop import Trace

import gpumap

SQLITE = {"ENGINE": "django.db.backends.sqlite3"}
settings.configure(
    DATABASES={"default": {**SQLITE, "OPTIONS": {"factory": gpumap.Connection}}, "plain": SQLITE},
    INSTALLED_APPS=["shop"],
)
django.setup()


class User(models.Model):
    country = models.CharField(max_length=2, null=True)

    class Meta:
        app_label = "shop"


class Event(models.Model):
    user = models.ForeignKey(User, models.DO_NOTHING, null=True, db_constraint=False)
    day = models.DateField()
    amount = models.IntegerField(null=True)

    class Meta:
        app_label = "shop"


def french(users):
    return users.filter(country="fr")


def owner(users):
    return Exists(users.filter(pk=OuterRef("user_id")))


# Each takes the query sets of all users and all events.
QUERIES = {
    "in": lambda u, e: e.filter(user__in=french(u)),
    "in values": lambda u, e: u.filter(id__in=e.filter(amount__gt=5).values("user_id")),
    "nested in": lambda u, e: e.filter(user__in=u.filter(id__in=e.values("user_id"))),
    "exclude": lambda u, e: e.exclude(user__in=u),
    "exclude related": lambda u, e: u.exclude(event__amount__gt=10),
    "under or": lambda u, e: e.filter(Q(user__in=french(u)) | Q(amount=7)),
    "exists": lambda u, e: e.filter(owner(u), day__gte="2026-10-02"),
    "not exists": lambda u, e: e.filter(~owner(u)),
    "annotated": lambda u, e: e.annotate(known=owner(u)).values_list("id", "known"),
    "isnull": lambda u, e: u.filter(event__isnull=True),
    "join": lambda u, e: e.filter(user__country="fr").order_by("id"),
    "count": lambda u, e: e.filter(user__in=u).count(),
    "aggregate": lambda u, e: e.filter(user__in=u).aggregate(Sum("amount")),
    "groups": lambda u, e: e.filter(user__in=u).values("day").annotate(n=Count("*")),
    "intersection": lambda u, e: e.values("user_id").intersection(u.values("id")),
    "difference": lambda u, e: e.values("user_id").difference(u.values("id")),
    "difference count": lambda u, e: u.difference(french(u)).count(),
    "delete": lambda u, e: e.exclude(user__in=u).delete(),
    "delete by exists": lambda u, e: e.filter(~owner(u)).delete(),
    "delete by join": lambda u, e: u.filter(event__isnull=True).delete(),
    "update": lambda u, e: e.filter(user__in=french(u)).update(amount=0),
}
# SQLite keeps the outer tables of these, as it takes their rows from the foreign key's index, in an
# order that shows.
IN_INDEX_ORDER = {"in", "update"}


@pytest.fixture(autouse=True)
def databases(tmp_path, always_rewrite):
    events = [(1, 1, 10), (9, 1, 5), (2, 2, 20), (None, 2, 7), (1, 3, None)]
    for alias in connections:
        connections[alias].settings_dict["NAME"] = tmp_path / alias
        with connections[alias].schema_editor() as editor:
            editor.create_model(User)
            editor.create_model(Event)
        User.objects.using(alias).bulk_create(User(country=name) for name in ["fr", "jp", None])
        Event.objects.using(alias).bulk_create(
            Event(user_id=user, day=f"2026-10-0{day}", amount=amount)
            for user, day, amount in events
        )
    yield
    connections.close_all()


def outcome(alias, query):
    users, events = User.objects.using(alias), Event.objects.using(alias)
    answer = query(users.all(), events.all())
    if isinstance(answer, models.QuerySet):
        answer = list(answer)
    return answer, list(users.values()), list(events.values())


@pytest.mark.parametrize("name", QUERIES)
def test_query(name):
    trace = Trace(connections["default"].connection)
    assert outcome("default", QUERIES[name]) == outcome("plain", QUERIES[name])
    assert trace.rewritten
    if name in IN_INDEX_ORDER:
        assert "`shop_event`" not in trace.rewritten[0], "a fragment reads it"


def test_atomic_rolls_back():
    trace = Trace(connections["default"].connection)
    with transaction.atomic():
        assert Event.objects.filter(user__in=User.objects.all()).delete()[0] == 3
        transaction.set_rollback(True)
    assert Event.objects.count() == 5
    assert trace.rewritten
