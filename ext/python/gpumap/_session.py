"""The SQL behind contains(), and all that differs between sqlite3 and APSW."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, Protocol

SQLITE_LIMIT_LENGTH = 0
DEFAULT_LENGTH = 1_000_000_000
BATCH_HEADER = 64  # No less than gpumap_array adds to its data.
DECLARED_TYPE = 2  # Among the columns of PRAGMA table_xinfo.

NAME_PART = re.compile(r"""(["'`])((?:\1\1|(?!\1).)*)\1|\[([^\]]*)\]|([^.\s][^.]*)""", re.DOTALL)


class Connection(Protocol):
    """What gpumap uses of a sqlite3.Connection or an apsw.Connection."""

    @property
    def in_transaction(self) -> bool: ...
    def cursor(self) -> Any: ...
    def enable_load_extension(self, enable: bool, /) -> None: ...
    def load_extension(self, path: str, /) -> None: ...


class Session:
    """Questions about one map."""

    def __init__(self, connection: Connection, map: str) -> None:
        self.connection = connection
        self.map = map
        # Before Python 3.11, sqlite3 can neither read a limit nor lower it.
        limit = getattr(connection, "getlimit", None) or getattr(connection, "limit", None)
        self.array_bytes = (limit(SQLITE_LIMIT_LENGTH) if limit else DEFAULT_LENGTH) - BATCH_HEADER

    def _run(self, sql: str, *parameters: object, column: int = 0) -> Any:
        """Return a value of a statement's first row, whatever shape the connection gives rows."""
        with closing(self.connection.cursor()) as cursor:
            hook = "row_factory" if hasattr(cursor, "row_factory") else "row_trace"
            setattr(cursor, hook, lambda _, row: row)
            rows = list(cursor.execute(sql, parameters))
        return rows[0][column] if rows else None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Keep other connections' commits out of sight, inside a transaction or outside."""
        self._run("SAVEPOINT gpumap_contains")
        try:
            yield
        finally:
            if self.connection.in_transaction:  # An I/O error may have ended it.
                self._run("RELEASE gpumap_contains")

    def mask(self, data: bytes, type: str, width: int) -> bytes:
        """Return a byte, 0 or 1, for each element of an array of at most array_bytes."""
        sized = (width,) if type in ("text", "blob") else ()
        sql = f"SELECT gpumap_mask(?, gpumap_array(?, ?{', ?' if sized else ''}))"
        return bytes(self._run(sql, self.map, data, type, *sized))

    def contains(self, key: object) -> bool:
        return bool(self._run("SELECT gpumap_contains(?, ?)", self.map, key))

    @cached_property
    def has_text_affinity(self) -> bool:
        """Whether the map's key turns numbers into text before comparing them."""
        names = [
            quoted.replace(quote * 2, quote) or bracketed or bare.strip()
            for quote, quoted, bracketed, bare in NAME_PART.findall(self.map)
        ]
        *schema, table = ['"' + name.replace('"', '""') + '"' for name in names[-2:] or [""]]
        # Not pragma_table_xinfo: before SQLite 3.54, such a function can crash after deserialize.
        pragma = ".".join([*schema, f"table_xinfo({table})"])
        # str() also serves where a text_factory gives bytes.
        declared = str(self._run(f"PRAGMA {pragma}", column=DECLARED_TYPE)).upper()
        return "INT" not in declared and any(word in declared for word in ("CHAR", "CLOB", "TEXT"))
