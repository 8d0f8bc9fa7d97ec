"""Pieces of SQL as SQLGlot's trees, in one dialect."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

from sqlglot import ErrorLevel, exp, parse_one
from sqlglot.dialects.sqlite import SQLite

from leastwise.errors import InputError, quoted
from leastwise.storage.export.dialects import DIALECTS

Sql = exp.Expr

_LONGEST_CHAIN = 40  # of one operator: SQLite and DuckDB take no tree deeper than 1,000
# Each space gets a mark, then one that follows a mark goes, and then the marks do.
_SQUEEZING = ((" ", " {~}"), ("{~} ", ""), ("{~}", ""))
_parsed = functools.cache(parse_one)


class _SQLiteWithBackticks(SQLite):
    """SQLite takes a name in double quotes for text, if the table lacks that column."""

    class Tokenizer(SQLite.Tokenizer):
        IDENTIFIERS: ClassVar = ["`"]


class Syntax:
    def __init__(self, name: str) -> None:
        self.dialect = DIALECTS[name]
        self._sqlglot = _SQLiteWithBackticks if name == "sqlite" else name

    def written(self, sql: Sql) -> str:
        return sql.sql(self._sqlglot, copy=False, unsupported_level=ErrorLevel.RAISE)

    def filled(self, template: str, **parts: Sql) -> Sql:
        def fill(node: Sql) -> Sql:
            return parts[node.name].copy() if isinstance(node, exp.Placeholder) else node

        result: Sql = _parsed(template, read=self._sqlglot).transform(fill)
        return result

    def number(self, value: float) -> Sql:
        if math.isnan(value):
            return exp.null()
        if math.isinf(value):
            size = self.filled(self.dialect.infinity)
        else:
            digits, style = repr(abs(float(value))), self.dialect.literals
            if style == "exponent" and "e" not in digits:
                digits = f"{digits.removesuffix('.0')}e0"
            size = exp.Literal(this=digits, is_string=False)
            size = double(size) if style == "cast" else size
        return exp.Neg(this=size) if value < 0 else size

    def text(self, value: str) -> Sql:
        if "\0" in value:
            raise InputError(f"SQL cannot hold the character NUL in the level {quoted(value)}.")
        return exp.Literal.string(value)

    def spaced(self, text: Sql, between_words: bool = True) -> Sql:
        """Without spaces at the ends, and with single ones `between_words`."""
        text = exp.Trim(this=text)
        for pair in _SQUEEZING if between_words else ():
            text = call("REPLACE", text, *map(self.text, pair))
        return text


def cast(sql: Sql, to: str) -> Sql:
    return exp.Cast(this=sql, to=exp.DataType(this=exp.DType[to]))


def double(sql: Sql) -> Sql:
    return cast(sql, "DOUBLE")


def call(name: str, *arguments: Sql) -> Sql:
    """A function by its own name, which SQLGlot leaves as it is."""
    return exp.Anonymous(this=name, expressions=[*arguments])


def enclosed(sql: Sql) -> Sql:
    return exp.Paren(this=sql) if isinstance(sql, exp.Binary | exp.Not | exp.In) else sql


def binary(kind: type[exp.Binary], left: Sql, right: Sql) -> Sql:
    """With the brackets that its operands need."""
    looser = _LOOSER.get(kind)

    def operand(sql: Sql, is_first: bool) -> Sql:
        is_safe = (is_first and type(sql) is kind and kind in _LOOSER) or (
            looser is not None and type(sql) is not kind and not isinstance(sql, looser)
        )
        return sql if is_safe else enclosed(sql)

    own = {"typed": True} if kind is exp.Div else {}  # its operands are floats already
    return kind(this=operand(left, True), expression=operand(right, False), **own)


_LOOSER: dict[type[exp.Binary], tuple[type[Sql], ...]] = {
    exp.Or: (),
    exp.And: (exp.Or,),
    exp.Add: (exp.Add, exp.Sub),
    exp.Sub: (exp.Add, exp.Sub),
    exp.Mul: (exp.Add, exp.Sub, exp.Div),
}


def chained(kind: type[exp.Binary], parts: Sequence[Sql]) -> Sql:
    if len(parts) > _LONGEST_CHAIN:
        runs = (parts[i : i + _LONGEST_CHAIN] for i in range(0, len(parts), _LONGEST_CHAIN))
        return chained(kind, [exp.Paren(this=chained(kind, run)) for run in runs])
    return functools.reduce(functools.partial(binary, kind), parts)


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql, subject: Sql | None = None) -> Sql:
    """A CASE in its ELSE is merged into it, since SQLite's parser nests only so far."""
    ifs = [exp.If(this=condition, true=value) for condition, value in branches]
    if not ifs:
        return otherwise
    if subject is None and isinstance(otherwise, exp.Case) and otherwise.this is None:
        return exp.Case(ifs=ifs + otherwise.args["ifs"], default=otherwise.args.get("default"))
    return exp.Case(
        this=subject, ifs=ifs, default=None if isinstance(otherwise, exp.Null) else otherwise
    )


def is_null(sql: Sql) -> Sql:
    return exp.Is(this=enclosed(sql), expression=exp.null())
