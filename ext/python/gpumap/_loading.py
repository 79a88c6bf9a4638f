"""Finds the extension, and loads it into a sqlite3 or APSW connection."""

from pathlib import Path

from ._session import Connection


def loadable_path() -> str:
    """Return the path of the extension's shared library."""
    return str(Path(__file__).with_name("gpumap.so"))


def load(connection: Connection) -> None:
    """Load gpumap into a connection, which goes on allowing or refusing other extensions."""
    if not hasattr(connection, "load_extension"):
        raise RuntimeError(
            "gpumap: this connection cannot load extensions. Use APSW (pip install apsw), the "
            "Python of your distribution or of conda-forge, or one configured with "
            "--enable-loadable-sqlite-extensions."
        )
    try:
        connection.load_extension(loadable_path())
    except Exception as error:  # Each driver has its own class for this.
        if "not authorized" not in str(error):
            raise
        connection.enable_load_extension(True)
        try:
            connection.load_extension(loadable_path())
        finally:
            connection.enable_load_extension(False)
