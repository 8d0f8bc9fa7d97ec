"""Arrays of any kind, as the passes that a robust solver makes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.kernels.arrays import is_sparse
from leastwise.matrices.columns import Columns, canonical
from leastwise.solvers.robust.problem import Chunk, InMemory, Passes
from leastwise.sources.arrays.dataset import Dataset


def passes_over(rows: Dataset) -> Passes:
    """The rows have one target, and their summary has shown them to be finite."""
    return InMemory(_chunk(rows)) if rows.is_in_memory else _Elsewhere(rows)


@dataclass(frozen=True)
class _Elsewhere:
    rows: Dataset
    whole: None = None

    def reduce(self, of: Callable[[Chunk], Any]) -> Any:
        return self.rows.reduce(partial(_on_chunk, of))


def _on_chunk(of: Callable[[Chunk], Any], rows: Dataset) -> Any:
    return of(_chunk(rows))


def _chunk(rows: Dataset) -> Chunk:
    X = canonical(rows.X) if is_sparse(rows.X) else Columns.of(rows.X)
    weights = None if rows.weights is None else np.ascontiguousarray(rows.weights, np.float64)
    return Chunk(X, np.ascontiguousarray(rows.y, np.float64).reshape(-1), weights)
