"""A connection through which nothing can be written."""

import secrets
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from leastwise.errors import InputError
from leastwise.sources.databases.addresses import Address
from leastwise.wording import option

# libpq's own words quote parts of the URI, so they only choose among these.
_CAUSES = {
    "no password supplied": "the server wants a password. Give it in PGPASSWORD, or in the URI",
    "authentication failed": "the server refused the user or the password",
    "pg_hba.conf": "the server's pg_hba.conf does not admit this connection",
    "FATAL:  role": "the server has no such user, or does not let it log in",
    "FATAL:  database": "the server has no such database",
    "permission denied for database": "the user may not connect to this database",
    "too many": "the server has too many connections",
    "could not translate host name": "the host's name is unknown",
    "Connection refused": "the host refused the connection. Check the port",
    "No such file or directory": "no server is at the local socket. Name a host",
    "timeout expired": "the server did not answer in time",
    "Connection timed out": "the server did not answer in time",
    "percent-encoded": "the URI has a stray %. Write it as %25",
    "unexpected spaces": "the URI has a space. Write it as %20",
    "URI query parameter": "an option in the URI is not valid. In a value, write & as %26",
    'option "port"': "the port is not a number",
    "invalid port number": "the port is out of range",
    "the database system is": "the server is starting or stopping",
}
_SSL = "SSL could not be set up as asked"
# It would cache the whole table. Larger joins and sorts spill to disk, and a thread needs 125 MB.
_DUCKDB = {"memory_limit": "256MB", "threads": "2", "autoinstall_known_extensions": "false"}


def connect(address: Address) -> Any:
    """A DB-API connection from ADBC, within one transaction."""
    if not all(map(find_spec, ["adbc_driver_manager", f"adbc_driver_{address.engine}"])):
        raise InputError(f"{option('database')} needs drivers: pip install 'leastwise[database]'.")
    from adbc_driver_manager import dbapi

    open_engine = {"sqlite": _sqlite, "duckdb": _duckdb, "postgresql": _postgresql}[address.engine]
    try:
        return open_engine(address)
    except (dbapi.Error, ValueError) as error:
        cause = _cause(str(error)) if address.uri else str(error)
    raise InputError(f"Cannot open the database: {cause.rstrip('.')}.")


def _cause(words: str) -> str:
    if "SSL" in words and "FATAL" not in words:
        return _SSL
    unknown = "the driver's reason is not shown, as it may hold the password. Try the URI in psql"
    return next((cause for mark, cause in _CAUSES.items() if mark in words), unknown)


def _sqlite(address: Address) -> Any:
    from adbc_driver_sqlite import dbapi

    assert address.path
    return dbapi.connect(f"{address.path.as_uri()}?mode=ro")


def _duckdb(address: Address) -> Any:
    import adbc_driver_duckdb
    from adbc_driver_manager import dbapi

    spill = Path(tempfile.gettempdir(), f"leastwise-{secrets.token_hex(8)}")  # it makes and removes
    settings = _DUCKDB | {"temp_directory": str(spill)}
    if address.path:
        settings |= {"path": str(address.path), "access_mode": "READ_ONLY"}
    driver = adbc_driver_duckdb.driver_path()
    return dbapi.connect(driver=driver, entrypoint="duckdb_adbc_init", db_kwargs=settings)


def _postgresql(address: Address) -> Any:
    from adbc_driver_postgresql import dbapi

    connection = dbapi.connect(address.uri)
    with connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    return connection
