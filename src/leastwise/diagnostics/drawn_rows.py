"""The one set of rows that every chart draws: a random sample, with the worst rows added."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from leastwise.design.rows import Mask, Rows, line_array
from leastwise.diagnostics.evidence import sample_positions
from leastwise.diagnostics.extremes import KEPT, farthest, largest
from leastwise.kernels.arrays import Array, Floats, Indices

_DOTS = 1200  # In one scatter plot: more only hide each other.
_LISTED = 12
_LISTED_BESIDES = 4  # By each other measure of a miss.


@dataclass(frozen=True)
class Predictions:
    """A model's answers for a random sample of some rows, and perhaps for their extremes."""

    values: Rows  # The model's variables. An estimator's are its terms, in order.
    prefixes: Array  # What comes before each row's number: "b.csv, line", or "row".
    actual: Floats  # In the target's units.
    predicted: Floats
    unseen: Floats  # By a model that never saw the row. NaN unless it was held out.
    fitted: Floats  # On the scale on which the model is linear.
    residual: Floats
    weights: Floats
    is_random: Mask  # False for a row that is here only because it is extreme.
    count: int  # Of the rows that these were taken from.
    has_extremes: bool  # Whether the largest misses of all those rows are here.

    @property
    def row(self) -> Indices:
        return line_array(self.values.lines)

    @property
    def miss(self) -> Floats:
        return self.actual - self.predicted

    @property
    def is_held_out(self) -> Mask:
        return ~np.isnan(self.unseen)

    def labels_at(self, positions: Indices) -> list[str]:
        numbers = self.row[positions].tolist()
        return [f"{text} {n}" for text, n in zip(self.prefixes[positions], numbers, strict=True)]

    def never_held_out(self) -> "Predictions":
        return replace(self, unseen=np.full(len(self.unseen), np.nan))


@dataclass(frozen=True)
class DrawnRows(Predictions):
    """A dot names its row by a position among these."""

    labels: list[str]  # "b.csv, line 702"
    weighed: Floats  # The residual times the root of the row's relative weight.
    expected: Floats  # What a normal curve expects of that, at its rank among all the rows.
    largest: Indices  # The largest misses, in order.
    # The rows that are listed for another reason, by that reason: "influence", "held_out", "ratio"
    # or "weight".
    besides: dict[str, Indices]

    @property
    def listed(self) -> Indices:
        """The rows that are marked, from the largest miss down."""
        rows = np.unique(np.concatenate([self.largest, *self.besides.values()]))
        return rows[np.argsort(-np.abs(self.miss[rows]), kind="stable")]

    @property
    def is_marked(self) -> Mask:
        return np.isin(np.arange(len(self.labels)), self.listed)


def draw_rows(
    scored: Predictions, others: Predictions | None, flagged: Collection[str]
) -> DrawnRows:
    """`others` are held-out rows from another table. `flagged` are the labels that a check gave."""
    parts = [scored, *filter(None, [others])]
    of_others = min(_DOTS // 3, int(others.is_random.sum())) if others else 0
    is_sampled = np.concatenate([*map(_sampled, parts, [_DOTS - of_others, of_others])])
    rows = _without_rounding(_joined(parts))
    weighed = rows.residual * np.concatenate([*map(_root_weights, parts)])
    worst, besides = _worst(rows, weighed)
    besides["influence"] = _labelled(scored, flagged)
    kept = np.unique(np.concatenate([np.flatnonzero(is_sampled), worst, *besides.values()]))
    stands_for = np.concatenate([*map(_stands_for, parts)])
    arrays = {name: values[kept] for name, values in _arrays(rows).items()}
    arrays["is_random"] = is_sampled[kept]
    return DrawnRows(
        rows.values[kept],
        **arrays,
        count=rows.count,
        has_extremes=rows.has_extremes,
        labels=rows.labels_at(kept),
        weighed=weighed[kept],
        expected=_normal_quantiles(weighed, stands_for, kept),
        largest=np.searchsorted(kept, worst),
        besides={why: np.searchsorted(kept, some) for why, some in besides.items() if len(some)},
    )


def _sampled(rows: Predictions, size: int) -> Mask:
    random, chosen = np.flatnonzero(rows.is_random), np.zeros(len(rows.actual), bool)
    chosen[random[sample_positions(len(random), size, run=1)]] = True
    return chosen


def _arrays(rows: Predictions) -> dict[str, Any]:
    every = {field.name: getattr(rows, field.name) for field in fields(Predictions)}
    return {name: values for name, values in every.items() if isinstance(values, np.ndarray)}


def _joined(parts: Sequence[Predictions]) -> Predictions:
    if len(parts) == 1:
        return parts[0]
    values = [part.values for part in parts]
    names = set.intersection(*({*each.numbers, *each.labels} for each in values))
    keys = set.intersection(*({*each.keys} for each in values))
    shared = [replace(each.only(names), keys={k: each.keys[k] for k in keys}) for each in values]
    return Predictions(
        Rows.concatenate(shared),
        **{name: np.concatenate([getattr(p, name) for p in parts]) for name in _arrays(parts[0])},
        count=sum(part.count for part in parts),
        has_extremes=all(part.has_extremes for part in parts),
    )


def _without_rounding(rows: Predictions) -> Predictions:
    """The axes would magnify the rounding of an exact fit into a pattern."""
    if np.abs(rows.residual).max() > 1e-13 * np.abs(rows.fitted).max():
        return rows
    return replace(rows, residual=np.zeros(len(rows.residual)))


def _root_weights(rows: Predictions) -> Floats:
    return np.sqrt(rows.weights / float(rows.weights[rows.is_random].mean()))


def _worst(rows: Predictions, weighed: Floats) -> tuple[Indices, dict[str, Indices]]:
    """The largest misses; and the rows at the edge of some chart, if they are not among those."""
    count = min(_LISTED, max(rows.count // 10, 1))
    is_missed = rows.residual != 0

    def first(misses: Floats, most: int) -> Indices:
        return largest(np.where(is_missed, np.abs(misses), np.nan), min(most, count))

    known = worst = first(rows.miss, count)
    besides = {}
    other_measures = {
        "ratio": rows.residual,
        "weight": weighed,
        "held_out": rows.actual - rows.unseen,
    }
    for why, misses in other_measures.items():
        besides[why] = np.setdiff1d(first(misses, min(_LISTED_BESIDES, count // 3 + 1)), known)
        known = np.append(known, besides[why])
    return worst, besides


def _labelled(rows: Predictions, labels: Collection[str]) -> Indices:
    numbers = [int(label.rpartition(" ")[2]) for label in labels]
    places = np.flatnonzero(np.isin(rows.row, numbers))
    return places[[label in labels for label in rows.labels_at(places)]]


def _stands_for(rows: Predictions) -> Floats:
    """How many of all the rows each one stands for. The tails are known in full, and the random
    rows share out the middle."""
    is_in_tail = np.zeros(len(rows.actual), bool)
    if rows.has_extremes:
        weighed = rows.residual * np.sqrt(rows.weights)
        is_in_tail[farthest([weighed, -weighed], KEPT)] = True
    is_in_middle = rows.is_random & ~is_in_tail
    each = (rows.count - is_in_tail.sum()) / max(is_in_middle.sum(), 1)
    return np.asarray(is_in_tail + each * is_in_middle, np.float64)


def _normal_quantiles(values: Floats, stands_for: Floats, wanted: Indices) -> Floats:
    """What a normal curve with the mean and deviation of all the rows has at these rows' ranks."""
    order, total = np.argsort(values, kind="stable"), stands_for.sum()
    rank = np.empty(len(values))
    rank[order] = stands_for[order].cumsum() - stands_for[order] / 2
    shares = rank[wanted].clip(0.5, total - 0.5) / total
    mean = np.average(values, weights=stands_for)
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=stands_for))
    return np.asarray(mean + deviation * np.array([*map(NormalDist().inv_cdf, shares)]))
