"""Standardise columns to a mean of 0 and a deviation of 1."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from leastwise.estimators import onnx_steps
from leastwise.estimators.saving import SavedEstimator
from leastwise.estimators.validation import (
    Header,
    check_flag,
    is_fitted,
    read_features,
    read_to_learn,
    remember_columns,
    require_fitted,
)
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.moments.column_statistics import ColumnStatistics
from leastwise.sources.arrays.alignment import column_labels, require_same_order
from leastwise.sources.arrays.dataset import Dataset
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.scaling import live_scaling, stored_scaling


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, SavedEstimator):  # type: ignore[misc]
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
    _needs_rows_in_memory, _learns_from_csc = False, True
    var_: Any
    scale_: Any

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone."""
        return self._learn(X, y, sample_weight, first=True)

    def partial_fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        return self._learn(X, y, sample_weight, first=not is_fitted(self))

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """`(X - mean_) / scale_`. `copy` overrides the scaler's own."""
        return self._apply(read_features(X, self, csc=True), copy, inverse=False)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """`X * scale_ + mean_`, which undoes `transform`."""
        require_fitted(self)
        rows = read_features(X, csc=True)
        # What `transform` returned has no names, so check only those that there are.
        named = column_labels(X) and bool(rows.names) == hasattr(self, "feature_names_in_")
        if named or rows.X.shape[1] != self.n_features_in_:
            read_features(X, self)
        return self._apply(rows, copy, inverse=True)

    def _learn(self, X: Any, y: object, sample_weight: ArrayLike | None, first: bool) -> Self:
        for name in ("copy", "with_mean", "with_std"):
            check_flag(name, getattr(self, name))
        require_same_order(X=X, y=y)  # later steps of a pipeline see no index in X
        rows = read_to_learn(self, X, None, sample_weight, first)
        self._require_centrable(rows.X)
        statistics = rows.statistics()
        if not first:
            statistics = self._statistics + statistics
        mean, variance, scale = statistics.describe(rows.names)

        remember_columns(self, Header.of(rows))
        self._keep(statistics)
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_, self.scale_ = (variance, scale) if self.with_std else (None, None)
        return self

    def _keep(self, statistics: ColumnStatistics) -> None:
        self._statistics, seen = statistics, statistics.weight
        self.n_samples_seen_ = seen.copy() if np.count_nonzero(seen != seen[0]) else seen[0]

    def _store(self, contents: stored.Contents) -> None:
        contents.scaling = stored_scaling(self._statistics, self.mean_, self.var_, self.scale_)
        contents.scaling.output = getattr(self, "_sklearn_output_config", {}).get("transform")

    def _restore(self, contents: stored.Contents) -> None:
        statistics, (self.mean_, self.var_, self.scale_) = live_scaling(contents)
        self._keep(statistics)
        self.set_output(transform=contents.scaling and contents.scaling.output)

    def _apply(self, rows: Dataset, copy: bool | None, inverse: bool) -> Any:
        self._require_centrable(rows.X)
        in_place = not (self.copy if copy is None else copy)
        return rows.rescale(*self._mean_and_scale(), inverse, in_place)

    def _mean_and_scale(self) -> tuple[Floats, Floats]:
        if (self.with_mean and self.mean_ is None) or (self.with_std and self.scale_ is None):
            raise ValueError("with_mean or with_std was turned on after fit. Call fit again.")
        p = self.n_features_in_
        mean = np.asarray(self.mean_, np.float64) if self.with_mean else np.zeros(p)
        scale = np.asarray(self.scale_, np.float64) if self.with_std else np.ones(p)
        if not mean.shape == scale.shape == (p,):  # they may have been assigned to
            mean, scale = np.full(p, mean), np.full(p, scale)
        return mean, scale

    def onnx_shape_calculator(self) -> Any:
        """For skl2onnx."""
        require_fitted(self)
        return onnx_steps.shape_calculator(self.n_features_in_)

    def onnx_converter(self) -> Any:
        """For skl2onnx."""
        mean, scale = self._mean_and_scale()
        return onnx_steps.converter([("Sub", mean), ("Div", scale)])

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
