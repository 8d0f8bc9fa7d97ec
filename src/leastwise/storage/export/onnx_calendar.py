"""The parts of a date by arithmetic, since ONNX has no calendar and no time zones."""

import functools

import numpy as np
import polars as pl

from leastwise.fitting.graph.nodes import Node, apply, cases, less, product, total
from leastwise.kernels.arrays import Floats
from leastwise.storage.export.onnx_graph import Builder

_DAY = 86_400.0
_ERA = 146_097  # days in 400 years, after which the calendar and each zone's rule repeat
_FIRST, _REPEATS_FROM = -62_091, 47_482  # the years 1800 and 2100, in days


def calendar_part(part: str, seconds: Node) -> Node:
    """Hinnant, "chrono-Compatible Low-Level Date Algorithms", whose years start in March."""
    days = _whole(seconds, _DAY)
    if part == "hour":
        return _whole(_remainder(seconds, _DAY), 3600)
    if part == "weekday":
        return total([1.0, _remainder(less(days, -3), 7)])
    days = less(days, -719_468)
    day = _remainder(days, _ERA)
    year = _whole(_signed(day, (-1, day, 1460), (1, day, 36_524), (-1, day, _ERA - 1)), 365)
    day = _signed(day, (-365, year, 1), (-1, year, 4), (1, year, 100))
    month = _whole(total([2.0, product([5.0, day])]), 153)
    is_early = apply("<=", 10.0, month)  # January or February
    if part == "month":
        return cases([(is_early, less(month, 9))], less(month, -3))
    return total([year, product([400.0, _whole(days, _ERA)]), is_early])


def _whole(node: Node, divisor: float) -> Node:
    return apply("floor", apply("/", node, float(divisor)))


def _remainder(node: Node, divisor: float) -> Node:
    return _signed(node, (-divisor, node, divisor))


def _signed(first: Node, *others: tuple[float, Node, float]) -> Node:
    """Plus a multiple of each whole quotient."""
    return total([first, *(product([float(k), _whole(x, by)]) for k, x, by in others)])


def local_seconds(add: Builder, seconds: str, zone: str) -> str:
    """By a binary search of the zone's changes, with its steps written out."""
    changes, offsets = _changes(zone)
    eras = add("Floor", add("Div", add("Sub", seconds, _REPEATS_FROM * _DAY), _ERA * _DAY))
    moment = add("Sub", seconds, add("Mul", add("Max", eras, 0.0), _ERA * _DAY))
    steps = len(changes).bit_length()
    starts = add.named(np.concatenate([[-np.inf], changes, np.full(2**steps, np.inf)])[: 2**steps])
    place = add.named(0)
    for step in reversed(range(steps)):
        further = add("Add", place, 2**step)
        place = add(
            "Where", add("LessOrEqual", add("Gather", starts, further), moment), further, place
        )
    return add("Add", seconds, add("Gather", offsets, place))


@functools.cache
def _changes(zone: str) -> tuple[Floats, Floats]:
    """When the clocks change, and their offsets before and after each. Polars is asked, as it is
    in `predict`: day by day, and then by bisection."""

    def offsets(seconds: Floats) -> Floats:
        moments = pl.Series(1000 * seconds).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        clocks = moments.dt.convert_time_zone(zone).dt.replace_time_zone(None)
        return np.asarray(clocks.dt.epoch("ms").to_numpy() / 1000 - seconds)

    days: Floats = _DAY * np.arange(_FIRST, _REPEATS_FROM + _ERA + 1, dtype=np.float64)
    daily = offsets(days)
    at = np.flatnonzero(np.diff(daily))
    before, after = days[at], days[at + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_before = offsets(middle) == daily[at]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after, np.append(daily[0], daily[at + 1])
