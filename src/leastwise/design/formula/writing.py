"""From expressions back to text that parses to the same expressions."""

import re
from collections.abc import Callable

from leastwise.design.formula.functions import COMPARISONS, CYCLIC, LOGICAL, PRECEDENCE
from leastwise.design.formula.tokens import FLAGS
from leastwise.design.variables import Expression, Spline, Variable

_ATOM = max(PRECEDENCE.values()) + 1


def quote(name: str) -> str:
    """A column's name, in back-quotes if it needs them."""
    is_plain = name.replace(".", "_").isidentifier() and name[0] != "." and name not in FLAGS
    return name if is_plain else _enclosed(name, "`")


def literal(text: str) -> str:
    """A string, in quotes."""
    return _enclosed(text, '"')


def _enclosed(text: str, mark: str) -> str:
    return mark + re.sub(rf"[\\{mark}]", r"\\\g<0>", text) + mark


def numeral(value: float) -> str:
    """The shortest text that is read as exactly this number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def write(expression: Expression, name: Callable[[str], str] = quote) -> str:
    """An expression as a factor or a left side. `name` writes each column's name."""
    text = _written(expression, 0, name)
    return f"I({text})" if expression.function in PRECEDENCE else text


def write_factor(variable: Variable, power: int = 1, pools: bool = False) -> str:
    """A variable or its power, written so that it is again a number, or a category with its base.

    A spline's curve has no powers. A category is always inside C(), unless it is one by nature.
    """
    expression = variable.expression
    if variable.is_category:
        options = "" if variable.base is None else f", base={literal(variable.base)}"
        options += ', missing="fill"' * variable.blank_is_level + ', rare="pool"' * pools
        if not options and expression.function in (*CYCLIC, *LOGICAL):
            return write(expression)
        return f"C({_written(expression, 0, quote)}{options})"
    if power > 1:
        return write(Expression("^", (expression, Expression("number", value=float(power)))))
    return f"I({write(expression)})" if expression.function in CYCLIC else write(expression)


def _written(expression: Expression, lowest: int, name: Callable[[str], str]) -> str:
    """In parentheses if it binds less tightly than `lowest`."""
    function, arguments, value = expression.function, expression.arguments, expression.value
    level = PRECEDENCE.get(function, _ATOM)
    if function == "column":
        return name(str(value))
    if function == "text":
        return literal(str(value))
    if function == "number":
        text = numeral(float(value or 0))
        level = PRECEDENCE["negative"] if text[0] == "-" else level
    elif expression.spline:
        argument = _written(arguments[0], 0, name)
        text = f"{function}({argument}, {_options(expression.spline)})[{int(value or 0)}]"
    elif function not in PRECEDENCE:
        text = f"{function}({', '.join([_written(part, 0, name) for part in arguments])})"
    elif len(arguments) == 1:
        text = ("!" if function == "!" else "-") + _written(arguments[0], PRECEDENCE["^"], name)
    else:
        is_power = function == "^"
        left = _written(arguments[0], level + (is_power or function in COMPARISONS), name)
        right = _written(arguments[1], level + (not is_power), name)
        text = f"{left}^{right}" if is_power else f"{left} {function} {right}"
    return f"({text})" if level < lowest else text


def _options(spline: Spline) -> str:
    if spline.inner is None:
        text = f"df={spline.inner_count + (2 if spline.kind == 'cr' else spline.degree)}"
    else:
        text = f"knots=[{', '.join(map(numeral, spline.inner))}]"
    if spline.degree != 3:
        text += f", degree={spline.degree}"
    if spline.bounds:
        text += f", Boundary.knots=[{', '.join(map(numeral, spline.bounds))}]"
    return text
