"""From tables to the results for each of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.formula.syntax import parse
from leastwise.design.keys import KeyIndex
from leastwise.design.origins import without_shared_origins
from leastwise.design.rows import Rows, line_array
from leastwise.errors import InputError
from leastwise.fitting.windows.clock import Clock, require_clock
from leastwise.fitting.windows.history import History
from leastwise.fitting.windows.results import Results
from leastwise.fitting.windows.series import Series, TimedRows, rise_in_each_group
from leastwise.fitting.windows.solving import Rolling
from leastwise.fitting.windows.stream import WindowStream
from leastwise.fitting.windows.terms import WindowTerms, require_fixed_knots
from leastwise.fitting.windows.window import Window
from leastwise.kernels.arrays import Array, Indices
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.sources.roles.assigning import assign_roles
from leastwise.sources.roles.choices import Choices
from leastwise.sources.tables.batches import Batch, Reading
from leastwise.sources.tables.row_ids import row_id
from leastwise.sources.tables.tables import Tables
from leastwise.wording import option

_BLOCK_VALUES = 1 << 20

Block = tuple[Indices, Results]
"""The ids of consecutive rows, from their tables and lines, and their results."""


class WindowPasses:
    """`reading` and `notes` tell what became of the lines, once they have been read. `history` is
    kept `for_report`."""

    def __init__(
        self, tables: Tables, choices: Choices, window: Window, errors: bool, for_report: bool
    ) -> None:
        formula = parse(choices.formula or "")
        if formula.effects or formula.instruments:
            raise InputError(
                "A window's formula cannot have effects or instruments after |. Add a few effects "
                f"as terms, as in C(firm), or fit each group apart with {option('by')}."
            )
        if tables.is_distributed:
            raise InputError(
                "Windows need the rows in order, in one process. Call .compute() on the frame, or "
                "give fit_rolling to its map_partitions if no group spans two partitions."
            )
        roles = assign_roles(tables, replace(choices, drop=[*choices.drop, *choices.orders]))
        require_fixed_knots(schema := roles.schema)
        table = tables.open(0, [column.name for column in schema.columns])
        self._clock = clock = Clock.of(schema, table)
        require_clock(clock, window.span)
        schema = without_shared_origins(clock.reading(schema) if clock else schema)
        self._tables, self.schema, self._window, self._errors = tables, schema, window, errors
        self._groups = KeyIndex(schema.by)
        self.reading, self.notes = Reading(), roles.notes
        self._for_report = for_report
        self.history: History | None = None

    def _parts(self, label: str) -> Iterator[TimedRows]:
        return self._tables.read(label, self.schema).map(self._part)

    def _part(self, batch: Batch) -> TimedRows:
        rows, usable, census = batch.read, batch.usable, Census()
        if rows.labels and usable.any():
            levels = batch.rows.only([*rows.labels, self.schema.target.name])
            census = Census.of(levels, replace(self.schema, weight=None))
        times, has_time = None, np.ones(len(rows), bool)
        if self._clock:
            times, has_time = self._clock.read(rows)
        return TimedRows(batch.position, rows, usable, times, has_time, census, batch.reading)

    def _codes(self, rows: Rows) -> Array:
        return self._groups.add(rows.keys) if self.schema.by else np.zeros(len(rows), np.int32)

    def _rolling(self, census: Census) -> Rolling:
        rolling = Rolling(WindowTerms(self.schema, census), self._window, self._clock, self._errors)
        self.history = History(rolling, self._groups) if self._for_report else None
        return rolling

    def _recorded(self, parts: Sequence[TimedRows], results: Results) -> Results:
        """The results are those of the parts' rows, in turn."""
        if self.history:
            start = 0
            for part in (part for part in parts if len(part.rows)):
                own = results.numbers[:, start : (start := start + len(part.rows))]
                self.history.add(part, self._codes(part.rows), own)
        return results

    def _series(self, parts: Sequence[TimedRows], terms: WindowTerms) -> Series:
        ends = np.cumsum([0, *(len(part.rows) for part in parts)])
        values, has_terms = np.empty((*terms.shape, ends[-1])), np.empty(ends[-1], bool)

        def write(share: slice) -> None:
            for i in range(share.start, share.stop):
                run = slice(ends[i], ends[i + 1])
                has_terms[run] = terms.write(parts[i].rows, parts[i].usable, values[:, :, run])

        in_parallel(write, split_rows(len(parts), 1e-9 * values.size))
        groups = np.concatenate([self._codes(part.rows) for part in parts])
        times = np.concatenate([part.times for part in parts]) if self._clock else None
        return Series(values, has_terms, groups, times, np.concatenate([p.has_time for p in parts]))

    def in_memory(self) -> tuple[list[str], Results]:
        """The results' titles, and the results, from one pass."""
        self._tables.expect_last_pass()
        parts = list(self._parts("Reading"))
        self.reading = sum((part.reading for part in parts), Reading())
        rolling = self._rolling(sum((part.census for part in parts), Census()))
        results = WindowStream(rolling).add([self._series(parts, rolling.terms)], True)
        return rolling.titles, self._recorded(parts, results)

    def streamed(self) -> tuple[list[str], Iterator[Block]]:
        """A first pass finds the levels, any bad cell, and whether the rows are in order. If they
        are not, the second holds them all."""
        census, latest = Census(), _Latest()
        for part in self._parts("Checking"):
            census, self.reading = census + part.census, self.reading + part.reading
            if part.times is not None and latest.is_sorted:
                latest.add(self._codes(part.rows)[part.has_time], part.times[part.has_time])
        if not latest.is_sorted:
            self.notes.append("The rows are not in order, so they were sorted in memory.")
        rolling = self._rolling(census)
        return rolling.titles, self._blocks(rolling, latest.is_sorted)

    def _blocks(self, rolling: Rolling, is_sorted: bool) -> Iterator[Block]:
        stream, enough = WindowStream(rolling), _BLOCK_VALUES // rolling.terms.shape[1]
        waiting: list[Series] = []
        ids: list[Indices] = []
        parts: list[TimedRows] = []
        for part in self._parts("Fitting"):
            if is_sorted and sum(map(len, waiting)) > max(enough, 2 * stream.held_rows):
                yield np.concatenate(ids), self._recorded(parts, stream.add(waiting, False))
                waiting, ids, parts = [], [], []
            parts += [part] * self._for_report
            waiting.append(self._series([part], rolling.terms))
            ids.append(row_id(part.position, 0) + line_array(part.rows.lines))
        yield np.concatenate(ids), self._recorded(parts, stream.add(waiting, True))


class _Latest:
    """The last time in each group, for as long as none has gone back."""

    def __init__(self) -> None:
        self.is_sorted = True
        self._groups, self._times = np.empty(0, np.int32), np.empty(0, np.int64)

    def add(self, groups: Array, times: Array) -> None:
        groups, times = np.append(self._groups, groups), np.append(self._times, times)
        order = np.argsort(groups, kind="stable")
        groups, times = groups[order], times[order]
        self.is_sorted = rise_in_each_group(groups, times)
        is_last = np.diff(groups, append=-1) != 0
        self._groups, self._times = groups[is_last], times[is_last]
