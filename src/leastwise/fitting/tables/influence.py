"""How far each row is from the fit, and how much it moves it (Cook and Weisberg 1982)."""

from functools import partial

import numpy as np

from leastwise.design.rows import line_array
from leastwise.errors import InputError
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.working_rows import Observer, WorkingRows
from leastwise.inference.covariance.independent import leverage_of
from leastwise.inference.covariance.scores import Scorer
from leastwise.kernels.arrays import Array, Floats
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables

_FIXED = 1 - 1e-10  # the leverage of a row that the fit passes through, whatever its target


def influence_of(model: TableFit, tables: Tables) -> tuple[Array, dict[str, Floats]]:
    """Each row's line, and its measures. They are NaN for a row that the fit would leave out."""
    schema, fit = model.schema, model.fit
    if not fit.method.is_least_squares or schema.first_stage or schema.absorbed[1:]:
        raise InputError(
            "Influence is measured for plain least squares, with at most one absorbed effect. "
            "Write any others as terms, as in + C(year)."
        )
    exact = fit.whitening
    observer = WorkingRows(model.design, model.seen).observer(needs_leverage=True)
    has_ids = all(map(tables.open(0, [*schema.for_predicting().column]).find.get, schema.column))
    source = tables.read("Examining", schema if has_ids else schema.for_predicting())
    parts = source.reduce(partial(_of_batch, model.equation, observer, Scorer.of(exact)))
    lines, residual, weighted, leverage = map(np.concatenate, zip(*parts, strict=True))
    df, error = exact.df_residual, exact.squared_error.hi[0]
    with np.errstate(all="ignore"):
        rest = np.where(leverage < _FIXED, 1 - leverage, np.nan)
        share = weighted**2 / rest / error  # of the squared error, which goes with the row
        studentised = np.sign(residual) * np.sqrt((df - 1) * share / np.maximum(1 - share, 0))
        distance = df * share * leverage / rest / (exact.moments.count - df)
    return lines, {
        "residual": residual,
        "leverage": leverage,
        "studentised": studentised,
        "cooks_distance": distance,
    }


def _of_batch(
    equation: Equation, observer: Observer, scorer: Scorer, batch: Batch
) -> tuple[tuple[Array, ...]]:
    rows, measures = batch.rows, np.full((3, len(batch.read)), np.nan)
    known = ~rows.in_any(equation.without_rule(rows).values())
    known &= equation.effects.kept(rows) if equation.effects else True
    if len(places := np.flatnonzero(batch.usable)[known]):
        working = observer(rows.where(known))
        measures[:2, places] = scorer.residuals(working)
        measures[1, places] *= 1.0 if working.weights is None else np.sqrt(working.weights)
        for run, whitened in scorer.whitened(working.X):
            measures[2, places[run]] = leverage_of(working[run], whitened)
    return ((line_array(batch.read.lines), *measures),)
