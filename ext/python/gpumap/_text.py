"""The little that Python needs to know of SQL text. Understanding it is the extension's job."""

import re
import sqlite3
from collections.abc import Iterator

# Strings, quoted names and comments. Each may lack its end, so that no search backtracks.
OPAQUE = r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|--[^\n]*|/\*.*?(?:\*/|\Z)"""

OPAQUE_TOKEN = re.compile(OPAQUE, re.DOTALL)
UP_TO_SEMICOLON = re.compile(rf"""(?:[^;'"`\[/-]+|{OPAQUE}|[^;])*;?""", re.DOTALL)
OPAQUE_OR_PARAMETER = re.compile(rf"({OPAQUE}|\w[\w$]*)|\?\d*|[:@$][\w$]+", re.DOTALL)

# For text in lower case. `in` also stands for `join`.
MEMBERSHIP_WORD = re.compile(r"in\b|intersect|except|exists(?<!if exists)(?<!if not exists)")
SCHEMA_STATEMENT = re.compile(r"\s*(?:create|drop|alter|attach|detach|analyze)\b")


def _has_membership_words(text: str) -> bool:
    return bool(MEMBERSHIP_WORD.search(text)) or "," in text.partition("from")[2]


def may_have_membership(sql: str) -> bool:
    """False only if gpumap_rewrite would leave the text alone. It is far cheaper to ask."""
    text = sql.lower()
    return _has_membership_words(text) and _has_membership_words(OPAQUE_TOKEN.sub(" ", text))


def may_change_rewriting(sql: str) -> bool:
    """Whether gpumap_rewrite may answer differently once this statement has run."""
    text = sql.lower()
    return "gpumap_config" in text or bool(SCHEMA_STATEMENT.match(text))


def statements(script: str) -> Iterator[str]:
    """Cut a script into statements, which together are all of its text."""
    statement = ""
    for piece in UP_TO_SEMICOLON.finditer(script):
        statement += piece[0]
        if sqlite3.complete_statement(statement):  # A trigger has semicolons inside.
            yield statement
            statement = ""
    if statement:
        yield statement


def with_null_parameters(sql: str) -> str:
    return OPAQUE_OR_PARAMETER.sub(lambda token: token[1] or " NULL ", sql)
