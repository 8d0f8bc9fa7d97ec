"""The value of an expression for each row, and whether a stored expression is sound."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from leastwise.design import splines
from leastwise.design.formula import functions
from leastwise.design.formula.functions import Type
from leastwise.design.instants import Instants
from leastwise.design.labels import Labels, Spelling
from leastwise.design.names import tidy
from leastwise.design.rows import Rows
from leastwise.design.schema import Column, Kind
from leastwise.design.variables import Expression
from leastwise.errors import quoted
from leastwise.kernels.arrays import Array, Floats

_Value = Floats | Instants | Labels | str

_OPERATIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in functions.ELEMENTARY},
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
    "negative": np.negative,
    "hinge": lambda x, knot: np.maximum(x - knot, 0.0),
    "clip": np.clip,
    "fill": lambda x, value: np.where(np.isnan(x), np.asarray(value), np.asarray(x)),
    "is": lambda condition: condition == 1,
    "missing": np.isnan,
}


def evaluate(expression: Expression, rows: Rows, columns: Mapping[str, Column]) -> Floats:
    """NaN where an input has a gap, and NaN or infinity where the value does not exist.

    A plain column is the rows' own array, so a date is then days since its origin. Any other date
    is days since 1970.
    """
    if expression.function == "column":
        return rows.numbers[str(expression.value)]
    with np.errstate(all="ignore"):
        return _numbers(_value(expression, rows, columns))


def _value(expression: Expression, rows: Rows, columns: Mapping[str, Column]) -> _Value:
    function, value = expression.function, expression.value
    if function == "number":
        return np.array(value, np.float64)
    if function == "text":
        return str(value)
    if function == "column":
        column = columns[str(value)]
        if column.kind == "category":
            return rows.labels[column.name]
        numbers = rows.numbers[column.name]
        if column.kind == "date":
            return Instants(numbers, column.origin, column.zone)
        return numbers + column.origin if column.origin else numbers
    if function == "-" and all(each.function == "column" for each in expression.arguments):
        a, b = (columns[str(each.value)] for each in expression.arguments)
        if a.is_vast_integer and b.is_vast_integer:
            return rows.numbers[a.name] - rows.numbers[b.name] + (a.origin - b.origin)
    operands = [_value(argument, rows, columns) for argument in expression.arguments]
    if function in functions.COMPARISONS and is_float32(expression, columns):
        operands = [_numbers(side).astype(np.float32).astype(np.float64) for side in operands]
    if expression.spline:
        return splines.curve(expression.spline, int(value or 0), _numbers(operands[0]))
    if any(isinstance(operand, Labels) for operand in operands):
        return _apply(function, *_level_codes(operands, columns[expression.columns[0]].spelling))
    if dates := [operand for operand in operands if isinstance(operand, Instants)]:
        return _with_dates(function, operands, dates[0])
    return _apply(function, *map(_numbers, operands))


def is_float32(comparison: Expression, columns: Mapping[str, Column]) -> bool:
    """Whether a column of 32 bits is compared with a number. Its 0.1 is not float64's 0.1."""
    sides = {side.function: side.value for side in comparison.arguments}
    return sides.keys() == {"column", "number"} and columns[str(sides["column"])].float32


def _numbers(value: _Value) -> Floats:
    return value.days + value.origin if isinstance(value, Instants) else np.asarray(value)


def _apply(function: str, *operands: Floats) -> Floats:
    result = np.asarray(_OPERATIONS[function](*operands), np.float64)
    if function in functions.LOGICAL or function == "^":  # these can give a number for NaN
        for operand in operands:
            np.copyto(result, np.nan, where=np.isnan(operand))
    return result


def level_comparison(rule: Spelling, texts: Iterable[str]) -> Callable[[str], str | None]:
    """From a spelling to what is compared with these texts, or None if it has no value.

    Which like spellings are one level is not known until the rows have been summed.
    """
    compared = rule.family if rule.yes_no else str if rule.exact else tidy
    named = set(map(compared, texts))

    def key_of(text: str) -> str | None:
        key = compared(text)
        # A frame's flag is true or false, so anything else in a later table has no value.
        has_value = key in rule.yes_no if rule.exact and rule.yes_no else rule.level(text)
        return key if key and (has_value or key in named) else None

    return key_of


def _level_codes(operands: list[_Value], rule: Spelling) -> list[Floats]:
    """Categories and strings as numbers that are equal where their spellings are."""
    codes: dict[str | None, float] = {None: math.nan}
    key_of = level_comparison(rule, (side for side in operands if isinstance(side, str)))

    def code(text: str) -> float:
        return codes.setdefault(key_of(text), len(codes))

    def coded(spellings: list[str]) -> Floats:
        return np.array([*map(code, spellings)], float)

    return [
        coded(side.spellings)[side.codes] if isinstance(side, Labels) else coded([str(side)])
        for side in operands
    ]


def _with_dates(function: str, operands: list[_Value], date: Instants) -> _Value:
    if function in functions.CALENDAR:
        return date.part(function)
    operands = [
        Instants.at(functions.iso_date(side), date.zone) if isinstance(side, str) else side
        for side in operands
    ]
    if function in ("clip", "fill"):
        days = (d.days + (d.origin - date.origin) for d in operands if isinstance(d, Instants))
        return date._replace(days=_apply(function, *days))
    if function in (*functions.COMPARISONS, "hinge", "-", "+"):
        left, right = operands
        if not (isinstance(left, Instants) and isinstance(right, Instants)):
            shift = _numbers(right if left is date else left)
            return date._replace(days=_apply(function, date.days, shift))
        if function != "+":
            return _apply(function, left.since(right), np.array(0.0))
    return _apply(function, *map(_numbers, operands))


def check(expression: Expression, kinds: Mapping[str, Kind]) -> None:
    """Raise ValueError for a tree that no formula over these columns could have made."""
    _type(expression, kinds, 1)
    if not expression.columns:
        raise ValueError("An expression uses no column.")


def _type(expression: Expression, kinds: Mapping[str, Kind], depth: int) -> Type:
    function, arguments = expression.function, expression.arguments
    value, spline = expression.value, expression.spline
    if depth > functions.DEPTH:
        raise ValueError("An expression is nested too deeply.")
    if not (arguments or spline):
        if function == "column" and isinstance(value, str) and value in kinds:
            return kinds[value]
        if function == "number" and isinstance(value, int | float) and math.isfinite(value):
            return "number"
        if function == "text" and isinstance(value, str):
            return "text"
        raise ValueError(f"An expression has the unknown {quoted(function)} {quoted(value)}.")
    if functions.ARITY.get(function) != len(arguments):
        raise ValueError(f"There is no function {quoted(function)} of {len(arguments)} arguments.")
    if function in functions.SPLINES:
        if spline is None or spline.kind != function or depth > 1:
            raise ValueError("A spline lacks its knots, or is inside a function.")
        splines.check(spline)
        if value not in range(1, splines.curve_count(spline) + 1):
            raise ValueError(f"A spline has no curve {quoted(value)}.")
    elif value is not None or spline is not None:
        raise ValueError(f"The function {quoted(function)} has no settings.")
    types = [_type(argument, kinds, depth + 1) for argument in arguments]
    return functions.result_type(function, arguments, types)
