"""From rows of columns to rows of variables."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.design.expressions import evaluate
from leastwise.design.formula.functions import LOGICAL
from leastwise.design.instants import iso_text
from leastwise.design.labels import Labels
from leastwise.design.limits import LARGEST
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Column, Schema
from leastwise.design.variables import Variable
from leastwise.kernels.arrays import Floats


def derive(
    rows: Rows, schema: Schema, variables: Sequence[Variable], check_plain: bool = True
) -> tuple[Rows, dict[Variable, Mask]]:
    """Also returns the rows in which a variable is undefined, as log(0) is. It is NaN there.

    So is a column that is infinite or too large. Unless `check_plain`, those that pass through as
    they are go unread, for the caller to check.
    """
    numbers, labels = {}, {}
    checked = [v for v in variables if check_plain or v.is_category or not v.column]
    rows, undefined = within_limits(rows, (name for v in checked for name in v.expression.columns))
    for variable in variables:
        if variable.column in rows.labels:
            labels[variable.name] = rows.labels[variable.column]
            continue
        values = evaluate(variable.expression, rows, schema.column)
        if not variable.column and not (is_sound := np.abs(values) < LARGEST).all():
            values = np.where(is_sound, values, np.nan)
            gaps = (_gaps(rows, schema.column[name]) for name in variable.expression.columns)
            if (mask := ~np.logical_or.reduce([is_sound, *gaps])).any():
                undefined[variable] = mask
        if variable.is_category:
            labels[variable.name] = _as_labels(values, variable, schema)
            continue
        shift = variable.origin - (schema.column[variable.column].origin if variable.column else 0)
        numbers[variable.name] = values - shift if shift else values
    return Rows(rows.lines, numbers, labels, rows.keys), undefined


def _gaps(rows: Rows, column: Column) -> Mask:
    """In a file's category, a mark such as NA is one too."""
    if column.name in rows.labels:
        return ~rows.labels[column.name].mask(column.spelling.level)
    return rows.gaps(column.name)


def _as_labels(values: Floats, variable: Variable, schema: Schema) -> Labels:
    """A column's values are spelled as they would be if nothing were computed from it."""
    cells = pl.Series(values + 0.0, nan_to_null=True)  # -0 is the level 0
    column = schema.column.get(variable.column or "")
    if variable.expression.function in LOGICAL:
        return Labels.parse(cells.cast(pl.Boolean))
    if column is None:
        return Labels.parse(cells)
    origin, zone = column.origin, column.zone
    if column.kind == "date":
        return Labels.parse(cells).respelled(lambda d: d and iso_text(float(d), origin, zone))
    if column.is_vast_integer:
        return Labels.parse(cells).respelled(lambda n: n and str(int(origin) + int(float(n))))
    return Labels.parse(cells.cast(pl.Float32) if column.float32 else cells)


def within_limits(rows: Rows, names: Iterable[str]) -> tuple[Rows, dict[Variable, Mask]]:
    """The rows with NaN where these columns are infinite or too large, and where that was."""
    numbers, beyond = dict(rows.numbers), {}
    for name in dict.fromkeys(names):
        if (values := numbers.get(name)) is None:
            continue
        if max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) >= LARGEST:
            mask = beyond[Variable.of_column(name)] = np.abs(values) >= LARGEST
            numbers[name] = np.where(mask, np.nan, values)
    return replace(rows, numbers=numbers), beyond
