"""One pass, which keeps the rows that may yet cross the line and sums the others.

Portnoy and Koenker (1997) keep a band about the line. Here the band has soft sides: a row at twice
its width is kept with a chance of a quarter, and then costs four times as much to cross (priority
sampling: Duffield, Lund and Thorup 2007). So even a band that proves too narrow gives an unbiased
loss, and a much better line for the next pass.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.hashing import Words, unit_interval
from leastwise.kernels.jit import across, optional_kernel
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.matrices.columns import row_blocks
from leastwise.solvers.robust.quantile.coordinates import Coordinates
from leastwise.solvers.robust.quantile.hinges import Hinges, LinearLoss, PinballRows, jitter_of
from leastwise.solvers.robust.quantile.line import ExactLine

PROBES = 6
# Each pool has its own band, or else rows on the line would crowd out all the others.
_APART, _NEAR, _TIED = _POOLS = range(3)
_RANKED_KEYS = 400  # about so many within the band are enough to find its width
_BLOCK_ROWS, _BLOCK_VALUES = 1 << 14, 1 << 19


@dataclass(frozen=True)
class Sieve:
    """What a pass keeps. With no line, it is a sample that favours rows of high leverage."""

    coordinates: Coordinates
    line: ExactLine | None
    probes: Floats
    """(PROBES, p + 1): random changes of the line, in the proportions of its likely error."""
    near: float
    """A smaller residual is worked out exactly."""
    capacity: int
    """The rows to keep in each pool."""
    least_chances: tuple[float, float]
    """Of being kept however far from the line: for a unit of a row's weight, and of its slope."""
    salt: np.uint64
    n_jobs: int | None

    def __call__(self, rows: Hinges | PinballRows) -> Nearby:
        n, p = len(rows), len(self.coordinates.origins)
        limits, stride = np.full(len(_POOLS), np.inf), max(1, self.capacity // _RANKED_KEYS)
        if n > self.capacity:
            runs = _blocks(slice(0, n), p, stride)
            ranks = [self._rank(rows[run]) for run in runs]
            keys, pools = (np.concatenate([rank[i] for rank in ranks]) for i in (0, 1))
            limits = _limits(keys, pools, self.capacity // stride)

        def sift(share: slice) -> tuple[list[_Ranked], LinearLoss]:
            parts, linear = [], LinearLoss(np.zeros(p + 1))
            for run in _blocks(share, p):
                hinges = rows[run]
                kept, others = self.split(_Ranked(hinges, *self._rank(hinges)), limits)
                parts.append(kept)
                linear += others
            return parts, linear

        shares = in_parallel(sift, split_rows(n, n * (p + 10) * 2e-10, self.n_jobs))
        kept = _Ranked.concatenate([part for parts, _ in shares for part in parts])
        return Nearby(self, [kept], limits, reduce(operator.add, (each for _, each in shares)))

    def split(self, ranked: _Ranked, limits: Floats) -> tuple[_Ranked, LinearLoss]:
        """The rows whose keys are below their pool's limit, and the loss of the others."""
        keys, pools = ranked.keys, ranked.pools
        kept = np.flatnonzero(keys < (limits[pools] if pools.any() else limits[_APART]))
        if not self.line:
            return ranked[kept], LinearLoss(np.zeros(self.probes.shape[1]))
        slopes = ranked.slopes.copy()
        slopes[kept] = 0
        gradient = np.append(slopes @ self.coordinates.shifted(ranked.rows.X), slopes.sum())
        return ranked[kept], LinearLoss(gradient, float(np.abs(slopes).sum()))

    def _rank(self, rows: Hinges) -> tuple[Floats, Array, Floats]:
        """Their keys, pools and slopes."""
        n, p = rows.X.shape
        keys, pools, slopes = np.empty(n), np.zeros(n, np.int8), np.empty(n)
        lines = np.vstack([self.probes, self.line.coef.hi]) if self.line else self.probes
        images = np.ascontiguousarray(lines[:, :p] @ self.coordinates.shifted(rows.X).T)
        residuals = rows.y - lines[-1, p] - images[-1] if self.line else np.ones(n)
        if self.line and len(near := np.flatnonzero(np.abs(residuals) <= self.near)):
            residuals[near], is_tied = signed_distances(self.line, rows[near], self.coordinates)
            pools[near] = np.where(is_tied, _TIED, _NEAR)
        _find_keys(
            residuals, images, self.probes[:, p].copy(), rows.above, rows.below, rows.ids,
            self.salt, *self.least_chances, keys, slopes,
        )  # fmt: skip
        return keys, pools, slopes


def signed_distances(
    line: ExactLine, rows: Hinges, coordinates: Coordinates
) -> tuple[Floats, Array]:
    """Each row's exact residual, or its tie residual if it is on the line; and which are."""
    residuals, is_tied = np.empty(len(rows)), np.empty(len(rows), bool)
    for run in row_blocks(*rows.X.shape):
        terms = coordinates.terms(rows.X[run])
        exact = line.residuals(terms, rows.y[run])
        is_tied[run] = exact == 0
        residuals[run] = np.where(exact, exact, line.tie_residuals(terms, jitter_of(rows.ids[run])))
    return residuals, is_tied


def _blocks(share: slice, p: int, stride: int = 1) -> list[slice]:
    """Runs that stay in the cache. There is one even of no rows."""
    size = stride * min(_BLOCK_ROWS, max(256, _BLOCK_VALUES // (p + 1)))
    starts = range(share.start, max(share.stop, share.start + 1), size)
    return [slice(start, min(start + size, share.stop), stride) for start in starts]


@optional_kernel(lambda residuals, *_: 5e-8 * len(residuals))
def _find_keys(
    residuals: Floats, images: Floats, offsets: Floats, above: Floats, below: Floats, ids: Words,
    salt: np.uint64, by_weight: float, by_slope: float, keys: Floats, slopes: Floats,
) -> None:  # fmt: skip
    """A row's key is its residual, over its likely error from the probes' `images`, times the root
    of a random draw for a unit of its weight. One that a least chance keeps is negated."""
    m = len(residuals)
    for i in across(0, m):
        keys[i] = 0.0
    for probe in range(len(offsets)):
        offset = offsets[probe]
        for i in across(0, m):
            keys[i] += (images[probe, i] + offset) * (images[probe, i] + offset)
    for i in across(0, m):
        slopes[i] = above[i] * (residuals[i] > 0) - below[i] * (residuals[i] <= 0)
        draw, weight = 1 - unit_interval(ids[i], salt), above[i] + below[i]
        sign = 1.0 - 2.0 * (draw <= by_weight * weight + by_slope * np.abs(slopes[i]))
        keys[i] = sign * np.abs(residuals[i]) * np.sqrt(draw / (weight * (keys[i] + 1e-150)))


def _limits(keys: Floats, pools: Array, count: int) -> Floats:
    """For each pool, the key that so many positive ones are below."""
    limits = np.full(len(_POOLS), np.inf)
    for pool in _POOLS:
        if len(own := keys[(pools == pool) & (keys > 0)]) > count:
            limits[pool] = np.partition(own, count)[count]
    return limits


@dataclass(frozen=True)
class _Ranked:
    rows: Hinges
    keys: Floats
    pools: Array
    slopes: Floats
    """The rate at which each row's cost falls as the line rises."""

    @classmethod
    def concatenate(cls, parts: list[_Ranked]) -> _Ranked:
        arrays = ([getattr(part, name) for part in parts] for name in ("keys", "pools", "slopes"))
        return cls(Hinges.concatenate([part.rows for part in parts]), *map(np.concatenate, arrays))

    def __getitem__(self, rows: Indices) -> _Ranked:
        return _Ranked(self.rows[rows], self.keys[rows], self.pools[rows], self.slopes[rows])


@dataclass
class Nearby:
    """The rows that a `Sieve` kept, and the linear loss of the others. They add up."""

    sieve: Sieve
    parts: list[_Ranked]
    limits: Floats
    linear: LinearLoss

    def __add__(self, other: Nearby) -> Nearby:
        limits = np.minimum(self.limits, other.limits)
        both = Nearby(self.sieve, self.parts + other.parts, limits, self.linear + other.linear)
        if sum(len(part.keys) for part in both.parts[1:]) > self.sieve.capacity:
            both._trim()
        return both

    def _trim(self) -> None:
        ranked = _Ranked.concatenate(self.parts)
        limits = _limits(ranked.keys, ranked.pools, self.sieve.capacity)
        self.limits = np.minimum(self.limits, limits)
        kept, others = self.sieve.split(ranked, self.limits)
        self.parts, self.linear = [kept], self.linear + others

    def weighted(self) -> tuple[Hinges, Hinges]:
        """Hinges whose cost, with the linear loss, estimates that of all the rows. And those among
        them that are on the line and were kept by chance, so that they must keep their side."""
        if len(self.parts) > 1:
            self._trim()
        part, sieve = self.parts[0], self.sieve
        rows, kinks = part.rows, part.rows.above + part.rows.below
        draws, (by_weight, by_slope) = 1 - unit_interval(rows.ids, sieve.salt), sieve.least_chances
        with np.errstate(divide="ignore", over="ignore"):
            by_band = draws * np.square(self.limits[part.pools] / part.keys)
        chances = np.maximum(by_band, by_weight * kinks + by_slope * np.abs(part.slopes)).clip(0, 1)
        if sieve.line:
            extra, is_above = kinks * (1 / chances - 1), part.slopes > 0
            above, below = rows.above + extra * ~is_above, rows.below + extra * is_above
        else:
            above, below = rows.above / chances, rows.below / chances
        by_chance = rows[np.flatnonzero((chances < 1) & (part.pools == _TIED))]
        return replace(rows, above=above, below=below), by_chance

    @property
    def is_complete(self) -> bool:
        return bool(np.isinf(self.limits).all())
