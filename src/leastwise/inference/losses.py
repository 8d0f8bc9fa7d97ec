"""The derivatives of each robust loss, as functions of a residual divided by the fit's scale."""

import math
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.solvers.method import Method

_KERNEL_DEVIATION = 0.6  # of a normal curve, about that of a box from −1 to 1
_FAR_TAIL = 8.0
_ON_LINE = 0.1  # by simulation, errors are too small at 1; at 0, a rare level may have no density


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
    """The curvature is the density at the line, by Powell's (1991) kernel, whose bandwidth is the
    scale. The fit puts a row on the line for each term, so those say little of that density."""

    quantile: float

    estimates_scale: ClassVar[bool] = False

    def slopes(self, z: Floats) -> Floats:
        return np.where(z == 0, 0.0, self.quantile - (z < 0))

    def curvatures(self, z: Floats) -> Floats:
        spread = np.minimum(np.abs(z) / _KERNEL_DEVIATION, _FAR_TAIL)
        density: Floats = np.exp(-spread * spread / 2) / (_KERNEL_DEVIATION * math.sqrt(math.tau))
        density *= np.where(z == 0, _ON_LINE, spread < _FAR_TAIL)
        return density


def derivatives_of(method: Method) -> Derivatives:
    return HuberLoss(method.epsilon) if method.loss == "huber" else QuantileLoss(method.quantile)
