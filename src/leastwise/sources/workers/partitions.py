"""A Dask frame as a table, on any scheduler. Only its first rows and accumulators travel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import polars as pl
from dask.dataframe.dispatch import make_meta
from dask.delayed import delayed

from leastwise.errors import InputError
from leastwise.sources.cells.kinds import believe
from leastwise.sources.queries.query_table import ChunkedTable, cells_of, loaders_of
from leastwise.sources.shuffles import shuffles_behind
from leastwise.sources.source import A, merge_in_tree
from leastwise.sources.table import Cells, Loader
from leastwise.sources.tables.tables import Advance, Piece, Tables
from leastwise.sources.workers.tasks import add_parts, run_job
from leastwise.wording import option

_FIRST_ROWS = 10_000


class DaskTable(ChunkedTable):
    """The frame as its caller's process sees it, which is only by looks."""

    def __init__(self, frame: Any, na: tuple[str, ...]) -> None:
        self.empty = make_meta(frame)
        super().__init__(self.empty)
        self._frame, self._na = frame, na
        self._labels: dict[str, Any] = {}  # of the columns that `_parts` have, by name
        self._parts: list[Any] = []
        self._spans: list[range] = []
        self._head: pl.DataFrame | None = None

    def parts(self) -> tuple[list[Any], dict[str, Any]]:
        """The delayed partitions, and the labels of their columns: all that were asked for."""
        labels = {self.names[i]: self.empty.columns[i] for i in self.positions()}
        if not labels.keys() <= self._labels.keys():
            frame = self._frame[[*labels.values()]]
            self._parts, self._labels = frame.to_delayed(), labels
            self._spans, self._head = [], None
            if shuffles_behind(self._parts[0]):  # it must run only once, for passes to agree
                self._parts = frame.persist().to_delayed()
        return self._parts, self._labels

    def spans(self) -> list[range]:
        """The rows of each of the `parts`. They are counted once, in a run of their own: within a
        pass, partitions would pile up in memory as they waited for the count before them."""
        if not self._spans:
            lengths = delayed([*map(delayed(len), self._parts)]).compute()
            self._spans = [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        return self._spans

    def batches(self, columns: Sequence[str]) -> Iterator[Cells]:
        """The first rows, and then the first values of each column that has none in those."""
        self.asked.update(columns)
        parts, labels = self.parts()
        if self._head is None:
            self._head = self._first_rows(parts, labels)
        if self._head is None:
            return
        yield Cells(head := self._head, range(head.height), 0.0)
        waiting = [name for name in columns if not believe(name, head[name], self._na)]
        for part in parts:
            if not waiting:
                return
            found = delayed(partial(_first_values, labels, waiting, self._na))(part).compute()
            waiting = [name for name in waiting if name not in found]
            yield from (Cells(cells, range(cells.height), 0.0) for cells in found.values())

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        raise InputError(
            "Stochastic descent needs the rows here, and a Dask frame's stay on its workers. "
            f"Use {option('solver', 'exact')}, or call .compute() on the frame."
        )

    def _first_rows(self, parts: list[Any], labels: dict[str, Any]) -> pl.DataFrame | None:
        import pandas as pd

        heads, rows, start = list[Any](), 0, 0
        while rows < _FIRST_ROWS and start < len(parts):  # 1, 2, 4 and so on at a time
            task = delayed(partial(_head, labels, _FIRST_ROWS - rows))
            found = delayed([task(part) for part in parts[start : 2 * start + 1]]).compute()
            heads += [head for head in found if len(head)]
            rows, start = sum(map(len, heads)), 2 * start + 1
        if not heads:
            return None
        # Where the categories are unknown, each partition has its own, and they have no order.
        unordered = [
            name
            for name, label in labels.items()
            if self.empty[label].dtype == "category" and not self._frame[label].cat.known
        ]
        cells = cells_of(pd.concat(heads, ignore_index=True))
        return cells.with_columns(cells[n].cast(pl.String).cast(pl.Categorical) for n in unordered)


@dataclass(frozen=True)
class OnPartitions(Tables):
    """A task for each partition, and a tree of sums that keeps their order."""

    table: DaskTable = field(kw_only=True)

    is_distributed = True

    def add_up(self, label: str, job: Callable[[Piece, Advance], A]) -> A:
        [piece], empty = self.pieces, self.table.empty
        # A run on no rows shows which columns the job reads, and whether they are there.
        trial = _Partition(empty, {}, None, 0)
        job(trial.piece, lambda *_: None)
        self.table.asked |= trial.asked
        parts, labels = self.table.parts()
        # Dask would look for tasks inside a dataclass, but leaves a partial as it is.
        work = partial(_run, job, empty, labels)
        task = delayed(work, name="leastwise", pure=False)
        tasks = [task(*pair) for pair in zip(parts, self.table.spans(), strict=True)]
        total: A
        total, rows, _ = merge_in_tree(tasks, delayed(add_parts)).compute()
        self.watch(label)(piece)(rows, 1.0)
        return total


# The rest runs on the workers.


class _Partition(ChunkedTable):
    """Some columns of a partition, whose rows are numbered on from the `before` that precede it."""

    def __init__(self, empty: Any, labels: dict[str, Any], part: Any, before: int) -> None:
        super().__init__(empty)
        self._labels, self._part, self._before = labels, part, before

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        self.asked.update(columns)
        if self._part is not None:
            yield from loaders_of(_named(self._labels, self._part), columns, plain, self._before)


def _run(
    job: Callable[[Piece, Advance], Any], empty: Any, labels: dict[str, Any], part: Any, span: range
) -> Any:
    if len(part) != len(span):
        raise InputError("The Dask frame has other rows each time that it runs. Call .persist().")
    return run_job(partial(job, _Partition(empty, labels, part, span.start).piece))


def _named(labels: dict[str, Any], part: Any) -> Any:
    return part[[*labels.values()]].set_axis([*labels], axis="columns")


def _head(labels: dict[str, Any], rows: int, part: Any) -> Any:
    return _named(labels, part.head(rows)).copy()


def _first_values(
    labels: dict[str, Any], names: list[str], na: tuple[str, ...], part: Any
) -> dict[str, pl.DataFrame]:
    """For each of these columns that has values here, the first rows in which it is filled."""
    found: dict[str, pl.DataFrame] = {}
    for name in names:
        if len(rows := _head(labels, _FIRST_ROWS, part[part[labels[name]].notna()])):
            cells = cells_of(rows)
            found |= {name: cells} if believe(name, cells[name], na) else {}
    return found
