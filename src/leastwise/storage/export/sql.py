"""A graph as one SQL expression. A gap is NULL.

Engines raise an error where NumPy gives NaN or infinity, so each such function is guarded. An
infinity is NULL too, except on its way to something that can make it finite, as a hinge can.
"""

import math
from collections.abc import Iterator, Sequence

from sqlglot import exp

from leastwise.design.rules import TOO_LARGE
from leastwise.errors import InputError, quoted
from leastwise.fitting.graph.graph import Graph, Reason
from leastwise.fitting.graph.nodes import (
    Apply,
    Input,
    Level,
    Lookup,
    Node,
    all_of,
    any_of,
    apply,
    product,
)
from leastwise.fitting.graph.ranges import range_of
from leastwise.storage.export.logarithms import by_natural_log
from leastwise.storage.export.refusals import (
    columns_in,
    errors_of,
    require_distinct,
    require_exportable,
)
from leastwise.storage.export.sql_columns import bounded_in, number_in, text_in
from leastwise.storage.export.sql_syntax import (
    Sql,
    Syntax,
    binary,
    call,
    case,
    cast,
    chained,
    double,
    is_null,
)
from leastwise.storage.export.sql_tables import Tables
from leastwise.wording import spelled

_MOST_PARTS = 300_000
_EXP_HIGH, _EXP_LOW = 709.782712893384, -690.0  # PostgreSQL raises an error for underflow too
_COMPARISONS = {"<": exp.LT, "<=": exp.LTE, "==": exp.EQ, "!=": exp.NEQ}
_ARITHMETIC = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
_LOGARITHMS = ("log", "log1p", "log2", "log10")


def sql_of(graph: Graph, dialect: str) -> str:
    require_exportable(graph, "SQL")
    writer, errors = _Writer(syntax := Syntax(dialect)), errors_of(graph)
    if not syntax.dialect.names_have_case:
        require_distinct(graph.inputs, syntax.dialect.title)
    answer = double(writer.value(graph.answer))
    if graph.unknown == "error" and errors:
        answer = call("COALESCE", answer, writer.error(errors))
    elif errors:
        stops = writer.holds(any_of(reason.condition for reason in errors))
        answer = case([(stops, writer.error(errors))], answer)
    return syntax.written(answer)


class _Writer:
    """SQL cannot name a part, so a shared node is written out wherever it is used."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax, self._dialect, self._number = syntax, syntax.dialect, syntax.number
        self._tables, self._parts = Tables(syntax, self.value), 0

    def error(self, reasons: Sequence[Reason]) -> Sql:
        def message(why: str) -> Sql:
            return self._syntax.text(f"No prediction: {spelled(why)}")

        why = case(
            ((self.holds(r.condition), message(r.text)) for r in reasons), message(TOO_LARGE)
        )
        return double(self._syntax.filled(self._dialect.error, x=why))

    def value(self, node: Node, infinite: bool = False) -> Sql:
        """If it may be `infinite`, an infinity is kept."""
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise InputError(
                f"The SQL would have over {_MOST_PARTS:,} parts, which is the limit. Use fewer "
                "terms or knots, nest fewer functions, or export to ONNX."
            )
        if isinstance(node, float):
            return self._number(node)
        if isinstance(node, Input):
            return number_in(self._syntax, node)
        if isinstance(node, Lookup):
            return self._tables.lookup(node)
        assert not isinstance(node, Level)
        sql, without_nan = self._applied(node, infinite), self._dialect.without_nan
        if infinite and without_nan and node.operation in (*_ARITHMETIC, "/"):
            can_be_nan = any(math.isinf(range_of(each).size) for each in node.operands)
            return self._syntax.filled(without_nan, x=sql) if can_be_nan else sql
        return sql

    def holds(self, node: Node) -> Sql:
        """TRUE if the node is 1, and else FALSE or NULL."""
        if isinstance(node, Apply):
            operation, operands = node.operation, node.operands
            if operation in _COMPARISONS:
                return binary(_COMPARISONS[operation], *(self.value(x, True) for x in operands))
            if operation in ("any", "all"):
                return chained(
                    exp.Or if operation == "any" else exp.And, [*map(self.holds, operands)]
                )
            if operation == "missing":
                return chained(exp.Or, [is_null(self.value(x, True)) for x in _gaps(operands[0])])
            if operation == "not":
                return exp.Not(this=call("COALESCE", self.holds(operands[0]), exp.false()))
            if operation in ("same", "alike"):
                return binary(exp.EQ, *(self._text(x, operation == "same") for x in operands))
        return binary(exp.EQ, self.value(node), self._number(1.0))

    def _text(self, source: Node, is_exact: bool) -> Sql:
        assert isinstance(source, Input)
        text = text_in(self._syntax, source, "exact" if is_exact else "spaced")
        return self._syntax.filled(self._dialect.by_character, x=text)

    def _applied(self, node: Apply, infinite: bool) -> Sql:
        operation, operands, x = node.operation, node.operands, node.operands[0]
        match operation:
            case "+" | "-" | "*":
                return chained(_ARITHMETIC[operation], [self.value(o, infinite) for o in operands])
            case "/":
                return self._quotient(x, operands[1], infinite)
            case "^":
                return self._power(x, operands[1], infinite)
            case "abs":
                return call("ABS", self.value(x, infinite))
            case "floor":
                return double(self._syntax.filled(self._dialect.floor, x=self.value(x, infinite)))
            case "sqrt":
                root = call("SQRT", self.value(x, infinite))
                return root if range_of(x).low >= 0 else self._where(apply("<=", 0.0, x), root)
            case "log":
                return self._log(x, infinite)
            case "log1p" | "log2" | "log10":
                return self.value(by_natural_log(node, infinite), infinite)
            case "exp":
                return self._exp(x, infinite)
            case "max" | "min":
                return self._extreme(node)
            case "year" | "month" | "weekday" | "hour":
                return self._calendar(node)
            case "bounded":
                return self._bounded(x, range_of(operands[1]).high)
            case "unless":
                return call("NULLIF", *(self.value(each, infinite) for each in operands))
            case "fill":
                return call("COALESCE", self.value(x, True), self.value(operands[1], infinite))
            case "cases":
                pairs = zip(operands[::2], operands[1::2], strict=False)
                branches = [(self.holds(when), self.value(then, infinite)) for when, then in pairs]
                return case(branches, self.value(operands[-1], infinite))
            case "<" | "<=" | "==" | "!=":
                return double(cast(self.holds(node), "INT"))
        return case([(self.holds(node), self._number(1.0))], self._number(0.0))

    def _where(self, condition: Node, value: Sql, otherwise: Sql | None = None) -> Sql:
        return case([(self.holds(condition), value)], otherwise or exp.null())

    def _most(self, name: str, *operands: Sql) -> Sql:
        return call(self._dialect.greatest if name == "max" else self._dialect.least, *operands)

    def _quotient(self, top: Node, bottom: Node, infinite: bool) -> Sql:
        (low, high, _), divisor = range_of(bottom), self.value(bottom, True)
        if low > 0 or high < 0:
            return binary(exp.Div, self.value(top, infinite), divisor)
        divisor = call("NULLIF", divisor, self._number(0.0))
        quotient = binary(exp.Div, self.value(top, infinite), divisor)
        if not infinite:
            return quotient
        sign = call("NULLIF", call("SIGN", self.value(top, True)), self._number(0.0))
        vast = binary(exp.Mul, sign, self._number(math.inf))
        return self._where(apply("==", bottom, 0.0), vast, quotient)

    def _log(self, x: Node, infinite: bool) -> Sql:
        value, zero = self.value(x, infinite), self._number(0.0)
        if range_of(x).low <= 0:
            value = call("NULLIF", self._most("max", value, zero), zero.copy())
            if infinite:
                return self._where(apply("==", x, 0.0), self._number(-math.inf), call("LN", value))
        return call("LN", value)

    def _exp(self, x: Node, infinite: bool) -> Sql:
        """Where LEAST skips a NULL it gives the top, so that is NULL either way."""
        low, high = self._number(_EXP_LOW), self._number(_EXP_HIGH)
        held = self._most("max", self._most("min", self.value(x, True), high), low)
        value = call("EXP", call("NULLIF", held, high.copy()))
        return (
            self._where(apply("<=", _EXP_HIGH, x), self._number(math.inf), value)
            if infinite
            else value
        )

    def _power(self, base: Node, exponent: Node, infinite: bool) -> Sql:
        value = call("POWER", self.value(base, True), self.value(exponent, True))
        if isinstance(exponent, float) and exponent > 0:
            return value if exponent.is_integer() else self._where(apply("<=", 0.0, base), value)
        size = product([exponent, apply("log", apply("abs", base))])
        is_real = any_of([apply("<=", 0.0, base), apply("==", exponent, apply("floor", exponent))])
        branches = [
            (apply("<=", _EXP_HIGH, size), self._number(math.inf) if infinite else exp.null()),
            (apply("<=", size, _EXP_LOW), self._number(0.0)),
            (1.0, value),
        ]
        return case(((self.holds(all_of([is_real, c])), then) for c, then in branches), exp.null())

    def _extreme(self, node: Apply) -> Sql:
        def bare(part: Node) -> Sql:
            if isinstance(part, Apply) and part.operation in ("max", "min"):
                return self._most(part.operation, *map(bare, part.operands))
            return self.value(part, True)

        if self._dialect.greatest_skips_null and range_of(node).has_gaps:
            return self._where(apply("missing", node), exp.null(), bare(node))
        return bare(node)

    def _calendar(self, node: Apply) -> Sql:
        syntax, dialect = self._syntax, self._dialect
        if not (template := dialect.zoned_clock if node.zone else dialect.clock):
            raise InputError(
                f"{dialect.title} has no time zones, so it cannot find the {node.operation} of "
                f"{columns_in([node])} in {quoted(node.zone)}. Fit the model on local times with "
                "no zone, or on times in UTC."
            )
        seconds, zone = self.value(node.operands[0]), syntax.text(node.zone or "")
        clock = syntax.filled(template, x=seconds, zone=zone)
        return double(syntax.filled(getattr(dialect, node.operation), x=clock))

    def _bounded(self, x: Node, limit: float) -> Sql:
        if isinstance(x, Input):
            return bounded_in(self._syntax, x, limit)
        value = self.value(x)
        if isinstance(x, Apply) and (
            (x.operation == "exp" and math.isinf(limit))
            or (x.operation in _LOGARITHMS and math.isfinite(range_of(x.operands[0]).size))
        ):
            return value
        # It is written once. NaN is the greatest number, or else it is caught first.
        value = self._syntax.filled(self._dialect.without_nan or ":x", x=value)
        ends = [self._number(sign * min(limit, 1.7e308)) for sign in (1, -1)]
        held = self._most("max", self._most("min", value, ends[0]), ends[1])
        return call("NULLIF", call("NULLIF", held, ends[0].copy()), ends[1].copy())


def _gaps(node: Node) -> Iterator[Node]:
    """Smaller nodes, of which one is a gap just where this one is."""
    if isinstance(node, Apply) and (
        node.operation in ("max", "min", "abs", "floor", *_COMPARISONS)
        or (node.operation in (*_ARITHMETIC, "/") and math.isfinite(range_of(node).size))
    ):
        for operand in node.operands:
            yield from _gaps(operand) if range_of(operand).has_gaps else ()
    else:
        yield node
