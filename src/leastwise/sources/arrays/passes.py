"""Arrays of any kind, as the passes that a robust solver makes."""

import numpy as np

from leastwise.kernels.arrays import is_sparse
from leastwise.matrices.columns import Columns, canonical
from leastwise.solvers.robust.problem import Chunk, InBatches, InMemory, Passes
from leastwise.sources.arrays.dataset import Dataset


def passes_over(rows: Dataset) -> Passes:
    """The rows have one target, and their summary has shown them to be finite."""
    return InMemory(_chunk(rows)) if rows.is_in_memory else InBatches(rows, _chunk)


def _chunk(rows: Dataset) -> Chunk:
    X = canonical(rows.X) if is_sparse(rows.X) else Columns.of(rows.X)
    weights = None if rows.weights is None else np.ascontiguousarray(rows.weights, np.float64)
    return Chunk(X, np.ascontiguousarray(rows.y, np.float64).reshape(-1), weights)
