"""A table's rows in batches that are worth summarising, each with the story of its reading."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leastwise.design.derive import derive
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.kernels.arrays import Indices
from leastwise.sources.tables.counts import Occurrences, RowCounts, refuse_undefined, usable_rows
from leastwise.sources.tables.hashing import row_ids
from leastwise.sources.tables.observations import Observations
from leastwise.sources.tables.table import Table

_BATCH_VALUES = 2_000_000  # each summary has a cost of its own, whatever its rows


@dataclass(frozen=True)
class Reading:
    """What became of the lines that were read."""

    counts: RowCounts = field(default_factory=RowCounts)
    unreadable: Occurrences = field(default_factory=Occurrences)
    left_out: Occurrences = field(default_factory=Occurrences)
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(batch: "Batch") -> "Reading":
        return batch.reading

    def __add__(self, other: "Reading") -> "Reading":
        return Reading(
            self.counts + other.counts,
            self.unreadable + other.unreadable,
            self.left_out + other.left_out,
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    @property
    def warnings(self) -> list[str]:
        """Lines that were not data."""
        return self.left_out.sentences("Left out {count} holding {what}", "line")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one table, as variables. There may be none."""

    read: Rows
    usable: Mask
    position: int  # of the table, among those of one call
    first: int  # how many of the table's rows come before these
    table: Table
    reading: Reading
    share: float  # of the table

    @classmethod
    def join(
        cls,
        parts: Sequence[Observations],
        table: Table,
        position: int,
        schema: Schema,
        strict: bool,
    ) -> "Batch":
        cells = Rows.concatenate([part.rows for part in parts])
        unreadable = np.concatenate([part.unreadable for part in parts])
        rows, undefined = derive(cells, schema, schema.variables)
        for variable, mask in undefined.items():
            if strict or variable in schema.essential:
                refuse_undefined(variable, cells, int(mask.argmax()), table)
            unreadable |= mask
        usable, counts = usable_rows(rows, schema, table, unreadable)
        reading = Reading(
            counts,
            Occurrences.of({"a cell is unreadable": unreadable}, rows, table),
            sum((Occurrences.of_lines(part.left_out, table) for part in parts), Occurrences()),
            tuple(table.notes),
        )
        first = next((part.first for part in parts if len(part.rows)), 0)
        return cls(rows, usable, position, first, table, reading, sum(p.share for p in parts))

    @cached_property
    def rows(self) -> Rows:
        """Those that can be learned from or scored."""
        return self.read.where(self.usable)

    @cached_property
    def ids(self) -> Indices:
        """A number for each of `rows`, which depends on its place alone."""
        return row_ids(self.position, self.first, len(self.read))[self.usable]


def in_runs(parts: Iterator[Observations], schema: Schema) -> Iterator[list[Observations]]:
    """Enough parts for each batch."""
    run: list[Observations] = []
    for part in parts:
        run.append(part)
        if sum(len(each.rows) for each in run) * max(len(schema.columns), 12) >= _BATCH_VALUES:
            yield run
            run = []
    if run:
        yield run
