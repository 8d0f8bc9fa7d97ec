"""What values a node can take, by interval arithmetic. It spares the checks that cannot fail."""

import functools
import math
from typing import NamedTuple

import numpy as np

from leastwise.fitting.graph.nodes import GAP, Apply, Lookup, Node, apply

_CONDITIONS = ("missing", "any", "all", "not", "same", "alike")
_RISING = {
    "floor": np.floor, "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "log1p": np.log1p,
    "log2": np.log2, "log10": np.log10,
}  # fmt: skip


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    has_gaps: bool = True

    @property
    def size(self) -> float:
        return max(-self.low, self.high)


def range_of(node: Node) -> Range:
    if isinstance(node, float):
        return _of_values([node])
    if isinstance(node, Lookup):
        return _of_values([node.values.min(), node.values.max(), node.default])
    if isinstance(node, Apply):
        if "range" not in (known := vars(node)):  # a shared node is met many times
            known["range"] = _of_operation(node, [*map(range_of, node.operands)])
        found: Range = known["range"]
        return found
    return Range()


def bounded(node: Node, limit: float) -> Node:
    size = range_of(node).size
    return node if size <= limit and math.isfinite(size) else apply("bounded", node, limit)


def missing(node: Node) -> Node:
    return apply("missing", node) if range_of(node).has_gaps else 0.0


def filled(node: Node, value: Node) -> Node:
    return apply("fill", node, value) if range_of(node).has_gaps else node


def spreading(node: Node) -> tuple[Node, ...]:
    """The operands whose gap gives the node one."""
    if isinstance(node, Lookup) and math.isnan(node.default):
        pairs = zip(node.keys, node.codes.T, strict=True)
        return tuple(key.source for key, codes in pairs if key.code_of(GAP) not in codes)
    is_strict = isinstance(node, Apply) and node.operation not in (*_CONDITIONS, "fill", "cases")
    return node.operands if isinstance(node, Apply) and is_strict else ()


def _of_values(values: list[float]) -> Range:
    known = [float(value) for value in values if not math.isnan(value)]
    return Range(min(known, default=0.0), max(known, default=0.0), len(known) < len(values))


@np.errstate(all="ignore")
def _of_operation(node: Apply, parts: list[Range]) -> Range:
    operation, first, last = node.operation, parts[0], parts[-1]
    has_gaps = any(part.has_gaps for part in parts)
    if operation in (*_CONDITIONS, "<", "<=", "==", "!="):
        return Range(0, 1, has_gaps and operation not in _CONDITIONS)
    if operation in ("fill", "cases"):
        lows, highs, gaps = zip(
            *(parts if operation == "fill" else [*parts[1::2], last]), strict=True
        )
        return Range(min(lows), max(highs), all(gaps) if operation == "fill" else any(gaps))
    if operation in ("bounded", "unless"):
        limit = last.high if operation == "bounded" else math.inf
        return Range(max(first.low, -limit), min(first.high, limit))
    if operation in ("max", "min"):
        pick = max if operation == "max" else min
        return Range(pick(first.low, last.low), pick(first.high, last.high), has_gaps)
    if operation in ("year", "month", "weekday", "hour"):
        return Range(-1e7, 1e7)
    if operation == "abs":
        return Range(0, first.size, has_gaps)
    if operation in _RISING:
        low, high = _RISING[operation]([first.low, first.high]).tolist()
        if math.isnan(low):
            return Range(
                0 if operation == "sqrt" else -math.inf, math.inf if math.isnan(high) else high
            )
        return Range(low, high, has_gaps)
    if operation == "^":
        is_whole = last.low == last.high and last.low > 0 and last.low.is_integer()
        size = float(np.power(first.size, last.low))
        return Range(-size, size, has_gaps) if is_whole else Range()
    if operation == "/" and last.low <= 0 <= last.high:
        return Range()
    combine = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[operation]

    def both(a: Range, b: Range) -> Range:
        corners = combine.outer(a[:2], b[:2])
        is_finite = np.isfinite([*a[:2], *b[:2]]).all()
        return Range(float(corners.min()), float(corners.max()), has_gaps) if is_finite else Range()

    return functools.reduce(both, parts)
