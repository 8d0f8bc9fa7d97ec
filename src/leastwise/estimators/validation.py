"""Read what callers pass as X and y: quickly for arrays and frames, by scikit-learn for the rest.

Values are not scanned here. NaN and infinity spread to a kernel's result, and are located then.
"""

import functools
import numbers
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from leastwise.kernels.arrays import is_sparse
from leastwise.matrices.columns import Columns
from leastwise.sources.arrays.elsewhere import Elsewhere, find
from leastwise.sources.arrays.inputs import (
    frame_columns,
    read_beside,
    read_targets,
    read_weights,
    real_array,
    require_same_rows,
)


class Rows(NamedTuple):
    X: Any
    """`Columns`, a CSR matrix, or `Elsewhere`, in which case so are y and the weights."""
    y: Any
    """(rows,) or (rows, targets), as the caller gave it."""
    weights: Any
    names: list[str] | None


def read_rows(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None, *, first: bool = True
) -> Rows:
    """Read rows to learn from, leaving the estimator as it is. Call `remember_columns` once the
    work has succeeded. Unless these are the `first` rows, they must match the earlier ones."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    table, names = read_to_learn(estimator, X, first)
    if isinstance(table, Elsewhere):
        return Rows(table, *read_beside(table, y, sample_weight), names)
    targets = read_targets(y)
    require_same_rows(X=table.shape[0], y=len(targets))
    weights = read_weights(sample_weight, len(targets), allow_all_zero=not first)
    return Rows(table, targets, weights, names)


def with_one_target(rows: Rows) -> Rows:
    """The rows with a 1-D y, for an estimator that takes only one target."""
    if rows.y.ndim == 1:
        return rows
    if isinstance(rows.y, Elsewhere) and rows.y.shape[1] == 1:
        return rows._replace(y=rows.y.reshaped(1))
    if rows.y.shape[1] > 1:
        raise ValueError(f"y should be a 1d array, but has {rows.y.shape[1]} targets.")
    return rows._replace(y=column_or_1d(rows.y, warn=True))


def read_to_learn(estimator: Any, X: Any, first: bool) -> tuple[Any, list[str] | None]:
    csc = getattr(estimator, "_learns_from_csc", False)
    read = read_features if first else functools.partial(read_known_features, estimator)
    table, names = read(X, True, csc)
    can_stay = getattr(estimator, "_learns_elsewhere", False)
    if isinstance(table, Elsewhere) and not (can_stay and table.in_memory() is None):
        table = Columns([table.collect(type(estimator).__name__)])
    return table, names


def read_features(
    X: Any, elsewhere: bool = False, csc: bool = False
) -> tuple[Any, list[str] | None]:
    """X as `Columns` or a CSR matrix, without a copy where possible, and its column names.

    A Dask collection or a device array is refused, unless the caller can work on it `elsewhere`.
    With `csc`, a CSC matrix stays one.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return Columns([X]), None
    formats = ["csr", "csc"] if csc else ["csr"]
    if is_sparse(X) and X.format in formats and X.ndim == 2 and X.nnz and X.dtype.kind in "fiub":
        return X, None
    names = column_names(X)
    if (distant := find(X)) is not None:
        if distant.ndim != 2 or 0 in distant.shape:
            raise ValueError(f"X must have rows and columns, but its shape is {distant.shape}.")
        distant.names = names
        return distant if elsewhere else Columns([distant.collect("This method")]), names
    if (table := frame_columns(X, names)) is not None:
        return table, names
    kind = getattr(getattr(X, "dtype", None), "kind", None)
    if isinstance(X, np.ma.MaskedArray) or kind in ("m", "M"):
        X = real_array(X, "X")
    X = check_array(X, accept_sparse=formats, ensure_all_finite=False, input_name="X")
    return Columns([real_array(X, "X")], names) if isinstance(X, np.ndarray) else X, names


def read_known_features(
    estimator: Any, X: Any, elsewhere: bool = False, csc: bool = False
) -> tuple[Any, list[str] | None]:
    """As `read_features`, for a fitted estimator, whose columns X must have."""
    require_fitted(estimator)
    known_names = fitted_names(estimator)
    if known_names is not None or type(X) is not np.ndarray:
        names = column_names(X)
        if names != known_names:
            # It raises or warns in scikit-learn's words, but does not know every kind of frame.
            if names is None or find(X) is None:
                validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
            if names is not None and known_names is not None:
                raise ValueError(
                    f"The feature names should match those that were passed during fit, in the "
                    f"same order. They were {known_names}, and X has {names}."
                )
    table, _ = read_features(X, elsewhere, csc)
    if table.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return table, known_names


def remember_columns(estimator: Any, n_features: int, names: list[str] | None) -> None:
    estimator.n_features_in_ = n_features
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def is_fitted(estimator: Any) -> bool:
    return hasattr(estimator, "n_features_in_")


def require_fitted(estimator: Any) -> None:
    if not is_fitted(estimator):
        raise NotFittedError(
            f"This {type(estimator).__name__} instance is not fitted yet. Call 'fit' first."
        )


def fitted_names(estimator: Any) -> list[str] | None:
    """The names that the estimator was fitted with, if its columns had any."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else list(names)


def feature_names(estimator: Any) -> list[str]:
    """The names that the estimator was fitted with, or x0, x1, ..."""
    return fitted_names(estimator) or [f"x{j}" for j in range(estimator.n_features_in_)]


def column_names(X: Any) -> list[str] | None:
    columns = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", None)
    if columns is None:
        return None
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    textual = {isinstance(name, str) for name in names}
    if len(textual) > 1:
        raise TypeError(
            "Some of X's column names are strings and some are not. "
            "Convert them all, for example with X.columns = X.columns.astype(str)."
        )
    if textual == {True} and len(set(names)) < len(names):
        twice = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"X has more than one column named {twice}. Give each its own name.")
    return names if textual == {True} else None


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = np.inf, *, whole: bool = False
) -> None:
    """Require a finite number from `low` to `high`, both included."""
    kind = numbers.Integral if whole else numbers.Real
    if not (isinstance(value, kind) and low <= float(value) <= high and abs(float(value)) < np.inf):
        limits = f"from {low:g} to {high:g}" if high < np.inf else f"of at least {low:g}"
        noun = "an integer" if whole else "a finite number"
        raise ValueError(f"{name} must be {noun} {limits}, not {value!r}.")


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs != 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
