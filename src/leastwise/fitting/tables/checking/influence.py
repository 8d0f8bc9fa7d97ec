"""How far each row is from the fit, and how much it moves it (Cook and Weisberg 1982)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.rows import line_array
from leastwise.errors import InputError
from leastwise.fitting.tables.panels.working_rows import Observer, WorkingRows
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.covariance.high_leverage import HIGH_LEVERAGE, high_rows
from leastwise.inference.covariance.independent import leverage_of
from leastwise.inference.covariance.scores import Observed, Scorer, require_learned
from leastwise.kernels.arrays import Array, Floats
from leastwise.solvers.robust.huber.solve import outlier_limit
from leastwise.solvers.solution import Solution
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables

_FIXED = 1 - 1e-10  # the leverage of a row that the fit passes through, whatever its target
_Learned = Callable[[Batch], tuple[Array, Observed]]


def influence_of(model: TableFit, tables: Tables) -> tuple[Array, dict[str, Floats]]:
    """Each row's line, and its measures. They are NaN for a row that the fit would leave out."""
    schema, fit = model.schema, model.fit
    is_huber = fit.method.loss == "huber" and not fit.method.penalty
    if not (fit.method.is_least_squares or is_huber) or schema.first_stage or schema.absorbed[1:]:
        raise InputError(
            "Influence is measured for plain least squares or Huber's loss, with at most one "
            "absorbed effect. Write any others as terms, as in + C(year)."
        )
    exact = fit.whitening
    observer = WorkingRows(model.design, model.seen).observer(needs_leverage=True)
    has_ids = all(map(tables.open(0, [*schema.for_predicting().column]).find.get, schema.column))
    source = tables.read("Examining", schema if has_ids else schema.for_predicting())
    learned, scorer = partial(_learned, model.equation, observer), Scorer.of(exact)
    scorer = _about_line(scorer, fit.solution) if is_huber else scorer
    *parts, highs = zip(*source.reduce(partial(_measures, learned, scorer)), strict=True)
    lines, residual, weighted, leverage = map(np.concatenate, parts)
    if is_huber:
        limit = outlier_limit(fit.method, exact.moments, fit.solution)
        with np.errstate(all="ignore"):
            weight = np.where(np.abs(residual) <= limit, 1.0, limit / np.abs(residual))
        return lines, {"residual": residual, "leverage": leverage, "weight": weight}
    given = weighted[leverage >= 0]
    require_learned("Measures of influence", exact, len(given), float(given @ given))
    df, error = exact.df_residual, exact.squared_error.hi[0]
    rest, is_high = np.where(leverage < _FIXED, 1 - leverage, np.nan), leverage > HIGH_LEVERAGE
    if 0 < is_high.sum() <= len(exact.columns):
        _, weighted[is_high], rest[is_high] = high_rows(
            exact, scorer, highs, lambda of: source.reduce(partial(_of_learned, of, learned))
        )
        rest[rest == 0] = np.nan
    with np.errstate(all="ignore"):
        share = weighted**2 / rest / error  # of the squared error, which goes with the row
        studentised = np.sign(residual) * np.sqrt((df - 1) * share / np.maximum(1 - share, 0))
        distance = df * share * leverage / rest / (exact.moments.count - df)
    return lines, {
        "residual": residual,
        "leverage": leverage,
        "studentised": studentised,
        "cooks_distance": distance,
    }


def _about_line(scorer: Scorer, solution: Solution) -> Scorer:
    """With this line's residuals, in place of those of least squares."""
    coef, centre = solution.coef[0], np.zeros_like(scorer.centre)
    centre[0] = *scorer.origin, scorer.origin @ coef + solution.intercept[0]
    return replace(scorer, centre=centre, coef=coef)


def _learned(equation: Equation, observer: Observer, batch: Batch) -> tuple[Array, Observed]:
    """The places of the rows that the fit would learn, and their working rows."""
    rows = batch.rows
    known = ~rows.in_any(equation.without_rule(rows).values())
    known &= equation.effects.kept(rows) if equation.effects else True
    return np.flatnonzero(batch.usable)[known], observer(rows.where(known))


def _of_learned(of: Callable[[Observed], Any], learned: _Learned, batch: Batch) -> Any:
    return of(learned(batch)[1])


def _measures(learned: _Learned, scorer: Scorer, batch: Batch) -> tuple[tuple[Any, ...]]:
    """The lines, residuals, weighted residuals and leverages; and the rows of high leverage."""
    (places, working), measures = learned(batch), np.full((3, len(batch.read)), np.nan)
    if len(places):
        measures[:2, places] = scorer.residuals(working)
        measures[1, places] *= 1.0 if working.weights is None else np.sqrt(working.weights)
        for run, whitened in scorer.whitened(working.X):
            measures[2, places[run]] = leverage_of(working[run], whitened)
    high = working[np.flatnonzero(measures[2, places] > HIGH_LEVERAGE)]
    return ((line_array(batch.read.lines), *measures, high),)
