"""The nodes of a graph. All but a text input are float64, and NaN is a gap.

Nodes compare by identity, so a translation can work out one that is shared just once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leastwise.kernels.arrays import Array, Floats

GAP = math.nan
UNKNOWN = -1  # the code of a level that is not listed

Cell = str | float
"""What a level is found from. Empty text or NaN is a gap."""

# fmt: off
Operation = Literal[
    # As in NumPy, except that any gap gives a gap. "+" and "*" take any number of operands, and a
    # comparison gives 1 or 0.
    "+", "*", "-", "/", "^", "<", "<=", "==", "!=", "max", "min",
    "abs", "floor", "sqrt", "exp", "log", "log1p", "log2", "log10",
    # Of whole seconds since 1970, on the clocks of `Apply.zone`. Monday is 1.
    "year", "month", "weekday", "hour",
    "bounded",  # (x, limit): x, or a gap unless |x| < limit
    "unless",  # (x, code): x, or a gap if it is the code
    "fill",  # (x, y): x, or y if that is a gap
    # Conditions, which give 1 or 0. A condition holds if it is 1, so a gap does not.
    "missing", "any", "all", "not",
    "same", "alike",  # of two text inputs: whether they are equal, as they are or once tidied
    "cases",  # (condition, value, condition, value, ..., otherwise): the first that holds
]
# fmt: on


@dataclass(frozen=True, eq=False)
class Input:
    """A column. A number is read less its `origin`, which is subtracted before any rounding. A
    date is microseconds since the day `origin`. Either may be infinite. Text only ever feeds a
    `Level`, "same" or "alike"."""

    name: str
    type: Literal["number", "date", "text"]
    origin: int = 0
    zone: str | None = None  # of a date that has none of its own


@dataclass(frozen=True, eq=False)
class Level:
    """A code below `count` for the level or id of its `source`, or else `UNKNOWN`."""

    source: Node
    count: int
    code_of: Callable[[Cell], int]
    cells: Callable[[], Iterable[Cell]]
    """Those that a table should list, for what cannot call `code_of`. There may be millions."""
    other: int = UNKNOWN  # the code of the rest


@dataclass(frozen=True, eq=False)
class Lookup:
    """The value in the row of `codes`, (entries, keys), that the keys' codes match."""

    keys: tuple[Level, ...]
    codes: Array
    values: Floats
    default: float


@dataclass(frozen=True, eq=False)
class Apply:
    operation: Operation
    operands: tuple[Node, ...]
    zone: str | None = None


Node = float | Input | Level | Lookup | Apply


def apply(operation: Operation, *operands: Node) -> Node:
    return Apply(operation, operands)


def total(parts: Iterable[Node]) -> Node:
    return _joined("+", parts, 0.0, sum)


def product(parts: Iterable[Node]) -> Node:
    return _joined("*", parts, 1.0, math.prod)


def any_of(conditions: Iterable[Node]) -> Node:
    return _joined("any", conditions, 0.0, any)


def all_of(conditions: Iterable[Node]) -> Node:
    return _joined("all", conditions, 1.0, all)


def _joined(
    operation: Operation, parts: Iterable[Node], identity: float,
    fold: Callable[[list[float]], float],
) -> Node:  # fmt: skip
    parts = [*parts]
    constant = float(fold([part for part in parts if isinstance(part, float)]))
    rest = [part for part in parts if not isinstance(part, float)]
    if not rest or (operation in ("any", "all") and constant != identity):
        return constant
    kept = rest if constant == identity else [constant, *rest]
    return Apply(operation, tuple(kept)) if kept[1:] else kept[0]


def negated(condition: Node) -> Node:
    return float(condition != 1) if isinstance(condition, float) else apply("not", condition)


def less(node: Node, amount: float) -> Node:
    if isinstance(node, float):
        return node - amount
    return apply("-" if amount > 0 else "+", node, float(abs(amount))) if amount else node


def cases(branches: Iterable[tuple[Node, Node]], otherwise: Node) -> Node:
    operands: list[Node] = []
    for condition, value in branches:
        if condition == 1:
            otherwise = value
            break
        if not isinstance(condition, float):
            operands += [condition, value]
    return apply("cases", *operands, otherwise) if operands else otherwise


def lookup(
    keys: Sequence[Level], entries: Mapping[tuple[int, ...], float], default: float = 0.0
) -> Node:
    kept = {codes: value for codes, value in entries.items() if value != default}
    if not kept:
        return default
    return Lookup(tuple(keys), np.array([*kept]), np.array([*kept.values()], float), default)


def by_code(keys: Sequence[Level], codes: Array, values: Array, default: float = 0.0) -> Node:
    """`lookup` for arrays."""
    is_kept = ~np.isnan(values) if math.isnan(default) else values != default
    if not is_kept.any():
        return default
    return Lookup(tuple(keys), codes[is_kept], values[is_kept].astype(float), default)


def operands_of(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Level):
        return (node.source,)
    if isinstance(node, Lookup):
        return node.keys
    return node.operands if isinstance(node, Apply) else ()


def walk(
    roots: Iterable[Node], below: Callable[[Node], Iterable[Node]] = operands_of
) -> Iterator[Node]:
    """Each node but the constants once, after its operands."""
    seen: set[Node] = set()

    def visit(node: Node) -> Iterator[Node]:
        if not isinstance(node, float) and node not in seen:
            seen.add(node)
            for operand in below(node):
                yield from visit(operand)
            yield node

    for root in roots:
        yield from visit(root)


def with_levels(roots: Sequence[Node], levels: Mapping[Level, Level]) -> list[Node]:
    """With other levels in place of some. A node that uses none of them stays the same object."""
    new: dict[Node, Node] = dict(levels.items())
    for node in walk(roots):
        if any(operand in new for operand in operands_of(node)):
            if isinstance(node, Lookup):
                new[node] = replace(node, keys=tuple(levels.get(key, key) for key in node.keys))
            elif isinstance(node, Apply):
                new[node] = replace(node, operands=tuple(new.get(o, o) for o in node.operands))
    return [new.get(root, root) for root in roots]
