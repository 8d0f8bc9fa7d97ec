"""A distinct name for each variable of a formula."""

from collections import Counter
from collections.abc import Collection, Iterable

from leastwise.design.formula.factors import Quantity
from leastwise.design.formula.functions import CYCLIC
from leastwise.design.formula.writing import write
from leastwise.design.variables import Expression


def variable_names(quantities: Collection[Quantity], columns: Iterable[str]) -> list[str]:
    """The usual names where those differ. Only a column itself ever has a column's name."""
    usual = [_short_name(expression) for expression, _ in quantities]
    uses, taken = Counter(usual), set(columns)
    splines = {(e.arguments, e.spline) for e, _ in quantities if e.spline}
    rivals = Counter((arguments, spline.kind) for arguments, spline in splines)
    names = []
    for (expression, is_category), name in zip(quantities, usual, strict=True):
        is_unusual = is_category != (expression.function in CYCLIC)
        if expression.spline and rivals[expression.arguments, expression.spline.kind] > 1:
            name = write(expression, str)
        elif uses[name] > 1 and is_unusual and (expression, not is_category) in quantities:
            name = f"{'C' if is_category else 'I'}({name})"
        if expression.function != "column" or name != expression.value:
            stem, copy = name, 1
            while name in taken:
                copy += 1
                name = f"{stem} ({copy})"
            taken.add(name)
        names.append(name)
    return names


def _short_name(expression: Expression) -> str:
    if expression.function == "column":
        return str(expression.value)
    if expression.spline:
        call = write(Expression(expression.function, expression.arguments), str)
        return f"{call}[{int(expression.value or 0)}]"
    return write(expression, str)
