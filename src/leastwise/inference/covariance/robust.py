"""A covariance of the coefficients that was measured from the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.inference.covariance.choice import Cov
from leastwise.kernels.arrays import Floats
from leastwise.wording import listed

LONE_INFLUENCE = 1e-9  # of a term's whitened length: a lone row that moves it less is rounding
_FEW_CLUSTERS = 30
_SWAMPED = 1e-7  # of the largest variance: a smaller one has lost half its digits to it


@dataclass(frozen=True)
class RobustCovariance:
    """Of the whitened coefficients: those of `Uncertainty.whiten`'s coordinates."""

    cov: Cov
    root: Floats
    signs: Floats
    """It is `root.T @ diag(signs) @ root`. Only clustering two ways makes any sign negative."""
    lone_rows: Floats
    """The whitened rows that fix a direction all alone. Their residual is zero whatever their
    noise, so no error can be estimated for a term that they move."""
    clusters: tuple[int, ...] = ()

    @classmethod
    def of(cls, cov: Cov, matrix: Floats, clusters: tuple[int, ...] = ()) -> "RobustCovariance":
        return cls._along_axes(cov, *np.linalg.eigh(matrix), clusters)

    @classmethod
    def _along_axes(
        cls, cov: Cov, values: Floats, axes: Floats, clusters: tuple[int, ...] = ()
    ) -> "RobustCovariance":
        signs = np.ones(len(values))
        if len(values) and values[0] < (rounding := 1e-15 * max(values[-1], 0)):
            is_negative = (values <= -rounding) & (len(clusters) > 1)
            values = np.where(is_negative, -values, values * (values >= rounding))
            signs[is_negative] = -1
        root = (axes * np.sqrt(values)).T
        return cls(cov, root, signs, np.empty((0, len(root))), clusters)

    @classmethod
    def refined(
        cls, cov: Cov, matrix: Floats, along: Callable[[Floats], Floats], left_out: int = 0
    ) -> "RobustCovariance":
        """Where some rows have far less noise than others, the matrix is summed again `along` its
        own axes, so that each variance has its own digits. A row that is `left_out` of the sum may
        leave an axis empty."""
        values, axes = np.linalg.eigh(matrix)
        if left_out >= len(values) or not values[left_out] < _SWAMPED * max(values[-1], 0):
            return cls._along_axes(cov, values, axes)
        matrix = along(axes)
        sizes = np.sqrt(np.abs(matrix.diagonal()))
        sizes[sizes < 1e-14 * sizes.max()] = 0
        units = np.where(sizes, sizes, np.inf)
        return cls.of(cov, matrix / units / units[:, None]).through(sizes[:, None] * axes.T)

    def through(self, bread: Floats | float) -> "RobustCovariance":
        """The covariance of `coefficients @ bread`."""
        root = np.dot(self.root, bread)
        return RobustCovariance(self.cov, root, self.signs, self.lone_rows, self.clusters)

    def degrees_of_freedom(self, classical: int) -> int:
        return min(self.clusters) - 1 if self.clusters and classical else classical

    def roots(self, directions: Floats) -> Floats:
        """For each whitened direction of length 1, its row of the root. NaN if it has no error."""
        roots: Floats = directions @ self.root.T
        if len(self.lone_rows):
            roots[(np.abs(directions @ self.lone_rows.T) > LONE_INFLUENCE).any(axis=1)] = np.nan
        # A term that rests on one cluster has scores that sum to zero.
        if self.clusters and (unit := np.abs(self.root).max(initial=0)):
            roots[np.square(roots / unit) @ self.signs < 1e-14] = np.nan
        return roots

    @property
    def warnings(self) -> list[str]:
        pairs = zip(self.cov.keys, self.clusters, strict=False)
        few = [f"{name} has only {count}" for name, count in pairs if count < _FEW_CLUSTERS]
        if not few:
            return []
        return [
            f"Clustered errors are often too small with under {_FEW_CLUSTERS} clusters, "
            f"and {listed(few)}."
        ]
