"""The kind of each column, from a table's first rows."""

import polars as pl

from leastwise.errors import InputError, quoted
from leastwise.sources.cells.kinds import (
    ROW_COUNTER,
    Verdict,
    believe,
    judge,
    kind_of_type,
    with_grouped_ids,
    without_dates,
)
from leastwise.sources.cells.measures import with_measure, with_units_noticed
from leastwise.sources.cells.rarity import with_rarity
from leastwise.sources.layout.content import are_years
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Table
from leastwise.sources.tables.tables import Tables

_SAMPLE_ROWS = 5_000


def kinds_by_type(table: Table, names: list[str]) -> dict[str, Verdict | None]:
    """The verdicts that need no look at the cells, for columns that will be used in any case."""
    types = {name: table.type_of(name) for name in names} if table.is_believed else {}
    return {name: Verdict(kind_of_type(dtype)) for name, dtype in types.items() if dtype != pl.Null}


def require_values(name: str, verdict: Verdict | None, role: str) -> Verdict:
    if verdict is None:
        raise InputError(f"Column {quoted(name)} has no values, so it cannot be {role}.")
    return verdict


def judge_columns(tables: Tables, names: list[str]) -> dict[str, Verdict | None]:
    """Read until each column has shown enough values, which may take to the end."""
    samples: dict[str, list[pl.Series]] = {name: [] for name in names}
    verdicts: dict[str, Verdict | None] = dict.fromkeys(names)
    waiting, rows, options = names, 0, tables.options
    share, whole = 0.0, sum(piece.size for piece in tables.pieces) or 1
    for position, piece in enumerate(tables.pieces):
        table = tables.open(position, names[:1])
        # A column that this file lacks is reported later, if it is used.
        local = {name: found for name in waiting if (found := table.find.get(name))}
        for batch in table.batches(list(local.values())):
            rows, share = rows + batch.cells.height, share + batch.share * piece.size / whole
            for name in filter(local.__contains__, waiting):
                cells = batch.cells[local[name]]
                samples[name].append(cells.drop_nulls() if cells.null_count() else cells)
            if rows >= _SAMPLE_ROWS:
                verdicts.update(
                    {name: _judge(name, samples[name], share, table, options) for name in waiting}
                )
                if not (waiting := [name for name in waiting if verdicts[name] is None]):
                    return verdicts
                samples = {name: [] for name in waiting}
    if not rows:
        lacks = "has no rows" if table.is_believed else "has a header but no rows"
        raise InputError(f"{tables.pieces[0].name} {lacks}.")
    return verdicts | {name: _judge(name, samples[name], 1, table, options) for name in waiting}


def _judge(
    name: str, parts: list[pl.Series], share: float, table: Table, options: ReadOptions
) -> Verdict | None:
    if not (parts := [part for part in parts if len(part)]):
        return None
    if len({part.dtype for part in parts}) > 1:
        is_category = parts[0].dtype in (pl.Categorical, pl.Enum)
        parts = [
            part.cast(pl.String).cast(pl.Categorical if is_category else pl.String)
            for part in parts
        ]
    cells = pl.concat(parts) if parts[1:] else parts[0]
    # The first values can all be NA.
    how = believe if table.is_believed else judge
    verdict = how(name, cells.head(_SAMPLE_ROWS), options.na) or how(name, cells, options.na)
    if verdict is None:
        return None
    if verdict.kind == "date" and options.dates == "none" and not cells.dtype.is_temporal():
        verdict = without_dates(verdict, cells.head(_SAMPLE_ROWS), options.na)
    if verdict.unusable == ROW_COUNTER and not any(table.titles) and are_years(cells).all():
        verdict = Verdict("number")  # with no header, the lack of a title says nothing
    verdict = with_rarity(verdict, cells, share)
    if table.is_believed:
        return with_units_noticed(verdict, cells, options.na)
    decimal = options.decimal or ("," if table.separator == ";" else ".")
    verdict = with_grouped_ids(verdict, cells.head(_SAMPLE_ROWS), decimal)
    return with_measure(verdict, cells, options)
