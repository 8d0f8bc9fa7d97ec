"""Which decimal mark and which order of day and month each column of a file uses."""

from collections.abc import Mapping
from typing import get_args

import polars as pl

from leastwise.design.schema import Column, Notation
from leastwise.errors import InputError, quoted
from leastwise.sources.cells.dates import order_evidence
from leastwise.sources.cells.numbers import decimal_evidence, looks_like_number, plain_evidence
from leastwise.sources.cells.quantities import quantity_evidence
from leastwise.sources.read_options import DateOrder, Decimal, ReadOptions
from leastwise.sources.table import NOTATION_ROWS, Cells, Table
from leastwise.wording import option

_MOST_OTHERS = 100


def find_notations(
    table: Table, columns: Mapping[str, Column], options: ReadOptions
) -> dict[str, Notation | None]:
    """The notation of each of ``columns``, which are keyed by the table's names for them.

    ``None`` means that the first rows read the same either way; :func:`notation_of` then judges
    each batch. While they could be read two ways, the rest of the file is searched for proof.
    """
    order = None if options.dates == "none" else options.dates
    found: dict[str, Notation | None] = {
        name: order if column.kind == "date" else options.decimal
        for name, column in columns.items()
        if column.kind != "category"
    }
    unknown = [name for name, notation in found.items() if notation is None]
    doubts: dict[str, InputError] = {}
    for position, batch in enumerate(table.batches(unknown) if unknown else ()):
        cells = batch.cells if position else batch.cells.head(NOTATION_ROWS)
        numbers = [cells[name] for name in unknown if columns[name].kind == "number"]
        plain = plain_evidence([column for column in numbers if column.dtype == pl.String])
        unsure = {}
        for name in unknown:
            evidence = (
                (plain[name], None) if name in plain else _evidence(cells[name], columns[name])
            )
            found[name], unsure[name] = evidence
        if not position:
            shown = {found[name] for name in unknown if not _is_foreign(table, cells[name])}
            if any(unsure.values()):
                shown |= _shown_elsewhere(table, cells, columns)
        for name in [name for name in unknown if found[name] is None]:
            column, cell = columns[name], unsure[name]
            if cell is not None and not position:
                found[name] = _evidence(batch.cells[name], column)[0]
            found[name] = found[name] or _agreed(column, shown)
            if cell is not None and not found[name]:
                found[name] = _customary(table, cell, column)
                doubts.setdefault(name, _doubt(table, batch, name, cell, column))
        if not (unknown := [name for name in doubts if found[name] is None]):
            break
    for name in doubts:
        if found[name] is None:
            raise doubts[name]
    return found


def notation_of(table: Table, batch: Cells, name: str, column: Column) -> Notation | None:
    """The notation of one batch of a column whose first rows did not show it."""
    notation, cell = _evidence(batch.cells[name], column)
    if cell is None:
        return notation
    if notation := _customary(table, cell, column):
        return notation
    raise _doubt(table, batch, name, cell, column)


def _evidence(cells: pl.Series, column: Column) -> tuple[Notation | None, str | None]:
    if column.notation == "year-first":  # a few such dates would pass for day-first
        return column.notation, None
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None, None
    cells = cells.cast(pl.String)
    if column.kind == "date":
        return order_evidence(cells)
    return quantity_evidence(cells) if column.measure else decimal_evidence(cells)


def _is_foreign(table: Table, cells: pl.Series) -> bool:
    """Dollars keep their own marks in a file of semicolons, so they prove nothing of the rest."""
    return table.separator == ";" and cells.str.contains(r"[$£]").any()


def _agreed(column: Column, shown: set[Notation | None]) -> Notation | None:
    """What the file's other columns show, if they agree."""
    choices = get_args(DateOrder) if column.kind == "date" else get_args(Decimal)
    relevant = [notation for notation in shown if notation in choices]
    return relevant[0] if len(relevant) == 1 else None


def _shown_elsewhere(
    table: Table, cells: pl.DataFrame, columns: Mapping[str, Column]
) -> set[Notation | None]:
    """The decimal marks in the columns that the model does not read."""
    others = [c for c in cells if c.name not in columns and c.dtype == pl.String]
    numeric = [c for c in others[:_MOST_OTHERS] if 2 * looks_like_number(c).sum() > c.count()]
    return {decimal_evidence(c)[0] for c in numeric if not _is_foreign(table, c)}


def _customary(table: Table, cell: str, column: Column) -> Notation | None:
    """What is safe to assume without proof. Semicolons suggest a land of decimal commas, so the
    first file's mark carries over only to a file that does not hint at the other."""
    if column.kind == "date":
        return column.notation
    if "." in cell and table.separator != ";":
        return "."
    hinted = {";": ",", ",": "."}.get(table.separator or "", column.notation)
    return column.notation if column.notation == hinted else None


def _doubt(table: Table, batch: Cells, name: str, cell: str, column: Column) -> InputError:
    line = batch.lines[(batch.cells[name] == cell).arg_true()[0]]
    if column.kind == "date":
        orders = ", ".join(option("dates", order) for order in get_args(DateOrder))
        question = f"be read in several ways. Add one of {orders}"
    else:
        marks = " or ".join(option("decimal", mark) for mark in get_args(Decimal))
        question = f"be thousands or a decimal. Name the decimal mark with {marks}"
    place = f"{table.place(line)}, column {quoted(name)}"
    return InputError(f"{place}: {quoted(cell)} could {question}.")
