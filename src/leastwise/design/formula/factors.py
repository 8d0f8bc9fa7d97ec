"""What each operand of the term operators stands for: a number, a category, powers or curves."""

from typing import NamedTuple

from leastwise.design import limits, splines
from leastwise.design.formula.arguments import arguments_of, constant, whole_number
from leastwise.design.formula.arithmetic import Scope, Typed, applied
from leastwise.design.formula.functions import AS_CATEGORY, CYCLIC, LOGICAL, SPLINES
from leastwise.design.formula.mistakes import Mistake
from leastwise.design.formula.syntax import Node
from leastwise.design.formula.writing import numeral
from leastwise.design.labels import family_of
from leastwise.design.variables import Expression, Spline
from leastwise.errors import InputError

Quantity = tuple[Expression, bool]  # a variable before it is named: is it a category?
FactorColumns = tuple[tuple[int, int], ...]  # for each: a quantity's number, and its power
CONSTANT = (-1, 0)


class Mention(NamedTuple):
    """A factor, and where it was first written."""

    factor: FactorColumns
    position: int


class Factors:
    """Numbers the factors and their quantities in order of first appearance."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._numbers: dict[FactorColumns, int] = {}
        self.mentions: list[Mention] = []
        self.quantities: dict[Quantity, int] = {}
        self.bases: dict[int, str] = {}
        self.with_blanks: set[int] = set()
        self.pooled: dict[int, int] = {}  # each with where that was asked for

    def of_column(self, name: str, position: int) -> int:
        """The number of the factor that is a column as it stands."""
        expression, kind, _ = self._scope.column(name)
        return self._number(((self._quantity(expression, kind == "category"), 1),), position)

    def of(self, node: Node) -> int:
        """The number of the factor that a name, a call or a comparison stands for."""
        function = node.text if node.kind == "call" else None
        if function in AS_CATEGORY:
            factor = self._category(node)
        elif function == "poly":
            factor = self._polynomial(node)
        elif function in SPLINES:
            factor = self._curves(node, None)
        elif node.kind == "index":
            factor = self._curves(*node.parts)
        else:
            expression, kind, _ = self._scope.value(node)
            if kind == "category" or function in CYCLIC or expression.function in LOGICAL:
                factor = ((self._quantity(expression, True), 1),)
            else:
                factor = self._powers(expression, 1)
        return self._number(factor, node.position)

    def _number(self, factor: FactorColumns, position: int) -> int:
        number = self._numbers.setdefault(factor, len(self._numbers))
        if number == len(self.mentions):
            self.mentions.append(Mention(factor, position))
        return number

    def _quantity(self, expression: Expression, is_category: bool) -> int:
        return self.quantities.setdefault((expression, is_category), len(self.quantities))

    def _powers(self, expression: Expression, degree: int) -> FactorColumns:
        """Powers 1 to `degree`, of x itself if the expression is a small whole power of x."""
        step = 1
        while expression.function == "^" and expression.arguments[0].function not in LOGICAL:
            exponent = expression.arguments[1].value
            if not isinstance(exponent, float) or not exponent.is_integer():
                break
            if not 1 <= step * exponent * degree <= limits.POWER:
                break
            expression, step = expression.arguments[0], step * int(exponent)
        quantity = self._quantity(expression, False)
        return tuple([(quantity, step * power) for power in range(1, degree + 1)])

    def _category(self, call: Node) -> FactorColumns:
        given = arguments_of(call)
        quantity = self._quantity(self._scope.value(given["x"]).expression, True)
        if node := given.get("base"):
            number = constant(node)
            base = node.text if number is None else numeral(number)
            if number is None and node.kind not in ("text", "flag"):
                raise Mistake('Give the base level in quotes, as in base="north".', node.position)
            if family_of(self.bases.setdefault(quantity, base)) != family_of(base):
                raise Mistake("This category already has another base level.", node.position)
        if node := given.get("missing"):
            if (node.kind, node.text) != ("text", "fill"):
                raise Mistake('Write missing="fill" to make a gap a level.', node.position)
            self.with_blanks.add(quantity)
        if node := given.get("rare"):
            if (node.kind, node.text) != ("text", "pool"):
                raise Mistake('Write rare="pool" to make rare levels one.', node.position)
            self.pooled[quantity] = node.position
        return ((quantity, 1),)

    def _polynomial(self, call: Node) -> FactorColumns:
        given = arguments_of(call, 2)
        degree = whole_number(given["degree"], "The degree", 1, limits.POWER)
        if (raw := given.get("raw")) and raw.text not in ("true", "T"):
            hint = "They fit the same values as orthogonal ones, so leave raw= out."
            raise Mistake(f"poly() always gives raw powers. {hint}", raw.position)
        return self._powers(self._continuous(call, given["x"]).expression, degree)

    def _continuous(self, call: Node, node: Node) -> Typed:
        typed = self._scope.value(node)
        if typed.type == "category" or typed.expression.function in LOGICAL:
            raise Mistake(f"{call.text}() takes a number, and this is a category.", node.position)
        return typed

    def _curves(self, call: Node, index: Node | None) -> FactorColumns:
        if call.text not in SPLINES:
            raise Mistake("Only a spline can be followed by [].", call.position)
        given = arguments_of(call)
        argument = self._continuous(call, given["x"])
        arguments = applied(call.text, [argument], call.position).expression.arguments
        spline = _spline(call, given)
        count = splines.curve_count(spline)
        chosen = [whole_number(index, "The curve", 1, count)] if index else range(1, count + 1)
        curves = [Expression(call.text, arguments, float(k), spline) for k in chosen]
        factor = tuple((self._quantity(curve, False), 1) for curve in curves)
        # A natural spline's curves sum to one, so the constant can stand in for the first.
        return (CONSTANT, *factor) if spline.kind == "cr" and not index else factor


def _spline(call: Node, given: dict[str, Node]) -> Spline:
    is_natural = call.text == "cr"
    degree, inner, bounds = 3, None, None
    if "degree" in given:
        degree = whole_number(given["degree"], "The degree", 1, limits.POWER)
    if "knots" in given:
        inner = _knots(given["knots"])
    if "Boundary.knots" in given:
        ends = _knots(given["Boundary.knots"])
        if len(ends) != 2:
            raise Mistake("Give two boundary knots.", given["Boundary.knots"].position)
        bounds = (ends[0], ends[1])
    count = len(inner or ())
    if df := given.get("df"):
        least = 2 if is_natural else degree
        count = whole_number(df, "df", least, least + splines.KNOTS) - least
        if inner is not None and count != len(inner):
            raise Mistake(f"These knots give df={least + len(inner)}. Leave df out.", df.position)
    elif is_natural and inner is None:
        raise Mistake("cr() needs df= or knots=, as in cr(x, df=4).", call.position)
    spline = Spline("cr" if is_natural else "bs", degree, count, inner, bounds)
    try:
        splines.check(spline)
    except InputError as error:
        raise Mistake(error.args[0], call.position) from None
    return spline


def _knots(node: Node) -> tuple[float, ...]:
    knots = []
    for part in node.parts if node.kind == "list" else [node]:
        if (knot := constant(part)) is None:
            raise Mistake("Knots are a list of numbers, as in [10, 20].", part.position)
        knots.append(knot)
    return tuple(sorted(knots))
