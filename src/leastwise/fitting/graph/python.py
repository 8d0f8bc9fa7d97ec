"""A graph as a Python function of one row's cells.

Its source is made only of the templates here and of numbered names. Every number, level and
column's name reaches it as an object, so nothing from a user or a model file is read as code.
"""

import datetime
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.instants import time_zone
from leastwise.design.names import tidy
from leastwise.design.schema import Column
from leastwise.fitting.graph.nodes import Apply, Cell, Input, Level, Lookup, Node, walk
from leastwise.sources.cells.plain import (
    LAST_ZONED_YEAR,
    NotPlain,
    checked_length,
    needs_judging,
    plain_microseconds,
    plain_number,
    plain_spelling,
)

RowFunction = Callable[[Sequence[Any]], float]

_REMEMBERED = 4096  # cells of each column
_DENSE = 1 << 16  # places that a table may have, however few are used
_RUN = 100  # operands in a statement, since Python's compiler recurses on them
_TEMPLATES = {
    "-": "{0} - {1}",
    "/": "{0} / {1}",
    "<": "1.0 if {0} < {1} else 0.0 if {0} >= {1} else nan",
    "<=": "1.0 if {0} <= {1} else 0.0 if {0} > {1} else nan",
    "==": "1.0 if {0} == {1} else 0.0 if {0} < {1} or {0} > {1} else nan",
    "!=": "0.0 if {0} == {1} else 1.0 if {0} < {1} or {0} > {1} else nan",
    "max": "{0} if {0} >= {1} else {1} if {0} < {1} else nan",
    "min": "{0} if {0} <= {1} else {1} if {0} > {1} else nan",
    "abs": "abs({0})",
    "floor": "{0} // 1.0",
    "bounded": "{0} if abs({0}) < {1} else nan",
    "unless": "nan if {0} == {1} else {0}",
    "fill": "{0} if {0} == {0} else {1}",
    "missing": "0.0 if {0} == {0} else 1.0",
    "not": "0.0 if {0} == 1.0 else 1.0",
}


def row_function(
    inputs: Sequence[Input], columns: Mapping[str, Column], value: Node, doubts: Sequence[Node],
    ranges: Sequence[tuple[Node, float, float]],
) -> RowFunction:  # fmt: skip
    """From the cells of the `inputs` to the `value`, which is NaN if one of the `doubts` holds or
    a node is outside its range. It raises ValueError or ArithmeticError for a cell that is not
    plain, and where NumPy would give NaN or infinity."""
    writer = _Writer(columns)
    lines = [f"[{', '.join(map(writer.name, inputs))}] = cells"]
    for node in walk([*inputs, value, *doubts, *(node for node, _, _ in ranges)]):
        lines += writer.statements(node)
    lines += [f"if {writer.name(doubt)} == 1.0: return nan" for doubt in doubts]
    for limits in ranges:
        lines.append("if {0} < {1} or {0} > {2}: return nan".format(*map(writer.name, limits)))
    source = "\n    ".join(["def predict(cells):", *lines, f"return {writer.name(value)}"])
    exec(compile(source, "<prediction>", "exec"), writer.objects)
    function: RowFunction = writer.objects["predict"]
    return function


class _Writer:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._columns, self._names = columns, dict[Node, str]()
        self.objects: dict[str, Any] = {"nan": math.nan}

    def name(self, node: Node) -> str:
        if isinstance(node, float):
            return self._held(float(node))
        return self._names.setdefault(node, f"x{len(self._names)}")

    def _held(self, value: object) -> str:
        self.objects[name := f"c{len(self.objects)}"] = value
        return name

    def statements(self, node: Node) -> Iterator[str]:
        """Each assigns to the node's name, and may use what the one before it assigned."""
        own = self.name(node)
        if isinstance(node, Input):
            values = [self._read(node, own)]
        elif isinstance(node, Level):
            values = [f"{self._held(_Codes(node.code_of))}[{self.name(node.source)}]"]
        elif isinstance(node, Lookup):
            values = [f"{self._held(_table(node))}[{', '.join(map(self.name, node.keys))}]"]
        else:
            assert isinstance(node, Apply)
            values = self._applied(node, own)
        return (f"{own} = {value}" for value in values)

    def _read(self, source: Input, cell: str) -> str:
        column = self._columns[source.name]
        plain = {"text": plain_spelling, "date": plain_microseconds, "number": plain_number}
        read = f"{self._held(partial(plain[source.type], column))}({cell})"
        if source.type == "text":
            return f"{cell} if type({cell}) is str else {read}"
        if source.type == "date" or needs_judging(column):
            return read
        return (
            f"{cell} if type({cell}) is float else {cell} * 1.0 if type({cell}) is int else {read}"
        )

    def _applied(self, node: Apply, own: str) -> list[str]:
        """Sums and products are in the order of `Encoder.combine`, and so round as it does."""
        operation, names = node.operation, [*map(self.name, node.operands)]
        if operation in _TEMPLATES:
            return [_TEMPLATES[operation].format(*names)]
        if operation == "+":
            is_constant = isinstance(node.operands[0], float)
            first, *rest = names[is_constant:] + names[:is_constant]
            runs = (rest[start : start + _RUN] for start in range(0, len(rest), _RUN))
            return [" + ".join([own if i else first, *run]) for i, run in enumerate(runs)]
        if operation == "*":
            return [" * ".join([*names[1:], names[0]])]
        if operation in ("any", "all"):
            joined = (" or " if operation == "any" else " and ").join(f"{n} == 1.0" for n in names)
            return [f"1.0 if {joined} else 0.0"]
        if operation == "cases":
            branches = [*zip(names[::2], names[1::2], strict=False)][::-1]
            return [names[-1], *(f"{value} if {c} == 1.0 else {own}" for c, value in branches)]
        return [f"{self._held(_function(node, self._columns))}({', '.join(names)})"]


class _Codes(dict[Cell, int]):
    """A level's `code_of`, with a memory that no stream of new cells can swell."""

    def __init__(self, code_of: Callable[[Cell], int]) -> None:
        self._code_of = code_of

    def __missing__(self, cell: Cell) -> int:
        code = self._code_of(checked_length(cell) if isinstance(cell, str) else cell)
        if len(self) < _REMEMBERED and cell == cell:
            self[cell] = code
        return code


class _Sparse(dict[tuple[int, ...], float]):
    default: float

    def __missing__(self, codes: tuple[int, ...]) -> float:
        return self.default


def _table(lookup: Lookup) -> Any:
    """It is indexed by the keys' codes. That of an unknown level, -1, finds a spare last place."""
    shape = [key.count + 1 for key in lookup.keys]
    if shape[1:] and math.prod(shape) > max(_DENSE, 16 * len(lookup.values)):
        sparse = _Sparse(
            zip(map(tuple, lookup.codes.tolist()), lookup.values.tolist(), strict=True)
        )
        sparse.default = lookup.default
        return sparse
    dense = np.full(shape, lookup.default, float)
    dense[tuple(lookup.codes.T)] = lookup.values
    return dense.tolist() if len(dense) < _REMEMBERED and not shape[1:] else dense.data


def _function(node: Apply, columns: Mapping[str, Column]) -> Callable[..., float]:
    operation = node.operation
    if operation in ("year", "month", "weekday", "hour"):
        return partial(_calendar_part, operation, time_zone(node.zone))
    if operation in ("same", "alike"):
        sides = (columns[side.name] for side in node.operands if isinstance(side, Input))
        are_standard = not any(column.notation for column in sides)
        return partial(_are_same, str if operation == "same" else tidy, are_standard)
    if operation == "^":
        return _power
    return partial(_as_numpy, getattr(math, operation), getattr(np, operation))


def _as_numpy(check: Callable[[float], float], function: Any, x: float) -> float:
    """The math module raises where NumPy would warn, but may differ from it in the last bit."""
    check(x)
    return float(function(x))


def _power(x: float, exponent: float) -> float:
    if x != x or exponent != exponent:
        return math.nan
    if exponent == 2:
        return x * x
    math.pow(x, exponent)  # as in `_as_numpy`
    return float(np.power(x, exponent))


def _are_same(compared: Callable[[str], str], are_standard: bool, a: str, b: str) -> float:
    if a != b and not are_standard:  # they may be two spellings of one number or date
        raise NotPlain
    return float(compared(a) == compared(b))


def _calendar_part(part: str, zone: datetime.tzinfo, seconds: float) -> float:
    if seconds != seconds:
        return math.nan
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
    moment = (epoch + datetime.timedelta(0, seconds)).astimezone(zone)
    if moment.year > LAST_ZONED_YEAR:
        raise NotPlain
    return float(moment.isoweekday() if part == "weekday" else getattr(moment, part))
