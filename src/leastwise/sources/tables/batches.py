"""A table's rows in batches that are worth summarising, each with the story of its reading."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from leastwise.design.derive import derive, within_limits
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable
from leastwise.kernels.arrays import Indices
from leastwise.kernels.caching import cached_property
from leastwise.sources.table import Table
from leastwise.sources.tables.counts import Occurrences, RowCounts, refuse_undefined, usable_rows
from leastwise.sources.tables.observations import Observations
from leastwise.sources.tables.odd_cells import OddCells
from leastwise.sources.tables.row_ids import row_id

_BATCH_VALUES = 2_000_000  # each summary has a cost of its own, which grows with its terms
_FRAME_VALUES = 600_000  # of numbers alone, whose copies should be few beside a frame
_FEWEST_ROWS = 4_000


@dataclass(frozen=True)
class Reading:
    """What became of the lines that were read."""

    counts: RowCounts = field(default_factory=RowCounts)
    unreadable: Occurrences = field(default_factory=Occurrences)
    left_out: Occurrences = field(default_factory=Occurrences)
    table_notes: tuple[str, ...] = ()
    odd: OddCells = field(default_factory=OddCells)
    table_warnings: tuple[str, ...] = ()
    # What each table calls a row, by its position. None for a frame, whose rows have positions.
    line_words: Mapping[int, str | None] = field(default_factory=dict)

    @staticmethod
    def of(batch: "Batch") -> "Reading":
        return batch.reading

    def __add__(self, other: "Reading") -> "Reading":
        return Reading(
            self.counts + other.counts,
            self.unreadable + other.unreadable,
            self.left_out + other.left_out,
            tuple(dict.fromkeys(self.table_notes + other.table_notes)),
            self.odd + other.odd,
            tuple(dict.fromkeys(self.table_warnings + other.table_warnings)),
            {**self.line_words, **other.line_words},
        )

    @property
    def notes(self) -> list[str]:
        return [*self.table_notes, *self.odd.notes]

    @property
    def warnings(self) -> list[str]:
        """Lines that were not data, and cells that were taken for gaps."""
        left_out = self.left_out.sentences("Left out {count} holding {what}", "line")
        return [*self.table_warnings, *left_out, *self.odd.warnings]


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one table. There may be none.

    Nothing is read until it is asked for, so a kernel can find out that every row is `usable`.
    """

    parts: list[Observations]
    table: Table
    position: int  # of the table, among those of one call
    schema: Schema
    strict: bool

    @property
    def observed(self) -> Observations:
        self.parts[:] = [_joined(self.parts)]  # frees them, now that they are copied
        return self.parts[0]

    @property
    def unjoined(self) -> list["Batch"]:
        """A batch of each part, for work that would gain nothing from a copy of them all."""
        return [self] if len(self.parts) == 1 else self._of_each_part

    @cached_property
    def _of_each_part(self) -> list["Batch"]:
        return [replace(self, parts=[part]) for part in self.parts]

    def cut(self, least: int) -> list["Batch"]:
        """Batches of at least so many rows, unless it has fewer."""
        if len(self.observed.rows) < 2 * least:
            return [self]
        return [replace(self, parts=[part]) for part in _cut(self.observed, least)]

    @property
    def first(self) -> int:
        """How many of the table's rows come before these."""
        return self.observed.first

    @property
    def first_id(self) -> int:
        return row_id(self.position, self.first)

    @property
    def read(self) -> Rows:
        """Every row, as variables. Those that are not `usable` may hold anything."""
        return self._derived[0]

    @property
    def usable(self) -> Mask:
        """A value that is refused, such as an infinity, raises its error here."""
        return self._sorted_out[0]

    @property
    def reading(self) -> Reading:
        return self._sorted_out[1]

    @cached_property
    def rows(self) -> Rows:
        """Those that can be learned from or scored."""
        return self.read.where(self.usable)

    @cached_property
    def ids(self) -> Indices:
        """A number for each of `rows`, which depends on its place alone."""
        return np.flatnonzero(self.usable) + self.first_id

    def reading_with(self, counts: RowCounts, unreadable: Occurrences) -> Reading:
        left_out = Occurrences.of_lines(self.observed.left_out, self.table)
        notes, warnings = tuple(self.table.notes), tuple(self.table.warnings)
        words = {self.position: None if self.table.is_believed else self.table.line_word}
        return Reading(counts, unreadable, left_out, notes, self.observed.odd, warnings, words)

    @cached_property
    def _derived(self) -> tuple[Rows, Mask]:
        schema, observed = self.schema, self.observed
        rows, undefined = derive(observed.rows, schema, schema.variables, check_plain=False)
        if schema.inner_columns:  # the report draws a sample's rows along them
            rows = replace(rows, inner=replace(observed.rows.only(schema.inner_columns), keys={}))
        return rows, self._unreadable(observed.unreadable, undefined)

    @cached_property
    def _sorted_out(self) -> tuple[Mask, Reading]:
        return self.sorted_out({variable.name for variable in self.schema.variables})

    def sorted_out(self, doubtful: Collection[str]) -> tuple[Mask, Reading]:
        """`usable` and `reading`, if only these variables can be missing or too large."""
        (rows, unreadable), schema = self._derived, self.schema
        if self.table.is_believed:
            plain = (v.column for v in schema.variables if v.column and v.name in doubtful)
            unreadable = self._unreadable(unreadable, within_limits(self.observed.rows, plain)[1])
        needed = rows.only({*doubtful, *(variable.name for variable in schema.essential)})
        usable, counts = usable_rows(needed, schema, self.table, unreadable)
        where = Occurrences.of({"a cell is unreadable": unreadable}, rows, self.table)
        return usable, self.reading_with(counts, where)

    def _unreadable(self, unreadable: Mask, undefined: dict[Variable, Mask]) -> Mask:
        essential = self.schema.essential
        for variable, mask in undefined.items():
            is_read_by = any(variable.column in each.expression.columns for each in essential)
            if self.strict or variable in essential or is_read_by:
                refuse_undefined(variable, self.observed.rows, int(mask.argmax()), self.table)
            unreadable = unreadable | mask
        return unreadable


def _joined(parts: Sequence[Observations]) -> Observations:
    if len(parts) == 1:
        return parts[0]
    left_out: dict[str, list[int]] = {}
    for part in parts:
        for what, lines in part.left_out.items():
            left_out.setdefault(what, []).extend(lines)
    return Observations(
        Rows.concatenate([part.rows for part in parts]),
        next((part.first for part in parts if len(part.rows)), 0),
        sum(part.share for part in parts),
        np.concatenate([part.unreadable for part in parts]),
        left_out,
        sum((part.odd for part in parts), OddCells()),
    )


def in_runs(
    parts: Iterator[Observations], schema: Schema, is_frame: bool, any_size: bool
) -> Iterator[list[Observations]]:
    """The parts of each batch. Small ones are joined. Large ones are cut, to bound the memory that
    working on them takes, unless that work can take `any_size` and has no variable to compute."""
    has_levels = any(variable.is_category for variable in schema.features)
    values = _FRAME_VALUES if is_frame and not has_levels else _BATCH_VALUES
    enough = max(values // max(len(schema.variables), len(schema.columns), 12), _FEWEST_ROWS)
    whole = any_size and all(schema.is_as_read(variable) for variable in schema.variables)
    run: list[Observations] = []
    for part in parts:
        for piece in [part] if whole or len(part.rows) < 2 * enough else _cut(part, enough):
            run.append(piece)
            if sum(len(each.rows) for each in run) >= enough:
                yield run
                run = []
    if run:
        yield run


def _cut(part: Observations, least: int) -> Iterator[Observations]:
    total = len(part.rows)
    count = total // least
    for start, stop in pairwise(total * i // count for i in range(count + 1)):
        yield Observations(
            part.rows[start:stop],
            part.first + start,
            part.share * (stop - start) / total,
            part.unreadable[start:stop],
            {} if start else part.left_out,
            OddCells() if start else part.odd,
        )
