"""Trying changes to a model on a sample of rows, and scoring them on rows that they did not learn.

The terms that all variants share are eliminated once for each fold (Frisch and Waugh, 1933), so a
variant costs only a solve for its own few terms.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.solvers.standardise import Standard

FOLDS = 5
MOST_TERMS = 1000
BENT_FEATURES = 3  # the most for which curves are tried

_FEWEST_ROWS = 15
_LEAST_ALPHA = 1e-11  # times the weight: it only settles redundant terms
_ALPHAS = np.logspace(-5, 2, 22)  # times the weight
_LEAST_GAIN, _LARGE_GAIN = 0.02, 0.1  # of the RMSE
_STANDARD_ERRORS = 2.0

_Split = tuple[list[int], Indices]  # the folds to learn, and the rows to score


class Variant(NamedTuple):
    """A model of some of a trial's columns."""

    columns: frozenset[int]
    is_log: bool = False  # whether it is fitted to the logarithm of the target
    tuned: bool = False  # whether the folds choose its ridge penalty


class Outcome(NamedTuple):
    """RMSEs in the target's units, without a change and with it."""

    before: float
    after: float

    def beside(self, present: float) -> "Outcome":
        """The same gain, from an error that was measured on more rows."""
        return Outcome(present, present * self.after / self.before)


@dataclass(frozen=True)
class Trial:
    """The folds decide whether a change helps. Held-out rows then measure it, and must agree."""

    X: Floats  # every column of every variant
    actual: Floats
    weights: Floats | None
    folds: Indices  # -1 for a row that is held out
    fit_intercept: bool
    ordered: bool = False  # whether a fold may learn only from the earlier ones
    alpha: float = 0.0  # the ridge penalty of a variant that is not tuned
    indicators: Mapping[int, int] = field(default_factory=dict)  # as `Standard.floored` takes
    least_deviation: float = 0.0
    categories: Sequence[Indices] = ()  # the indicators of each, for a level that a fold lacks

    def compare(self, present: Variant, changed: Sequence[Variant]) -> list[Outcome | None]:
        """The outcome of each change, or None unless it helps beyond noise."""
        weights = np.ones(len(self.X)) if self.weights is None else self.weights
        splits, variants = [*self._splits()], [present, *changed]
        if len(splits) < 2 or np.count_nonzero(self.folds >= 0) < _FEWEST_ROWS:
            return [None] * len(changed)
        with np.errstate(all="ignore"):
            by_split = [*self._errors(splits, variants, weights)]
            rows = np.concatenate([test for _, test in splits])
            weights, held = weights[rows], self.folds[rows] < 0

            def errors(variant: Variant, *parts: Floats) -> Floats:
                """In the target's units, with the alpha that the folds choose."""
                misses = np.hstack(parts)
                miss = misses[np.argmin(np.square(misses[:, ~held]) @ weights[~held])]
                miss = self.actual[rows] * -np.expm1(-miss) if variant.is_log else miss
                return np.asarray(miss * np.sqrt(weights))

            before, *afters = map(errors, variants, *by_split)
            measured = held if held.any() else ~held
            unit = np.sqrt(weights[measured].sum())
            return [
                Outcome(*(float(np.linalg.norm(e[measured]) / unit) for e in (before, after)))
                if _helps(before[~held], after[~held]) and _gain(before, after, measured) > 0
                else None
                for after in afters
            ]

    def _splits(self) -> Iterator[_Split]:
        """The earliest folds are too few to learn from alone."""
        folds = np.flatnonzero(np.bincount(self.folds + 1)[1:]).tolist()
        for fold in folds[FOLDS // 2 * self.ordered :]:
            if train := [f for f in folds if f < fold or (f > fold and not self.ordered)]:
                yield train, np.flatnonzero(self.folds == fold)
        if len(held := np.flatnonzero(self.folds < 0)):
            yield folds, held

    def _errors(
        self, splits: Sequence[_Split], variants: Sequence[Variant], weights: Floats
    ) -> Iterator[list[Floats]]:
        """For each split and variant, the errors as fitted: (alphas, test rows)."""
        logged = np.log(self.actual) if any(v.is_log for v in variants) else self.actual
        table = np.column_stack([self.X, self.actual, logged, np.ones(len(self.X))])
        centre = table[:, :-1].mean(axis=0) * self.fit_intercept
        table[:, :-1] -= centre
        products = {}
        for fold in range(-1, FOLDS):
            part = table[at := np.flatnonzero(self.folds == fold)] * np.sqrt(weights[at, None])
            products[fold] = part.T @ part
        alphas = np.array([max(self.alpha, _LEAST_ALPHA * weights.sum())])
        if any(variant.tuned for variant in variants):
            alphas = np.append(alphas, _ALPHAS * weights[self.folds >= 0].sum())
        for train, test in splits:
            learned = reduce(np.add, (products[fold] for fold in train))
            scatter, rows = self._standardised(learned, table[test, :-1], self.X[test])
            yield [*_misses(scatter, rows, variants, alphas)]

    def _standardised(self, products: Floats, rows: Floats, raw: Floats) -> tuple[Floats, Floats]:
        """The training rows' cross-products, and the test rows, both on the former's scales."""
        weight, squares = products[-1, -1], products.diagonal()[:-1]
        means = products[-1, :-1] / weight * self.fit_intercept
        scatter = products[:-1, :-1] - weight * np.outer(means, means)
        varies = (scatter.diagonal() > 1e-10 * squares) & np.isfinite(squares)
        scales = np.where(varies, np.sqrt(weight / scatter.diagonal()), 0.0)
        scales[-2:] = 1.0  # the targets keep their units
        scales = Standard(means, scales).floored(self.indicators, self.least_deviation).scales
        rows = (rows - means) * scales
        for levels in self.categories if self.fit_intercept else ():
            is_new = raw[:, levels[~varies[levels]]].any(axis=1)
            rows[np.ix_(is_new, levels)] = 0.0  # the average of the levels
        return np.nan_to_num(scatter * np.outer(scales, scales)), rows


def _misses(
    scatter: Floats, rows: Floats, variants: Sequence[Variant], alphas: Floats
) -> Iterator[Floats]:
    """The last two columns are the target and its logarithm. All alphas but the first are tuned."""
    shared = frozenset.intersection(*(variant.columns for variant in variants))
    fixed, others = sorted(shared), [j for j in range(len(scatter)) if j not in shared]
    cross = scatter[np.ix_(fixed, others)]
    coef = _ridges(scatter[np.ix_(fixed, fixed)], cross, alphas)
    left = rows[:, others] - rows[:, fixed] @ coef
    complement = scatter[np.ix_(others, others)] - cross.T @ coef
    for variant in variants:
        own, target = np.searchsorted(others, sorted(variant.columns - shared)), variant.is_log - 2
        at = slice(1, None) if variant.tuned else slice(1)
        block = complement[at][:, own]
        penalised = block[:, :, own] + alphas[at, None, None] * np.eye(len(own))
        slopes = np.linalg.solve(penalised, block[:, :, [target]])
        yield left[at, :, target] - (left[at][:, :, own] @ slopes)[:, :, 0]


def _ridges(scatter: Floats, cross: Floats, alphas: Floats) -> Floats:
    """The coefficients, as (alphas, columns, targets). Eigenvectors pay only for many alphas."""
    if len(alphas) == 1:
        return np.linalg.solve(scatter + alphas[0] * np.eye(len(scatter)), cross)[None]
    values, vectors = np.linalg.eigh(scatter)
    shrink = 1 / (np.maximum(values, 0.0) + alphas[:, None])
    return np.asarray(vectors @ (shrink[:, :, None] * (vectors.T @ cross)))


def _gain(before: Floats, after: Floats, among: Array | slice = slice(None)) -> float:
    return float(1 - np.linalg.norm(after[among]) / np.linalg.norm(before[among]))


def _helps(before: Floats, after: Floats) -> bool:
    """A paired test of the squared errors (Diebold and Mariano, 1995). A few huge errors blunt it,
    so a large gain may pass on the absolute errors instead."""

    def is_clear(saved: Floats) -> bool:
        return bool(saved.mean() * np.sqrt(len(saved) - 1) > _STANDARD_ERRORS * saved.std())

    gain = _gain(before, after)
    return (gain > _LEAST_GAIN and is_clear(before**2 - after**2)) or (
        gain > _LARGE_GAIN and is_clear(np.abs(before) - np.abs(after))
    )
