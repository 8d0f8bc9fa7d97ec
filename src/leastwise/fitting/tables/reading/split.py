"""Which rows are held out, and which fold each of the others is in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from leastwise.design.rows import Rows
from leastwise.design.variables import Variable
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.hashing import unit_interval
from leastwise.kernels.jit import kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.columns import row_blocks
from leastwise.moments.scan import Groups
from leastwise.sources.source import A, ByKey
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.row_ids import key_of, uniform

HELD_OUT = -1


@dataclass(frozen=True)
class Split:
    """Rows are put in an order. Those past ``cutoff`` are held out; ``edges`` cut up the rest."""

    order: Literal["random", "position", "date"] = "random"
    cutoff: float = np.inf
    edges: tuple[float, ...] = ()
    seed: int = 0
    clock: Variable | None = None  # the date

    @classmethod
    def at_random(cls, test_size: float, folds: int, seed: int) -> "Split":
        """Folds of equal expected size."""
        kept = 1 - test_size
        return cls("random", kept, tuple(kept * i / folds for i in range(1, folds)), seed)

    @property
    def count(self) -> int:
        """The most groups that there can be."""
        return len(self.edges) + 2

    @property
    def is_whole(self) -> bool:
        """Whether all the rows are in one group."""
        return self.cutoff >= (1 if self.order == "random" else np.inf) and not self.edges

    @property
    def origin(self) -> float:
        """What the keys are measured from."""
        return self.clock.origin if self.clock else 0.0

    def cut(self, keys: Floats, test_size: float, folds: int) -> "Split":
        """Hold out the last rows of this order, judging by a sample of the :meth:`keys`.

        Rows with equal keys stay on one side, so the share is met as nearly as ties allow.
        """
        values, counts = np.unique(keys, return_counts=True)
        cutoff = np.inf
        if test_size and len(values) > 1:
            miss = np.abs(counts.cumsum()[:-1] - (1 - test_size) * len(keys))
            cutoff = float(values[miss.argmin()])
        return replace(self, cutoff=cutoff).in_folds(keys, folds)

    def in_folds(self, keys: Floats, folds: int) -> "Split":
        """With the rows before the cutoff in folds of equal size, judging by those keys."""
        edges = np.quantile(keys[keys <= self.cutoff], np.arange(1, folds) / folds, method="lower")
        return replace(self, edges=tuple(edges.tolist()))

    def keys(self, rows: Rows, ids: NDArray[np.int64]) -> Floats:
        """Each row's place in the order. A row without a date counts as the earliest."""
        if self.clock:
            return np.nan_to_num(rows.numbers[self.clock.name], nan=-1e300)
        return uniform(ids, self.seed) if self.order == "random" else ids.astype(np.float64)

    def groups(self, rows: Rows, ids: NDArray[np.int64]) -> Indices:
        """Each row's fold, or ``HELD_OUT``."""
        if self.is_whole:
            return np.zeros(len(rows), np.intp)
        keys = self.keys(rows, ids)
        groups = np.searchsorted(self.edges, keys) if self.edges else np.zeros(len(keys), np.intp)
        groups[keys > self.cutoff] = HELD_OUT
        return groups

    def places(self, batch: Batch) -> tuple[list[int], Groups | None]:
        """The groups, and for every row that was read, the place of its own among them."""
        if self.is_whole:
            return [0], None
        rows, places = batch.read, np.empty(len(batch.read), np.uint8)
        if self.order == "random":
            edges, key = np.array([*self.edges, self.cutoff]), key_of(self.seed)
            in_parallel(
                lambda run: _draw(batch.first_id + run.start, key, edges, places[run]),
                split_rows(len(rows), len(rows) * 4e-10),
            )
        else:
            for run in row_blocks(len(rows), 1):
                ids = np.arange(run.start, run.stop) + batch.first_id
                places[run] = self.groups(rows[run], ids) % self.count
        return [*range(self.count - 1), HELD_OUT], places

    def parts(self, batch: Batch) -> Iterator[tuple[int, Rows]]:
        """Each group that the batch has, and its rows."""
        chosen: dict[int, list[tuple[Rows, Indices]]] = {}
        for part in batch.unjoined:
            usable, read = np.flatnonzero(part.usable), part.read.without_inner()
            for group, positions in self._by_group(read, usable, part.first_id):
                chosen.setdefault(group, []).append((read, positions))
        return ((group, Rows.gather(chosen[group])) for group in sorted(chosen))

    def _by_group(self, rows: Rows, usable: Indices, first_id: int) -> list[tuple[int, Indices]]:
        if self.is_whole:
            return [(0, usable)] if len(usable) else []
        clock = replace(rows.only([self.clock.name] if self.clock else []), keys={})
        groups = self.groups(clock[usable], usable + first_id)
        present = np.flatnonzero(np.bincount(groups - HELD_OUT)) + HELD_OUT
        return [(group, usable[groups == group]) for group in present.tolist()]

    def each(self, of: Callable[[Rows], A], batch: Batch) -> ByKey[int, A]:
        """An accumulator for each group."""
        return ByKey((group, of(rows)) for group, rows in self.parts(batch))


@kernel
def _draw(first_id: int, key: np.uint64, edges: Floats, places: Groups) -> None:
    """How many of the edges each row's random number is past."""
    keys = np.empty(1024)
    for start in range(0, len(places), len(keys)):
        block = places[start : start + len(keys)]
        for i in range(len(block)):
            keys[i], block[i] = unit_interval(np.uint64(first_id + start + i), key), 0
        for edge in edges:
            for i in range(len(block)):
                block[i] += keys[i] > edge
