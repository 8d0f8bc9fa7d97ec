"""SGD over a table's rows. Its steps are taken on standardised terms, so that a learning rate or
a penalty means the same whatever the units."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.moments.column_statistics import column_statistics
from leastwise.moments.moments import Moments
from leastwise.solvers.descent.objective import Objective
from leastwise.solvers.descent.packed_rows import PackedRows
from leastwise.solvers.descent.sgd import SGDOptions, descend_stochastically
from leastwise.solvers.descent.sgd_scheduled import Schedule
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.solvers.standardise import Standard

RowSource = Callable[[], Iterator[Rows]]

_EPOCHS = 200


def descend_rows(
    design: Design, moments: Moments | None, method: Method, source: RowSource
) -> Solution:
    """Stochastic descent. With a summary, it is checked against the exact optimum."""
    schema, encoder = design.schema, design.encoder
    weight, count = design.census.numbers[schema.target.name].weight, design.census.rows
    standard = Standard.of(moments, schema.intercept) if moments else _measure(design, source)
    standard = standard.floored(design.indicators, method.least_deviation)
    if encoder.is_sparse:  # centring an indicator would fill in its zeros
        is_number = [not term.levels for term in design.terms]
        standard = Standard(standard.means * is_number, standard.scales)

    def standardised(rows: Rows) -> Any:
        if not encoder.is_sparse:
            return np.ascontiguousarray((encoder.matrix(rows) - standard.means) * standard.scales)
        X = encoder.sparse(rows)
        X.data = (X.data - standard.means[X.indices]) * standard.scales[X.indices]
        return X

    def batches() -> Iterator[PackedRows]:
        for rows in source():
            weights = rows.weights(schema)
            weights = None if weights is None else weights * (count / weight)
            yield PackedRows(standardised(rows), rows.numbers[schema.target.name], weights)

    is_lasso = method.penalty == "lasso"
    l1, l2 = (method.alpha, 0.0) if is_lasso else (0.0, method.alpha / weight)
    objective = Objective(l1, l2, schema.intercept)
    schedule = Schedule.named("constant", method.learning_rate) if method.learning_rate else None
    plan = SGDOptions(objective, schedule, method.steps or _EPOCHS)
    summary = (lambda: standard.apply(moments)) if moments else None

    run, _ = descend_stochastically(
        batches, encoder.size, plan, method.seed % 2**32, summary=summary
    )
    coef, intercept = standard.undo(run.line.coef[None], run.line.intercept)
    return Solution(coef, intercept, shortfall=run.shortfall, losses=run.losses)


def _measure(design: Design, source: RowSource) -> Standard:
    """Each term's mean and deviation, where they are too many for a summary."""
    parts = (
        column_statistics(design.encoder.sparse(rows), rows.weights(design.schema))
        for rows in source()
    )
    return Standard.of_columns(reduce(operator.add, parts), design.schema.intercept)
