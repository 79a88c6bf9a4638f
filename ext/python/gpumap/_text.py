"""The little that Python needs to know of SQL text. Understanding it is the extension's job."""

import re
from collections.abc import Iterator

# SQLite's tokens. A byte order mark is white space where a token may start, and a letter elsewhere.
# A vertical tab is white space only after other white space. A comment, a string or a quoted name
# may lack its end, so that no search backtracks.
COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
SPACE = rf"[ \t\n\f\r][ \t\n\v\f\r]*|\ufeff|{COMMENT}"
QUOTED = r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?"""
LETTER = r"[^\x00-#%-/:-@\[-^`{-\x7f]"  # Or a digit, `_`, `$`, or anything beyond ASCII.
NAMED_PARAMETER = rf"[:@#$](?:{LETTER}|::)+(?:\([^ \t\n\v\f\r)]*\)?)?"
LONG_TOKEN = rf"{QUOTED}|{NAMED_PARAMETER}|{LETTER}+"

TOKEN = re.compile(rf"{SPACE}|({LONG_TOKEN}|.)", re.DOTALL)
FIRST_WORD = re.compile(rf"(?:{SPACE}|;)*({LETTER}*)", re.DOTALL)
UP_TO_SEMICOLON = re.compile(rf"(?:{SPACE}|{LONG_TOKEN}|[^;])*;?", re.DOTALL)
OPAQUE = re.compile(f"{QUOTED}|{COMMENT}", re.DOTALL)

# For text in lower case. `in` also stands for `join`.
MEMBERSHIP_WORD = re.compile(
    r"in\b(?<!begin)|intersect|except|exists(?<!if exists)(?<!if not exists)"
)
TRIGGER_START = re.compile(r"(explain (query plan )?)?create (temp |temporary )?trigger ")
COMMON_VERBS = ("select", "insert", "update", "delete")
SCHEMA_VERBS = frozenset(["create", "drop", "alter", "attach", "detach", "analyze"])


def tokens(sql: str) -> list[str]:
    """Return the tokens in lower case. A number or an operator may come as several."""
    return [token for token in TOKEN.findall(sql.lower()) if token]


def first_word(sql: str) -> str:
    """Return the keyword that a statement starts with, in lower case."""
    found = FIRST_WORD.match(sql)
    return found[1].lower() if found else ""


def _has_telling_words(text: str) -> bool:
    after_from = text.partition("from")[2]
    is_report = after_from and "select" in text  # Its totals may be in a view.
    return bool(is_report or "," in after_from or MEMBERSHIP_WORD.search(text))


def may_gain(sql: str) -> bool:
    """False only if gpumap_rewrite would leave the text alone. It is far cheaper to ask."""
    text = sql.lower()
    if text.startswith("select") and "from" in text:  # The extension is the quicker to tell.
        return True
    return _has_telling_words(text) and _has_telling_words(OPAQUE.sub(" ", text))


def may_change_rewriting(sql: str) -> bool:
    """Whether gpumap_rewrite may answer differently once this statement has run."""
    text = sql.lower()
    return "gpumap_config" in text or (
        not text.startswith(COMMON_VERBS) and first_word(sql) in SCHEMA_VERBS
    )


def script_may_change_rewriting(script: str) -> bool:
    text = str.lower(script)
    return "gpumap_config" in text or any(verb in text for verb in SCHEMA_VERBS)


def _is_whole(words: list[str]) -> bool:
    """A semicolon does not end a trigger's body, nor the arguments of a virtual table."""
    if TRIGGER_START.match(" ".join(words[:7])):
        return words[-3:] == [";", "end", ";"]
    return words.count("(") <= words.count(")")


def statements(script: str) -> Iterator[str]:
    """Cut a script into statements, which together are all of its text.

    sqlite3.complete_statement would not do, as it reads some tokens unlike SQLite's parser.
    """
    statement = ""
    words: list[str] = []
    for piece in UP_TO_SEMICOLON.findall(script):
        statement += piece
        if words or first_word(piece) in ("create", "explain"):
            words += tokens(piece)
        if statement and (not words or _is_whole(words)):
            yield statement
            statement, words = "", []
    if statement:
        yield statement
