"""Make the `Dataset` that holds the caller's arrays where they already are."""

from typing import Any

import numpy as np

from leastwise.sources.arrays.alignment import column_labels, matching_labels, require_same_order
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import (
    DASK,
    in_memory,
    place_of,
    read_targets,
    read_weights,
    require_same_rows,
)


def read_dataset(
    X: Any, y: Any, weights: Any, names: list[str] | None, *, allow_all_zero: bool = False
) -> Dataset:
    """X is already read, unless it has a `place_of`. y and the weights may be None."""
    if place := place_of(X):
        return _held_at(place, X, y, weights, names, ("X", "y"))
    n = X.shape[0]
    if y is not None:
        y = read_targets(y)
        if len(y) != n:
            require_same_rows(X=n, y=len(y))
    return Dataset(X, y, read_weights(weights, n, allow_all_zero=allow_all_zero), names)


def read_predictions(y_true: Any, y_pred: Any, weights: Any) -> Dataset:
    """A dataset with the predictions for its X, held wherever they or the targets are."""
    if type(y_true) is not np.ndarray or type(y_pred) is not np.ndarray:
        require_same_order(y_true=y_true, y_pred=y_pred, sample_weight=weights)
        matching_labels("y_pred", column_labels(y_pred), column_labels(y_true))
        y_true, y_pred = in_memory(y_true), in_memory(y_pred)
    if place := place_of(y_pred) or place_of(y_true):
        return _held_at(place, y_pred, y_true, weights, None, ("y_pred", "y_true"))
    actual, predicted = read_targets(y_true, "y_true"), read_targets(y_pred, "y_pred")
    require_same_rows(y_true=len(actual), y_pred=len(predicted))
    return Dataset(predicted, actual, read_weights(weights, len(actual)))


def _held_at(
    place: str, X: Any, y: Any, weights: Any, names: list[str] | None, called: tuple[str, str]
) -> Dataset:
    rows: Dataset
    if place == DASK:  # these modules load only when such an array arrives
        from leastwise.sources.arrays.on_dask import DaskDataset

        rows = DaskDataset.of(X, y, weights, names, called)
    else:
        from leastwise.sources.arrays.on_device import DeviceDataset

        rows = DeviceDataset.of(X, y, weights, names, called)
    if y is not None and rows.y.ndim not in (1, 2):
        raise ValueError(f"{called[1]} must have one or two dimensions, not {rows.y.ndim}.")
    if weights is not None and rows.weights.ndim != 1:
        raise ValueError(f"sample_weight must have one dimension, not {rows.weights.ndim}.")
    return rows
