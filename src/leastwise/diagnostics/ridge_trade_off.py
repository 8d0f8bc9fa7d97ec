"""What a ridge penalty does to a model's coefficients and error, over its whole range."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.kernels.arrays import Floats
from leastwise.solvers.exact.ridge_path import ridge_path
from leastwise.solvers.standardise import Standard

_SAME_FIT = 1e-3  # The distance between two fits' predictions, in deviations of the target.


class Penalty(NamedTuple):
    """`alpha · ‖coef / scales‖²`"""

    alpha: float
    scales: Floats


@dataclass(frozen=True)
class RidgeTradeOff:
    """From no penalty to an overwhelming one."""

    alpha: Floats  # (a,)
    coef: Floats  # (a, p): the change in the prediction for a standard deviation of each term
    norm: Floats  # (a,): of the coefficients as they are penalised
    rmse: Floats  # (a,): of `evidence.target`, on the rows of the evidence
    own: int | None  # The place of the model itself, if it lies on this path.
    is_standardised: bool  # Or else the penalty acts on the terms in their own units.


def trade_off_of(evidence: Evidence, penalty: Penalty | None) -> RidgeTradeOff | None:
    """Through the model's own `penalty` if that is a ridge, and else on the standardised terms.
    It is None where there is nothing to shrink."""
    if not len(evidence.spectrum.columns) or evidence.spread[-1] == 0:
        return None
    if penalty and (found := _trade_off(evidence, penalty)).own is not None:
        return found
    return _trade_off(evidence, Penalty(0, _standard(evidence).scales))


def _standard(evidence: Evidence) -> Standard:
    return Standard.of(evidence.moments, evidence.fit_intercept)


def _trade_off(evidence: Evidence, penalty: Penalty) -> RidgeTradeOff:
    moments, standard = evidence.moments, _standard(evidence)
    scales = penalty.scales * (standard.scales > 0)
    spreads = np.divide(scales, standard.scales, out=np.zeros(len(scales)), where=scales > 0)
    alpha = np.union1d(_alphas(evidence, spreads[spreads > 0]), [0, penalty.alpha])
    penalised = Standard(standard.means, scales).apply(moments)
    coef = ridge_path(penalised, alpha, evidence.fit_intercept)[:, 0]

    products = evidence.products(evidence.fit_intercept)[:-1, :-1] / moments.weight
    lines = coef * scales

    def mean_square(changes: Floats) -> Floats:
        return np.asarray(np.maximum(np.vecdot(changes @ products, changes), 0))

    intercept = (moments.mean[-1] - lines[0] @ moments.mean[:-1]) * evidence.fit_intercept
    least = moments.squared_error(lines[:1], intercept)[0] / moments.weight
    own = int(alpha.searchsorted(penalty.alpha))
    is_own = mean_square(lines[own] - evidence.coef) <= (_SAME_FIT * evidence.spread[-1]) ** 2
    return RidgeTradeOff(
        alpha, coef * spreads, np.linalg.norm(coef, axis=1),
        np.sqrt(least + mean_square(lines - lines[0])), own if is_own else None,
        bool(np.allclose(spreads[spreads > 0].max(), 1)),
    )  # fmt: skip


def _alphas(evidence: Evidence, spreads: Floats) -> Floats:
    """Tenths of a decade, from a penalty that changes nothing to one that leaves nothing."""
    values = evidence.spectrum.values[evidence.spectrum.independent]
    least, most = max(values[0], 1e-4) * spreads.min() ** 2, values[-1] * spreads.max() ** 2
    low, high = np.log10(evidence.moments.weight * np.array([least / 100, most * 100]))
    return np.asarray(10 ** (np.arange(10 * np.floor(low), 10 * np.ceil(high) + 1) / 10))
