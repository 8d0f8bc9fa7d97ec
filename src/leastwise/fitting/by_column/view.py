"""A model and some of its rows, by the table's columns and not by its terms."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from leastwise.design.derive import derive
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable
from leastwise.diagnostics.drawn_rows import DrawnRows
from leastwise.diagnostics.evidence import sample_positions
from leastwise.errors import InputError
from leastwise.fitting.by_column.axes import (
    Axis,
    LevelAxis,
    Points,
    as_columns,
    axes_and_points,
    rows_at,
)
from leastwise.fitting.intervals.bounds import REPORTED_LEVEL, Bounds, IntervalKind
from leastwise.fitting.intervals.choosing import bounds_for
from leastwise.fitting.tables.predicting.contributions import Contributions, explained_columns
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.stretches import clipped_columns
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.wording import spelled

LEVEL = 0.95
_RANKING_ROWS = 2000
_TRIED_AS_TYPICAL = 50


@dataclass(frozen=True)
class ColumnView:
    """Both sets of rows are of variables, as a fit samples them."""

    equation: Equation
    seen: TermMoments
    bounds_for: Callable[[IntervalKind], Bounds]  # or else it raises the reason
    sample: Rows  # at random
    drawn: DrawnRows
    is_every_row: bool = False  # whether the sample is all that was learned
    knows_training: bool = True  # whether the design's ranges are those of the training rows
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # a search's
    clips: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, model: TableFit, sample: Sample, is_learned: bool, drawn: DrawnRows
    ) -> "ColumnView":
        ranges = model.results.search.ranges if model.results.search else {}
        return cls(
            model.equation, model.seen, partial(_own_bounds, model), sample.rows, drawn,
            is_learned and sample.is_complete, ranges=ranges, clips=clipped_columns(model),
        )  # fmt: skip

    @property
    def schema(self) -> Schema:
        return self.equation.design.schema

    @property
    def axes(self) -> dict[str, Axis]:
        return self._axes_and_points[0]

    @property
    def points(self) -> Points:
        """Of the drawn rows. A level that the model lacks is NaN."""
        return self._axes_and_points[1]

    @cached_property
    def _axes_and_points(self) -> tuple[dict[str, Axis], Points]:
        sample, drawn = (as_columns(rows, self.schema) for rows in (self.sample, self.drawn.values))
        design, names = self.equation.design, explained_columns(self.schema)
        return axes_and_points(design, names, sample, drawn, self.ranges, self.is_every_row)

    @cached_property
    def contributions(self) -> Contributions:
        return Contributions(self.equation, self.seen)

    @cached_property
    def strengths(self) -> dict[str, float]:
        """The root mean square of each column's contribution, from the largest. A column that is
        in no term, such as a constant, is left out."""
        if not self.axes:
            return {}
        rows = self.sample[sample_positions(len(self.sample), _RANKING_ROWS, 1)]
        parts = np.nan_to_num(self.contributions.of(rows, np.zeros(len(rows)))[1:])
        sizes = np.sqrt(np.mean(np.square(parts / (np.abs(parts).max() or 1)), axis=1))
        used = set(self.contributions.shares).union(*self.schema.absorbed)
        ranked = sorted(zip(self.axes, sizes.tolist(), strict=True), key=lambda x: -x[1])
        return {name: size for name, size in ranked if name in used}

    @cached_property
    def residuals(self) -> Floats:
        """Of the drawn rows, on the scale that was fitted. NaN for one that has no rule."""
        return np.where(np.isnan(self.linear(self.drawn.values)), math.nan, self.drawn.residual)

    @cached_property
    def typical(self) -> dict[str, float]:
        """Each median and commonest level. Where no row could have them all, since some columns
        are tied to others, it is the nearest drawn row."""
        middle = {name: axis.typical for name, axis in self.axes.items()}
        nearest = np.argsort(sum(map(self._distances, self.axes)), kind="stable")
        nearest = nearest[np.isfinite(self.residuals[nearest])][:_TRIED_AS_TYPICAL]
        tried = {name: np.append(middle[name], self.points[name][nearest]) for name in middle}
        rows = self.rows_at(tried)
        answers = np.isfinite(self.linear(rows)).astype(int)
        if bounds := self.bounds("observation"):
            answers += np.isfinite(bounds.around(rows)[0])
        return {name: float(values[answers.argmax()]) for name, values in tried.items()}

    def _distances(self, name: str) -> Floats:
        axis, values = self.axes[name], self.points[name]
        if isinstance(axis, LevelAxis):
            return np.asarray(0.5 * (values != axis.typical))
        distances = np.abs(values - axis.typical) / (axis.high - axis.low or 1)
        return np.nan_to_num(distances, nan=1.0)

    def rows_at(self, points: Points) -> Rows:
        """As variables."""
        return derive(rows_at(points, self.axes), self.schema, self.features)[0]

    @cached_property
    def features(self) -> list[Variable]:
        return [v for v in self.schema.features if v.name not in self.schema.instruments]

    def linear(self, rows: Rows) -> Floats:
        """The prediction on the scale that was fitted, or NaN where `predict` has none."""
        unruled = rows.in_any(self.equation.without_rule(rows).values())
        return np.where(unruled, math.nan, self.equation.linear(rows))

    def bounds(self, kind: IntervalKind) -> Bounds | None:
        found = self.bounds_or_reason(kind)
        return None if isinstance(found, str) else found

    def bounds_or_reason(self, kind: IntervalKind) -> Bounds | str:
        try:
            bounds = self.bounds_for(kind)
            if bounds.calibration is None:  # a fit with no noise to measure says so only when asked
                bounds.fit.margins(np.empty((0, len(self.equation.coef))), bounds.level)
        except InputError as error:
            return spelled(str(error))
        return bounds


def _own_bounds(model: TableFit, kind: IntervalKind) -> Bounds:
    try:
        return bounds_for(model, LEVEL, kind)
    except InputError:  # a few rows calibrate only a lower level
        return bounds_for(model, REPORTED_LEVEL, kind)
