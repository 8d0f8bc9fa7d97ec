"""How the size of an error depends on its row.

The logarithm of the size is a sum of curves and of effects of levels, as in Harvey's multiplicative
heteroscedasticity (1976). It is fitted to the absolute errors, as a gamma model with a log link.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leastwise.inference.distributions import f_tail
from leastwise.kernels.arrays import Floats, Indices

_CHANCE = 0.03  # of taking in a covariate that has no bearing
_MOST_COVARIATES, _MOST_LEVELS = 8, 12
_ROWS_A_PARAMETER = 15
_LARGEST_RATIO = 5.0  # an error counts as at most this many times its expected size
_PENALTY = 2.0  # in rows: a prior deviation of about 0.5 for each effect
_STEPS = 12
_KNOT_ROWS = 2000
_ROUNDING = 1e-9  # of a number's size: a smaller range is none


class Coded(NamedTuple):
    """A category: each row's place among the `levels`, which may repeat."""

    codes: Indices
    levels: Sequence[str]


@dataclass(frozen=True)
class Covariates:
    """What is known of some rows before their targets are. A number may have gaps."""

    numbers: Mapping[str, Floats]
    categories: Mapping[str, Coded]
    leverage: Floats  # the variance of each prediction, as a share of an average row's noise
    likely: Sequence[str] = ()  # the few that are suspected in advance
    timed: Sequence[str] = ()  # the numbers that tell one period from another

    def without(self, names: Sequence[str]) -> "Covariates":
        numbers = {name: x for name, x in self.numbers.items() if name not in names}
        return replace(self, numbers=numbers, likely=[n for n in self.likely if n in numbers])


@dataclass(frozen=True)
class Curve:
    """Straight between its knots, of which it has two or more."""

    knots: tuple[float, ...]
    values: tuple[float, ...]

    def within(self, x: Floats) -> Floats:
        """Level past the ends. A gap has the average value, which is 0."""
        return np.nan_to_num(np.interp(x, self.knots, self.values))

    def beyond(self, x: Floats) -> Floats:
        """What the end segments would add past the ends."""
        slopes = np.diff(self.values) / np.diff(self.knots)
        below, above = np.fmin(x - self.knots[0], 0), np.fmax(x - self.knots[-1], 0)
        return np.asarray(slopes[0] * below + slopes[-1] * above)


@dataclass(frozen=True)
class Scale:
    """The typical size of an error is `unit` times the exponential of a row's effects."""

    unit: float
    curves: dict[str, Curve] = field(default_factory=dict)
    levels: dict[str, dict[str, float]] = field(default_factory=dict)

    def of(self, covariates: Covariates) -> Floats | float:
        """Past the rows that it learned, it may grow along its tangent, but never shrinks."""
        effect = sum(curve.within(covariates.numbers[n]) for n, curve in self.curves.items())
        growth = sum(curve.beyond(covariates.numbers[n]) for n, curve in self.curves.items())
        for name, effects in self.levels.items():
            codes, levels = covariates.categories[name]
            effect = effect + np.array([effects.get(level, 0.0) for level in levels])[codes]
        return np.asarray(self.unit * np.exp(effect) * (1 + np.maximum(growth, 0)))


def learn_scale(errors: Floats, covariates: Covariates) -> tuple[Scale, Floats]:
    """The scale, and each error as a multiple of one that was learned without that error."""
    if not (unit := capped_mean(np.abs(errors))):
        return Scale(1.0), errors
    sizes, count = np.abs(errors) / unit, len(errors)
    bases: dict[str, _Basis] = {}
    for name, chance in bearing(errors, covariates)[:_MOST_COVARIATES]:
        if not chance < _CHANCE:
            break
        basis = _basis(name, covariates, count)
        width = sum(len(each.columns) - 1 for each in (*bases.values(), basis))
        if width * _ROWS_A_PARAMETER <= count:
            bases[name] = basis
    if not bases:
        return Scale(unit), errors / unit

    X = np.vstack([np.ones(count), *(basis.columns for basis in bases.values())])
    penalty, coef = np.append(0, np.full(len(X) - 1, _PENALTY)), np.zeros(len(X))
    inverse = np.linalg.inv(X @ X.T + np.diag(penalty))
    for _ in range(_STEPS):  # Fisher scoring, whose weights are constant for this model
        score = np.minimum(sizes * np.exp(-coef @ X), _LARGEST_RATIO) - 1
        coef += inverse @ (X @ score - penalty * coef)

    scale, start = Scale(unit * float(np.exp(coef[0]))), 1
    for name, (columns, means, knots, levels) in bases.items():
        effects, start = coef[start : start + len(columns)], start + len(columns)
        if knots:
            scale.curves[name] = Curve(knots, tuple((effects - effects @ means).tolist()))
        else:
            scale.levels[name] = dict(zip(levels, effects.tolist(), strict=True))
    leverage = np.einsum("pn,pn->n", inverse @ X, X)
    return scale, errors / scale.of(covariates) * np.exp(score * leverage / (1 - leverage))


def bearing(errors: Floats, covariates: Covariates) -> list[tuple[str, float]]:
    """The covariates that go with the errors' size, clearest first, each with the chance of luck.

    That chance allows for the number that were tried.
    """
    sizes = np.abs(errors)
    sizes = np.minimum(sizes / (capped_mean(sizes) or 1), _LARGEST_RATIO)
    sizes -= sizes.mean()
    if not (total := float(sizes @ sizes)):
        return []
    tries = len(covariates.numbers) + len(covariates.categories) - len(covariates.likely)
    found: dict[str, tuple[float, float]] = {}
    for name, explained, used in _explained(sizes, covariates):
        free = len(sizes) - 1 - used
        f = explained / used * free / max(total - explained, 1e-12 * total)
        if f > 1.5 and free > 0:
            chance = f_tail(f, used, free) * (2 if name in covariates.likely else 2 * tries)
            found[name] = min(found.get(name, (np.inf, 0)), (chance, -f))
    return [(name, found[name][0]) for name in sorted(found, key=found.__getitem__)]


def _explained(sizes: Floats, covariates: Covariates) -> Iterator[tuple[str, float, int]]:
    """The squares that a trend, a V or the levels of each covariate explain, and with how many
    parameters."""
    for name, x in covariates.numbers.items():
        if ends := _knots(x, 2):
            trend = (x.clip(ends[0], ends[1]) - ends[0]) / (ends[1] - ends[0])
            trend[np.isnan(trend)] = 0.5
            trend -= trend.mean()
            for form in (trend, (folded := np.abs(trend)) - folded.mean()):
                if (squares := float(form @ form)) > 1e-6:
                    yield name, float(form @ sizes) ** 2 / squares, 1
    for name, category in covariates.categories.items():
        codes, levels = _common(category)
        counts, sums = np.bincount(codes), np.bincount(codes, sizes)
        if levels and (used := int(np.count_nonzero(counts)) - 1):
            yield name, float(sums**2 @ (1 / np.maximum(counts, 1))), used


class _Basis(NamedTuple):
    """A column for each knot, less its mean, or for each level."""

    columns: Floats
    means: Floats
    knots: tuple[float, ...] = ()
    levels: Sequence[str] = ()


def _basis(name: str, covariates: Covariates, count: int) -> _Basis:
    if name in covariates.categories:
        codes, levels = _common(covariates.categories[name])
        return _Basis(1.0 * (codes == np.arange(len(levels))[:, None]), np.empty(0), (), levels)
    x = covariates.numbers[name]
    knots = _knots(x, 2 if count < 60 else 3 if count < 400 else 5 if count < 4000 else 7)
    hats = np.array([np.interp(x, knots, at) for at in np.eye(len(knots))])
    means = np.nanmean(hats, axis=1)
    return _Basis(np.nan_to_num(hats - means[:, None]), means, knots)


def _knots(x: Floats, most: int) -> tuple[float, ...]:
    """At quantiles, short of the outliers, and none crowding another. A constant has none."""
    x = np.sort(x[:: -(-len(x) // _KNOT_ROWS)])
    x = x[: np.searchsorted(x, np.inf)]
    if not len(x):
        return ()
    trimmed = len(x) // 100
    low, *inner, high = x[np.linspace(trimmed, len(x) - 1 - trimmed, most).astype(int)].tolist()
    knots, least_gap = [low], (high - low) / 50
    for knot in inner:
        if knots[-1] + least_gap < knot < high - least_gap:
            knots.append(knot)
    return (*knots, high) if high - low > _ROUNDING * max(abs(low), abs(high)) else ()


def _common(category: Coded) -> tuple[Indices, list[str]]:
    """The commonest levels that have enough rows, and codes in which all others come last."""
    counts: dict[str, int] = {}
    for level, count in zip(category.levels, np.bincount(category.codes).tolist(), strict=False):
        counts[level] = counts.get(level, 0) + count
    ranked = sorted(counts, key=lambda level: (-counts[level], level))[:_MOST_LEVELS]
    common = [level for level in ranked if counts[level] >= _ROWS_A_PARAMETER]
    places = {level: place for place, level in enumerate(common)}
    codes = np.array([places.get(level, len(common)) for level in category.levels], np.intp)
    return codes[category.codes], common


def capped_mean(sizes: Floats) -> float:
    """Their mean, with the largest twentieth drawn in unless the rest are all zero."""
    cap = np.partition(sizes, place := len(sizes) * 19 // 20)[place]
    return float(np.minimum(sizes, cap or np.inf).mean())
