"""A graph as an ONNX model. A gap is NaN, and every tensor has a value for each row."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from leastwise import __version__
from leastwise.design.names import unique_names
from leastwise.design.rules import TOO_LARGE
from leastwise.fitting.graph.columns import MICROSECONDS
from leastwise.fitting.graph.graph import Graph, Reason
from leastwise.fitting.graph.nodes import (
    GAP,
    Apply,
    Input,
    Level,
    Lookup,
    Node,
    any_of,
)
from leastwise.fitting.graph.ranges import missing, range_of
from leastwise.storage.export.logarithms import by_natural_log
from leastwise.storage.export.onnx_calendar import calendar_part, local_seconds
from leastwise.storage.export.onnx_graph import Builder, texts
from leastwise.storage.export.onnx_levels import level_codes, looked_up, spaced
from leastwise.storage.export.refusals import errors_of, require_exportable
from leastwise.wording import spelled

_OPSETS = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION = 9
_WORDS_COMPARED = 16  # past these, spaces count when one column is compared with another
_OPERATORS = {
    "+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow", "max": "Max", "min": "Min",
    "abs": "Abs", "floor": "Floor", "sqrt": "Sqrt", "exp": "Exp", "log": "Log",
}  # fmt: skip
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", "==": "Equal"}


def onnx_of(graph: Graph) -> ModelProto:
    require_exportable(graph, "ONNX")
    output = unique_names([*graph.inputs, "prediction"])[-1]
    writer, errors = _Writer(add := Builder([*graph.inputs, output])), [*errors_of(graph)]
    if graph.unknown == "error":
        errors.append(Reason(TOO_LARGE, missing(graph.answer)))
    answer = writer.value(graph.answer)
    answer = writer.checked(answer, errors) if errors else answer
    rows = add("Shape", next(iter(graph.inputs))) if graph.inputs else add.named(np.array([1]))
    add.nodes.append(helper.make_node("Expand", [answer, rows], [output]))
    result = helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows"])
    inputs = [*map(_declared, graph.inputs.values())]
    return helper.make_model(
        helper.make_graph(add.nodes, "leastwise", inputs, [result], add.constants),
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        ir_version=_IR_VERSION, producer_name="leastwise", producer_version=__version__,
        doc_string=" ".join(graph.notes),
    )  # fmt: skip


def _declared(source: Input) -> ValueInfoProto:
    if source.type == "text":
        kind, meaning = TensorProto.STRING, 'Text. A gap is "".'
    elif source.type == "date":
        kind, meaning = TensorProto.DOUBLE, "Days since 1970-01-01 00:00 UTC. A gap is NaN."
    elif source.origin:
        kind, meaning = TensorProto.STRING, 'An integer that float64 would round. A gap is "".'
    else:
        kind, meaning = TensorProto.DOUBLE, "A number. A gap is NaN."
    return helper.make_tensor_value_info(source.name, kind, ["rows"], meaning)


class _Writer:
    def __init__(self, add: Builder) -> None:
        self._add = add
        self.value, self.holds = functools.cache(self._value), functools.cache(self._holds)

    def checked(self, value: str, reasons: Sequence[Reason]) -> str:
        """ONNX cannot raise an error, but a runtime names the node that reads out of bounds. Each
        check feeds its zero to the next, which keeps them in order."""
        add, conditions = self._add, dict[str, list[Node]]()
        for why, condition, _ in reasons:
            conditions.setdefault(f"No prediction: {spelled(why)}", []).append(condition)
        zero = add.named(0)
        for why, each in conditions.items():
            fails = add("Cast", self.holds(any_of(each)), to=TensorProto.INT64)
            zero = add("Gather", np.array([0]), add("Add", zero, fails), name=why)
        return add("Add", value, add("Cast", zero, to=TensorProto.DOUBLE))

    def _value(self, node: Node) -> str:
        if isinstance(node, float):
            return self._add.named(float(node))
        if isinstance(node, Input):
            return self._read(node)
        if isinstance(node, Level):
            return level_codes(self._add, node, self.value(node.source))
        if isinstance(node, Lookup):
            return looked_up(self._add, node, [*map(self.value, node.keys)])
        return self._applied(node)

    def _read(self, source: Input) -> str:
        add, cells = self._add, source.name
        if source.type == "date":
            return add("Round", add("Mul", add("Sub", cells, float(source.origin)), MICROSECONDS))
        if not source.origin:
            return cells
        is_integer = add("RegexFullMatch", cells, pattern="-?[0-9]{1,19}")
        whole = add("Cast", add("Where", is_integer, cells, texts("0")), to=TensorProto.INT64)
        value = add("Cast", add("Sub", whole, source.origin), to=TensorProto.DOUBLE)
        return add(
            "Where", is_integer, value, add("Where", add("Equal", cells, texts("")), GAP, math.inf)
        )

    def _applied(self, node: Apply) -> str:
        add, operation, operands = self._add, node.operation, node.operands
        match operation:
            case "log1p" | "log2" | "log10":
                return self.value(by_natural_log(node, True))
            case "year" | "month" | "weekday" | "hour":
                seconds = operands[0]
                if node.zone:
                    seconds = Input(local_seconds(add, self.value(seconds), node.zone), "number")
                return self.value(calendar_part(operation, seconds))
            case "cases":
                value = self.value(operands[-1])
                for when, then in reversed([*zip(operands[::2], operands[1::2], strict=False)]):
                    value = add("Where", self.holds(when), self.value(then), value)
                return value
            case "missing" | "any" | "all" | "not" | "same" | "alike":
                return add("Cast", self.holds(node), to=TensorProto.DOUBLE)
            case "<" | "<=" | "==" | "!=":
                return self._with_gaps(
                    add("Cast", self.holds(node), to=TensorProto.DOUBLE), operands
                )
        x, *others = map(self.value, operands)
        match operation:
            case "bounded":
                return add("Where", add("Less", add("Abs", x), *others), x, GAP)
            case "unless":
                return add("Where", add("Equal", x, *others), GAP, x)
            case "fill":
                return add("Where", add("IsNaN", x), *others, x)
        operator = functools.partial(add, _OPERATORS[operation])
        value = functools.reduce(operator, others, x) if others else operator(x)
        return self._with_gaps(value, operands) if operation in ("^", "max", "min") else value

    def _with_gaps(self, value: str, operands: Sequence[Node]) -> str:
        for operand in (each for each in operands if range_of(each).has_gaps):
            value = self._add("Where", self._add("IsNaN", self.value(operand)), GAP, value)
        return value

    def _holds(self, node: Node) -> str:
        add = self._add
        if isinstance(node, Apply):
            operation, operands = node.operation, node.operands
            if operation in _COMPARISONS or operation == "same":
                return add(_COMPARISONS.get(operation, "Equal"), *map(self.value, operands))
            if operation == "!=":
                left, right = map(self.value, operands)
                return add("Or", add("Less", left, right), add("Less", right, left))
            if operation == "alike":
                return add(
                    "Equal", *(spaced(add, self.value(x), _WORDS_COMPARED) for x in operands)
                )
            if operation in ("any", "all"):
                both = functools.partial(add, "Or" if operation == "any" else "And")
                return functools.reduce(both, map(self.holds, operands))
            if operation == "missing":
                return add("IsNaN", self.value(operands[0]))
            if operation == "not":
                return add("Not", self.holds(operands[0]))
        return add("Equal", self.value(node), 1.0)
