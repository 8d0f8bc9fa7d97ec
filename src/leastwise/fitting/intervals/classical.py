"""Whether errors are what classical intervals take them for: normal, and of one size."""

import math
from collections.abc import Mapping

import numpy as np

from leastwise.fitting.intervals.scale import bearing
from leastwise.fitting.intervals.unseen import UnseenErrors
from leastwise.fitting.tables.results import Check

_CHANCE = 0.005
_MOST_SCORE = 3.1  # of a normal score: the chance of passing it, either way, is 0.002
_BY_CHECK = {
    "unequal_variance": "the errors are uneven in size",
    "curvature": "the data bends",
    "interaction": "two features act together",
    "influence": "a few rows lie far from the rest",
}


def objection(checks: Mapping[str, Check], unseen: UnseenErrors) -> str:
    """What speaks against classical intervals, if anything does.

    Coverage suffers from less than it takes for a check to warn, so the errors are tested too.
    """
    statuses = {name: check.status for name, check in checks.items()}
    for name, why in _BY_CHECK.items():
        if statuses.get(name) == "warning":
            return why
    if statuses.get("unequal_variance") == "skipped":  # too few rows, or an exact fit
        return ""
    if unseen.has_drift:
        return "the errors drift over time"
    weights = unseen.rows.weights(unseen.design.schema)
    noise = 1 if weights is None else unseen.mean_weight / weights
    errors = unseen.errors / np.sqrt(noise + unseen.leverage)
    if any(chance < _CHANCE for _, chance in bearing(errors, unseen.covariates)):
        return _BY_CHECK["unequal_variance"]
    errors = errors / (np.abs(errors).max() or 1)
    errors = (errors - errors.mean()) / (errors.std() or 1)
    squares, n = errors * errors, len(errors)
    if abs(_skew_score(float(squares @ errors) / n, n)) > _MOST_SCORE:
        return "the errors are skewed"
    if abs(_tail_score(float(np.abs(errors).mean()), n)) > _MOST_SCORE:
        return "the errors are not normal"
    return ""


def _skew_score(skewness: float, n: int) -> float:
    """Against its deviation in a normal sample."""
    return skewness / math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))


def _tail_score(ratio: float, n: int) -> float:
    """Of Geary's ratio of the mean size to the deviation, as Bonett and Seier (2002) score it."""
    return math.sqrt(n + 2) * (-13.29 * math.log(ratio) - 3) / 3.54 if ratio else 0.0
