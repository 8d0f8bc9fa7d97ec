"""What each column does: the prediction along it, with the other columns as in a typical row.

These are the conditional plots of Breheny and Burchett's visreg (2017). A row's partial residual is
the line at its own value of the column, plus its residual.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.design.names import ColumnFinder
from leastwise.errors import InputError, quoted
from leastwise.fitting.by_column.axes import Axis, LevelAxis, NumberAxis, Points
from leastwise.fitting.by_column.view import ColumnView
from leastwise.fitting.intervals.bounds import Bounds
from leastwise.kernels.arrays import Floats, Indices

MOST_LEVELS = 30
_STRAIGHT_POINTS, _BENT_POINTS, _CALENDAR_POINTS = 17, 101, 1100
_MOST_LINES = 4
_TRIED_PARTNERS, _TRIED_POINTS = 6, 12
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Line:
    """In the target's units, with NaN where the model has no answer."""

    label: str  # the other column's value, if there are several lines
    prediction: Floats
    band: Floats  # (2, points)
    rows: Indices  # places among the drawn rows
    x: Floats  # of those rows
    partial_residuals: Floats

    def among(self, rows: Indices) -> "Line":
        """With the dots of only these rows."""
        kept = np.isin(self.rows, rows)
        own = self.rows[kept], self.x[kept], self.partial_residuals[kept]
        return Line(self.label, self.prediction, self.band, *own)


@dataclass(frozen=True)
class Effect:
    axis: Axis
    x: Floats
    lines: list[Line]
    by: Axis | None  # the column with which it interacts most
    bounds: Bounds | None


class _Plan(NamedTuple):
    name: str
    x: Floats
    by: str | None = None
    at: Sequence[float] | Floats = (math.nan,)  # the value of `by` on each line

    @property
    def changes(self) -> Points:
        along = {self.name: np.tile(self.x, len(self.at))}
        return along | ({self.by: np.repeat(self.at, len(self.x))} if self.by else {})


def band_bounds(view: ColumnView) -> Bounds | None:
    """Those of the line itself if the model has any, and else those of a new row."""
    return view.bounds("mean") or view.bounds("observation")


def effects_of(view: ColumnView, names: Sequence[str], by: str | None = None) -> list[Effect]:
    """There is a line for each of a few values of `by`, or else of any column that interacts."""
    if not names:
        return []
    partners, bent = _partners(view), _bent_columns(view)
    plans = []
    for name in names:
        plan = _Plan(name, _points_along(view.axes[name], name in bent))
        others = [by] if by else [other for other in view.strengths if (name, other) in partners]
        plans.append(_with_lines(view, plan, others[:_TRIED_PARTNERS], by is not None))
    bounds = band_bounds(view)
    values = _evaluated(view, plans, bounds)
    return [_effect(view, plan, own, bounds) for plan, own in zip(plans, values, strict=True)]


def named_effect(view: ColumnView, column: str | None, by: str | None) -> Effect:
    """For names as a user types them. With no `column`, it is that of the strongest."""
    if not view.strengths:
        raise InputError("This model has no column whose effect could be drawn.")
    find = ColumnFinder([*view.axes], "the model")
    (name,) = [*view.strengths][:1] if column is None else find([column])
    other = None if by is None else find([by])[0]
    if other == name:
        raise InputError(f"by takes another column than {quoted(name)}, which is the one drawn.")
    return effects_of(view, [name], other)[0]


def _partners(view: ColumnView) -> set[tuple[str, str]]:
    """The pairs of columns that share a term, in both orders."""
    design, pairs = view.equation.design, set[tuple[str, str]]()
    for term, coef in zip(design.terms, view.equation.coef, strict=True):
        variables = (view.schema.feature[name] for name, _ in (*term.powers, *term.levels))
        if coef:
            pairs.update(combinations([c.name for c in view.schema.columns_of(variables)], 2))
    for names in view.schema.absorbed:
        pairs.update(combinations(names, 2))
    return pairs | {(second, first) for first, second in pairs}


def _bent_columns(view: ColumnView) -> set[str]:
    """Those along which the equation may be other than straight."""
    raised = {name for block in view.schema.blocks for name, power in block.powers if power > 1}
    bent = (v for v in view.features if v.name in raised or not v.column)
    return {column.name for column in view.schema.columns_of(bent)}


def _points_along(axis: Axis, is_bent: bool) -> Floats:
    if isinstance(axis, LevelAxis):
        return axis.commonest(MOST_LEVELS)
    count = _CALENDAR_POINTS if axis.column.kind == "date" else _BENT_POINTS
    x = np.linspace(axis.low, axis.high, count if is_bent else _STRAIGHT_POINTS)
    return np.unique(np.rint(x).clip(axis.low, axis.high) if axis.is_whole else x)


def _evaluated(
    view: ColumnView, plans: Sequence[_Plan], bounds: Bounds | None = None
) -> list[Floats]:
    """For each plan, (3, lines, points): the equation and its bounds, on the scale that was fitted.

    All are worked out at once, since a pass over many terms is slow however few the rows.
    """
    ends = np.cumsum([len(plan.x) * len(plan.at) for plan in plans])
    points = {name: np.full(ends[-1], value) for name, value in view.typical.items()}
    for plan, end in zip(plans, ends, strict=True):
        for name, values in plan.changes.items():
            points[name][end - len(values) : end] = values
    rows, found = view.rows_at(points), np.full((3, ends[-1]), math.nan)
    found[0] = view.linear(rows)
    if bounds and (is_answered := np.isfinite(found[0])).any():
        found[1:, is_answered] = bounds.around(rows.where(is_answered))
    parts = zip(plans, np.split(found, ends[:-1], axis=1), strict=True)
    return [part.reshape(3, len(plan.at), len(plan.x)) for plan, part in parts]


def _with_lines(view: ColumnView, plan: _Plan, others: Sequence[str], is_asked: bool) -> _Plan:
    """For that one of the other columns which most changes the line's shape, if any does."""
    coarse = plan.x
    if isinstance(view.axes[plan.name], NumberAxis):
        coarse = np.append(coarse[:: math.ceil(len(coarse) / _TRIED_POINTS)], coarse[-1])
    trials = [_Plan(plan.name, coarse, other, _values_to_try(view, other)) for other in others]
    trials = [trial for trial in trials if len(trial.at)]
    best, most = plan, -math.inf if is_asked else 0.0
    for trial, values in zip(trials, _evaluated(view, trials) if trials else [], strict=True):
        chosen, difference = _most_unlike(values[0])
        if difference > most:
            best = plan._replace(by=trial.by, at=np.sort(np.take(trial.at, chosen)))
            most = difference
    return best


def _values_to_try(view: ColumnView, name: str) -> list[float]:
    """Levels from the commonest; or a low, a middle and a high number."""
    if isinstance(axis := view.axes[name], LevelAxis):
        return sorted(axis.commonest(MOST_LEVELS).tolist(), key=lambda i: -axis.counts[int(i)])
    known = view.points[name][np.isfinite(view.points[name])]
    if not len(known):
        return []
    values = np.unique(np.quantile(known, [0.1, 0.5, 0.9], method="nearest"))
    return [*(values if len(values) > 1 else np.unique([axis.low, axis.high])).tolist()]


def _most_unlike(lines: Floats) -> tuple[list[int], float]:
    """The first line and those least parallel to it, by farthest-first traversal; and how far
    from parallel they are. Of many lines, those that add no new shape are left out."""
    gaps = lines[:, None] - lines
    apart = np.nan_to_num(np.fmax.reduce(gaps, axis=2) - np.fmin.reduce(gaps, axis=2))
    apart[apart <= _ROUNDING * np.abs(np.nan_to_num(lines)).max()] = 0
    if len(lines) <= _MOST_LINES or not apart.any():
        return [*range(len(lines))][:_MOST_LINES], float(apart.max())
    chosen = [0]
    while len(chosen) < _MOST_LINES and (nearest := apart[chosen].min(axis=0)).any():
        chosen.append(int(nearest.argmax()))
    return chosen, float(apart.max())


def _effect(view: ColumnView, plan: _Plan, values: Floats, bounds: Bounds | None) -> Effect:
    axis, x, in_units = view.axes[plan.name], view.points[plan.name], view.equation.in_target_units
    by, lines = view.axes[plan.by] if plan.by else None, []
    line_of = _line_of_each_row(by, view.points[plan.by or plan.name], np.array(plan.at))
    is_shown = np.isin(x, plan.x) if isinstance(axis, LevelAxis) else x.clip(*plan.x[[0, -1]]) == x
    for position, at in enumerate(plan.at):
        partial = np.interp(x, plan.x, values[0, position]) + view.residuals
        rows = np.flatnonzero(is_shown & (line_of == position) & np.isfinite(partial))
        prediction, band = in_units(values[0, position]), in_units(values[1:, position])
        label = by.text(float(at)) if by else ""
        lines.append(Line(label, prediction, band, rows, x[rows], in_units(partial[rows])))
    return Effect(axis, plan.x, lines, by, bounds)


def _line_of_each_row(by: Axis | None, values: Floats, at: Floats) -> Indices:
    """That of its level, or of the nearest number. It is -1 for a row that has none."""
    if by is None:
        return np.zeros(len(values), np.intp)
    distances = np.abs(values[:, None] - at)
    has_one = np.isfinite(values) if isinstance(by, NumberAxis) else np.isin(values, at)
    return np.where(has_one, distances.argmin(axis=1), -1)
