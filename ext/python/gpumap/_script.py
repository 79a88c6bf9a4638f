"""executescript, with each statement rewritten once those before it have run.

sqlite3's executescript commits an open transaction first, so inside one a statement must go through
execute. That would decode its rows and ask for its parameters, as a script does not. A transaction
with such a statement is therefore given to executescript whole, and is not rewritten.
"""

import re
import sqlite3
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from ._rewriter import Rewriter
from ._text import first_word, may_gain, script_may_change_rewriting, statements, tokens

LEGACY_TRANSACTION_CONTROL = -1  # The only kind before Python 3.12.
SQLITE_LIMIT_SQL_LENGTH = 1

# Those that migrations set inside a transaction. None gives anything but an integer.
INTEGER_PRAGMAS = ("user_version", "application_id", "foreign_keys", "defer_foreign_keys")

# For text in lower case. It spares the INSERTs of a dump from being cut into tokens.
MAY_NOT_SUIT = re.compile(r"[?:@#$]|returning")


def needs_splitting(connection: sqlite3.Connection, script: object) -> bool:
    """False also for a script that sqlite3 refuses whole, before it runs any of it."""
    if not isinstance(script, str) or not may_gain(str.__str__(script)):
        return False
    try:
        encoded = str.encode(script)
    except UnicodeEncodeError:
        return False
    limit = getattr(connection, "getlimit", None)  # From Python 3.11 on, as is its use for scripts.
    return b"\0" not in encoded and not (limit and len(encoded) > limit(SQLITE_LIMIT_SQL_LENGTH))


def script_would_commit(connection: sqlite3.Connection) -> bool:
    control = getattr(connection, "autocommit", LEGACY_TRANSACTION_CONTROL)
    return control == LEGACY_TRANSACTION_CONTROL


def _verb(words: list[str]) -> str:
    """Return a statement's first keyword after any common tables."""
    if words[0] != "with":
        return words[0]
    depth = 0
    for word, following in pairwise(words):
        depth += (word == "(") - (word == ")")
        if word == ")" and depth == 0 and following not in ("as", ","):
            return following
    return ""


def _suits_execute(statement: str) -> bool:
    """Whether a statement has no parameters, and gives no rows but those of integers."""
    if first_word(statement) == "insert" and not MAY_NOT_SUIT.search(statement.lower()):
        return True
    words = tokens(statement) or [";"]
    if words[0] == "pragma":
        return any(name in words[1:2] for name in INTEGER_PRAGMAS)
    return _verb(words) not in ("select", "values", "explain") and not any(
        word == "returning" or word[0] in "?:@#$" for word in words
    )


def _transactions(script: str) -> Iterator[list[str]]:
    """Group the statements that may share a transaction. Each of the others comes alone."""
    group: list[str] = []
    for statement in statements(script):
        group.append(statement)
        verb = first_word(statement)
        if len(group) == 1:
            is_over = verb not in ("begin", "savepoint")
        else:
            is_over = verb in ("commit", "end") or (
                verb == "rollback" and "to" not in tokens(statement)
            )
        if is_over:
            yield group
            group = []
    if group:
        yield group


def _parts(connection: sqlite3.Connection, script: str) -> Iterator[tuple[str, bool]]:
    """Cut a script into what is run at one go, and say of each part whether to rewrite it."""
    would_commit = script_would_commit(connection)
    for group in _transactions(script):
        wanted = [may_gain(statement) for statement in group]
        needs_execute = would_commit and len(group) > 1
        if any(wanted) and (not needs_execute or all(map(_suits_execute, group))):
            yield from zip(group, wanted, strict=True)
        else:
            yield "".join(group), False


def _run(cursor: sqlite3.Cursor, *parts: str) -> None:
    """Run some parts without committing. sqlite3 begins no transaction for text that starts `;`."""
    connection = cursor.connection
    for position, part in enumerate(parts):
        if not (connection.in_transaction and script_would_commit(connection)):
            cursor.executescript("".join(parts[position:]))
            return
        for statement in statements(part):
            cursor.execute(";" + statement).fetchall()


def run_script(connection: sqlite3.Connection, rewriter: Rewriter, script: str) -> None:
    """The caller has made the commit with which a script begins."""
    cursor = sqlite3.Cursor(connection)
    waiting: list[str] = []
    for part, is_wanted in _parts(connection, str.__str__(script)):
        if is_wanted:
            _run(cursor, *waiting)
            if any(map(script_may_change_rewriting, waiting)):
                rewriter.clear()
            waiting.clear()
            rewriter.note_changes(connection)
            rewriter.run(connection, part, partial(_run, cursor))
        else:
            waiting.append(part)
    _run(cursor, *waiting)
