"""Errors for values that no fit can use. Each names the column and the row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.matrices.columns import Columns

UNDERFLOW = 1e-302
"""A smaller sum of squares has lost digits to underflow."""


def column_label(column: int, names: Sequence[str] | None) -> str:
    return f"column {column}" if names is None else f"column {str(names[column])!r}"


def require_finite(values: Any, what: str = "X", *, allow_nan: bool = False) -> None:
    """Raise at the first NaN or infinity in an array, `Columns` or sparse matrix.

    Kernels let such values spread to their result, so call this only after a bad one.
    """
    is_bad = np.isinf if allow_nan else lambda block: ~np.isfinite(block)
    if is_sparse(values):
        entries = values.tocoo()
        for i in np.flatnonzero(is_bad(entries.data))[:1]:
            raise _not_finite(
                entries.data[i], what, f"column {entries.col[i]}, row {entries.row[i]}"
            )
        return
    table = Columns.of(values)
    for rows in table.blocks():
        block = table[rows].to_array()
        if (bad := is_bad(block)).any():
            row, column = np.argwhere(bad)[0]
            place = f"row {rows.start + row}"
            if table.shape[1] > 1 or what == "X":
                place = f"{column_label(column, table.names)}, {place}"
            raise _not_finite(block[row, column], what, place)


def _not_finite(value: float, what: str, place: str) -> ValueError:
    found = "NaN" if np.isnan(value) else "infinity"
    return ValueError(
        f"Input {what} contains {found} in {place} (counting from 0). "
        "Drop that row or fill in a value."
    )


def check_weights(weights: Floats) -> bool:
    """Require weights that are finite and not negative. Returns whether any is above zero."""
    # As unsigned integers, negatives, infinities and NaN all lie above the finite positives.
    highest = weights.view(np.uint64).max(initial=0)
    if highest < np.float64(np.inf).view(np.uint64):
        return bool(highest)
    require_finite(weights, "sample_weight")
    for row in np.flatnonzero(weights < 0)[:1]:
        raise ValueError(
            f"sample_weight is negative ({weights[row]:g}) in row {row} (counting from 0). "
            "Weights must be zero or more."
        )
    return bool(weights.any())


def count_weighted_rows(weights: Floats) -> int:
    if weights.min(initial=np.inf) > 0:
        return len(weights)
    return int(np.count_nonzero(weights != 0)) if check_weights(weights) else 0


def no_rows() -> ValueError:
    return ValueError("There are no rows to fit: none were given, or all weights are zero.")


def out_of_range(label: str, too_large: bool) -> ValueError:
    size, fault = ("large", "overflow") if too_large else ("small", "underflow")
    return ValueError(
        f"The values in {label} are too {size}: their weighted squares {fault} float64. "
        "Change their units, or those of the weights."
    )
