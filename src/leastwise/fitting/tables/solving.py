"""From a summary to an equation, by the method that was asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.errors import InputError
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.method import Method
from leastwise.fitting.tables.summary import Summary
from leastwise.solvers.choose import solve
from leastwise.solvers.method import Method as General


def solve_summary(
    schema: Schema,
    summary: Summary,
    method: Method,
    rows: Callable[[], Iterator[Rows]] | None = None,
) -> Equation:
    """Everything learned, from base levels to scales, comes from this summary's rows alone.

    Only SGD goes back to those ``rows``.
    """
    design = Design(schema, summary.census)
    moments = summary.moments_of(design)
    try:
        if moments:
            moments.require_solvable(design.names)
    except ValueError as error:
        raise InputError(str(error)) from None
    if method.solver == "sgd" and rows and design.terms:
        from leastwise.fitting.tables.descending import descend_rows

        return descend_rows(design, moments, method, rows)
    assert moments is not None
    if not design.terms:
        return Equation(design, np.zeros(0), float(moments.mean[-1]))
    if method.solver == "gd":
        from leastwise.fitting.tables.descending import descend_summary

        return descend_summary(design, moments, method)
    solution = solve(_general(method), moments)
    return Equation(design, solution.coef[0], float(solution.intercept[0]), (), solution.shortfall)


def _general(method: Method) -> General:
    return General(penalty=method.penalty, alpha=method.alpha, standardise=True)


def tune(schema: Schema, folds: Sequence[Summary], method: Method) -> Method:
    """Choose the penalty's strength by cross-validation, if that was asked for."""
    if not (method.tuned and method.penalty):
        return method
    from leastwise.fitting.selection.tuning import choose_alpha

    option = f"--{method.penalty} auto"
    if len(folds) < 2:
        raise InputError(f"There are too few rows or folds for {option}. Give a number.")
    design = Design(schema, sum((fold.census for fold in folds), Census()))
    parts = [moments for fold in folds if (moments := fold.moments_of(design))]
    if len(parts) < len(folds):
        raise InputError(f"There are too many terms for {option}. Give a number.")
    if not design.terms:
        return method
    return replace(method, alpha=choose_alpha(parts, _general(method)))
