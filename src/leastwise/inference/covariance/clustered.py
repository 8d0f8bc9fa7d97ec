"""The meat where noise is shared within clusters: the products of each cluster's summed scores
(Liang and Zeger 1986), and for two ways, of Cameron, Gelbach and Miller (2011)."""

from typing import Any, Self

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.errors import InputError
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.scores import Multipliers, Observed, Scorer, suits_kernel
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.numbering import Codes
from leastwise.matrices.columns import Columns, row_blocks

MOST_SUMS = 500_000_000  # clusters × terms
_SPARE_ROWS = 8  # the kernel adds whole registers, whose zeros run past the end of a row


class ClusterSums:
    """The summed scores of each cluster, or of each pair of clusters that has rows."""

    def __init__(self, scorer: Scorer, cov: Cov) -> None:
        self._scorer, self._ways, self._index = scorer, cov.ways, KeyIndex(cov.columns)
        self._sums = np.zeros((0, len(scorer.whitener)))

    def add(self, rows: Observed, multipliers: Multipliers) -> float:
        codes = self._codes(rows.keys)
        if isinstance(multipliers, float) or (
            not is_sparse(rows.X) and suits_kernel(*rows.X.shape)
        ):
            from leastwise.inference.covariance.score_kernel import add_to_clusters

            return add_to_clusters(self._sums, codes, rows, self._scorer, multipliers)
        _add_rows(self._sums, codes, rows.X, self._scorer.origin, multipliers)
        return 0.0

    def __iadd__(self, other: Self) -> Self:
        if len(other._index):
            codes = self._codes(other._index.keys())
            self._sums[codes] += other._sums[: len(codes)]
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sums=state["_sums"].copy())  # only its own memory can be resized

    def _codes(self, keys: Any) -> Codes:
        codes, (room, width) = self._index.add(keys), self._sums.shape
        if (count := len(self._index)) + _SPARE_ROWS > room:
            if count * width > MOST_SUMS:
                raise InputError(
                    f"Over {count:,} clusters of {width:,} terms are more than the limit of "
                    f"{MOST_SUMS:,} sums. Absorb the largest category, or use fewer clusters."
                )
            # In place, since a copy would double the memory for a moment. No view outlives a call.
            self._sums.resize((max(count + _SPARE_ROWS, room + room // 8), width), refcheck=False)
        return codes

    def ways(self) -> list[tuple[int, Floats]]:
        """The number of clusters and the meat: of each way, and then of two ways' crossings."""
        cells, ways = self._sums[: len(self._index)], list[Floats]()
        ids = self._index.keys() if self._ways[1:] else {}
        for names in self._ways if ids else ():
            codes = (index := KeyIndex(names)).add(ids)
            sums = [np.bincount(codes, column, len(index)) for column in cells.T]
            ways.append(np.column_stack(sums))
        return [(len(sums), self._meat(sums)) for sums in (*ways, cells)]

    def _meat(self, sums: Floats) -> Floats:
        whitener = self._scorer.whitener
        parts = (sums[run] @ whitener for run in row_blocks(*sums.shape))
        return sum((part.T @ part for part in parts), np.zeros((whitener.shape[1],) * 2))


def _add_rows(sums: Floats, codes: Codes, X: Any, origin: Floats, multipliers: Floats) -> None:
    n = X.shape[0]
    if is_sparse(X):
        from scipy.sparse import csc_array

        present, places = np.unique(codes, return_inverse=True)
        members = csc_array((multipliers, places, np.arange(n + 1)), (len(present), n)).tocsr()
        totals = members.sum(axis=1)[:, None]
        sums[present] += np.hstack([(members @ X).toarray() - totals * origin, totals])
    else:
        scores = np.hstack([Columns.of(X).to_array() - origin, np.ones((n, 1))])
        np.add.at(sums, codes, scores * multipliers[:, None])
