"""Statements that fail in plain words, and that Ctrl-C can end.

A driver's call does not return for a signal, and SQLite's cannot be cancelled. So each is made on
another thread, which is left behind if it does not stop.
"""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Any, TypeVar

import pyarrow as pa

from leastwise.errors import InputError
from leastwise.sources.databases.addresses import Address
from leastwise.sources.databases.connecting import connect
from leastwise.sources.queries.query import Chunks

T = TypeVar("T")
_CANCEL_SECONDS = 1.0
_POLL_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait


class Driver:
    """A connection, which runs one statement at a time."""

    def __init__(self, address: Address) -> None:
        self._address, self._is_busy = address, False
        self._cursor: Any = None
        self._connection = self._interruptibly(lambda: connect(address))

    def close(self) -> None:
        if not self._is_busy:
            self._connection.close()

    def fetch(self, sql: str, hint: str = "") -> Any:
        """The whole result, as an Arrow table. The `hint` follows an error's message."""

        def table() -> Any:
            with self.cursor(hint) as cursor:
                cursor.execute(sql)
                return cursor.fetch_arrow_table()

        return self._interruptibly(table)

    def stream(self, chunks: Chunks) -> Chunks:
        """Those of a generator that uses a `cursor`."""
        try:
            while (chunk := self._interruptibly(lambda: next(chunks, None))) is not None:
                yield chunk
        finally:
            if not self._is_busy:
                chunks.close()

    @contextmanager
    def cursor(self, hint: str = "") -> Iterator[Any]:
        from adbc_driver_manager import Error

        try:
            with self._connection.cursor() as self._cursor:
                yield self._cursor
        except (Error, OSError, pa.ArrowException) as error:
            reason = self._address.without_secrets(str(error))
            raise InputError(f"The query failed: {_gist(reason)}.{hint}") from None

    def _interruptibly(self, call: Callable[[], T]) -> T:
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        try:
            Thread(target=work, daemon=True).start()
            while not future.done():
                wait([future], _POLL_SECONDS)
        except BaseException:
            self._is_busy = True
            with suppress(Exception):  # there may be none open, or no way to cancel
                self._cursor.adbc_cancel()
            self._is_busy = not wait([future], _CANCEL_SECONDS).done
            raise
        return future.result()


def _gist(words: str) -> str:
    """Without the driver's preamble, and the lines that repeat the query."""
    first = words.strip().partition("\n")[0]
    return re.sub(
        r"^.*(ERROR: +|Failed to \w+ query: |[A-Z_]{2}: (?=\w+ Error))", "", first
    ).rstrip(".! ")
