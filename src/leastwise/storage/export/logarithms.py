"""The logarithms that engines lack, from the natural one."""

import math

from leastwise.fitting.graph.nodes import Apply, Node, apply, cases, product, total

_SMALL = 1e-4  # the series and log(1 + x) both have twelve digits here


def by_natural_log(node: Apply, is_compared: bool) -> Node:
    """If it `is_compared`, a power of the base must give exactly a whole number."""
    (x,) = node.operands
    if node.operation == "log1p":
        series = product([x, apply("-", 1.0, product([x, apply("-", 0.5, apply("/", x, 3.0))]))])
        return cases([(apply("<", apply("abs", x), _SMALL), series)], apply("log", total([1.0, x])))
    value = apply("/", apply("log", x), math.log(2 if node.operation == "log2" else 10))
    whole = apply("floor", total([0.5, value]))
    is_whole = apply("<", apply("abs", apply("-", value, whole)), 1e-14)
    return cases([(is_whole, whole)], value) if is_compared else value
