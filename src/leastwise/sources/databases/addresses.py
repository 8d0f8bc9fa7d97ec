"""What the URI of a database points to.

A password that is badly escaped can end up as any part of a URI: the host, the port or an option.
So no message here repeats any part of one, except the plain path of a file.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from leastwise.errors import InputError
from leastwise.wording import option

Engine = Literal["sqlite", "duckdb", "postgresql"]

_SCHEME = re.compile(r"(?P<scheme>[a-z][a-z0-9]+)(\+[a-z0-9_]+)?:(?P<rest>.*)", re.I | re.S)
_SERVER = re.compile(r"//(?:[^:@/?]*(?::(?P<password>[^@/]*))?@)?[^@?]*(\?(?P<options>[^@]*))?")
_SECRET_OPTION = re.compile(r"password|secret|key$", re.IGNORECASE)
_PLAIN_PATH = re.compile(r"([A-Za-z]:)?[^:@=?;%]*")
_SIGNATURES: dict[Engine, tuple[int, bytes]] = {
    "sqlite": (0, b"SQLite format 3\0"),
    "duckdb": (8, b"DUCK"),
}
_FORMS = "postgresql://USER@HOST/NAME, sqlite:///FILE, duckdb:///FILE, or the path of such a file"


@dataclass(frozen=True)
class Address:
    engine: Engine
    path: Path | None = None
    """Of a database in a file."""
    uri: str = field(default="", repr=False)
    """Of one on a server."""
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def without_secrets(self, text: str) -> str:
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
        return text


def is_address(text: str) -> bool:
    """Whether it is the URI of a database, and so not the name of a file."""
    return bool(re.match(r"(jdbc:)?(postgres(ql)?|sqlite3?|duckdb|mysql)(\+\w+)?://", text, re.I))


def parse_address(text: str) -> Address:
    if not (found := _SCHEME.fullmatch(text)):
        return _file_at([text])
    scheme, rest = found["scheme"].lower(), found["rest"]
    if scheme in ("postgresql", "postgres"):
        return _server_at(rest)
    if scheme not in ("sqlite", "sqlite3", "duckdb", "file"):
        raise InputError(f"{option('database')} takes {_FORMS}.")
    rest, _, options = rest.partition("?")
    if options.lower() not in ("", "mode=ro", "access_mode=read_only"):
        raise InputError("A database in a file is always opened read-only, and takes no options.")
    # As in SQLAlchemy, sqlite:///a is relative and sqlite:////a absolute. Others write the second
    # with three slashes, so that is tried next.
    path = rest.removeprefix("//")
    paths = [path[1:], path] if rest.startswith("///") else [path]
    if scheme == "duckdb" and paths[0] in ("", ":memory:"):
        return Address("duckdb")
    paths = paths[::-1] if scheme == "file" else paths
    address = _file_at([*paths, *map(unquote, paths)])
    if scheme != "file" and not scheme.startswith(address.engine):
        raise InputError(f"The file is not a {scheme} database. Its URI starts {address.engine}:.")
    return address


def _file_at(names: list[str]) -> Address:
    """The first that exists. It is known by its first bytes."""
    shown = names[0] if names[0] and _PLAIN_PATH.fullmatch(names[0]) else "at that path"
    path = next(filter(None, map(_existing, names)), None)
    if path is None:
        raise InputError(f"There is no database {shown}. {option('database')} takes {_FORMS}.")
    with path.open("rb") as file:
        start = file.read(16)
    for engine, (place, signature) in _SIGNATURES.items():
        if start.startswith(signature, place):
            return Address(engine, path)
    raise InputError(f"The file {shown} is not a SQLite or DuckDB database.")


def _existing(name: str) -> Path | None:
    try:
        return path.resolve() if (path := Path(name).expanduser()).is_file() else None
    except (OSError, ValueError, RuntimeError):  # their words would repeat the name
        return None


def _server_at(rest: str) -> Address:
    """Where libpq could take a part of the password for the host, it is not asked to look it up."""
    found = _SERVER.fullmatch(rest)
    if not found or re.search(r"\?.*password=", found["password"] or "", re.IGNORECASE):
        raise InputError(
            "The URI is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME?KEY=VALUE. "
            "Within any part, write @ as %40, / as %2F and & as %26, or give the password in the "
            "environment variable PGPASSWORD."
        )
    pairs = (each.partition("=") for each in (found["options"] or "").split("&"))
    secrets = [found["password"] or ""]
    secrets += [value for key, _, value in pairs if _SECRET_OPTION.search(unquote(key))]
    return Address("postgresql", None, f"postgresql:{rest}", (*secrets, *map(unquote, secrets)))
