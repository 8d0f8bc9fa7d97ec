"""Matching a call's arguments to its parameters, and reading those that are constants."""

import difflib

from leastwise.design.formula.functions import PARAMETERS
from leastwise.design.formula.mistakes import Mistake
from leastwise.design.formula.syntax import Node
from leastwise.errors import quoted
from leastwise.wording import counted, listed


def arguments_of(call: Node, required: int = 1) -> dict[str, Node]:
    """The arguments by name. As in R, those without one fill the parameters that are left."""
    function, parameters = call.text, PARAMETERS[call.text]
    given: dict[str, Node] = {}
    for part in call.parts:
        if part.kind != "keyword":
            continue
        if part.text not in parameters:
            close = difflib.get_close_matches(part.text, parameters, n=1)
            hint = f"Did you mean {close[0]}=?" if close else f"It takes {listed(parameters)}."
            hint += " Write == to compare." * (function == "I")
            raise Mistake(f"{function}() has no option {quoted(part.text)}. {hint}", part.position)
        if part.text in given:
            raise Mistake(f"{part.text}= is given twice.", part.position)
        given[part.text] = part.parts[0]
    free = [name for name in reversed(parameters) if name not in given]
    for part in call.parts:
        if part.kind != "keyword":
            if not free:
                most = counted(len(parameters), "argument")
                raise Mistake(f"{function}() takes only {most}.", part.position)
            given[free.pop()] = part
    if any(name not in given for name in parameters[:required]):
        usage = f"{function}({', '.join(parameters[:required])})"
        raise Mistake(f"An argument is missing: write {usage}.", call.position)
    return given


def constant(node: Node) -> float | None:
    """The value of a number, with or without a minus sign."""
    if node.kind == "negative" and node.parts[0].kind == "number":
        return 0.0 - float(node.parts[0].text)
    return float(node.text) if node.kind == "number" else None


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    """The value of an argument that counts something."""
    value = constant(node)
    if value is None or not (value.is_integer() and least <= value <= most):
        raise Mistake(f"{what} must be a whole number from {least} to {most:,}.", node.position)
    return int(value)
