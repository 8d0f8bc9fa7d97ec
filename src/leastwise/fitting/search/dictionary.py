"""Every function of one input that a new term can be, or be a product of."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.design.names import tidy
from leastwise.design.rows import Mask
from leastwise.fitting.search.inputs import CategoryInput, Input, NumberInput, roundest
from leastwise.fitting.tables.options import LEAST_DEVIATION
from leastwise.kernels.arrays import Array, Floats, Indices

Shape = Literal[
    "line", "log", "sqrt", "square", "above", "below", "from", "under", "equal", "level"
]

FEWEST_ROWS = 8  # on which a new term may rest
_KNOTS = 240  # in all, for inputs to share
_FEWEST_KNOTS, _MOST_KNOTS = 5, 24
_MOST_LEVELS = 24
_LATEST = 0.2  # of the rows
# The gain, in variances of the noise, that the best of a shape's many forms gets by chance.
_NULL_GAINS: dict[Shape, float] = {
    "line": 1, "log": 1, "sqrt": 1, "level": 1, "square": 2, "above": 3, "below": 3,
    "from": 5, "under": 5, "equal": 5,
}  # fmt: skip


class BasisFunction(NamedTuple):
    input: int
    shape: Shape
    at: float  # the centre, knot, value or level's code; for "log", what is added first


Candidate = tuple[int, int]
"""The positions of two basis functions that are multiplied. The second is `ALONE` for just one."""
ALONE = -1


def bounds_of(
    function: BasisFunction, number: NumberInput, is_bounded: bool
) -> tuple[float, float] | None:
    """To which it is clipped. It `is_bounded` in a product, and if the target is logged."""
    if function.shape in ("from", "under", "equal"):
        return None
    if function.shape in ("log", "sqrt"):
        return number.root_bounds
    is_clipped = is_bounded or function.shape == "square" or number.has_long_tail
    return number.fences if is_clipped else None


def knots_for(numbers: int) -> int:
    """How many knots each of so many numbers gets."""
    return min(max(_KNOTS // max(numbers, 1), _FEWEST_KNOTS), _MOST_KNOTS)


class Dictionary:
    """The basis functions, by input, with their standardised values in single precision."""

    def __init__(self, inputs: Sequence[Input], searched: int) -> None:
        self.inputs, self.functions = inputs, list[BasisFunction]()
        knots = knots_for(sum(isinstance(each, NumberInput) for each in inputs))
        for position, each in enumerate(inputs):
            shapes = (
                _curves(each, searched, knots)
                if isinstance(each, NumberInput)
                else _levels(each, searched)
            )
            self.functions += [BasisFunction(position, *shape) for shape in shapes]
        self.values = np.empty((len(self.functions), searched), np.float32)
        self._offsets = np.empty(len(self.functions), np.float32)
        for position, function in enumerate(self.functions):
            values = self._evaluate(function, slice(searched))
            mean = values.sum() / searched
            values = values - mean
            deviation = (values @ values / searched) ** 0.5 or 1.0
            self.values[position], self._offsets[position] = values / deviation, mean / deviation
        self.shapes = np.array([function.shape for function in self.functions], str)
        self.input_of = np.array([function.input for function in self.functions], np.intp)
        self.starts = np.flatnonzero(np.diff(self.input_of, prepend=-1))  # of each input's run
        self.ends = np.append(self.starts[1:], len(self.functions))
        self._null_gains = np.array(
            [_NULL_GAINS[function.shape] for function in self.functions], np.float32
        )
        self._is_indicator = np.isin(self.shapes, ["from", "under", "equal", "level"])
        self._correlations, self.novelty = self._against_lines()
        self._squares, self._spreads = self.values**2, dict[int, NDArray[np.float32]]()

    def apart(self) -> "Dictionary":
        """A view for another thread, so that neither's rounding depends on the other's pace."""
        view = copy(self)
        view._spreads = {}
        return view

    def _evaluate(self, function: BasisFunction, rows: slice, is_bounded: bool = True) -> Array:
        source, (_, shape, at) = self.inputs[function.input], function
        if isinstance(source, CategoryInput):
            x: Array = source.codes[rows]
        elif bounds := bounds_of(function, source, is_bounded):
            x = (
                source.clipped[rows]
                if bounds == source.fences
                else source.values[rows].clip(*bounds)
            )
        else:
            x = source.values[rows]
        match shape:
            case "line" | "square":
                return (x - at) ** (2 if shape == "square" else 1)
            case "log":
                return np.log(x + at)
            case "sqrt":
                return np.sqrt(x)
            case "above" | "below":
                return np.maximum(x - at if shape == "above" else at - x, 0.0)
        return (x >= at if shape == "from" else x < at if shape == "under" else x == at) * 1.0

    def _against_lines(self) -> tuple[Floats, Floats]:
        """Each curve's correlation with its input's line, and the share of it that is novel."""
        correlations, novelty = np.zeros((2, len(self.functions)))
        for start, end in zip(self.starts, self.ends, strict=False):
            if self.shapes[start] == "line":
                run = self.values[start:end]
                correlations[start + 1 : end] = run[1:] @ run[0] / run.shape[1]
                novelty[start + 1 : end] = 1 - correlations[start + 1 : end] ** 2
                novelty[start] = 0.01 * self.inputs[self.input_of[start]].has_long_tail
        return correlations, novelty

    def beyond_lines(self, sums: Array) -> Floats:
        """Of rows of inner products with each function, the part that its line does not give."""
        lines = np.repeat(self.starts, self.ends - self.starts)
        return sums - self._correlations * sums[:, lines]

    def mirror(self, position: int) -> int | None:
        """Of a hinge, the one that faces the other way from its knot."""
        return {"above": position + 1, "below": position - 1}.get(self.functions[position].shape)

    def exact(self, candidate: Candidate, is_log: bool) -> Floats:
        """A term's values on all the sampled rows, those that are not searched among them."""
        functions = [self.functions[i] for i in candidate if i != ALONE]
        factors = [self._evaluate(f, slice(None), is_log or len(functions) > 1) for f in functions]
        return factors[0] * factors[1] if factors[1:] else factors[0]

    def terms(self, candidates: Sequence[Candidate]) -> NDArray[np.float32]:
        """A row for each term: its values on the searched rows, but for a constant factor."""
        first, second = np.array(candidates, np.intp).T
        values: NDArray[np.float32] = self.values[first] + self._offsets[first, None]
        paired = np.flatnonzero(second != ALONE)
        values[paired] *= self.values[second[paired]] + self._offsets[second[paired], None]
        return values

    def null_gains(self, learned: Mask) -> Floats:
        """That of each function. A date may not bend or jump among the latest of these rows, which
        would then set the course of every forecast."""
        null_gains = self._null_gains.astype(np.float64)
        for start, end in zip(self.starts, self.ends, strict=False):
            source = self.inputs[self.input_of[start]]
            if isinstance(source, NumberInput) and source.is_date:
                latest = np.quantile(source.values[: len(learned)][learned], 1 - _LATEST)
                is_late = [function.at > latest for function in self.functions[start + 1 : end]]
                null_gains[start + 1 : end][is_late] = np.inf
        return null_gains

    def least_deviations(self, candidates: Sequence[Candidate]) -> Floats:
        """By which the penalty divides each term, however small its own deviation is."""
        first, second = np.array(candidates, np.intp).reshape(-1, 2).T
        return np.where((second == ALONE) & self._is_indicator[first], LEAST_DEVIATION, 0.0)

    def spreads(self, parents: Indices) -> NDArray[np.float32]:
        """The mean square of each parent's product with each function, both standardised."""
        if new := [parent for parent in parents.tolist() if parent not in self._spreads]:
            found = self._squares[new] @ self._squares.T / self.values.shape[1]
            self._spreads.update(zip(new, found, strict=True))
        return np.array([self._spreads[parent] for parent in parents.tolist()])


def _curves(number: NumberInput, searched: int, count: int) -> Iterator[tuple[Shape, float]]:
    x = np.sort(number.clipped[:searched])
    if x[0] == x[-1]:
        return
    distinct, counts = np.unique(x, return_counts=True)
    if len(distinct) == 2 and not number.is_date:
        yield "line", float(distinct[counts.argmax()])
        return
    yield "line", number.middle
    if not number.is_date:
        yield "square", number.middle
    if number.low >= 0 and x[-1] > 3 * x[0] and not (number.is_date or number.is_cyclic):
        yield "log", 0.0 if number.low else 1.0
        yield "sqrt", 0.0
    are_few = len(distinct) <= _MOST_LEVELS and not number.is_date
    knots = distinct.tolist() if are_few and len(distinct) <= 2 * count else _knots(x, count)
    for knot in sorted({knot // 1 for knot in knots}) if number.is_date else knots:
        under, over = np.searchsorted(x, knot), searched - np.searchsorted(x, knot, "right")
        if min(under, over) >= FEWEST_ROWS:
            yield "above", knot
            yield "below", knot
        if min(under, searched - under) >= FEWEST_ROWS:
            yield "from" if 2 * under >= searched else "under", knot
    if are_few:
        yield from (("equal", v) for v in distinct[1:-1][counts[1:-1] >= FEWEST_ROWS].tolist())


def _knots(x: Floats, count: int) -> list[float]:
    """Round numbers near Chebyshev's quantiles of the sorted values, which reach into the tails."""
    angles = (np.arange(count)[:, None] + [0.5, 1.5]) / (count + 1) * np.pi / 2
    margin = min(FEWEST_ROWS, len(x) // 2)
    windows = x[margin + (np.sin(angles) ** 2 * (len(x) - 1 - 2 * margin)).astype(np.intp)]
    return sorted({roundest(low, high) for low, high in windows.tolist()})


def _levels(category: CategoryInput, searched: int) -> Iterator[tuple[Shape, float]]:
    counts = np.bincount(category.codes[:searched])[:_MOST_LEVELS]
    for code, (count, shown) in enumerate(zip(counts, category.shown, strict=False)):
        if FEWEST_ROWS <= count <= searched - FEWEST_ROWS and shown == tidy(shown):
            yield "level", code
