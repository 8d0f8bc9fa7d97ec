"""A user's query as a `Query`. It only ever runs inside a SELECT, so it can be nothing else."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from leastwise.design.missing import MISSING_NUMBERS
from leastwise.errors import InputError
from leastwise.sources.databases.addresses import Address
from leastwise.sources.databases.connecting import connect
from leastwise.sources.tables.queries import Chunks, Query, evened
from leastwise.wording import option

_COMMENT = r"--[^\n']*+|/\*(?:[^*']|\*(?!/))*+\*/"
_ENDING = re.compile(rf";(?:[\s;]|{_COMMENT})*+\Z")
_ROWS = "leastwise_rows"
_SQLITE_BATCH = "adbc.sqlite.query.batch_rows"
# For the widest kind of value in a column: one such value, and how to make the others so.
_SQLITE_TYPES = {
    "integer": ("0", "iif(typeof({0}) = 'text', NULL, {0})"),
    "real": ("0.5", "iif(typeof({0}) = 'text', NULL, {0})"),
    "text": ("''", "iif(typeof({0}) = 'real', printf('%!.17g', {0}), CAST({0} AS TEXT))"),
    "blob": ("''", "nullif(hex({0}), '')"),
}


@contextmanager
def open_query(address: Address, sql: str) -> Iterator[Query]:
    if not (sql := _ENDING.sub("", sql).strip()):
        raise InputError(f"{option('query')} is empty. Give a SELECT.")
    with closing(connect(address)) as connection:
        select = _Select(address, connection, sql)
        yield Query(select.empty, select.run)


class _Select:
    def __init__(self, address: Address, connection: Any, sql: str) -> None:
        self._address, self._connection, self._sql = address, connection, sql
        self._is_sqlite = address.engine == "sqlite"
        with self._cursor(" It must be one SELECT, as the database is only read.") as cursor:
            probe = f"SELECT * FROM ({sql}\n) AS {_ROWS} LIMIT 0"
            if address.engine == "duckdb":  # the others refuse a second statement themselves
                _require_one_statement(probe)
            cursor.execute(probe)
            self.empty = _with_numbers(cursor.fetch_arrow_table())
            self._columns = [f"c{j}" for j in range(self.empty.num_columns)]
        if self._is_sqlite:
            self._kinds = self._sqlite_kinds()
            types = {"integer": pa.int64(), "real": pa.float64()}
            arrays = [pa.array([], types.get(kind, pa.string())) for kind in self._kinds]
            self.empty = pa.table(arrays, self.empty.column_names)

    def run(self, positions: Sequence[int], rows: int) -> Chunks:
        with self._cursor() as cursor:
            if self._is_sqlite:
                cursor.adbc_statement.set_options(**{_SQLITE_BATCH: str(rows)})
                cursor.execute(self._typed(positions))
            else:
                cursor.execute(self._of_rows([self._columns[j] for j in positions]))
            with closing(cursor.fetch_record_batch()) as reader:
                yield from evened(self._batches(reader), rows)

    def _batches(self, reader: Any) -> Iterator[Any]:
        for place, batch in enumerate(reader):
            yield _with_numbers(batch.slice(int(self._is_sqlite and not place)))

    def _of_rows(self, values: Sequence[str], first: str = "") -> str:
        """Columns go by position, since their names may repeat."""
        named = f"WITH {_ROWS}({', '.join(self._columns)}) AS ({self._sql}\n)"
        return f"{named} {first}SELECT {', '.join(values)} FROM {_ROWS}"

    def _sqlite_kinds(self) -> list[str]:
        """SQLite types each value, and its driver fails on any that is wider than the first batch
        had: on 2.5 after whole numbers or gaps. So a pass finds each column's widest kind, which
        is also the last in the alphabet. Among numbers, text such as NA is a gap."""
        gaps = ", ".join(f"'{text}'" for text in sorted(MISSING_NUMBERS))
        widest = [
            f"coalesce(max(CASE typeof({c}) WHEN 'null' THEN NULL WHEN 'text' THEN "
            f"iif(lower(trim({c})) IN ({gaps}), '', 'text') ELSE typeof({c}) END), 'integer')"
            for c in self._columns
        ]
        with self._cursor() as cursor:
            cursor.execute(self._of_rows(widest))
            return [kind or "text" for kind in cursor.fetchone()]

    def _typed(self, positions: Sequence[int]) -> str:
        """With a first row that only tells the driver the types."""
        forms = [(_SQLITE_TYPES[self._kinds[j]], self._columns[j]) for j in positions]
        first = f"SELECT {', '.join(example for (example, _), _ in forms)} UNION ALL "
        return self._of_rows([cast.format(column) for (_, cast), column in forms], first)

    @contextmanager
    def _cursor(self, hint: str = "") -> Iterator[Any]:
        from adbc_driver_manager import Error

        try:
            with self._connection.cursor() as cursor:
                yield cursor
        except (Error, OSError, pa.ArrowException) as error:
            reason = self._address.without_secrets(str(error))
            raise InputError(f"The query failed: {_gist(reason)}.{hint}") from None


def _gist(words: str) -> str:
    """Without the driver's preamble, and the lines that repeat the query."""
    first = words.strip().partition("\n")[0]
    return re.sub(
        r"^.*(ERROR: +|Failed to \w+ query: |[A-Z_]{2}: (?=\w+ Error))", "", first
    ).rstrip(". ")


def _require_one_statement(sql: str) -> None:
    import duckdb

    semicolons = (at for at, kind in duckdb.tokenize(sql) if kind == duckdb.token_type.operator)
    if any(sql.encode()[at : at + 1] == b";" for at in semicolons):
        raise InputError(f"{option('query')} must be one SELECT, as the database is only read.")


def _with_numbers(rows: Any) -> Any:
    """PostgreSQL's driver gives its NUMERIC as text."""
    for j, column in enumerate(rows.schema):
        if (column.metadata or {}).get(b"ADBC:postgresql:typname") == b"numeric":
            rows = rows.set_column(j, column.name, rows[j].cast(pa.string()).cast(pa.float64()))
    return rows
