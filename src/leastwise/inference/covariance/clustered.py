"""The meat where noise is shared within clusters: the products of each cluster's summed scores
(Liang and Zeger 1986), and for two ways, of Cameron, Gelbach and Miller (2011)."""

from typing import Any, Self

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.errors import InputError
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.scores import Multipliers, Observed, Scorer, needs_kernel
from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.kernels.numbering import Codes, Numbering
from leastwise.matrices.columns import row_blocks

MOST_SUMS = 500_000_000  # clusters × terms
_SPARE_ROWS = 8  # the kernel adds whole registers, whose zeros run past the end of a row


class ClusterSums:
    """The summed scores of each cluster, or of each pair of clusters that has rows."""

    def __init__(self, scorer: Scorer, cov: Cov) -> None:
        self._scorer, self._ways = scorer, [KeyIndex(names) for names in cov.ways]
        self._pairs = Numbering() if cov.ways[1:] else None
        self._sums = np.zeros((0, len(scorer.whitener)))

    def add(self, rows: Observed, multipliers: Multipliers) -> float:
        codes = self._cells([way.add(rows.keys) for way in self._ways])
        if needs_kernel(rows, multipliers):
            from leastwise.inference.covariance.score_kernel import add_to_clusters

            return add_to_clusters(self._sums, codes, rows, self._scorer, multipliers)
        assert not isinstance(multipliers, float)
        _add_rows(self._sums, codes, rows.X, self._scorer, multipliers)
        return 0.0

    def __iadd__(self, other: Self) -> Self:
        if other._count:
            ways = zip(self._ways, other._ways, other._clusters_of_cells(), strict=True)
            codes = self._cells([own.add(theirs.keys())[at] for own, theirs, at in ways])
            self._sums[codes] += other._sums[: len(codes)]
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _sums=state["_sums"].copy())  # only its own memory can be resized

    @property
    def _count(self) -> int:
        return len(self._ways[0] if self._pairs is None else self._pairs)

    def _clusters_of_cells(self) -> list[Indices]:
        """For each way, the cluster that each row of the sums is in."""
        if self._pairs is None:
            return [np.arange(self._count)]
        return [self._pairs.words & 0xFFFFFFFF, self._pairs.words >> 32]

    def _cells(self, clusters: list[Codes]) -> Codes:
        """The rows of the sums for these clusters of each way. New ones are given rows."""
        codes, (capacity, width) = clusters[0], self._sums.shape
        if self._pairs is not None:
            codes = self._pairs.codes(clusters[1].astype(np.int64) << 32 | codes)
        if (count := self._count) + _SPARE_ROWS > capacity:
            if count * width > MOST_SUMS:
                raise InputError(
                    f"Over {count:,} clusters of {width:,} terms are more than the limit of "
                    f"{MOST_SUMS:,} sums. Absorb the largest category, or use fewer clusters."
                )
            # In place, since a copy would double the memory for a moment. No view outlives a call.
            self._sums.resize((max(count + _SPARE_ROWS, capacity * 9 // 8), width), refcheck=False)
        return codes

    def ways(self) -> list[tuple[int, Floats]]:
        """The number of clusters and the meat: of each way, and then of two ways' crossings."""
        cells, ways = self._sums[: self._count], list[Floats]()
        for codes in self._clusters_of_cells() if self._ways[1:] else ():
            ways.append(np.array([np.bincount(codes, column) for column in cells.T], float).T)
        return [(len(sums), self._meat(sums)) for sums in (*ways, cells)]

    def _meat(self, sums: Floats) -> Floats:
        whitener = self._scorer.whitener
        parts = (sums[run] @ whitener for run in row_blocks(*sums.shape))
        return sum((part.T @ part for part in parts), np.zeros((whitener.shape[1],) * 2))


def _add_rows(sums: Floats, codes: Codes, X: Any, scorer: Scorer, multipliers: Floats) -> None:
    n = X.shape[0]
    if is_sparse(X):
        from scipy.sparse import csc_array

        present, places = np.unique(codes, return_inverse=True)
        members = csc_array((multipliers, places, np.arange(n + 1)), (len(present), n)).tocsr()
        totals = members.sum(axis=1)[:, None]
        sums[present] += np.hstack([(members @ X).toarray() - totals * scorer.origin, totals])
    else:
        places = codes * np.intp(sums.shape[1]) + np.arange(sums.shape[1])[:, None]
        # It is quick only along one axis.
        np.add.at(sums.reshape(-1), places.ravel(), scorer.scores(X, multipliers).ravel("F"))
