"""From rows of columns to rows of variables."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from leastwise.design.expressions import evaluate
from leastwise.design.formula.functions import LOGICAL
from leastwise.design.labels import Labels
from leastwise.design.limits import LARGEST
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable


def derive(
    rows: Rows, schema: Schema, variables: Iterable[Variable]
) -> tuple[Rows, dict[Variable, Mask]]:
    """Also returns the rows in which a variable is undefined, as log(0) is. It is NaN there."""
    numbers, labels, undefined = {}, {}, {}
    for variable in variables:
        if variable.column in rows.labels:
            labels[variable.name] = rows.labels[variable.column]
            continue
        values = evaluate(variable.expression, rows, schema.column)
        if not variable.column and not (is_sound := np.abs(values) < LARGEST).all():
            values = np.where(is_sound, values, np.nan)
            gaps = map(rows.gaps, variable.expression.columns)
            if (mask := ~np.logical_or.reduce([is_sound, *gaps])).any():
                undefined[variable] = mask
        if variable.is_category:
            cells = pl.Series(values, nan_to_null=True)
            is_logical = variable.expression.function in LOGICAL
            labels[variable.name] = Labels.parse(cells.cast(pl.Boolean) if is_logical else cells)
            continue
        shift = variable.origin - (schema.column[variable.column].origin if variable.column else 0)
        numbers[variable.name] = values - shift if shift else values
    return Rows(rows.lines, numbers, labels), undefined
