"""A copy of the rows that were solved with no summary, in case one is asked for."""

from __future__ import annotations

import copy
import weakref
from typing import TYPE_CHECKING

from leastwise.kernels.arrays import is_sparse
from leastwise.moments.moments import Moments

if TYPE_CHECKING:
    from leastwise.sources.arrays.dataset import Dataset

_MOST_SURPLUS = 200_000_000  # bytes
_surpluses: dict[int, int] = {}
"""For each copy in this process, by its id: the bytes that a summary in its place would save."""


class Unsummarised:
    """Call it for the summary."""

    def __init__(self, rows: Dataset, n_jobs: int | None) -> None:
        self.rows, self._n_jobs = rows, n_jobs
        _surpluses[id(self)] = _surplus(rows)
        weakref.finalize(self, _surpluses.pop, id(self))

    def __call__(self) -> Moments:
        return self.rows.summarize(n_jobs=self._n_jobs)


def deferred_summaries(rows: Dataset, n_jobs: int | None) -> list[Moments] | list[Unsummarised]:
    """For each group of targets. Once the copies in this process take much more memory than their
    summaries would, as those of an ensemble do, a summary is made at once."""
    if _surplus(rows) and sum(_surpluses.copy().values()) > _MOST_SURPLUS:
        return rows.summarize_groups((), n_jobs)
    return [Unsummarised(part, n_jobs) for part in copy.deepcopy(rows).split_targets()]


def _surplus(rows: Dataset) -> int:
    X = rows.X
    if not is_sparse(X):  # dense rows are kept only if they are few
        return 0
    arrays = X.data, X.indices, X.indptr, rows.y, rows.weights
    size = sum(array.nbytes for array in arrays if array is not None)
    return int(max(size - 16 * (X.shape[1] + rows.n_targets) ** 2, 0))
