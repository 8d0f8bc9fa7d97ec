"""What the estimators that choose their own penalty share, with each other and `cross_validate`."""

import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from leastwise.estimators.inference import InferringModel
from leastwise.estimators.validation import check_number
from leastwise.fitting.selection.folds import Fold, consecutive_folds, read_folds
from leastwise.kernels.arrays import Floats
from leastwise.moments.error_sums import r_squared
from leastwise.moments.moments import Moments
from leastwise.sources.arrays.alignment import require_same_order

# Each takes the sum of squared errors, and the weight and sum of squares of the rows' targets.
SCORES_OF_SQUARES: dict[str, Callable[[Floats, float, Floats], Floats]] = {
    "r2": lambda errors, weight, spread: r_squared(errors, spread),
    "neg_mean_squared_error": lambda errors, weight, spread: -errors / weight,
    "neg_root_mean_squared_error": lambda errors, weight, spread: -np.sqrt(errors / weight),
}


def follows_from_squares(scoring: object) -> bool:
    return isinstance(scoring, str) and scoring in SCORES_OF_SQUARES


def named_scorers(scoring: Any, known: Collection[str]) -> dict[str, str]:
    """Each result's name and scorer, or nothing unless all the scorers are `known` by name."""
    if scoring is None or isinstance(scoring, str):
        scoring = {"score": "r2" if scoring is None else scoring}
    elif isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if not isinstance(scoring, dict):
        return {}
    return scoring if all(isinstance(s, str) and s in known for s in scoring.values()) else {}


def score_from_squares(scoring: str, errors: Floats, rows: Moments) -> Floats:
    """The mean score over the targets, the last axis. NaN if there are too few rows for one."""
    if rows.count < (2 if scoring == "r2" else 1):
        return np.full(errors.shape[:-1], np.nan)
    spread = rows.scatter.diagonal()[rows.n_features :]
    scores: Floats = SCORES_OF_SQUARES[scoring](errors, rows.weight, spread).mean(axis=-1)
    return scores


def split(cv: Any, X: Any, y: Any, groups: ArrayLike | None, n: int) -> list[Fold]:
    """The folds for a number, a splitter or (train, test) pairs, as in scikit-learn."""
    if cv is None or isinstance(cv, numbers.Integral):
        count = 5 if cv is None else int(cv)
        check_number("cv", count, 2, whole=True)
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
        if count > n:
            raise ValueError(f"Cannot make {count} folds from so few rows: n_samples={n}.")
        return consecutive_folds(n, count)
    require_same_order(X=X, y=y, groups=groups)
    splitter = check_cv(cv)
    return read_folds(splitter.split(X, y, **({} if groups is None else {"groups": groups})), n)


def mean_over_folds(scores: Floats) -> Floats:
    """Along the last axis, leaving out the folds that could not be scored."""
    scored = ~np.isnan(scores).reshape(-1, scores.shape[-1]).all(axis=0)
    if not scored.any():
        raise ValueError(
            "No fold can be scored: each needs a test row with weight, and for R² two. "
            "Use fewer folds, or score by squared error."
        )
    mean: Floats = scores[..., scored].mean(axis=-1)
    return mean


def read_grid(name: str, values: object, high: float = np.inf) -> Floats:
    """One or more finite numbers, from zero to `high`."""
    grid = np.atleast_1d(np.asarray(values))
    valid = grid.dtype.kind in "fiu" and grid.ndim == 1 and len(grid)
    if not (valid and np.isfinite(grid).all() and grid.min() >= 0 and grid.max() <= high):
        limits = f"from 0 to {high:g}" if high < np.inf else "that are zero or more"
        raise ValueError(f"{name} must be one or more finite numbers {limits}, not {values!r}.")
    return grid.astype(np.float64)


class TunedModel(InferringModel):
    """It cannot stream or merge, because more rows would call for another choice of penalty."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        """Unless told otherwise, it asks for `groups` exactly when its splitter does."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(wanted))
        return request
