"""Ridge regression on many subsets of a few standardised terms, in plain double precision.

It serves to compare equations. The one that is chosen is fitted again, exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.kernels.arrays import Floats, Indices

LEAST_PENALTY = 1e-9  # of the rows' weight: it keeps redundant terms solvable
_CACHED_ROWS = 400


@dataclass(frozen=True)
class Normal:
    """The normal equations. The first term is the constant, which has no penalty."""

    gram: Floats
    right: Floats
    squares: float  # of the target

    @classmethod
    def of(cls, X: Floats, y: Floats, weights: Floats, gram: Floats | None = None) -> "Normal":
        """`X` has a row for each term."""
        if gram is None:
            rooted = X * np.sqrt(weights)
            gram = rooted @ rooted.T
        return cls(gram, X @ (weights * y), float(weights @ y**2))

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0])

    @property
    def total(self) -> float:
        """The squared error of the mean."""
        return self.squares - float(self.right[0]) ** 2 / self.weight

    def bordered(self, across: Floats, within: Floats, right: Floats) -> "Normal":
        """With more terms."""
        gram = np.block([[self.gram, across], [across.T, within]])
        return Normal(gram, np.append(self.right, right), self.squares)

    def penalised(self, alpha: float | Floats) -> Floats:
        matrix = self.gram.copy()
        matrix.flat[:: len(matrix) + 1] += np.maximum(alpha, LEAST_PENALTY * self.weight)
        matrix[0, 0] = self.weight
        return matrix

    def only(self, terms: Indices | slice) -> "Normal":
        return Normal(self.gram[terms][:, terms], self.right[terms], self.squares)

    def solve(self, alpha: float) -> Floats:
        return np.linalg.solve(self.penalised(alpha), self.right).astype(np.float64)

    def nested(self, alpha: float, first: int) -> Floats:
        """A column of coefficients for the `first` terms, and one for each longer run of them."""
        matrix = self.penalised(alpha)
        known = np.linalg.solve(
            matrix[:first, :first], np.c_[self.right[:first], matrix[:first, first:]]
        )
        start, across = known[:, :1], known[:, 1:]
        inverse = np.linalg.inv(
            np.linalg.cholesky(matrix[first:, first:] - matrix[first:, :first] @ across)
        )
        steps = inverse.T * (inverse @ (self.right[first:] - matrix[first:, :first] @ start[:, 0]))
        later = np.c_[np.zeros(len(steps)), steps.cumsum(axis=1)]
        return np.vstack([start - across @ later, later])

    def best_alpha(self, X: Floats, y: Floats, weights: Floats) -> float:
        """The one with the least leave-one-out error. The terms must be centred."""
        values, vectors = np.linalg.eigh(self.gram[1:, 1:])
        alphas = self.weight * np.geomspace(100, LEAST_PENALTY, 34)
        rotated, inverses = X[1:].T @ vectors, 1 / (np.maximum(values, 0)[:, None] + alphas)
        fitted, errors = (self.right[1:] @ vectors)[:, None] * inverses, np.zeros(len(alphas))
        for start in range(0, len(y), _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            leverages = weights[rows, None] * (rotated[rows] ** 2 @ inverses + 1 / self.weight)
            residuals = (y[rows] - self.right[0] / self.weight)[:, None] - rotated[rows] @ fitted
            errors += weights[rows] @ (residuals / np.maximum(1 - leverages, 1e-12)) ** 2
        return float(alphas[errors.argmin()])


class Elimination:
    """Backward elimination of groups of terms, by downdating the inverse."""

    def __init__(self, normal: Normal, alpha: float, groups: Sequence[Indices], rows: int) -> None:
        self._inverse = np.linalg.inv(normal.penalised(alpha))
        self.coef = self._inverse @ normal.right
        self._alpha = alpha
        self._groups, self.left = groups, set(range(len(groups)))
        self._freedom = 1 - max(alpha, LEAST_PENALTY * normal.weight) * self._inverse.diagonal()
        error = float(normal.squares - self.coef @ (2 * normal.right - normal.gram @ self.coef))
        self._noise = max(error, 1e-10 * normal.total, 1e-300) / max(rows - self._freedom.sum(), 1)
        self._prices = [max(self._freedom[terms].sum(), 1.0) * self._noise for terms in groups]

    def worth(self, group: int) -> float:
        """What dropping a group costs, in variances of the noise for each degree of freedom."""
        terms = self._groups[group]
        columns, own = self._inverse[:, terms], self.coef[terms]
        multipliers = (
            own / columns[terms[0]] if len(terms) == 1 else np.linalg.solve(columns[terms], own)
        )
        change = (columns @ multipliers)[1:]
        # A copy of another term only shares its penalty, and that is worth nothing.
        shared = self._alpha * change @ (change - 2 * self.coef[1:])
        loss = own @ multipliers - max(shared, 0.0)
        return float(loss / self._prices[group])

    def cost(self, group: int) -> float:
        """The rise in the penalised error. Unlike `worth`, it ranks more terms than rows."""
        terms = self._groups[group]
        own = self.coef[terms]
        return float(own @ np.linalg.solve(self._inverse[np.ix_(terms, terms)], own)) / len(terms)

    def drop(self, group: int) -> None:
        terms = self._groups[group]
        columns = self._inverse[:, terms]
        update = columns @ np.linalg.inv(columns[terms])
        self.coef = self.coef - update @ self.coef[terms]
        self.coef[terms] = 0.0
        self._inverse -= update @ columns.T
        self.left.remove(group)

    def sweep(self, optional: set[int], least: float) -> None:
        """Drop the optional groups that are worth less than this, from the weakest."""
        if least == -np.inf:
            return
        for worth, group in sorted((self.worth(group), group) for group in self.left & optional):
            if worth < least and self.worth(group) < least:
                self.drop(group)
