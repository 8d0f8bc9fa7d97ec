"""Reading a column in SQL, whatever type the engine has it in."""

import math

from sqlglot import exp

from leastwise.design.missing import MISSING_NUMBERS
from leastwise.fitting.graph.columns import MICROSECONDS
from leastwise.fitting.graph.nodes import Input
from leastwise.storage.export.spellings import Form
from leastwise.storage.export.sql_syntax import Sql, Syntax, binary, call, case, cast, double

_MARKS = sorted(mark for mark in MISSING_NUMBERS if mark.isascii())


def number_in(syntax: Syntax, source: Input) -> Sql:
    """Text that is no number or date, nor a mark for a gap, is infinite, and so has no rule."""
    value, dialect = _converted(syntax, source), syntax.dialect
    if dialect.is_typed:
        is_plain = source.type == "date" or dialect.without_nan is None
        return value if is_plain else syntax.filled(dialect.without_nan or "", x=value)
    text = exp.Lower(this=exp.Trim(this=_column(source)))
    is_odd = exp.Not(this=exp.In(this=text, expressions=[*map(syntax.text, _MARKS)]))
    odd = case([(is_odd, syntax.number(math.inf))], exp.null())
    return call("COALESCE", bounded_in(syntax, source, math.inf), odd)


def bounded_in(syntax: Syntax, source: Input, limit: float) -> Sql:
    """NaN fails the comparison in every dialect."""
    value = _converted(syntax, source)
    if source.type == "date":
        return value
    is_usable = binary(exp.LT, exp.Abs(this=value.copy()), syntax.number(limit))
    if not syntax.dialect.is_typed:  # a cast would make any text zero
        numeric = exp.DataType(this=exp.DType.USERDEFINED, kind="NUMERIC")
        is_number = binary(exp.EQ, _column(source), exp.Cast(this=_column(source), to=numeric))
        is_usable = binary(exp.And, is_number, is_usable)
    return case([(is_usable, value)], exp.null())


def text_in(
    syntax: Syntax, source: Input, form: Form, between_words: bool = True, has_gaps: bool = True
) -> Sql:
    """Unless it `has_gaps`, NULL is the empty text."""
    text = cast(_column(source), "TEXT")
    text = exp.Lower(this=text) if form == "lowered" else text
    text = text if form == "exact" else syntax.spaced(text, between_words)
    return text if has_gaps else call("COALESCE", text, syntax.text(""))


def _column(source: Input) -> Sql:
    return exp.Column(this=exp.Identifier(this=source.name, quoted=True))


def _converted(syntax: Syntax, source: Input) -> Sql:
    """The origin goes while the value is still an integer."""
    value, origin = _column(source), source.origin
    if source.type == "date":
        value = syntax.filled(syntax.dialect.microseconds, x=value)
        origin *= int(MICROSECONDS)
    return double(binary(exp.Sub, value, exp.Literal.number(origin)) if origin else value)
