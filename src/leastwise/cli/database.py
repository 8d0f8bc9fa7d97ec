"""The rows of ``leastwise fit --database``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from leastwise.errors import InputError
from leastwise.sources.databases.addresses import Address
from leastwise.sources.databases.selecting import open_query
from leastwise.sources.opening import open_tables
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.tables.tables import Tables
from leastwise.wording import option

_OF_CELLS = ("decimal", "dates", "first_year", "unreadable")
_OF_FILES = ("sheet", "header", "rows", "transpose", "encoding", "separator", "cluster")


@contextmanager
def queried(address: Address, sql: str, choices: dict[str, Any]) -> Iterator[Tables]:
    """It takes the options for reading out of `choices`."""
    for name in _OF_FILES:
        if choices.pop(name) is not None:
            raise InputError(f"{option(name)} is for files, and not for {option('database')}.")
    options = ReadOptions(**{name: choices.pop(name) for name in _OF_CELLS})
    with open_query(address, sql, options.dates != "none") as query, open_tables(query) as tables:
        yield replace(tables, options=options)
