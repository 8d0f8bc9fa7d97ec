"""Turn the targets and weights that a caller gives into checked arrays."""

import numpy as np
from numpy.typing import ArrayLike

from leastwise.core.arrays import Array, Floats, is_sparse
from leastwise.core.checks import check_weights


def real_array(values: object, what: str) -> Array:
    """An array of real numbers, not copied if it already is one. Missing values become NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.astype(np.float64).filled(np.nan)
    array = np.asarray(values.toarray() if is_sparse(values) else values)  # type: ignore[attr-defined]
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and {what} is complex.")
    if array.dtype.kind not in "OUST":
        raise ValueError(f"{what} holds {array.dtype} values. Convert them to numbers first.")
    try:
        if hasattr(values, "isna"):  # pandas.NA has no float value
            array = np.where(np.asarray(values.isna()), np.nan, array)
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers: {error}.") from error


def read_targets(y: object, what: str = "y") -> Array:
    """One target as (rows,), or several as (rows, targets)."""
    array = real_array(y, what)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{what} must have shape (rows,) or (rows, targets), with at least one of each. "
            f"Its shape is {array.shape}."
        )
    return array


def as_matrix(y: Array) -> Array:
    return y[:, None] if y.ndim == 1 else y


def require_same_rows(**lengths: int) -> None:
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {found}.")


def read_weights(
    sample_weight: ArrayLike | None, n_rows: int, *, allow_all_zero: bool = False
) -> Floats | None:
    """Contiguous float64 weights, finite and not negative. They may be the caller's own array."""
    if sample_weight is None:
        return None
    weights = real_array(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    weights = np.require(weights, np.float64, "CA")
    if not check_weights(weights) and not allow_all_zero:
        raise ValueError("Every sample weight is zero. At least one must be non-zero.")
    return weights
