"""Read what callers pass as X and y: quickly for arrays and frames, by scikit-learn for the rest.

Values are not scanned here. NaN and infinity spread to a kernel's result, and are located then.
"""

import numbers
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from leastwise.kernels.arrays import is_sparse
from leastwise.matrices.columns import Columns
from leastwise.solvers.choose import target_groups
from leastwise.sources.arrays.alignment import column_labels, matching_labels, require_same_order
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import (
    frame_columns,
    in_memory,
    place_of,
    real_array,
    refuse_categories,
)
from leastwise.sources.arrays.reading import read_dataset


class Header(NamedTuple):
    """What an estimator remembers of the shape of its rows."""

    n_features: int
    n_targets: int
    names: list[str] | None
    flat: bool
    """Whether y had one dimension."""
    labels: list[Any] | None
    target_labels: list[Any] | None

    @classmethod
    def of(cls, rows: Dataset) -> Self:
        flat = rows.y is None or rows.y.ndim == 1
        return cls(rows.X.shape[1], 1 if flat else rows.n_targets, rows.names, flat, *rows.labels)

    @property
    def groups(self) -> list[slice]:
        return target_groups(self.n_features, self.n_targets)

    def joined(self, labels: list[Any] | None, target_labels: list[Any] | None) -> Self:
        """After more rows, whose columns' labels must not contradict these."""
        if labels is None and target_labels is None:
            return self
        return self._replace(
            labels=matching_labels("X", labels, self.labels),
            target_labels=matching_labels("y", target_labels, self.target_labels),
        )


def read_rows(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None, *, first: bool = True
) -> Dataset:
    """Read rows to learn from, leaving the estimator as it is. Call `remember_columns` once the
    work has succeeded. Unless these are the `first` rows, they must match the earlier ones."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    return read_to_learn(estimator, X, y, sample_weight, first)


def read_to_learn(estimator: Any, X: Any, y: Any, sample_weight: Any, first: bool) -> Dataset:
    """As `read_rows`, where y may be None."""
    csc = getattr(estimator, "_learns_from_csc", False)
    table, names, labels = _read_table(in_memory(X), csc, None if first else estimator)
    rows = read_dataset(table, y, sample_weight, names, allow_all_zero=not first)
    rows.labels = labels, None
    if type(y) is not np.ndarray or sample_weight is not None:
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        rows.labels = labels, column_labels(y)
    if not first and hasattr(estimator, "_header"):
        rows.labels = estimator._header.joined(*rows.labels)[-2:]
    if not rows.is_in_memory and getattr(estimator, "_needs_rows_in_memory", True):
        rows.arrays(type(estimator).__name__)
    return rows


def with_one_target(rows: Dataset) -> Dataset:
    """The rows with a 1-D y, for an estimator that takes only one target."""
    if rows.y.ndim == 1:
        return rows
    if rows.n_targets > 1:
        raise ValueError(f"y should be a 1d array, but has {rows.n_targets} targets.")
    if rows.is_in_memory:
        column_or_1d(rows.y, warn=True)
    return rows.flattened()


def read_features(
    X: Any, estimator: Any = None, *, csc: bool = False, keep_place: bool = True
) -> Dataset:
    """X alone, which must have the columns of the fitted `estimator` if there is one.

    With `csc`, a CSC matrix stays one. With `keep_place`, a tensor on the CPU does.
    """
    table, names, labels = _read_table(X if keep_place else in_memory(X), csc, estimator)
    if labels and not names and hasattr(estimator, "_header"):
        matching_labels("X", labels, estimator._header.labels)
    if type(table) is Columns:
        return Dataset(table, None, None, names)
    return read_dataset(table, None, None, names)


def _read_table(X: Any, csc: bool, estimator: Any) -> tuple[Any, list[str] | None, Any]:
    """X as `Columns` or a CSR matrix, without a copy where possible, and its columns' names and
    labels. A Dask collection or a device array stays as it is."""
    labels = None if type(X) is np.ndarray else column_labels(X)
    names = _as_names(labels) if labels else None
    if estimator is not None:
        names = _known_names(estimator, X, names)
    formats = ["csr", "csc"] if csc else ["csr"]
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        X = Columns([X])
    elif place_of(X):
        shape = (None, len(X.columns)) if hasattr(X, "columns") else X.shape
        if X.ndim != 2 or 0 in shape:
            raise ValueError(f"X must have rows and columns, but its shape is {tuple(shape)}.")
        refuse_categories(zip(labels or (), X.dtypes if labels else (), strict=True))
    elif (table := frame_columns(X, names)) is not None:
        X = table
    elif not (
        is_sparse(X) and X.format in formats and X.ndim == 2 and X.nnz and X.dtype.kind in "fiub"
    ):
        kind = getattr(getattr(X, "dtype", None), "kind", None)
        if isinstance(X, np.ma.MaskedArray) or kind in ("m", "M"):
            X = real_array(X, "X")
        X = check_array(X, accept_sparse=formats, ensure_all_finite=False, input_name="X")
        X = Columns([real_array(X, "X")], names) if isinstance(X, np.ndarray) else X
    if type(X) is not Columns and is_sparse(X) and X.dtype == np.longdouble:
        X = X.astype(np.float64)
    if estimator is not None and X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return X, names, labels


def _known_names(estimator: Any, X: Any, names: list[str] | None) -> list[str] | None:
    require_fitted(estimator)
    if names == (known := fitted_names(estimator)):
        return known
    # It raises or warns in scikit-learn's words, but does not know every kind of frame.
    if names is None or not place_of(X):
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    if names is not None and known is not None:
        raise ValueError(
            f"The feature names should match those that were passed during fit, in the "
            f"same order. They were {known}, and X has {names}."
        )
    return known


def remember_columns(estimator: Any, header: Header) -> None:
    estimator._header, estimator.n_features_in_ = header, header.n_features
    if header.names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(header.names, dtype=object)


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
    return _as_names(column_labels(X) or [])


def _as_names(names: list[Any]) -> list[str] | None:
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
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = np.inf, *, whole: bool = False
) -> None:
    """Require a finite number from `low` to `high`, both included."""
    kind = (int, numbers.Integral) if whole else (float, numbers.Real)  # the plain ones are quicker
    if not (isinstance(value, kind) and low <= float(value) <= high and abs(float(value)) < np.inf):
        limits = f"from {low:g} to {high:g}" if high < np.inf else f"of at least {low:g}"
        noun = "an integer" if whole else "a finite number"
        raise ValueError(f"{name} must be {noun} {limits}, not {value!r}.")


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs != 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
