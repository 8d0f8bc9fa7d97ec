"""The derivatives of each robust loss, as functions of a residual divided by the fit's scale."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.solvers.method import Method


class Derivatives(Protocol):
    estimates_scale: ClassVar[bool]
    """Whether the scale is fitted too, so that the mean square of the slopes is 1."""

    def slopes(self, z: Floats) -> Floats: ...

    def curvatures(self, z: Floats) -> Floats:
        """Never negative. Where the slope jumps, they are smoothed."""
        ...


@dataclass(frozen=True)
class HuberLoss:
    epsilon: float

    estimates_scale: ClassVar[bool] = True

    def slopes(self, z: Floats) -> Floats:
        return z.clip(-self.epsilon, self.epsilon)

    def curvatures(self, z: Floats) -> Floats:
        return (np.abs(z) <= self.epsilon).astype(np.float64)


@dataclass(frozen=True)
class QuantileLoss:
    """The scale is the bandwidth of Powell's kernel."""

    quantile: float

    estimates_scale: ClassVar[bool] = False

    def slopes(self, z: Floats) -> Floats:
        return np.where(z < 0, self.quantile - 1, self.quantile)

    def curvatures(self, z: Floats) -> Floats:
        return (np.abs(z) <= 1) / 2


def derivatives_of(method: Method) -> Derivatives:
    return HuberLoss(method.epsilon) if method.loss == "huber" else QuantileLoss(method.quantile)
