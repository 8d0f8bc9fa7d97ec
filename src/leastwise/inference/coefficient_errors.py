"""The chosen kind of errors, in whitened coordinates, and Wald's test under them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.errors import InputError
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property

ABSENT = (
    "These errors need every row, and an update has only the new ones. "
    "Fit again on all the rows to get them."
)


@dataclass(frozen=True)
class CoefficientErrors:
    """A fit's errors are classical, or `robust`, or else absent."""

    fit: Uncertainty
    target: int = 0
    cov: Cov = field(default_factory=Cov)
    robust: RobustCovariance | None = None

    @property
    def is_absent(self) -> bool:
        return not self.cov.is_classical and self.robust is None

    def require_present(self) -> "CoefficientErrors":
        if self.is_absent:
            raise InputError(ABSENT)
        return self

    @property
    def description(self) -> str:
        return f"Errors are {self.cov.title(self.robust.clusters if self.robust else ())}."

    @property
    def df(self) -> int:
        df = self.fit.df_residual
        return self.robust.degrees_of_freedom(df) if self.robust else df

    @cached_property
    def signs(self) -> Floats:
        return self.robust.signs if self.robust else np.ones(self.fit.whitener.shape[1])

    def roots(self, directions: Floats) -> Floats:
        """For whitened directions of length 1, R whose `R * signs @ R.T` is their covariance."""
        if self.is_absent or not self.fit.df_residual:
            return np.full((len(directions), len(self.signs)), np.nan)
        if self.robust:
            return self.robust.roots(directions)
        return np.asarray(directions * self.fit.residual_sd[self.target])

    def wald(self, directions: Floats, values: Floats) -> float:
        """The statistic for the hypothesis that these orthonormal directions, whose estimates are
        `values`, are all zero. It is NaN if the errors do not cover them all."""
        roots = self.roots(directions)
        if not len(values):
            return 0.0
        measured = int(np.count_nonzero(roots.any(axis=0)))
        if len(values) > min(self.rank, measured) or not np.isfinite(roots).all():
            return math.nan
        triangle: Any
        if np.count_nonzero(self.signs < 0):
            axes, triangle = np.linalg.qr(roots.T)
            core = axes.T * self.signs @ axes
        else:
            triangle, core = np.linalg.qr(roots.T, mode="r"), None
        if not triangle.diagonal().all() or (core is not None and np.linalg.eigvalsh(core)[0] <= 0):
            return math.nan
        z = np.linalg.solve(triangle.T, values)
        return float(z @ (z if core is None else np.linalg.solve(core, z)))

    @property
    def rank(self) -> int:
        """The most restrictions that can be tested at once."""
        return self.df if self.robust and self.robust.clusters else len(self.signs)
