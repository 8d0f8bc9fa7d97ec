"""A formula's expressions as nodes. This follows `design.expressions` and `design.derive`."""

import datetime
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from leastwise.design import splines
from leastwise.design.design import Design
from leastwise.design.expressions import is_float32, level_comparison
from leastwise.design.formula import functions
from leastwise.design.instants import FARTHEST, Instants, time_zone
from leastwise.design.labels import POOLED
from leastwise.design.limits import LARGEST
from leastwise.design.variables import Expression, Spline, Variable
from leastwise.fitting.graph.columns import MICROSECONDS, Reader, cells_for
from leastwise.fitting.graph.nodes import (
    GAP,
    UNKNOWN,
    Apply,
    Cell,
    Input,
    Level,
    Node,
    Operation,
    all_of,
    any_of,
    apply,
    cases,
    less,
    lookup,
    negated,
    product,
    total,
)
from leastwise.fitting.graph.ranges import bounded, filled, missing

_SWAPPED: dict[str, Operation] = {">": "<", ">=": "<="}


class _Moment(NamedTuple):
    """Microseconds since the day `origin`, which are whole unless days were added to a date."""

    ticks: Node
    origin: float
    zone: str | None
    is_shifted: bool = False

    def since_day(self, origin: float) -> Node:
        return less(self.ticks, (origin - self.origin) * MICROSECONDS)


class Variables:
    """Each of a design's variables, made once."""

    def __init__(self, design: Design, reader: Reader) -> None:
        self._design, self._schema, self._reader = design, design.schema, reader
        self._value = functools.cache(self._evaluate)
        self._sound = functools.cache(self._within_limits)
        self.number, self.level = functools.cache(self._number), functools.cache(self._level)
        self.codes = {
            name: {level: code for code, level in enumerate(levels)}
            for name, levels in design.levels.items()
        }
        """Of each category's levels. A gap that is no level has the next code."""

    def _number(self, name: str) -> Node:
        """As `Rows.numbers` has it."""
        variable = self._schema.feature[name]
        if not variable.column:
            return less(self._sound(variable.expression), variable.origin)
        column, node = self._schema.column[variable.column], self._reader.number(variable.column)
        node = _days(node) if column.kind == "date" else node
        return less(node, variable.origin - column.origin)

    def value_of(self, expression: Expression) -> Node:
        return _as_number(self._value(expression))

    def gap_code(self, name: str) -> int:
        return self.codes[name].get("", len(self.codes[name]))

    def _level(self, name: str) -> Level:
        variable, codes = self._schema.feature[name], {**self.codes[name], "": self.gap_code(name)}
        column = self._schema.column.get(variable.column or "")
        if column and column.kind == "category":
            rule = column.spelling
            other = UNKNOWN if rule.common is None else codes.get(POOLED, UNKNOWN)
            return self._reader.category(
                column.name,
                len(codes),
                lambda text: codes.get(rule.level(text), UNKNOWN),
                (),
                other,
            )
        source = self._reader.number(column.name) if column else self._sound(variable.expression)
        read = self._reader.input(column.name) if column else Input(name, "number")
        found: dict[Cell, int] = {}
        for level, code in codes.items():
            cells = cells_for(read, {"false": "0", "true": "1"}.get(level, level))
            found |= dict.fromkeys(cells if column and column.float32 else cells[:1], code)
        return Level(
            source, len(codes), lambda c: found.get(c, UNKNOWN) if c == c else codes[""], found.keys
        )

    def undefined(self, variable: Variable) -> tuple[Node, Node]:
        """The condition that it has no value though its columns do, and what is then a gap."""
        if variable.column:
            return 0.0, 0.0
        sound = self._sound(variable.expression)
        if not self._can_fail(variable.expression) and sound is self._value(variable.expression):
            return 0.0, 0.0
        gaps = any_of(map(self._is_gap, variable.expression.columns))
        return all_of([missing(sound), negated(gaps)]), sound

    def _can_fail(self, expression: Expression) -> bool:
        """Whether it can be NaN where its columns are not."""
        function, arguments = expression.function, expression.arguments
        if function == "column":  # a frame's flag has no value unless it is true or false
            rule = self._schema.column[str(expression.value)].spelling
            return bool(rule.exact and rule.yes_no)
        if function in functions.CALENDAR:
            return arguments[0].function != "column"
        return function not in functions.INDICATORS and (
            function in (*functions.ELEMENTARY, "/", "^") or any(map(self._can_fail, arguments))
        )

    def _within_limits(self, expression: Expression) -> Node:
        return bounded(self.value_of(expression), LARGEST)

    def _is_gap(self, name: str) -> Node:
        if (column := self._schema.column[name]).kind != "category":
            return missing(self._reader.number(name))
        level = self._reader.category(name, 1, lambda s: UNKNOWN if column.spelling.level(s) else 0)
        return lookup([level], {(0,): 1.0})

    def _evaluate(self, expression: Expression) -> Node | _Moment:
        function, arguments = expression.function, expression.arguments
        if function == "number":
            return float(expression.value or 0)
        if function == "column":
            column = self._schema.column[str(expression.value)]
            node = self._reader.number(column.name)
            if column.kind == "date":
                return _Moment(node, column.origin, column.zone)
            return less(node, -column.origin)
        columns = [self._schema.column[str(a.value)] for a in arguments if a.function == "column"]
        if any(column.kind == "category" for column in columns):
            return self._of_levels(expression)
        if function == "-" and len(columns) == 2 and all(c.is_vast_integer for c in columns):
            difference = apply("-", *(self._reader.number(column.name) for column in columns))
            return less(difference, columns[1].origin - columns[0].origin)
        operands = [str(a.value) if a.function == "text" else self._value(a) for a in arguments]
        dates = [operand for operand in operands if isinstance(operand, _Moment)]
        if dates and not expression.spline:
            read = [_at(o, dates[0].zone) if isinstance(o, str) else o for o in operands]
            return _with_dates(function, read, dates[0])
        numbers = [_as_number(operand) for operand in operands if not isinstance(operand, str)]
        if expression.spline:
            return _curve(expression.spline, int(expression.value or 0), numbers[0])
        if function in functions.COMPARISONS and is_float32(expression, self._schema.column):
            return _compared_in_32_bits(function, *numbers)
        return _applied(function, *numbers)

    def _of_levels(self, expression: Expression) -> Node:
        """Whether a category is missing, or is equal to a level or to another category."""
        names, function = expression.columns, expression.function
        rule = self._schema.column[names[0]].spelling
        named = [str(a.value) for a in expression.arguments if a.function == "text"]
        key_of = level_comparison(rule, named)
        listed = named or rule.yes_no or ()
        codes = {None: 0} | {
            key: i for i, key in enumerate(map(key_of, listed), 1) if key is not None
        }
        other = codes.get(key_of("\x01"), UNKNOWN)
        levels = [
            self._reader.category(
                n, len(listed) + 1, lambda s: codes.get(key_of(s), UNKNOWN), named, other
            )
            for n in names
        ]
        if function == "missing":
            return lookup(levels, {(0,): 1.0})
        yes, no = (1.0, 0.0) if function == "==" else (0.0, 1.0)
        if not names[1:]:
            return lookup(levels, {(0,): GAP, (1,): yes}, no if named else yes)
        same = apply("same" if rule.exact else "alike", *(level.source for level in levels))
        every = range(UNKNOWN, len(listed) + 1)
        settled: dict[tuple[int, ...], float] = {
            (a, b): (1.0 if a == b else 0.0) if a and b else -1.0
            for a in every
            for b in every
            if (a, b) != (UNKNOWN, UNKNOWN)
        }
        equal = apply("unless", filled(lookup(levels, settled, GAP), same), -1.0)
        return equal if function == "==" else apply("-", 1.0, equal)


def _days(ticks: Node) -> Node:
    return ticks / MICROSECONDS if isinstance(ticks, float) else apply("/", ticks, MICROSECONDS)


def _as_number(value: Node | _Moment) -> Node:
    return less(_days(value.ticks), -value.origin) if isinstance(value, _Moment) else value


def _applied(function: str, *operands: Node) -> Node:
    x = operands[0]
    if function in _SWAPPED:
        return apply(_SWAPPED[function], *reversed(operands))
    match function:
        case "negative":
            return product([-1.0, x])
        case "hinge":
            return apply("max", apply("-", *operands), 0.0)
        case "clip":
            return apply("min", apply("max", x, operands[1]), operands[2])
        case "fill":
            return filled(*operands)
        case "missing":
            return missing(x)
        case "is":
            return filled(x, 0.0)
        case "!":
            return apply("==", x, 0.0)
        case "&":
            return product(map(_truth, operands))
        case "|":
            return apply("<", 0.0, total(map(_truth, operands)))
    return apply(cast(Operation, function), *operands)


def _truth(node: Node) -> Node:
    is_truth = isinstance(node, Apply) and node.operation in functions.COMPARISONS
    return node if is_truth else apply("!=", node, 0.0)


@np.errstate(over="ignore")
def _compared_in_32_bits(function: str, left: Node, right: Node) -> Node:
    """The numbers that round to the constant run from `low` to `high`."""
    is_first = isinstance(left, float)
    x, rounded = (
        (right, np.float32(cast(float, left)))
        if is_first
        else (left, np.float32(cast(float, right)))
    )
    ends = []
    for away in (-math.inf, math.inf):
        middle = (float(rounded) + float(np.nextafter(rounded, np.float32(away)))) / 2
        ends.append(middle if np.float32(middle) == rounded else math.nextafter(middle, -away))
    low, high = ends
    if not math.isfinite(low + high):
        return _applied(function, left, right)
    if function in ("==", "!="):
        within = product([apply("<=", low, x), apply("<=", x, high)])
        return within if function == "==" else apply("-", 1.0, within)
    end = low if (function in ("<", ">=")) != is_first else high
    return _applied(function, *((end, x) if is_first else (x, end)))


def _curve(spline: Spline, position: int, x: Node) -> Node:
    breaks, starts, widths, coef = splines.pieces(spline, position)

    def polynomials() -> Iterator[Node]:
        for start, width, own in zip(starts.tolist(), widths.tolist(), coef.T, strict=True):
            u, value = apply("/", less(x, start), width), cast(Node, 0.0)
            for each in np.trim_zeros(own, "b")[::-1].tolist():
                value = total([each, 0.0 if value == 0 else product([value, u])])
            yield value

    *first, last = polynomials()
    before = [
        (apply("<", x, knot), piece) for knot, piece in zip(breaks.tolist(), first, strict=True)
    ]
    return cases([*before, (missing(x), GAP)], last)


def _at(text: str, zone: str | None) -> _Moment:
    moment = Instants.at(functions.iso_date(text), zone)
    return _Moment(float(round(float(moment.days) * MICROSECONDS)), float(moment.origin), zone)


def _with_dates(function: str, operands: list[Node | _Moment], date: _Moment) -> Node | _Moment:
    if function in functions.CALENDAR:
        return _calendar_part(cast(Operation, function), date)
    dates = [operand for operand in operands if isinstance(operand, _Moment)]
    ticks, is_shifted = [d.since_day(date.origin) for d in dates], any(d.is_shifted for d in dates)
    if function in ("clip", "fill"):
        return date._replace(ticks=_applied(function, *ticks), is_shifted=is_shifted)
    if function in (*functions.COMPARISONS, "hinge", "-", "+"):
        if not dates[1:]:
            days = _as_number(operands[operands[0] is date])
            shifted = _applied(function, date.ticks, product([days, MICROSECONDS]))
            return date._replace(ticks=shifted, is_shifted=True)
        if function != "+":
            between = apply("-", *ticks)
            if is_shifted:  # only rounding may separate them
                between = cases([(apply("<", apply("abs", between), 0.5), 0.0)], between)
            return _days(between) if function == "-" else _applied(function, _days(between), 0.0)
    return _applied(function, *map(_as_number, operands))


def _calendar_part(part: Operation, date: _Moment) -> Node:
    offset = time_zone(date.zone).utcoffset(None)  # if it is the same all year
    ahead = (offset or datetime.timedelta()).total_seconds()
    seconds = apply("floor", apply("/", less(date.ticks, -0.5 * date.is_shifted), 1e6))
    seconds = less(seconds, -(date.origin * 86_400 + ahead))
    seconds = bounded(seconds, FARTHEST * 86_400.0) if date.is_shifted else seconds
    return Apply(part, (seconds,), date.zone if offset is None else None)
