"""How a graph reads its columns: what `Parser` does to the typed cells of a frame."""

import contextlib
import datetime
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from leastwise.design.design import Design
from leastwise.design.instants import time_zone
from leastwise.design.keys import KeyIndex, as_text
from leastwise.design.labels import YES_OR_NO, Spelling, is_code_for_missing
from leastwise.design.limits import LARGEST
from leastwise.design.missing import MISSING_LABELS, numeric_codes
from leastwise.design.schema import Column
from leastwise.fitting.graph.nodes import UNKNOWN, Cell, Input, Level, Node, apply
from leastwise.fitting.graph.ranges import bounded
from leastwise.kernels.arrays import Array
from leastwise.sources.cells.standard_levels import standard_level

MICROSECONDS = 86_400e6  # in a day
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_EXACT = 2**53  # float64 holds the integers below it
_LIMITS = {"number": LARGEST, "date": 1e20}
_FLAG_WORDS: dict[str, tuple[str, ...]] = {"true": ("1", "True"), "false": ("0", "False")}
_DECIMAL = r"^-?[0-9]+(\.[0-9]+)?$"
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ENDINGS = (".0", ".00", ",0", ",00")


class Reader:
    """Makes one input of each column, however many uses it has."""

    def __init__(self, design: Design, indexes: Iterable[KeyIndex], spells_levels: bool) -> None:
        self._design, self._schema, self._spells_levels = design, design.schema, spells_levels
        self._ids = {name: ids for index in indexes for name, ids in index.keys().items()}
        expressions = (v.expression for v in self._schema.features if v.expression.columns[1:])
        self._compared = {name for each in expressions for name in each.columns}  # as text
        self.inputs: dict[str, Input] = {}
        self.bounded, self.number = functools.cache(self._bounded), functools.cache(self._number)

    def input(self, name: str) -> Input:
        if name not in self.inputs:
            self.inputs[name] = self._input(self._schema.column[name])
        return self.inputs[name]

    def _input(self, column: Column) -> Input:
        name = column.name
        if column.kind == "number" or column.kind == "date":
            return Input(name, column.kind, int(column.origin), column.zone)
        if self._spells_levels:
            return Input(name, "text")
        if column.kind == "key":
            ids = self._ids[name]
            if ids.dtype in (pl.Date, pl.Datetime):
                return Input(name, "date", zone=getattr(ids.dtype, "time_zone", None))
            is_exact = ids.dtype == pl.Int64 and not (ids.abs() >= _EXACT).any()
            return Input(name, "number" if is_exact else "text")
        is_typed = column.spelling.exact and column.notation and name not in self._compared
        if is_typed and (texts := self.spellings(name) - {""}):
            typed = Input(name, "number" if column.notation == "." else "date", zone=column.zone)
            if all(self._is_held(typed, text) for text in texts):
                return typed
        return Input(name, "text")

    def _is_held(self, source: Input, text: str) -> bool:
        """Whether a level comes through an input of this type as it is."""
        cells = cells_for(source, text)
        return bool(cells) and self.spelling(source.name, text_of(source, cells[0])) == text

    def spellings(self, name: str) -> set[str]:
        """Those that a category had in training."""
        seen = self._design.census.spellings
        features = (v.name for v in self._schema.features if v.column == name and v.name in seen)
        return {text for feature in features for text in seen[feature]}

    def _bounded(self, name: str) -> Node:
        return bounded(source := self.input(name), _LIMITS[source.type])

    def _number(self, name: str) -> Node:
        """A number less its origin, or a date's microseconds. One that is too large is a gap."""
        node, source = self.bounded(name), self.input(name)
        for code in filter(math.isfinite, numeric_codes(self._schema.na)):
            scale = MICROSECONDS if source.type == "date" else 1
            node = apply("unless", node, (code - source.origin) * scale)
        return node

    def too_large(self, name: str) -> Node:
        source = self.input(name)
        return apply("<=", _LIMITS[source.type], apply("abs", source))

    def spelling(self, name: str, text: str) -> str:
        """As `Rows.labels` has a category's cell."""
        column, na = self._schema.column[name], self._schema.na
        if column.notation and not is_code_for_missing(text, na):
            text = standard_level(column, text)
        return "" if is_code_for_missing(text, na) else text

    def category(
        self, name: str, count: int, code_of: Callable[[str], int], named: Iterable[str] = (),
        other: int = UNKNOWN,
    ) -> Level:  # fmt: skip
        """`code_of` takes a spelling. `named` are some that training may not have had."""
        source, rule = self.input(name), self._schema.column[name].spelling
        texts = sorted({*self.spellings(name), *named})

        def cells() -> Iterator[Cell]:
            for text in [*texts, *self._schema.na, *_strays(texts, rule), *_midnights(texts)]:
                yield from cells_for(source, text)

        return Level(
            source, count, lambda c: code_of(self.spelling(name, text_of(source, c))), cells, other
        )

    def ids(self, index: KeyIndex) -> tuple[tuple[Level, ...], Array]:
        """A level for each of its columns, and for each of its codes, theirs."""
        columns = {name: KeyIndex.of({name: ids}) for name, ids in index.keys().items()}
        codes = [columns[name].find({name: ids}) for name, ids in index.keys().items()]
        levels = (self._key(own.keys()[name]) for name, own in columns.items())
        return tuple(levels), np.column_stack(codes)

    def _key(self, ids: pl.Series) -> Level:
        source, na = self.input(ids.name), self._schema.na
        gap = ids.is_null().arg_max() if ids.null_count() else None

        @functools.cache
        def codes() -> Mapping[Cell, int]:
            if ids.dtype == pl.Int64 and source.type == "number":
                held = enumerate((ids - source.origin).cast(pl.Float64).to_list())
                return {cell: code for code, cell in held if cell is not None}
            if self._spells_levels and source.type == "text":
                return dict(zip(as_text(ids).to_list(), range(len(ids)), strict=True))
            texts = as_text(ids)
            are_floats = texts.str.contains(_DECIMAL).all() and texts.str.contains(r"\.").any()
            found: dict[Cell, int] = {}
            for code, text in enumerate(texts):
                others = _FLAG_WORDS.get(text, ()) if ids.dtype == pl.Boolean else ()
                others = (f"{text}.0",) if are_floats and text and "." not in text else others
                for each in (text, *others) if text else ():
                    found |= dict.fromkeys(cells_for(source, each), code)
            return found

        def code_of(cell: Cell) -> int:
            is_gap = cell != cell or cell == ""
            if is_gap or (na and is_code_for_missing(text_of(source, cell), na)):
                return UNKNOWN if gap is None else gap
            return codes().get(cell, UNKNOWN)

        def cells() -> Iterator[Cell]:
            yield from codes()
            yield from (cell for text in na for cell in cells_for(source, text))

        return Level(source, len(ids), code_of, cells)


def _strays(texts: Sequence[str], rule: Spelling) -> Iterator[str]:
    """Other spellings of these levels, and of a gap, that differ by more than case and spaces."""
    if rule.exact and not rule.yes_no:
        return
    yield from sorted(MISSING_LABELS)
    for text in dict.fromkeys([*map(rule.family, texts), *(YES_OR_NO if rule.yes_no else ())]):
        yield from dict.fromkeys([text, unicodedata.normalize("NFD", text)])
        yield from [text + end for end in _ENDINGS] if text[-1:].isdigit() else [f"{text}."]


def _midnights(texts: Sequence[str]) -> Iterator[str]:
    """Days as a database spells them in a column of timestamps."""
    return (f"{text} 00:00:00" for text in texts if _DAY.fullmatch(text))


def cells_for(source: Input, text: str) -> list[Cell]:
    """What an input holds for this text. A number may have been stored in 32 bits."""
    if source.type == "text":
        return [text]
    with contextlib.suppress(ValueError, OverflowError), np.errstate(over="ignore"):
        if source.type == "date":
            moment = datetime.datetime.fromisoformat(text)
            moment = moment.replace(tzinfo=moment.tzinfo or time_zone(source.zone))
            elapsed = moment - _EPOCH - datetime.timedelta(source.origin)
            return [float(elapsed // datetime.timedelta.resolution)]
        if source.origin:
            return [float(int(text) - source.origin)]
        if math.isfinite(number := float(text)):
            return [*dict.fromkeys([number, *[float(np.float32(number))] * _is_short(number)])]
    return []


def text_of(source: Input, cell: Cell) -> str:
    """The inverse of `cells_for`. A gap is empty."""
    if isinstance(cell, str) or math.isnan(cell):
        return cell if isinstance(cell, str) else ""
    if source.type == "date":
        moment = _EPOCH + datetime.timedelta(source.origin, microseconds=cell)
        return (moment if source.zone else moment.replace(tzinfo=None)).isoformat(" ")
    if cell.is_integer():
        return str(int(cell) + source.origin)
    with np.errstate(over="ignore"):
        short = float(str(np.float32(cell)))
    return repr(short if float(np.float32(short)) == cell and _is_short(short) else cell)


def _is_short(number: float) -> bool:
    """Whether it is a fraction that 32 bits would be written as."""
    return not number.is_integer() and float(str(np.float32(number))) == number
