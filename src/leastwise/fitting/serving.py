"""Predictions for one row or a few, in plain Python.

They come only where `Answerer` would give the same and have nothing to say. Any other rows are
left to it, so there is one source of warnings and errors.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from leastwise.errors import InputError
from leastwise.fitting.graph.describing import describe
from leastwise.fitting.graph.python import RowFunction, row_function
from leastwise.fitting.groups.answers import GroupEquations
from leastwise.fitting.tables.predicting.answers import Unknown
from leastwise.fitting.tables.predicting.contributions import explained_columns
from leastwise.fitting.tables.predicting.stretches import clipped_ranges, usual_ranges, widened
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats
from leastwise.sources.frames.few_rows import ColumnLabels, few_rows, positions_of

_LARGE = 20_000  # values looked up by id: more take too long to prepare for one call of `predict`
_LAYOUTS = 64  # orders and spellings of the columns' names that are remembered


class _Layout(NamedTuple):
    positions: list[int]
    pick: Callable[[Sequence[Any]], Sequence[Any]]


def as_record(row: Any) -> Mapping[Any, Any]:
    """A row of pandas or of a database is not a mapping, but has keys."""
    if isinstance(row, dict):
        return row
    if not hasattr(row, "keys"):
        kind = "None" if row is None else type(row).__name__
        raise InputError(
            f"predict_one takes a dict from columns' names to values, not {kind}. "
            "For a table, use predict."
        )
    return dict(row)


class RowPredictor:
    """Any threads may share it. At worst, two of them prepare the same thing."""

    def __init__(self, model: TableFit | GroupEquations) -> None:
        self._model, self._functions = model, dict[str, RowFunction]()
        self._names = explained_columns(model.design.schema)
        self._layout = functools.lru_cache(_LAYOUTS)(functools.partial(_layout, self._names))
        if isinstance(model, GroupEquations):
            self._size = len(model.index) * (1 + len(model.design.terms))
        else:
            effects = model.fit.effects.levels if model.fit.effects else ()
            self._size = sum(len(each.index) for each in effects)

    def one(self, row: Mapping[Any, Any], unknown: Unknown) -> float | None:
        function = self._function(unknown)
        try:
            value = function(self._layout(tuple(row)).pick(tuple(row.values())))
        except (ValueError, ArithmeticError):
            return None
        return value if math.isfinite(value) else None

    def few(self, frame: Any, unknown: Unknown) -> Floats | None:
        if self._size > _LARGE:
            return None
        try:
            rows = few_rows(frame, self._positions)
            values = np.array([*map(self._function(unknown), rows)])
        except (ValueError, ArithmeticError):
            return None
        return values if np.isfinite(values).all() else None

    def _positions(self, labels: ColumnLabels) -> list[int]:
        return self._layout(labels).positions

    def _function(self, unknown: Unknown) -> RowFunction:
        if not isinstance(cast(object, unknown), str) or unknown not in self._functions:
            self._functions[unknown] = self._prepared(unknown)
        return self._functions[unknown]

    def _prepared(self, unknown: Unknown) -> RowFunction:
        model, design = self._model, self._model.design
        graph = describe(model, unknown, spells_levels=True)
        ranges = [
            (graph.numbers[name], *ends)
            for name, ends in usual_ranges(design).items()
            if name in graph.numbers
        ]
        for x, ends in (clipped_ranges(model) if isinstance(model, TableFit) else {}).items():
            ranges.append((graph.value_of(x), *widened(*ends)))
        doubts = [*graph.tests, *(reason.condition for reason in graph.refusals)]
        inputs = [graph.inputs[name] for name in self._names]
        return row_function(inputs, design.schema.column, graph.value, doubts, ranges)


def _layout(names: Sequence[str], labels: ColumnLabels) -> _Layout:
    positions = positions_of(names, labels)
    if len(positions) > 1:
        return _Layout(positions, itemgetter(*positions))
    return _Layout(positions, lambda cells: [cells[i] for i in positions])
