"""A `Lookup` as CASE expressions, one inside another for each of its keys."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from sqlglot import exp

from leastwise.fitting.graph.nodes import Cell, Input, Level, Lookup, Node
from leastwise.storage.export.spellings import Form, is_text, spellings_of
from leastwise.storage.export.sql_columns import text_in
from leastwise.storage.export.sql_syntax import Sql, Syntax, binary, call, case, enclosed, is_null

_LONGEST_SCAN = 100  # branches; an engine tries them one by one
_LONGEST_LIST = 300
_BRANCHES, _DEEPEST = 12, 4  # of a longer table's divisions

_Entries: TypeAlias = "tuple[tuple[int, _Outcome], ...]"
_Outcome: TypeAlias = "float | _Entries | None"
"""A value; or the outcome for each code of the next key; or None for the lookup's default."""


class Tables:
    def __init__(self, syntax: Syntax, value: Callable[[Node], Sql]) -> None:
        self._syntax, self._value = syntax, value
        self._spellings = functools.cache(spellings_of)

    def lookup(self, node: Lookup) -> Sql:
        rows = [*zip(map(tuple, node.codes.tolist()), node.values.tolist(), strict=True)]
        return self._outcome(_nested(rows), node.keys, node.default)

    def _outcome(self, outcome: _Outcome, keys: Sequence[Level], default: float) -> Sql:
        if not isinstance(outcome, tuple):
            return self._syntax.number(default if outcome is None else outcome)
        level, by_code = keys[0], dict(outcome)
        (tables, gap), other = self._spellings(level), by_code.get(level.other)

        def then(found: _Outcome) -> Sql:
            return self._outcome(found, keys[1:], default)

        result, is_last = then(other), True
        for form, table in reversed(tables.items()):
            found = {cell: by_code.get(code) for cell, code in table.items()}
            found = {c: o for c, o in found.items() if o != other} if is_last else found
            if found:
                subject = self._subject(level, form, found)
                result, is_last = self._switch(subject, found, then, result), False
        if not is_text(level) and by_code.get(gap) != other:
            return case([(is_null(self._value(level.source)), then(by_code.get(gap)))], result)
        return result

    def _subject(self, level: Level, form: Form, cells: Mapping[Cell, _Outcome]) -> Sql:
        if not (isinstance(level.source, Input) and is_text(level)):
            return self._value(level.source)
        has_words = any(" " in str(cell) for cell in cells)
        return text_in(self._syntax, level.source, form, has_words, "" not in cells)

    def _switch(
        self, subject: Sql, found: Mapping[Cell, _Outcome], then: Callable[[_Outcome], Sql],
        otherwise: Sql,
    ) -> Sql:  # fmt: skip
        """A long table is divided: numbers into ranges, and text by how it ends."""
        if len(found) <= _LONGEST_SCAN or isinstance(otherwise, exp.Case):
            return self._scan(subject, found, then, otherwise)

        has_lists = self._syntax.dialect.has_lists and all(
            isinstance(outcome, float) and not math.isnan(outcome) for outcome in found.values()
        )

        def divided(cells: Sequence[Cell], depth: int) -> Sql:
            if has_lists and len(cells) <= _LONGEST_LIST:
                keys = exp.Array(expressions=[*map(self._cell, cells)])
                values = exp.Array(expressions=[then(found[cell]) for cell in cells])
                value = call("LIST_EXTRACT", values, call("LIST_POSITION", keys, subject.copy()))
                return call("COALESCE", value, otherwise.copy())
            if len(cells) <= _BRANCHES or depth == _DEEPEST:
                some = {cell: found[cell] for cell in cells}
                return self._scan(subject.copy(), some, then, otherwise.copy())
            if isinstance(cells[0], str):
                length, parts = _by_ending([*map(str, cells)])
                template, n = self._syntax.dialect.ending, exp.Literal.number(length)
                ending = self._compared(self._syntax.filled(template, x=subject, n=n), "")
                branches = ((self._cell(e), divided(part, depth + 1)) for e, part in parts.items())
                return case(branches, otherwise.copy(), ending)
            size = math.ceil(len(cells) / _BRANCHES)
            runs = [cells[i : i + size] for i in range(0, len(cells), size)]
            ends = (binary(exp.LTE, subject.copy(), self._cell(run[-1])) for run in runs)
            return case(
                zip(ends, (divided(r, depth + 1) for r in runs), strict=True), otherwise.copy()
            )

        return divided(sorted(found), 0)

    def _scan(
        self, subject: Sql, found: Mapping[Cell, _Outcome], then: Callable[[_Outcome], Sql],
        otherwise: Sql,
    ) -> Sql:  # fmt: skip
        """Cells that share an outcome are listed together, unless it is briefer to repeat it."""
        subject, alike = self._compared(subject, next(iter(found))), dict[_Outcome, list[Cell]]()
        for cell, outcome in found.items():
            alike.setdefault(outcome, []).append(cell)
        single, listed = [], []
        for outcome, cells in alike.items():
            if len(cells) > (1 if isinstance(outcome, tuple) else 3):
                among = exp.In(this=enclosed(subject.copy()), expressions=[*map(self._cell, cells)])
                listed.append((among, then(outcome)))
            else:
                single += [(self._cell(cell), then(outcome)) for cell in cells]
        return case(single, case(listed, otherwise), subject)

    def _compared(self, subject: Sql, like: Cell) -> Sql:
        syntax = self._syntax
        return (
            syntax.filled(syntax.dialect.by_character, x=subject)
            if isinstance(like, str)
            else subject
        )

    def _cell(self, cell: Cell) -> Sql:
        return self._syntax.text(cell) if isinstance(cell, str) else self._syntax.number(cell)


def _by_ending(texts: Sequence[str]) -> tuple[int, dict[str, list[str]]]:
    """The fewest last characters that tell some of them apart, and the texts with each ending."""
    length = next(n for n in itertools.count(1) if len({text[-n:] for text in texts}) > 1)
    parts: dict[str, list[str]] = {}
    for text in texts:
        parts.setdefault(text[-length:], []).append(text)
    return length, parts


def _nested(rows: Sequence[tuple[tuple[int, ...], float]]) -> _Outcome:
    if not rows[0][0]:
        return math.nan if math.isnan(rows[0][1]) else rows[0][1]  # one NaN, which finds itself
    by_code: dict[int, list[tuple[tuple[int, ...], float]]] = {}
    for codes, value in rows:
        by_code.setdefault(codes[0], []).append((codes[1:], value))
    return tuple((code, _nested(rest)) for code, rest in by_code.items())
