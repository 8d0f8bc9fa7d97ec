"""Set rows aside for testing."""

import math
import numbers
from fractions import Fraction
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, is_array_api_obj, is_lazy_array

from leastwise.kernels.arrays import Indices, is_sparse
from leastwise.sources.arrays.alignment import require_same_order
from leastwise.sources.arrays.inputs import require_same_rows


def train_test_split(
    *arrays: Any, test_size: float = 0.2, random_state: Any = None, shuffle: bool = True
) -> list[Any]:
    """Split the rows of each array, list, sparse matrix or frame alike: `[train, test, ...]`.

    The training rows are the first of `RandomState(random_state).permutation(rows)`, as in the
    textbooks. scikit-learn tests on the first, so the same seed gives it other rows.

    Parameters
    ----------
    test_size : A share of the rows, rounded up, or a whole number of them.
    random_state : A seed, a NumPy generator, or None for NumPy's global one.
    shuffle : False tests on the last rows.

    Examples
    --------
    >>> train_test_split([1, 2, 3, 4, 5], shuffle=False)
    [[1, 2, 3, 4], [5]]
    """
    if not arrays:
        raise ValueError("train_test_split needs at least one array to split.")
    if not isinstance(shuffle, bool | np.bool_):
        raise ValueError(f"shuffle must be True or False, not {shuffle!r}.")
    lengths = {f"array {i + 1}": _length(array) for i, array in enumerate(arrays)}
    require_same_rows(**lengths)
    require_same_order(**{f"array_{i + 1}": array for i, array in enumerate(arrays)})
    n = lengths["array 1"]
    kept = n - _test_rows(test_size, n)
    order = _generator(random_state).permutation(n) if shuffle else np.arange(n)
    tables = (array.tocsr() if is_sparse(array) else array for array in arrays)
    return [_take(table, rows) for table in tables for rows in (order[:kept], order[kept:])]


def _length(array: Any) -> int:
    if shape := getattr(array, "shape", None):
        return int(shape[0])
    if isinstance(array, str | bytes | dict | set) or not hasattr(array, "__len__"):
        raise TypeError(
            f"Cannot split a {type(array).__name__} into rows. Give options by name, such as "
            "test_size=0.2."
        )
    return len(array)


def _test_rows(test_size: Any, n: int) -> int:
    if isinstance(test_size, numbers.Integral) and not isinstance(test_size, bool):
        count = int(test_size)
    elif isinstance(test_size, numbers.Real) and 0 < float(test_size) < 1:
        count = math.ceil(Fraction(str(test_size)) * n)  # as written: 0.07 of 100 rows is 7, not 8
    else:
        raise ValueError(
            f"test_size must be a share between 0 and 1, or a number of rows, not {test_size!r}."
        )
    if not 0 < count < n:
        raise ValueError(
            f"test_size={test_size} of {n} rows leaves none to train on or none to test on."
        )
    return count


def _generator(random_state: Any) -> Any:
    if random_state is None:
        return np.random
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return random_state
    return np.random.RandomState(random_state)


def _take(table: Any, rows: Indices) -> Any:
    if isinstance(table, np.ndarray):
        # `take` is the quicker, but first copies an array in any other order.
        return table.take(rows, axis=0) if table.flags.c_contiguous else table[rows]
    if hasattr(table, "iloc") or hasattr(table, "get_total_buffer_size"):  # pandas and Arrow
        return table.take(rows)
    if is_array_api_obj(table) and not is_lazy_array(table):  # their own `take` would flatten
        xp = array_namespace(table)
        return xp.take(table, xp.asarray(rows, device=device(table)), axis=0)
    return table[rows] if hasattr(table, "shape") else [table[i] for i in rows.tolist()]
