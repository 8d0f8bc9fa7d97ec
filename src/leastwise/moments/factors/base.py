"""What every factor offers, and the rule of rank that they share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import inlined

WELL_CONDITIONED = 1e-3
"""Float64 loses three digits at most where the correlations have no eigenvalue below this."""
LEAST_NOISE = 5e-324
BEYOND_DOUBT = 1e6  # times a column's own noise


@inlined
def adds_something(pivot: Any, noise: Any, basis_noise: Any) -> Any:
    """The rank rule. A pivot is what a column has left unexplained. It holds that column's noise,
    and that of all the columns that were subtracted from it."""
    return (pivot > noise) & ((pivot >= BEYOND_DOUBT * noise) | (pivot > noise + basis_noise))


class Factor(ABC):
    """G = Rᵀ·R for the columns in `basis`. Those in `dependent` are combinations of them."""

    basis: Indices
    dependent: Indices
    diagonal: Floats
    """The diagonal of G, for the columns in `basis`."""
    noise: Floats
    """The rounding noise of every column that the basis leaves unfitted."""

    @abstractmethod
    def solve(self, rhs: DoubleDouble) -> DoubleDouble:
        """`rhs @ inverse(G)`. Its columns go with `basis`."""

    @abstractmethod
    def whiten(self, rows: DoubleDouble) -> Floats:
        """`rows @ inverse(R)`."""

    @abstractmethod
    def inverse_root(self) -> Floats:
        """The inverse of R: `root @ root.T` is the inverse of G."""

    @abstractmethod
    def root(self) -> Floats:
        """R, with columns for `basis` and then for `dependent`."""

    @abstractmethod
    def dependencies(self) -> DoubleDouble:
        """Each dependent column as a combination of the basis: (dependent, basis)."""

    def dependency_noise(self, dependencies: Floats, noise: Floats | None = None) -> Floats:
        """The rounding noise of all the columns in each dependency."""
        noise = self.noise if noise is None else noise
        of_basis: Floats = np.square(dependencies * np.sqrt(noise[self.basis])).sum(axis=1)
        return noise[self.dependent] + of_basis
