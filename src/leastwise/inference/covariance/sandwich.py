"""A robust covariance from a pass over the rows. The bread of least squares is the identity in
whitened coordinates, so the meat is all that there is to find.

The corrections for small samples are those of R's sandwich package and Stata.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from leastwise.errors import InputError, quoted
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.high_leverage import HIGH_LEVERAGE, high_scores
from leastwise.inference.covariance.independent import OuterProducts, WhitenedProducts
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.covariance.scores import (
    Observed,
    Read,
    Scorer,
    require_learned,
    residual_rounding,
    suits_kernel,
    total_of,
)
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.caching import cached_property
from leastwise.kernels.in_place import GrowsInPlace

_WELL_CONDITIONED = 1e3  # whitening may multiply the columns' rounding by this
_LEAST_VARIANCE = 1e-3  # of the classical: a row of high leverage leaves less in its direction


def sandwich(
    cov: Cov, fit: Uncertainty, read: Read, *, target: int = 0, nested: int = 0,
    multipliers: Callable[[Observed], Floats] | None = None, scorer: Scorer | None = None,
    n_jobs: int | None = None,
) -> RobustCovariance:  # fmt: skip
    """From the very rows that were fitted. `nested` parameters lie within the clusters, and so do
    not count against the rows.

    Another loss than squares gives its own `multipliers`, and a `scorer` if it changes the rows'
    columns. It takes the result `through` its bread.
    """
    scores = _Pass(fit, scorer or Scorer.of(fit, target), read, target, multipliers, n_jobs)
    n = fit.moments.count
    if cov.kind == "cluster":
        robust, factor = _clustered(cov, scores), (n - 1) / (fit.df_residual + nested or np.nan)
    else:
        robust = _newey_west(cov, scores) if cov.kind == "HAC" else _independent(cov, scores)
        factor = n / (fit.df_residual or np.nan) if cov.kind in ("HC1", "HAC") else 1.0
    return robust.through(np.sqrt(factor) * scores.unit)


@dataclass(frozen=True)
class _Pass:
    fit: Uncertainty
    scorer: Scorer
    read: Read
    target: int
    multipliers: Callable[[Observed], Floats] | None
    n_jobs: int | None

    @cached_property
    def error(self) -> float:
        """The norm of the weighted residuals."""
        return math.sqrt(self.fit.squared_error.hi[self.target])

    @cached_property
    def unit(self) -> float:
        """The size of a multiplier, which is divided out lest the scores' squares overflow."""
        typical = self.error * self.fit.moments.weight**0.5 / self.fit.moments.count
        return 1.0 if self.multipliers else float(typical) or 1.0

    def total(self, meat: Callable[..., Any], *settings: Any, has_kernel: bool = False) -> Any:
        """A meat that `has_kernel` can work out the residuals itself, and returns their squares."""
        shape = self.fit.moments.count, self.fit.moments.n_features
        by_kernel = has_kernel and not self.multipliers and suits_kernel(*shape)
        new = partial(
            _Scored,
            partial(meat, self.scorer, *settings),
            self.scorer,
            self.unit,
            self.multipliers,
            by_kernel,
        )
        found = self.read(partial(total_of, new, self.n_jobs, as_stored=by_kernel))
        squares = None if self.multipliers else found.squares
        require_learned("Robust errors", self.fit, found.count, squares, self.target)
        return found.meat

    def covariance(
        self, cov: Cov, meat: Floats, again: Callable[["_Pass"], Floats], left_out: int = 0
    ) -> RobustCovariance:
        """From the meat, and the way to sum it `again`. A robust loss's scores are of one size."""
        if self.multipliers:
            return RobustCovariance.of(cov, meat)

        def along(axes: Floats) -> Floats:
            scorer = replace(self.scorer, whitener=self.scorer.whitener @ axes)
            return again(replace(self, scorer=scorer))

        return RobustCovariance.refined(cov, meat, along, left_out)


class _Scored(GrowsInPlace):
    """Hands each row's score to a meat, and keeps what shows that the rows are the right ones."""

    def __init__(
        self, meat: Callable[[], Any], scorer: Scorer, unit: float,
        multipliers: Callable[[Observed], Floats] | None, by_kernel: bool,
    ) -> None:  # fmt: skip
        self.meat, self._scorer, self._unit, self._multipliers = meat(), scorer, unit, multipliers
        self.count, self.squares, self._by_kernel = 0, 0.0, by_kernel

    def add(self, rows: Observed) -> None:
        self.count += len(rows)
        if self._multipliers:
            self.meat.add(rows, self._multipliers(rows))
            return
        if self._by_kernel and not is_sparse(rows.X):
            self.squares += self.meat.add(rows, 1 / self._unit)
            return
        residuals = self._scorer.residuals(rows)
        weighted = residuals if rows.weights is None else residuals * rows.weights
        self.squares += float(np.einsum("n,n->", weighted, residuals))
        if math.isfinite(self.squares):
            self.meat.add(rows, np.divide(weighted, self._unit, out=weighted))

    def __iadd__(self, other: Self) -> Self:
        self.meat += other.meat
        self.count, self.squares = self.count + other.count, self.squares + other.squares
        return self


def is_well_conditioned(fit: Uncertainty) -> bool:
    """Whether there are columns, and they suit `OuterProducts`."""
    amplified = np.sqrt(fit.factor.diagonal) @ np.abs(fit.whitener[fit.factor.basis])
    return bool(fit.moments.n_features and amplified.max(initial=0) < _WELL_CONDITIONED)


def _independent(cov: Cov, scores: _Pass) -> RobustCovariance:
    fit, scorer, power = scores.fit, scores.scorer, cov.leverage_power
    if (
        not power
        and is_well_conditioned(fit)
        and residual_rounding(fit, scores.target) < 1e-7 * scores.error
    ):
        robust = RobustCovariance.of(cov, scores.total(OuterProducts, has_kernel=True).meat())
        classical = (scores.error / scores.unit) ** 2 / fit.moments.count
        least = np.vecdot(robust.root, robust.root).min(initial=np.inf)  # of the eigenvalues
        if scores.multipliers or least > _LEAST_VARIANCE * classical:
            return robust
    whitened = WhitenedProducts, power, np.inf if scores.multipliers else HIGH_LEVERAGE
    products = scores.total(*whitened)
    robust = scores.covariance(
        cov, products.meat(), lambda turned: turned.total(*whitened).meat(),
        sum(map(len, products.high)),
    )  # fmt: skip
    if not products.high:
        return robust
    # Each keeps its own line in the root, where it cannot swamp the others.
    high, lone_rows = high_scores(fit, scorer, products.high, power, scores.read)
    root = np.vstack([robust.root, high / scores.unit])
    return RobustCovariance(cov, root, np.ones(len(root)), lone_rows)


def _clustered(cov: Cov, scores: _Pass) -> RobustCovariance:
    from leastwise.inference.covariance.clustered import ClusterSums

    ways = scores.total(ClusterSums, cov, has_kernel=True).ways()
    clusters = tuple(count for count, _ in ways[: len(cov.keys)])
    if min(clusters) < 2:
        name = cov.keys[clusters.index(1)]
        raise InputError(f"Every row has the same {quoted(name)}, and one cluster gives no errors.")
    meats = [meat * count / (count - 1) for count, meat in ways]
    return RobustCovariance.of(cov, meats[0] + (meats[1] - meats[2] if meats[1:] else 0), clusters)


def _newey_west(cov: Cov, scores: _Pass) -> RobustCovariance:
    from leastwise.inference.covariance.newey_west import LaggedProducts, Periods

    if cov.lags >= (n := scores.fit.moments.count):
        raise InputError(f"Newey–West's {cov.lags:,} lags must be fewer than the {n:,} rows.")
    periods = None
    if cov.keys and cov.is_timed:
        periods = scores.read(partial(total_of, Periods, scores.n_jobs)).times()
    for trims in (True, False):
        lagged = LaggedProducts, cov.lags, cov.columns, periods, trims
        products = scores.total(*lagged)
        meat = products.meat()
        if not products.is_disordered:
            break
    return scores.covariance(cov, meat, lambda turned: turned.total(*lagged).meat())
