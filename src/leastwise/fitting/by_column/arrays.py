"""A line through the columns of an array, seen as a model of a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.census import Census, Spread
from leastwise.design.design import Design
from leastwise.design.names import unique_names
from leastwise.design.rows import Rows
from leastwise.design.schema import Column, Schema
from leastwise.design.variables import Block, Variable
from leastwise.diagnostics.drawn_rows import DrawnRows
from leastwise.errors import InputError
from leastwise.fitting.by_column.view import LEVEL, ColumnView
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.bounds import Bounds, IntervalKind
from leastwise.fitting.intervals.leverage import Leverage
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.matrices.columns import dense_rows, row_blocks


def view_of_line(
    fit: Fit, terms: Sequence[str], X: Any, used: Indices, sample: Floats, is_learned: bool,
    drawn: DrawnRows,
) -> ColumnView:  # fmt: skip
    """The `sample` is of the `used` rows of X, which are those that have a weight."""
    *names, target = unique_names([*terms, "target"])
    moments, ends = fit.require_moments(), _ends(X, used)
    features = tuple(map(Variable.of_column, names))
    blocks = tuple(Block(((name, 1),)) for name in names)
    # As in a formula, a constant keeps its term.
    schema = Schema(
        tuple(map(Column, [target, *names])), Variable.of_column(target), features, blocks,
        fit.method.fit_intercept, formula=".",
    )  # fmt: skip
    spreads = {
        name: Spread(0, moments.weight, *values)
        for name, *values in zip(names, moments.mean.tolist(), *ends.tolist(), strict=False)
    }
    seen = TermMoments(Census(moments.count, spreads))
    design, solution = Design(schema, seen.census), fit.solution
    equation = Equation(design, solution.coef[0], float(solution.intercept[0]))

    sampled = Rows(range(len(sample)), dict(zip(names, sample.T, strict=True)), {})
    named = dict(zip(names, drawn.values.numbers.values(), strict=True))
    drawn = replace(drawn, values=replace(drawn.values, numbers=named))
    bounds = partial(_bounds, Fit(fit.method, moments, solution, design), equation, seen)
    return ColumnView(equation, seen, bounds, sampled, drawn, knows_training=is_learned)


def _ends(X: Any, used: Indices) -> Floats:
    """(2, columns): the least and the greatest."""
    is_used = np.zeros(X.shape[0], bool)
    is_used[used] = True
    if is_sparse(X):
        X = X if is_used.all() else X[used]
        return np.array([end(axis=0).toarray().ravel() for end in (X.min, X.max)], np.float64)
    blocks = (dense_rows(X, run)[is_used[run]] for run in row_blocks(*X.shape))
    ends = np.array([(b.min(axis=0), b.max(axis=0)) for b in blocks if len(b)], np.float64)
    return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])


def _bounds(fit: Fit, equation: Equation, seen: TermMoments, kind: IntervalKind) -> Bounds:
    if not fit.method.is_least_squares:
        raise InputError(
            "This model has no prediction interval, since it is not plain least squares. "
            "leastwise.fit calibrates one for any model."
        )
    return Bounds(fit, equation, LEVEL, kind, None, Leverage(fit, seen))
