"""The record of a run of descent, and the words for one that goes wrong."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from leastwise.kernels.arrays import Floats


class Line(NamedTuple):
    coef: Floats
    intercept: float


class DivergenceError(ValueError):
    """The steps overshot by more and more. `safe_rate` is a step size that would not."""

    def __init__(self, message: str, safe_rate: float = math.nan) -> None:  # pickle omits it
        super().__init__(message)
        self.safe_rate = safe_rate


Watcher = Callable[[int, float], object]
"""Called now and then with the number of steps or epochs so far, and the loss."""


@dataclass
class Descent:
    line: Line
    """Where the run has got to."""
    path: list[Line] | None = None
    """If it is kept: the start, and then the line after each step or epoch."""
    losses: list[float] = field(default_factory=list)
    """The objective after each step or epoch."""
    rows_evaluated: int = 0
    shortfall: str | None = None
    """A sentence, if the run ended short of the optimum."""

    @classmethod
    def starting(cls, line: Line, keep_path: bool) -> Self:
        return cls(line, [line] if keep_path else None)

    def record(self, line: Line, loss: float) -> None:
        self.line = line
        self.losses.append(loss)
        if self.path is not None:
            self.path.append(line)


def round_down(rate: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(rate)) - 1)
    return float(f"{rate // unit * unit:.2g}")


def how_far_short(value: float, least: float) -> str:
    gap = value / least - 1 if least else math.inf
    share = f", {100 * gap:.3g}% above" if gap < 9 else ", against"
    return f"the loss is {value:.6g}{share} the least possible, {least:.6g}"
