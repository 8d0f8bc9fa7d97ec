"""Standardise columns to a mean of 0 and a deviation of 1."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from leastwise.estimators.validation import (
    check_flag,
    is_fitted,
    read_features,
    read_known_features,
    read_to_learn,
    remember_columns,
    require_fitted,
)
from leastwise.kernels.arrays import is_sparse
from leastwise.matrices.columns import Columns
from leastwise.matrices.rescale import rescale, rescale_sparse
from leastwise.moments.column_statistics import ColumnStatistics, column_statistics
from leastwise.sources.arrays.elsewhere import Elsewhere
from leastwise.sources.arrays.inputs import read_beside, read_weights


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Subtract each column's mean, and divide by its population deviation.

    NaN is left out of the statistics and passed through. A constant column becomes zeros. A small
    real spread is scaled up, however tiny the values or vast the mean.

    Parameters
    ----------
    with_mean : False leaves out the centring, as sparse input requires.
    with_std : False leaves out the division.
    copy : False overwrites X where it is a writable array of floats.

    Attributes
    ----------
    mean_, var_, scale_ : One value a column, or None where the options make no use of them.
    n_samples_seen_ : The rows' total weight, for each column if NaN makes them differ.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 5], [3, 5]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _statistics: ColumnStatistics
    _learns_elsewhere = _learns_from_csc = True
    var_: Any
    scale_: Any

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone."""
        return self._learn(X, sample_weight, first=True)

    def partial_fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        return self._learn(X, sample_weight, first=not is_fitted(self))

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        return self._apply(read_known_features(self, X, True, csc=True)[0], copy, inverse=False)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        require_fitted(self)
        table, names = read_features(X, True, csc=True)
        # What `transform` returned has no names, so check only those that there are.
        named = names is not None and hasattr(self, "feature_names_in_")
        if named or table.shape[1] != self.n_features_in_:
            read_known_features(self, X, True)
        return self._apply(table, copy, inverse=True)

    def _learn(self, X: Any, sample_weight: ArrayLike | None, first: bool) -> Self:
        for name in ("copy", "with_mean", "with_std"):
            check_flag(name, getattr(self, name))
        table, names = read_to_learn(self, X, first)
        self._require_centrable(table)
        if isinstance(table, Elsewhere):
            statistics = table.statistics(read_beside(table, None, sample_weight)[1])
        else:
            weights = read_weights(sample_weight, table.shape[0], allow_all_zero=not first)
            statistics = column_statistics(table, weights)
        if not first:
            statistics = self._statistics + statistics
        mean, variance, scale = statistics.describe(names)

        remember_columns(self, len(mean), names)
        self._statistics, seen = statistics, statistics.weight
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_, self.scale_ = (variance, scale) if self.with_std else (None, None)
        self.n_samples_seen_ = seen.copy() if np.count_nonzero(seen != seen[0]) else seen[0]
        return self

    def _apply(self, table: Any, copy: bool | None, inverse: bool) -> Any:
        self._require_centrable(table)
        if (self.with_mean and self.mean_ is None) or (self.with_std and self.scale_ is None):
            raise ValueError("with_mean or with_std was turned on after fit. Call fit again.")
        p = table.shape[1]
        in_place = not (self.copy if copy is None else copy)
        mean = np.asarray(self.mean_, np.float64) if self.with_mean else np.zeros(p)
        scale = np.asarray(self.scale_, np.float64) if self.with_std else np.ones(p)
        if not mean.shape == scale.shape == (p,):  # they may have been assigned to
            mean, scale = np.full(p, mean), np.full(p, scale)
        if isinstance(table, Elsewhere):
            return table.rescale(mean, scale, inverse)
        if isinstance(table, Columns):
            return rescale(table, mean, scale, inverse=inverse, in_place=in_place)
        return rescale_sparse(table, scale, inverse=inverse, in_place=in_place)

    def _require_centrable(self, table: Any) -> None:
        if self.with_mean and is_sparse(table):
            raise ValueError(
                "Cannot center sparse matrices: that would fill them in. Pass with_mean=False."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not self.with_mean
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
