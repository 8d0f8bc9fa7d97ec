"""The functions and operators of the language, and the types that they take and give."""

import datetime
from collections.abc import Sequence
from typing import Literal

from leastwise.design.schema import Kind
from leastwise.design.variables import Expression
from leastwise.errors import InputError, quoted

Type = Kind | Literal["text"]

DEPTH = 64  # of an expression's tree
ELEMENTARY = ("log", "log1p", "log2", "log10", "sqrt", "exp", "abs")
CYCLIC = ("month", "weekday", "hour")
CALENDAR = ("year", *CYCLIC)
SPLINES = ("bs", "cr")
AS_CATEGORY = ("C", "factor", "as.factor")
INDICATORS = ("is", "missing")  # numbers that are 0 or 1, and never a gap
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
LOGICAL = (*COMPARISONS, "&", "|", "!")

# A call's parameters, in order. The first is never optional.
PARAMETERS = {
    **dict.fromkeys(("I", *ELEMENTARY, *CALENDAR, *INDICATORS), ("x",)),
    **dict.fromkeys(AS_CATEGORY, ("x", "base", "missing", "rare")),
    "hinge": ("x", "knot"),
    "clip": ("x", "low", "high"),
    "fill": ("x", "value"),
    "poly": ("x", "degree", "raw"),
    "bs": ("x", "df", "knots", "degree", "Boundary.knots"),
    "cr": ("x", "df", "knots", "Boundary.knots"),
}
# How tightly each operator binds, as in R. "!" and "negative" come before their one operand.
PRECEDENCE = {
    "|": 1,
    "&": 2,
    "!": 3,
    **dict.fromkeys(COMPARISONS, 4),
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "%in%": 7,
    ":": 8,
    "negative": 9,
    "^": 10,
}
ARITY = {
    **dict.fromkeys((*ELEMENTARY, *CALENDAR, *SPLINES, *INDICATORS, "!", "negative"), 1),
    **dict.fromkeys((*COMPARISONS, "&", "|", "+", "-", "*", "/", "^", "hinge", "fill"), 2),
    "clip": 3,
}


def compares_levels(function: str, types: Sequence[Type]) -> bool:
    """Whether it asks if a category has a given level, or the same level as another."""
    return function in ("==", "!=") and "category" in types and set(types) <= {"category", "text"}


def result_type(function: str, arguments: Sequence[Expression], types: Sequence[Type]) -> Type:
    """The type of a function's value. Raises InputError if it cannot take these arguments."""
    if compares_levels(function, types):
        return "number"
    if function == "missing" and types[0] != "text":
        return "number"
    if "category" in types:
        name = quoted(arguments[types.index("category")].value)
        raise InputError(
            f"{name} is a category, so it has no arithmetic or order. "
            'It can be compared with a level in quotes, as in == "yes" or != "4".'
        )
    takes_two_dates = function in (*COMPARISONS, "-", "hinge", "clip", "fill")
    if "text" in types:
        if not (takes_two_dates and "date" in types):
            raise InputError("Text in quotes can only be compared with a category or a date.")
        for argument in arguments:
            if argument.function == "text":
                iso_date(str(argument.value))
    if function == "is" and arguments[0].function not in LOGICAL:
        raise InputError('is() takes a comparison, as in is(x > 3) or is(town == "Bay").')
    if function in CALENDAR and types[0] != "date":
        raise InputError(f"{function}() takes a date, and this is a number.")
    if "date" in types and "number" in types:
        if function == "+" or (function == "-" and types[0] == "date"):
            return "date"
        if takes_two_dates:
            raise InputError('This needs two dates. Write a date in quotes, as in "2024-01-31".')
    return "date" if function in ("clip", "fill") and "date" in types else "number"


def iso_date(text: str) -> datetime.datetime:
    """The date, and perhaps the time and zone, that a string in a formula stands for."""
    try:
        return datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f'{quoted(text)} is not a date such as "2024-01-31" or "2024-01-31 18:30".'
        ) from None
