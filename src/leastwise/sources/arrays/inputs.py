"""Turn what a caller gives into checked arrays."""

import functools
import math
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.matrices.checks import check_weights
from leastwise.matrices.columns import Columns
from leastwise.matrices.stacked import Stacked

_SMALL_FRAME = 100_000  # values; copying them all is quicker than visiting each column
_LONG_RUN = 4096  # rows; shorter runs of a chunked column are quicker to join than to visit
_CATEGORICAL_TYPES = {"CategoricalDtype", "Categorical", "Enum", "DictionaryType"}

DASK, DEVICE = "Dask collection", "device array"
_PLACES = {
    "dask": DASK,
    "dask_expr": DASK,
    "cupy": DEVICE,
    "torch": DEVICE,
    "array_api_strict": DEVICE,
}


def place_of(values: object) -> str | None:
    """DASK, DEVICE, or None for anything else."""
    return _place_of_type(type(values))  # type: ignore[arg-type]


@functools.cache
def _place_of_type(kind: type) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_PLACES[package] for package in packages if package in _PLACES), None)


def is_instance(values: object, module: str, *types: str) -> bool:
    """`isinstance` for the types of a library, which is not imported for the purpose."""
    library = sys.modules.get(module)
    return library is not None and isinstance(values, (*[getattr(library, t, ()) for t in types],))


def shared_runs(chunk_lengths: Iterable[Sequence[int]], rows: int) -> list[slice] | None:
    """The runs of rows that lie within one chunk of every column. None if they are too short."""
    ends = sorted({0, rows}.union(*map(accumulate, chunk_lengths)))
    runs = [slice(*run) for run in pairwise(ends)]
    return runs if len(runs) == 1 or rows >= _LONG_RUN * len(runs) else None


def in_memory(values: Any) -> Any:
    """A NumPy view of a tensor on the CPU. Anything else stays as it is."""
    torch = sys.modules.get("torch")
    is_view = torch and torch.is_tensor(values) and values.is_cpu and values.dtype != torch.bfloat16
    return values.detach().numpy() if is_view else values


def real_array(values: Any, what: str) -> Array:
    """An array of real numbers, not copied if it already is one. Missing values become NaN."""
    if type(values) is np.ndarray and values.dtype.char == "d":
        return values
    if place := place_of(values := in_memory(values)):
        raise TypeError(
            f"{what} is a {place}, but the other inputs are in memory. Hold them alike."
        )
    if isinstance(values, np.ma.MaskedArray):
        floats = values if values.dtype.kind == "f" else values.astype(np.float64)
        values = np.ma.filled(floats, np.nan)  # float32 stays so, or its noise would be fitted
    array = np.asarray(values.toarray() if is_sparse(values) else values)
    if array.dtype.kind in "fiub":
        return array.astype(np.float64) if array.dtype.char == "g" else array  # long double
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


def frame_columns(X: Any, names: Sequence[str] | None) -> Columns | None:
    """A view of a pandas, Polars or Arrow table. None for anything else, or for an empty one."""
    if is_instance(X, "pandas", "DataFrame") and 0 not in X.shape:
        dtypes = set(types := X.dtypes.tolist())
        if all(is_instance(dtype, "pandas", "SparseDtype") for dtype in dtypes):
            return None
        if _is_one_block(X, dtypes):
            return Columns([X.to_numpy()], names)
        refuse_categories(zip(X.columns, types, strict=True))
        return Columns([_column(column, name) for name, column in X.items()], names)
    if is_instance(X, "polars", "DataFrame") and X.height and X.width:
        columns = X.get_columns()
        refuse_categories(zip(X.columns, X.dtypes, strict=True))
        runs = shared_runs((column.chunk_lengths() for column in columns), X.height)
        if runs is None or len(runs) == 1:
            return Columns([_column(c.to_numpy(), c.name) for c in columns], names)
        views = ([_column(c[run].to_numpy(), c.name) for c in columns] for run in runs)
        return Stacked(list(map(Columns, views)), names)
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(X, (arrow.Table, arrow.RecordBatch)) and 0 not in X.shape:
        refuse_categories(zip(X.column_names, X.schema.types, strict=True))
        return Columns(list(map(_column, X.columns, X.column_names)), names)
    return None


def refuse_categories(columns: Iterable[tuple[Any, Any]]) -> None:
    """Each is a label and a pandas, Polars or Arrow type. Their codes would pass for numbers."""
    for label, dtype in columns:
        if type(getattr(dtype, "pyarrow_dtype", dtype)).__name__ in _CATEGORICAL_TYPES:
            raise ValueError(
                f"Column {label!r} of X is categorical, and one slope cannot stand for its levels. "
                "Give the table to leastwise.fit, or encode the column with OneHotEncoder. If its "
                "values are real quantities, convert it to floats first, as with astype(float)."
            )


def _column(values: Any, name: object) -> Array:
    return real_array(values, f"Column {name!r} of X")


def _is_one_block(frame: Any, dtypes: set[Any]) -> bool:
    """Whether a pandas frame turns into one numeric array with no copy that matters."""
    dtype, *others = dtypes
    if others or not isinstance(dtype, np.dtype) or dtype.kind not in "fiub":
        return False
    top = frame.iloc[:2] if math.prod(frame.shape) >= _SMALL_FRAME else None
    return top is None or np.may_share_memory(top.to_numpy(), top.iloc[:, 0].to_numpy())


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
    return y if y.ndim > 1 else y[:, None]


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
    weights = np.require(weights, np.float64, ["C", "A"])
    if not check_weights(weights) and not allow_all_zero:
        raise ValueError("Every sample weight is zero. At least one must be non-zero.")
    return weights
