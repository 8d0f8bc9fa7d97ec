"""The meat where each row's noise is its own: Σ score·scoreᵀ (White 1980)."""

from typing import Self

import numpy as np

from leastwise.inference.covariance.scores import Multipliers, Observed, Scorer, needs_kernel
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.moments.summarize import summarize


class OuterProducts:
    """The sum is whitened last. That is quick, but squares the columns' condition number, so it
    suits well-conditioned ones."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._products = scorer, np.zeros((len(scorer.whitener),) * 2)

    def add(self, rows: Observed, multipliers: Multipliers) -> float:
        if needs_kernel(rows, multipliers):
            from leastwise.inference.covariance.score_kernel import outer_products

            products, squares = outer_products(rows, self._scorer, multipliers)
            self._products += products
            return squares
        assert not isinstance(multipliers, float)
        if not is_sparse(rows.X):
            scores = self._scorer.scores(rows.X, multipliers)
            self._products += scores.T @ scores
            return 0.0
        moments = summarize(rows.X, multipliers, multipliers * multipliers)
        mean = np.append((moments.exact_mean[:-1] - self._scorer.origin).hi, 1.0)
        self._products += moments.weight * np.outer(mean, mean)
        self._products[:-1, :-1] += moments.scatter[:-1, :-1]
        return 0.0

    def __iadd__(self, other: Self) -> Self:
        self._products += other._products
        return self

    def meat(self) -> Floats:
        return self._scorer.whitener.T @ self._products @ self._scorer.whitener


class WhitenedProducts:
    """The same sum over whitened rows, whose leverage h is then at hand. Each square is divided by
    (1 − h)^power. Rows whose h is past `highest` are left out, and kept for the caller."""

    def __init__(self, scorer: Scorer, power: int = 0, highest: float = np.inf) -> None:
        self._scorer, self._power, self._highest = scorer, power, highest
        self._products = np.zeros((scorer.whitener.shape[1],) * 2)
        self.high: list[Observed] = []

    def add(self, rows: Observed, multipliers: Floats) -> None:
        for run, whitened in self._scorer.whitened(rows.X):
            leverage, factors = leverage_of(rows[run], whitened), multipliers[run]
            if np.count_nonzero(is_high := leverage > self._highest):
                self.high.append(rows[run.start + np.flatnonzero(is_high)])
                factors, leverage = factors * ~is_high, leverage * ~is_high
            if self._power:
                factors = factors / (1 - leverage) ** (self._power / 2)
            np.multiply(whitened.T, factors, out=whitened.T)
            self._products += whitened.T @ whitened

    def __iadd__(self, other: Self) -> Self:
        self._products += other._products
        self.high += other.high
        return self

    def meat(self) -> Floats:
        return self._products


def leverage_of(rows: Observed, whitened: Floats) -> Floats:
    leverage: Floats = np.einsum("nr,nr->n", whitened, whitened)
    if rows.weights is not None:
        leverage *= rows.weights
    return leverage if rows.absorbed_leverage is None else leverage + rows.absorbed_leverage
