"""From the inside of a function, where operators are arithmetic, to a typed expression."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from leastwise.design.formula.arguments import arguments_of
from leastwise.design.formula.functions import (
    ARITY,
    DEPTH,
    PARAMETERS,
    SPLINES,
    Type,
    compares_levels,
    result_type,
)
from leastwise.design.formula.mistakes import Mistake
from leastwise.design.formula.syntax import Node
from leastwise.design.names import ColumnFinder
from leastwise.design.schema import Kind
from leastwise.design.variables import Expression
from leastwise.errors import InputError

_MISPLACED = {
    ".": ". stands for the other columns only as a term of the right side.",
    "list": "A list can only give a spline's knots. For a category, write C() with a capital.",
    "index": "[] picks a curve of a spline, which cannot be inside a function or be the target.",
}


class Typed(NamedTuple):
    """An expression, with the type of its value and the depth of its tree."""

    expression: Expression
    type: Type
    depth: int = 1


class Scope:
    """The columns that a formula can name. `flags` are the categories of true and false."""

    def __init__(
        self, find: ColumnFinder, kinds: Mapping[str, Kind], flags: Collection[str]
    ) -> None:
        self._find, self._kinds, self._flags = find, kinds, flags

    def column(self, name: str) -> Typed:
        """The column of exactly this name."""
        return Typed(Expression("column", (), name), self._kinds[name])

    def value(self, node: Node) -> Typed:
        """An expression that reads a column, and so has a value for each row."""
        typed = self._read(node)
        if not typed.expression.columns:
            hint = "A name that is a number, or has spaces or signs, goes in `back-quotes`."
            raise Mistake(f"This uses no column. {hint}", node.position)
        return typed

    def _read(self, node: Node) -> Typed:
        if node.kind == "name":
            try:
                return self.column(self._find([node.text])[0])
            except InputError as error:
                raise Mistake(error.args[0], node.position) from None
        if node.kind in ("number", "flag"):
            return _number(float(node.text if node.kind == "number" else node.text == "true"))
        if node.kind == "text":
            return _text(node.text)
        if node.kind in ("negative", "!"):
            operand = self._read(node.parts[0])
            if node.kind == "negative" and isinstance(operand.expression.value, float):
                return _number(0.0 - operand.expression.value)
            return self._applied(node.kind, [operand], node.position)
        if node.kind == "chain":
            typed = self._read(node.parts[0])
            for (operator, word, position), part in zip(
                node.operators, node.parts[1:], strict=True
            ):
                if operator not in ARITY:
                    raise Mistake(f"{word} joins terms, and is not arithmetic.", position)
                typed = self._applied(operator, [typed, self._read(part)], position)
            return typed
        if node.kind == "call":
            return self._call(node)
        raise Mistake(_MISPLACED[node.kind], node.position)

    def _call(self, node: Node) -> Typed:
        function = node.text
        if function == "I":
            return self._read(arguments_of(node)["x"])
        if function in SPLINES or function not in ARITY:
            raise Mistake(
                f"{function}() makes terms, so it cannot be inside a function or be the target.",
                node.position,
            )
        given = arguments_of(node, ARITY[function])
        operands = [self._read(given[name]) for name in PARAMETERS[function]]
        return self._applied(function, operands, node.position)

    def _applied(self, function: str, operands: list[Typed], position: int) -> Typed:
        """As in R, a flag counts as 0 or 1, unless it is compared with a level."""

        def counted(operand: Typed) -> Typed:
            is_flag = operand.type == "category" and operand.expression.value in self._flags
            return applied("==", [operand, _text("true")], position) if is_flag else operand

        if not compares_levels(function, [operand.type for operand in operands]):
            operands = [*map(counted, operands)]
        return applied(function, operands, position)


def _text(value: str) -> Typed:
    return Typed(Expression("text", (), value), "text")


def _number(value: float) -> Typed:
    return Typed(Expression("number", (), value), "number")


def applied(function: str, operands: list[Typed], position: int) -> Typed:
    """A function of operands, if it can take them."""
    arguments, types, depths = zip(*operands, strict=True)
    if max(depths) >= DEPTH:
        raise Mistake(f"An expression may be at most {DEPTH} operations deep.", position)
    try:
        result = result_type(function, arguments, types)
    except InputError as error:
        raise Mistake(error.args[0], position) from None
    return Typed(Expression(function, arguments), result, max(depths) + 1)
