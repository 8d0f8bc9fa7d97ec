"""The rows that lie so far from the training rows that their predictions are a stretch."""

from collections.abc import Iterator, Mapping

import numpy as np

from leastwise.design.census import Spread
from leastwise.design.design import Design
from leastwise.design.expressions import evaluate
from leastwise.design.formula.writing import write
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Expression, Variable
from leastwise.errors import quoted
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.dates import date_text
from leastwise.wording import rounded

_WELL_OUTSIDE = 0.25  # of the training range's width

Ends = tuple[float, float]


def widened(low: float, high: float) -> Ends:
    slack = _WELL_OUTSIDE * (high - low)
    return low - slack, high + slack


def usual_ranges(design: Design) -> dict[str, Ends]:
    """Within which each variable is no stretch."""
    schema, spreads = design.schema, design.census.numbers
    names = (v.name for v in schema.features if not v.is_category and v.name not in schema.clocks)
    return {name: widened(spreads[name].low, spreads[name].high) for name in names}


def clipped_ranges(model: TableFit) -> dict[Expression, Ends]:
    """The training range of each number that a search has clipped."""
    ranges = model.results.search.ranges if model.results.search else {}
    clipped = (x for v in model.schema.features if ranges for x in _clipped(v.expression))
    return {x: ranges[x.columns[0]] for x in clipped if x.columns[0] in ranges}


def clipped_columns(model: TableFit) -> dict[str, Ends]:
    """Those of the `clipped_ranges` that are a column's, less its origin."""
    ranges = {}
    for x, (low, high) in clipped_ranges(model).items():
        if x.function == "column":
            origin = model.schema.column[x.columns[0]].origin
            ranges[x.columns[0]] = low - origin, high - origin
    return ranges


def outside(design: Design, rows: Rows, answered: Mask) -> dict[str, Mask]:
    schema, masks = design.schema, dict[str, Mask]()
    for name, (low, high) in usual_ranges(design).items():
        if name in rows.numbers and (mask := _not_within(rows.numbers[name], low, high)).any():
            variable = schema.feature[name]
            what = _beyond(variable, design.census.numbers[name].plus(variable.origin), schema)
            masks[what] = mask & answered | masks.get(what, False)
    return masks


def outside_clips(
    schema: Schema, clipped: Mapping[Expression, Ends], columns: Rows, answered: Mask
) -> dict[str, Mask]:
    """A search's terms stay within their range, so `outside` cannot see how far a row is."""
    masks = dict[str, Mask]()
    for x, (low, high) in clipped.items():
        values = evaluate(x, columns, schema.column)
        if x.function == "column":  # a vast integer is held as its distance from an origin
            values = values + schema.column[x.columns[0]].origin
        what = _beyond(Variable(write(x), x), Spread(low=low, high=high), schema)
        masks[what] = answered & _not_within(values, *widened(low, high))
    return masks


def _not_within(values: Floats, low: float, high: float) -> Mask:
    return (values < low) | (values > high)


def _clipped(expression: Expression) -> Iterator[Expression]:
    """Each number that is clipped, with its gaps unfilled."""
    if expression.function == "clip":
        x = expression.arguments[0]
        yield x.arguments[0] if x.function == "fill" else x
    for argument in expression.arguments:
        yield from _clipped(argument)


def _beyond(variable: Variable, spread: Spread, schema: Schema) -> str:
    if variable.expression.spline:
        return f"{quoted(variable.name.rpartition('[')[0])} is well outside its training range"
    ends = np.array([spread.low, spread.high])
    ends = np.exp(ends) if variable.subject != variable.name else ends
    is_date = schema.kind_of(variable) == "date"
    low, high = (
        date_text(end) if is_date else rounded(end, 6).replace(",", "") for end in ends.tolist()
    )
    return f"{quoted(variable.subject)} is well outside its training range of {low} to {high}"
