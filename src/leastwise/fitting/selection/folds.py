"""Folds of rows, and summaries of the training and test rows of each."""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels.arrays import Indices
from leastwise.moments.moments import Moments
from leastwise.sources.arrays.dataset import Dataset, Selection

_SUMMARY_BYTES = 1 << 30  # for all the folds together


class Fold(NamedTuple):
    test: Selection
    train: Selection | None = None
    """None stands for all the other rows."""

    def training_rows(self, n: int) -> Selection:
        if self.train is not None:
            return self.train
        others = np.ones(n, bool)
        others[self.test] = False
        return np.flatnonzero(others)


def consecutive_folds(n: int, count: int) -> list[Fold]:
    """Runs of rows, of which the first are the longer."""
    ends = [i * (n // count) + min(i, n % count) for i in range(count + 1)]
    return [Fold(slice(*run)) for run in pairwise(ends)]


def read_folds(splits: Iterable[tuple[ArrayLike, ArrayLike]], n: int) -> list[Fold]:
    """Folds from (train, test) pairs of row numbers or masks."""
    folds: list[Fold] = []
    every = np.arange(n)
    for split in splits:
        train, test = (every[np.asarray(rows)] if np.size(rows) else every[:0] for rows in split)
        if not (len(train) and len(test)):
            raise ValueError(f"Fold {len(folds)} of cv has no training rows, or no test rows.")
        rest = _cover_once([train, test], n)
        folds.append(Fold(_as_run(test), None if rest else _as_run(train)))
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
    return folds


def _as_run(rows: Indices) -> Selection:
    """A slice where possible, since that selects rows without copying them."""
    is_run = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def _cover_once(selections: Sequence[Selection], n: int) -> bool:
    if sum(s.stop - s.start if isinstance(s, slice) else len(s) for s in selections) != n:
        return False
    runs = sorted((s.start, s.stop) for s in selections if isinstance(s, slice))
    if len(runs) == len(selections):
        return all(before[1] == after[0] for before, after in pairwise(runs))
    seen = np.zeros(n, bool)
    for rows in selections:
        seen[rows] = True
    return bool(seen.all())


class FoldSummaries:
    """Iterates over (training summary, test summary). Where the test rows of the folds partition
    the rows, each row is read once."""

    def __init__(self, rows: Dataset, folds: Sequence[Fold], n_jobs: int | None) -> None:
        self._each = functools.partial(rows.summarize_each, n_jobs=n_jobs)
        self._folds, self._n, self._parts = folds, len(rows), None
        tests = [fold.test for fold in folds]
        if (
            all(fold.train is None for fold in folds)
            and len(folds) * 16 * rows.X.shape[1] ** 2 <= _SUMMARY_BYTES
            and _cover_once(tests, self._n)
        ):
            self._parts = list(self._each(tests))

    def whole(self) -> Moments:
        """The summary of all the rows."""
        return _total(self._parts or self._each([slice(None)]))

    def __iter__(self) -> Iterator[tuple[Moments, Moments]]:
        if self._parts:
            return zip(leave_each_out(self._parts), self._parts, strict=True)
        sides = self._each(s for f in self._folds for s in (f.training_rows(self._n), f.test))
        return zip(sides, sides, strict=True)


def _total(parts: Iterable[Moments]) -> Moments:
    return functools.reduce(operator.add, parts)


def leave_each_out(parts: Sequence[Moments], rest: Moments | None = None) -> Iterator[Moments]:
    """For each part in turn, the sum of the other parts and `rest`.

    Subtracting a part from the total would leave the rounding errors of its outliers behind.
    """
    rest = rest or Moments.empty(parts[0].n_features, parts[0].n_targets)
    if len(parts) == 1:
        yield rest
        return
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from leave_each_out(first, rest + _total(second))
    yield from leave_each_out(second, rest + _total(first))
