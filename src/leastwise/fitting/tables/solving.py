"""From the summary of a table's rows to a fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.panels.working_rows import WorkingRows
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.matrices.columns import Columns
from leastwise.moments.column_statistics import column_statistics
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.choose import solve, solve_robust, solve_rows
from leastwise.solvers.descent.progress import DivergenceError
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Passes
from leastwise.solvers.solution import Solution
from leastwise.solvers.standardise import Standard
from leastwise.wording import option


def solve_summary(schema: Schema, summary: TermMoments, method: Method) -> Fit:
    return solve_working(WorkingRows.of(schema, summary, method), method)


def solve_working(
    working: WorkingRows, method: Method, rows: Callable[[], Iterator[Rows]] | None = None,
    passes: Callable[[Design], Passes] | None = None,
) -> Fit:  # fmt: skip
    """Everything learned, from base levels to scales, comes from the summary of these rows alone.

    Only SGD, or a fit that has no moments, goes back to those ``rows``. A robust loss makes
    ``passes`` over them.
    """
    design, moments, rate = working.design, working.moments, option("learning_rate")
    try:
        if moments:
            moments.require_solvable(design.names)
    except ValueError as error:
        raise InputError(str(error)) from None
    try:
        if passes and moments:
            solution = _solve_in_passes(design, method, moments, passes(design))
        elif rows and design.terms and method.solver == "exact":
            solution = _solve_as_array(design, method, Rows.concatenate([*rows()]))
        elif rows and design.terms:
            from leastwise.fitting.tables.descending import descend_rows

            solution = descend_rows(design, moments, method, rows)
        else:
            assert moments is not None
            indicators = design.indicators if method.depends_on_origin else None
            solution = solve(method, moments, indicators=indicators)
    except DivergenceError as error:
        raise InputError(f"{error} Or leave out {rate}, and one is chosen.") from None
    if solution.shortfall and method.solver != "exact":
        remedy = f" Raise {option('steps')}, leave out {rate}, or use {option('solver', 'exact')}."
        solution = replace(solution, shortfall=solution.shortfall + remedy)
    fit = Fit(method, moments, solution, design)
    fit.adjustments, fit.effects = working.adjustments(), working.effects(solution.coef[0])
    return fit


def _solve_in_passes(design: Design, method: Method, moments: Moments, passes: Passes) -> Solution:
    solution = solve_robust(method, moments, passes, design.indicators)
    if method.loss != "quantile":
        return solution
    from leastwise.solvers.robust.quantile.plain import plain_quantile

    return replace(solution, plain_quantile=plain_quantile(passes, method.quantile, moments))


def _solve_as_array(design: Design, method: Method, rows: Rows) -> Solution:
    X, weights = design.encoder.matrix(rows), rows.weights(design.schema)
    y = rows.numbers[design.schema.target.name][:, None]
    standard = Standard(np.zeros(X.shape[1]), np.ones(X.shape[1]))
    if method.penalty:
        standard = Standard.of_columns(column_statistics(X, weights), method.fit_intercept)
        standard = standard.floored(design.indicators, method.least_deviation)
        X = (X - standard.means) * standard.scales
    plain = replace(method, standardise=False)
    solution = solve_rows(plain, Columns([X]), y, weights) or solve(plain, summarize(X, y, weights))
    coef, intercept = standard.undo(solution.coef, solution.intercept)
    return replace(solution, coef=coef, intercept=intercept)


def tune(schema: Schema, folds: Sequence[TermMoments], method: Method) -> Method:
    """Choose the penalty's strength by cross-validation, if that was asked for."""
    if not (method.tuned and method.penalty):
        return method
    from leastwise.fitting.selection.tuning import choose_alpha

    asked = option(method.penalty, "auto")
    if len(folds) < 2:
        raise InputError(f"There are too few rows or folds for {asked}. Give a number.")
    design = Design(schema, sum((fold.census for fold in folds), Census()), as_named=True)
    parts = [moments for fold in folds if (moments := fold.moments_of(design))]
    if len(parts) < len(folds):
        raise InputError(f"There are too many terms for {asked}. Give a number.")
    if not design.terms:
        return method
    return replace(method, alpha=choose_alpha(parts, method, design.indicators))
