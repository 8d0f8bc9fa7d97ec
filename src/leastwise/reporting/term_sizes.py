"""How much each term matters to the equation: which are the weakest, and which only rounding."""

from typing import NamedTuple

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.summary_table import Summary
from leastwise.kernels.arrays import Array, Floats
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.noise import noise_level

_LONG = 40  # levels
_SHOWN = 20
_SIGNIFICANT = 10  # standard errors, which rounding does not reach
_MOST_INFLATION = 1_000
_NEGLIGIBLE = 1e-9  # of the strongest term
_LAST_DIGIT = 1e-6  # of a printed coefficient


class Rounding(NamedTuple):
    """For the intercept, if there is one, and each term: whether these are only rounding."""

    coefficients: Array
    errors: Array


def rounding_in(model: TableFit, summary: Summary | None) -> Rounding:
    """A coefficient is rounding if that of the rows' values could have produced it."""
    start = int(not model.schema.has_constant_term)
    sizes, moments = np.abs(model.line[start:]), model.fit.moments
    nowhere = np.zeros(len(sizes), bool)
    if moments is None:
        return Rounding(nowhere, nowhere)
    resolution = np.minimum(moments.resolution, FLOAT64_RESOLUTION)
    levels = noise_level(moments.squares(), moments.scatter.diagonal(), resolution)
    noise = np.sqrt(levels / moments.weight) @ np.append(np.abs(model.fit.solution.coef[0]), 1)
    deviations = np.append(1, _deviations(model.fit))[start:]
    reach = np.divide(noise, deviations, out=np.zeros(len(sizes)), where=deviations > 0)
    # The rounding of a timestamp, or of an outlier that a robust fit ignores, can exceed a term.
    strongest = np.max(np.abs(model.line[1:]) * _deviations(model.fit), initial=0)
    slight = reach * min(_NEGLIGIBLE * strongest / noise, 1) if noise and strongest else reach
    if summary is None:
        # With no errors to go by, take those that the last bit of a typical prediction would give.
        solution = model.fit.solution
        level = abs(solution.intercept[0] + solution.coef[0] @ moments.mean[:-1])
        error = FLOAT64_RESOLUTION * level / np.sqrt(moments.count)
        is_within = (sizes * deviations < _SIGNIFICANT * error) & (sizes < reach)
        return Rounding((sizes < slight) | is_within, nowhere)
    # In a perfect fit, the errors show how much further correlated terms let rounding reach.
    is_exact = (summary.rmse <= noise) & (summary.stderr <= _MOST_INFLATION * reach)
    bound = _SIGNIFICANT * summary.stderr
    is_zero = sizes <= np.where(is_exact, np.maximum(slight, bound), np.fmin(slight, bound))
    return Rounding(is_zero, is_exact & (is_zero | (summary.stderr <= _LAST_DIGIT * sizes)))


def weakest_levels(model: TableFit) -> dict[int, str]:
    """For a long equation, all but the levels that move its predictions most.

    They are given by their places among the terms, each with the names of its categories.
    """
    terms = model.design.terms
    places = np.flatnonzero([bool(term.levels) for term in terms])
    if len(places) <= _LONG:
        return {}
    sizes = np.abs(model.line[1:]) * _deviations(model.fit)
    weakest = places[np.argsort(-sizes[places], kind="stable")[_SHOWN:]]
    return {j: ":".join(name for name, _ in terms[j].levels) for j in sorted(weakest.tolist())}


def _deviations(fit: Fit) -> Floats:
    """Of the terms. With no summary of the rows, they count as alike."""
    if (moments := fit.moments) is None:
        return np.ones(fit.solution.coef.shape[1])
    return moments.deviations[:-1]
