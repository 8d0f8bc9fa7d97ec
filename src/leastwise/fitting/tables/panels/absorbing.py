"""The pass that absorbs effects. One streams, in memory that depends on its levels. Several need
the rows at hand."""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from leastwise.design.encoder import Encoder
from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term
from leastwise.fitting.tables.panels.absorbed import Absorbed, Held, require_few_values
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.kernels.in_place import GrowsInPlace
from leastwise.kernels.numbering import Codes
from leastwise.matrices.columns import Columns
from leastwise.solvers.absorbing.level_moments import LevelMoments
from leastwise.sources.source import ByKey
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.counts import RowCounts
from leastwise.sources.tables.tables import Tables

_SINGLETONS = "an absorbed level of their own (singletons)"


@dataclass(frozen=True)
class _Layout:
    """The columns: the terms of a summary, and then the target."""

    schema: Schema
    terms: Sequence[Term]

    def columns(self, rows: Rows) -> Columns:
        schema = self.schema
        gaps = {name for term in self.terms for name, power in term.powers if power == IS_MISSING}
        fills = {name: schema.feature[name].placeholder for name in gaps}
        return Encoder([*self.terms, Term(((schema.target.name, 1),))], fills).columns(rows)


class _OneEffect(GrowsInPlace):
    """A batch waits as it is, since its rows are added to a total sooner than its summary."""

    def __init__(self, layout: _Layout, waiting: Sequence[Rows] = ()) -> None:
        self._layout, self._waiting = layout, waiting
        self._held: Held | None = None  # if it has one batch alone
        self.index = KeyIndex(layout.schema.absorbed[0])
        self.moments = LevelMoments(len(layout.terms) + 1)

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return vars(self) | {"_held": None}

    def _settle(self, more: Sequence[Rows] = ()) -> None:
        waiting, self._waiting = [*self._waiting, *more], ()
        for rows in waiting:
            codes, weights = self._numbered(rows.keys), rows.weights(self._layout.schema)
            self._held = None if self.moments.levels else (rows, [codes])
            self.moments.add(codes, len(self.index), self._layout.columns(rows), weights)

    def __iadd__(self, other: Self) -> Self:
        self._settle(other._waiting)
        self.merge(other.index, other.moments)
        return self

    def merge(self, index: KeyIndex, moments: LevelMoments) -> None:
        if len(index):
            self._held = None
            self.moments.merge(moments, self._numbered(index.keys()))

    def _numbered(self, keys: Mapping[str, Any]) -> Codes:
        codes = self.index.add(keys)
        require_few_values(len(self.index), len(self._layout.terms))
        return codes

    def absorbed(self, log_weight: float) -> Absorbed:
        self._settle()
        return replace(Absorbed.of_levels(self.index, self.moments, log_weight), held=self._held)


@dataclass(frozen=True)
class _SeveralEffects:
    layout: _Layout
    parts: Sequence[Rows]

    def __add__(self, other: Self) -> Self:
        return replace(self, parts=[*self.parts, *other.parts])

    def absorbed(self, _log_weight: float) -> Absorbed:
        rows, schema = Rows.concatenate(self.parts), self.layout.schema
        y, weights = rows.numbers[schema.target.name], rows.weights(schema)
        return Absorbed.of_rows(schema.absorbed, rows, self.layout.columns(rows), y, weights)


class Absorber:
    """Reads the rows once, and then absorbs the effects from any groups of the split."""

    def __init__(
        self, tables: Tables, schema: Schema, seen: TermMoments, split: Split, is_complete: bool
    ) -> None:
        """`seen` has every term of these rows. `is_complete` if none of them is skipped."""
        self._seen, is_whole = seen, is_complete and split.is_whole
        is_held = bool(schema.absorbed[1:])
        source = tables.read("Absorbing the effects", schema, any_size=is_whole or is_held)
        self._parts = source.reduce(
            partial(_of_batch, _Layout(schema, seen.terms), split, is_whole)
        )

    def including(self, old: TermMoments) -> None:
        """Add the levels of earlier rows, which have one effect."""
        assert old.absorbed
        assert old.absorbed.level_moments
        places = {term: j for j, term in enumerate(old.terms)}
        columns = np.array([*(places.get(term, -1) for term in self._seen.terms), len(places)])
        self._parts[0].merge(
            old.absorbed.levels[0].index, old.absorbed.level_moments.select(columns)
        )

    def __call__(self, groups: Collection[int], total: TermMoments) -> TermMoments:
        """`total` is the summary of the same groups."""
        total = total.in_terms(self._seen.terms)
        assert total.moments
        rows = reduce(operator.add, (self._parts[group] for group in sorted(groups)))
        return replace(total, absorbed=rows.absorbed(total.moments.log_weight))


def _of_batch(layout: _Layout, split: Split, is_whole: bool, batch: Batch) -> ByKey[int, Any]:
    kind = _SeveralEffects if layout.schema.absorbed[1:] else _OneEffect
    parts = [(0, batch.read.without_inner())] if is_whole else split.parts(batch)
    return ByKey((group, kind(layout, [rows])) for group, rows in parts if len(rows))


def less_singletons(counts: RowCounts, seen: TermMoments) -> RowCounts:
    """An update may have given an earlier singleton company."""
    if not seen.absorbed:
        return counts
    used = seen.absorbed.within.count
    reasons = counts.reasons | {_SINGLETONS: seen.census.rows - used}
    return replace(counts, used=used, reasons={why: n for why, n in reasons.items() if n})
