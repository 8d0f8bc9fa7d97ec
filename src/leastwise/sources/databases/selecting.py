"""A user's query as a `Query`. It only ever runs inside a SELECT, so it can be nothing else."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from leastwise.design.missing import MISSING_NUMBERS
from leastwise.errors import InputError
from leastwise.sources.databases.addresses import Address, Engine
from leastwise.sources.databases.driver import Driver
from leastwise.sources.queries.query import Chunks, Query, evened
from leastwise.wording import option

_TOKEN = re.compile(
    r"""(?P<idle> [\s;] | --[^\n]* | /\*.*?\*/ )
    | '[^']*' | "[^"]*" | `[^`]*` | \[[^]'"]*]  # SQLite quotes names in brackets too
    | [eE]'(?:\\.|[^'\\])*' | (?P<tag>\$\w*\$).*?(?P=tag)  # PostgreSQL's strings
    | \w+ | .""",
    re.VERBOSE | re.DOTALL,
)
_ROWS = "leastwise_rows"
_SQLITE_BATCH = "adbc.sqlite.query.batch_rows"
# For the widest kind of value in a column: one such value, and how to make the others so.
_SQLITE_TYPES = {
    "integer": ("0", "iif(typeof({0}) = 'text', NULL, {0})"),
    "real": ("0.5", "iif(typeof({0}) = 'text', NULL, {0})"),
    "text": ("''", "iif(typeof({0}) = 'real', printf('%!.17g', {0}), CAST({0} AS TEXT))"),
    "blob": ("''", "nullif(hex({0}), '')"),
    "date": ("'1970-01-01'", "date({0})"),
    "moment": ("'1970-01-01'", "strftime('%Y-%m-%d %H:%M:%f', {0})"),
}
_SQLITE_DATES = {"date": pa.date32(), "moment": pa.timestamp("us")}
_MARKS = ", ".join(f"'{text}'" for text in sorted(MISSING_NUMBERS))
_SQLITE_KIND = (
    "CASE WHEN typeof({0}) != 'text' THEN nullif(typeof({0}), 'null') "
    f"WHEN lower(trim({{0}})) IN ({_MARKS}) THEN 'mark' "
    "WHEN date(substr({0}, 1, 10), '+0 days') = substr({0}, 1, 10) AND date({0}) NOT NULL "
    "THEN iif(length({0}) = 10, 'date', 'moment') ELSE 'text' END"
)


@contextmanager
def open_query(address: Address, sql: str, finds_dates: bool) -> Iterator[Query]:
    if not (sql := _without_ending(sql)):
        raise InputError(f"{option('query')} is empty. Give a SELECT.")
    with closing(Driver(address)) as driver:
        select = _Select(address.engine, driver, sql, finds_dates)
        yield Query(select.empty, select.run, name="the query")


def _without_ending(sql: str) -> str:
    """A closing semicolon cannot stand inside a SELECT, and comments may follow it."""
    return sql[: max((t.end() for t in _TOKEN.finditer(sql) if not t["idle"]), default=0)]


class _Select:
    """Columns go by position, since their names may repeat."""

    def __init__(self, engine: Engine, driver: Driver, sql: str, finds_dates: bool) -> None:
        self._engine, self._driver, self._sql = engine, driver, sql
        probe = f"SELECT * FROM ({sql}\n) AS {_ROWS} LIMIT 0"
        if engine == "duckdb":  # the others refuse a second statement themselves
            _require_one_statement(probe)
        self.empty = self._driver.fetch(
            probe, " It must be one SELECT, as the database is only read."
        )
        self._values = self._columns = [f"c{j}" for j in range(self.empty.num_columns)]
        self._examples: list[str] = []  # of a first row that only tells the driver the types
        self._dates: dict[int, Any] = {}  # the types of the columns that come as ISO text
        if engine == "duckdb":
            return
        if engine == "sqlite":
            self._type_for_sqlite(finds_dates)
        else:
            self._type_for_postgresql()
        every = range(len(self._columns))
        rows = self._driver.fetch(f"{self._selection(every)} LIMIT {int(bool(self._examples))}")
        self.empty = self._dated(rows, every).slice(0, 0).rename_columns(self.empty.column_names)

    def run(self, positions: Sequence[int], rows: int) -> Chunks:
        return self._driver.stream(self._chunks(positions, rows))

    def _chunks(self, positions: Sequence[int], rows: int) -> Chunks:
        with self._driver.cursor() as cursor:
            if self._engine == "sqlite":
                cursor.adbc_statement.set_options(**{_SQLITE_BATCH: str(rows)})
            cursor.execute(self._selection(positions))
            with closing(cursor.fetch_record_batch()) as reader:
                batches = (b[1:] if self._examples and not i else b for i, b in enumerate(reader))
                yield from evened((self._dated(batch, positions) for batch in batches), rows)

    def _dated(self, rows: Any, positions: Sequence[int]) -> Any:
        for i, j in enumerate(positions):
            if j in self._dates:
                rows = rows.set_column(i, self._columns[j], rows.column(i).cast(self._dates[j]))
        return rows

    def _selection(self, positions: Sequence[int]) -> str:
        values, first = [self._values[j] for j in positions], ""
        if self._examples:
            first = f"SELECT {', '.join(self._examples[j] for j in positions)} UNION ALL "
        return self._with_rows(f"{first}SELECT {', '.join(values)} FROM {_ROWS}")

    def _with_rows(self, select: str) -> str:
        return f"WITH {_ROWS}({', '.join(self._columns)}) AS ({self._sql}\n) {select}"

    def _type_for_sqlite(self, finds_dates: bool) -> None:
        """SQLite types each value, and its driver fails on any that is wider than the first batch
        had: on 2.5 after whole numbers or gaps. So a pass finds the kinds in each column."""
        found = self._for_each_column(f"group_concat(DISTINCT {_SQLITE_KIND})", _ROWS)
        kinds = [_widest(set((each or "integer").split(",")), finds_dates) for each in found]
        self._examples = [_SQLITE_TYPES[kind][0] for kind in kinds]
        self._values = [*map(str.format, (_SQLITE_TYPES[k][1] for k in kinds), self._columns)]
        self._dates = {j: _SQLITE_DATES[k] for j, k in enumerate(kinds) if k in _SQLITE_DATES}

    def _type_for_postgresql(self) -> None:
        """Its driver gives NUMERIC as text, money in cents, the likes of UUID as bytes, and an
        infinite timestamp as a finite one. COALESCE turns a domain into its base type."""
        one_row = f"(SELECT 1) AS one LEFT JOIN (SELECT * FROM {_ROWS} LIMIT 0) AS empty ON true"
        kinds = self._for_each_column("pg_typeof(coalesce({0}, NULL))::text", one_row)
        casts = (
            "{0}::numeric::float8" if kind in ("numeric", "money")
            else "CASE WHEN isfinite({0}) THEN {0} END" if pa.types.is_timestamp(field.type)
            else "{0}::text" if isinstance(field.type, pa.BaseExtensionType) or kind == "record"
            else "{0}"
            for kind, field in zip(kinds, self.empty.schema, strict=True)
        )  # fmt: skip
        self._values = [*map(str.format, casts, self._columns)]

    def _for_each_column(self, expression: str, rows: str) -> list[str]:
        select = f"SELECT {', '.join(map(expression.format, self._columns))} FROM {rows}"
        return [column[0].as_py() for column in self._driver.fetch(self._with_rows(select)).columns]


def _widest(kinds: set[str], finds_dates: bool) -> str:
    """Of SQLite's kinds of value, the last in the alphabet. A mark such as NA is a gap among
    numbers or dates."""
    if not (kinds := kinds - {"mark"}):
        return "text"
    if kinds.isdisjoint(_SQLITE_DATES) or (finds_dates and kinds.issubset(_SQLITE_DATES)):
        return max(kinds)
    return "text"


def _require_one_statement(sql: str) -> None:
    import duckdb

    semicolons = (at for at, kind in duckdb.tokenize(sql) if kind == duckdb.token_type.operator)
    if any(sql.encode()[at : at + 1] == b";" for at in semicolons):
        raise InputError(f"{option('query')} must be one SELECT, as the database is only read.")
