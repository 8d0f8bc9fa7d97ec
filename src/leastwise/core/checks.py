"""Errors for values that no fit can use. Each names the column and the row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.core.arrays import Floats, is_sparse
from leastwise.core.columns import Columns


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


def count_weighted_rows(weights: Floats) -> int:
    """Check the weights, and count the rows that they keep."""
    lowest = weights.min(initial=np.inf)
    if not (lowest >= 0 and weights.max(initial=0) < np.inf):
        require_finite(weights, "sample_weight")
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"sample_weight is negative ({weights[row]:g}) in row {row} (counting from 0). "
            "Weights must be zero or more."
        )
    return len(weights) if lowest > 0 else int(np.count_nonzero(weights != 0))


def out_of_range(label: str, too_large: bool) -> ValueError:
    size, fault = ("large", "overflow") if too_large else ("small", "underflow")
    return ValueError(
        f"The values in {label} are too {size}: their weighted squares {fault} float64. "
        "Change their units, or those of the weights."
    )
