"""The error that each sampled row would have had, if the fit had not learned it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibration import covariates_of
from leastwise.fitting.intervals.leverage import Leverage
from leastwise.fitting.intervals.scale import Covariates, capped_mean
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import Split
from leastwise.inference.losses import HuberLoss
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property

_MOST_LEVERAGE = 1e6  # beyond it, the other rows have no rule for a row, which gets no interval
_LEAST_LEFT = 1e-9  # of a row's noise in its residual: with less, the fit passes through the row
_SWAYING = 0.05
_FEWEST_COMPARED = 10
_PERIODS, _MOST_FORECAST_TERMS = 5, 1000
_GOLDEN = 0.6180339887498949  # whose multiples spread evenly between 0 and 1
_DRIFT = 1.05  # the size of forecasts' errors over that of the others


class OutOfFold(NamedTuple):
    """The ids of the rows that chose a model's terms; and of those that its folds `tested`, with
    their predictions by terms that were chosen without them."""

    searched: Indices
    tested: Indices
    predictions: Floats


@dataclass(frozen=True)
class UnseenErrors:
    """On the scale that was fitted. `leverage` is as `Covariates` has it."""

    design: Design
    rows: Rows
    errors: Floats
    predictions: Floats
    leverage: Floats
    mean_weight: float = 1.0
    has_drift: bool = False  # whether they are those of forecasts, as those were clearly larger

    @cached_property
    def covariates(self) -> Covariates:
        return covariates_of(self.design, self.rows, self.predictions, self.leverage)

    def answered(self) -> "UnseenErrors":
        keep = np.isfinite(self.errors) & (self.leverage < _MOST_LEVERAGE)
        return replace(
            self, rows=self.rows.where(keep), errors=self.errors[keep],
            predictions=self.predictions[keep], leverage=self.leverage[keep],
        )  # fmt: skip


def held_out_errors(equation: Equation, rows: Rows) -> UnseenErrors:
    """Of rows that the equation never saw."""
    rows = rows.where(~rows.in_any(equation.without_rule(rows).values()))
    predictions = equation.linear(rows)
    errors = rows.numbers[equation.design.schema.target.name] - predictions
    return UnseenErrors(equation.design, rows, errors, predictions, np.zeros(len(rows))).answered()


def left_out_errors(
    leverage: Leverage, sample: Sample, order: Split | None, search: OutOfFold | None = None
) -> UnseenErrors:
    """Of rows that a fit learned, each left out in turn: exactly so for least squares and ridge,
    and else by one Newton step (Rad and Maleki, 2020).

    Given their `order` in time, whole periods are left out instead if that is clearly harder.
    """
    fit, design, rows, mean_weight = (
        leverage.fit,
        leverage.design,
        sample.rows,
        leverage.mean_weight,
    )
    coef, intercept = fit.solution.coef[0], float(fit.solution.intercept[0])
    fitted = Equation(design, coef, intercept, effects=fit.effects).linear(rows)
    actual, given = rows.numbers[design.schema.target.name], rows.weights(design.schema)
    residuals, weights = actual - fitted, np.ones(len(rows)) if given is None else given
    Z, by_effects = leverage.whitened(rows), leverage.left_by_effects(rows, weights)
    if fit.solution.shortfall and fit.method.solver != "exact":
        Z[:, 1:] *= _progress(Z[:, 1:], weights, fitted, actual) ** 0.5
    own = weights * np.einsum("nr,nr->n", Z, Z) + (1 - by_effects)
    odds = own / np.maximum(1 - own, _LEAST_LEFT)
    influence = _influence(fit, residuals, float(own.sum()))
    shifts = odds * influence  # Sherman and Morrison's formula
    moves = shifts * (1 - weights * Z[:, 0] ** 2 / np.maximum(own, 1e-300))  # less the intercept's
    shrinkage = min(own.mean() * design.census.rows / Z.shape[1], 1)
    predictions = fitted - moves * _are_swayed(fitted, own, shrinkage)
    variance = np.where(1 - own > _LEAST_LEFT, odds / weights * mean_weight, np.inf)
    found = UnseenErrors(design, rows, residuals + shifts, predictions, variance, mean_weight)
    if order and len(rows) >= 10 * _PERIODS and Z.shape[1] <= _MOST_FORECAST_TERMS:
        times, share = order.keys(rows, sample.ids), len(rows) / design.census.rows
        shifts, variance = _forecast_shifts(Z, influence, weights, times, share)
        odds = 1 / np.maximum(by_effects, _LEAST_LEFT) - 1
        forecasts = replace(
            found,
            errors=(residuals + shifts) * (1 + odds),
            leverage=(variance + odds / weights) * mean_weight,
        )
        if _are_larger(forecasts, found):
            # The way that a few periods happened to drift says nothing of the next.
            signs = np.resize([1, -1], len(rows))
            found = replace(forecasts, errors=signs * forecasts.errors, has_drift=True)
    if search and not found.has_drift:
        found = _without_optimism(found, sample.ids, search, actual)
    return found.answered()


def _progress(Z: Floats, weights: Floats, fitted: Floats, actual: Floats) -> float:
    """How much of the way to the optimum an unfinished descent went. A row sways it as little."""
    went, whole = (np.abs((weights * (y - y.mean())) @ Z).sum() for y in (fitted, actual))
    return float(went / whole) if went < whole else 1.0


def _are_swayed(fitted: Floats, leverage: Floats, shrinkage: float) -> Mask:
    """The rows whose own targets sway their places among the predictions.

    The others keep their fitted values. Where those are equal, or nearly, leaving each row out
    would sort the rows by their errors. A penalty's `shrinkage` lowers leverage but moves no row.
    """
    _, places, counts = np.unique(fitted, return_inverse=True, return_counts=True)
    return np.asarray((leverage > _SWAYING * shrinkage) & (counts[places] == 1))


def _without_optimism(
    found: UnseenErrors, ids: Indices, search: OutOfFold, actual: Floats
) -> UnseenErrors:
    """A row that is left out of the fit still helped to choose its terms. So such rows' errors are
    raised to the size that they had where the search was repeated without them."""
    _, ours, theirs = np.intersect1d(ids, search.tested, return_indices=True)
    if len(ours) < _FEWEST_COMPARED:
        return found
    repeated = capped_mean(np.abs(actual[ours] - search.predictions[theirs]))
    optimism = max(repeated / (capped_mean(np.abs(found.errors[ours])) or np.inf), 1)
    return replace(
        found, errors=found.errors * np.where(np.isin(ids, search.searched), optimism, 1)
    )


def _influence(fit: Fit, residuals: Floats, parameters: float) -> Floats:
    """The slope of the loss at each row over its mean curvature: for squares, the residual."""
    method, free = fit.method, max(len(residuals) - parameters, 1)
    if method.loss == "huber" and (scale := fit.solution.scale):
        loss, z = HuberLoss(method.epsilon), residuals / scale
        curvature = max((float(loss.curvatures(z).sum()) - parameters) / free, 0.25)
        return scale * loss.slopes(z) / curvature
    if method.loss != "quantile":  # with no scale, Huber's line fits most rows, and no row moves it
        return residuals * (not method.is_robust)
    # The line passes through a row for each term, where the slope is anywhere between its sides'.
    on_line = np.abs(residuals) <= 1e-9 * np.abs(residuals).mean()
    below = np.where(on_line, np.arange(len(residuals)) * _GOLDEN % 1, residuals < 0)
    if not len(others := np.sort(np.abs(residuals[~on_line]))):
        return residuals
    near = int(min(method.quantile, 1 - method.quantile) * len(others) ** 0.8)
    sparsity = 2 * others[near] * len(others) / (near + 1)  # one over the density at the line
    return np.asarray((method.quantile - below) * sparsity)


def _forecast_shifts(
    Z: Floats, residuals: Floats, weights: Floats, times: Floats, share: float
) -> tuple[Floats, Floats]:
    """What each residual gains if its period is forecast from all earlier ones, or an early period
    from all later ones; and the variance of that forecast. The rows are a `share` of the fit's."""
    edges = np.quantile(times, np.arange(1, _PERIODS) / _PERIODS, method="lower")
    periods, identity = np.searchsorted(edges, times), np.eye(Z.shape[1])
    members = [np.flatnonzero(periods == period) for period in range(_PERIODS)]
    grams = np.array([(Z[at].T * weights[at]) @ Z[at] for at in members])
    slopes = np.array([(weights[at] * residuals[at]) @ Z[at] for at in members])
    # The fit's penalty is the rest of its curvature, and balances the slope of all its rows.
    penalty, balance = (identity - grams.sum(axis=0), slopes.sum(axis=0)) if share == 1 else (0, 0)
    shifts, variance = np.zeros(len(Z)), np.full(len(Z), np.inf)
    for period, at in enumerate(members):
        known = slice(period + 1, None) if period < _PERIODS // 2 else slice(period)
        curvature = grams[known].sum(axis=0) + penalty + 1e-10 * share * identity
        solved = Z[at] @ np.linalg.inv(curvature)
        shifts[at] = solved @ (balance - slopes[known].sum(axis=0))
        variance[at] = np.abs(np.einsum("nr,nr->n", solved, Z[at]))
    return shifts, variance


def _are_larger(these: UnseenErrors, those: UnseenErrors) -> bool:
    """By enough to matter, and by three standard errors, after allowing for leverage."""
    both = np.maximum(these.leverage, those.leverage) < _MOST_LEVERAGE
    if both.sum() < len(both) / 2:
        return False
    new, old = (np.abs(e.errors[both]) / np.sqrt(1 + e.leverage[both]) for e in (these, those))
    gains = (new - old) / (old.mean() or np.inf)
    return bool(gains.mean() > max(_DRIFT - 1, 3 * gains.std() / len(gains) ** 0.5))
