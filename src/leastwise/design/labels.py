"""Cells of a category column."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design.missing import MISSING_LABELS, MISSING_NUMBERS
from leastwise.design.names import fold, tidy
from leastwise.kernels.arrays import Array

POOLED = "(other)"
_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)[.,]0{1,2}$")
_FEW_CELLS = 200  # Python codes these sooner than Polars can begin to
_YES_NO = [
    ("true", "false"),
    ("yes", "no"),
    ("y", "n"),
    ("t", "f"),
    ("1", "0"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
    ("verdadero", "falso"),
]
_IS_NO = {word: position for pair in _YES_NO for position, word in enumerate(pair)}
YES_OR_NO = tuple(_IS_NO)


class Spelling(NamedTuple):
    """Which spellings of a category are one level. The empty level is 'missing'."""

    exact: bool = False  # whether each spelling is a level, as in a data frame
    yes_no: tuple[str, str] | None = None  # the words that other words for yes and no stand for
    # The `family` of any spellings that are different levels. If `exact`: the marks for 'missing'
    # that are levels, such as NA for Namibia.
    apart: frozenset[str] = frozenset()
    common: frozenset[str] | None = None  # if given, all other levels are `POOLED`

    @property
    def is_literal(self) -> bool:
        """Whether every spelling is its own `level`."""
        return self.exact and not self.yes_no and self.common is None

    def family(self, text: str) -> str:
        """What is left of a spelling when the ways in which one strays are ignored."""
        family = family_of(text)
        return self.yes_no[_IS_NO[family]] if self.yes_no and family in _IS_NO else family

    def level(self, text: str) -> str:
        level = text
        if self.yes_no or not self.exact:
            level = tidy(text) if (family := self.family(text)) in self.apart else family
        return level if self.common is None or not level or level in self.common else POOLED

    def as_typed(self, text: str) -> str:
        """For a frame's category in a CSV or workbook, whose marks are gaps, as pandas has them."""
        return "" if fold(text) in MISSING_NUMBERS and text not in self.apart else text

    def shown(self, text: str) -> str:
        """How a level is written, given its commonest spelling."""
        if self.exact or (family := self.family(text)) in self.apart or self.level(text) == POOLED:
            return self.level(text)
        return without_decimals(tidy(text)) if family == family_of(text) else family


@functools.lru_cache(maxsize=1 << 16)
def family_of(text: str) -> str:
    """Letter case, spacing and a final full stop are gone, and any mark for 'missing' is empty."""
    folded = fold(without_decimals(tidy(text)))
    if folded in MISSING_LABELS:
        return ""
    return folded.removesuffix(".") if folded[-2:-1].isalpha() else folded


def without_decimals(text: str) -> str:
    """The code 3.0 is the code 3."""
    return _WHOLE_NUMBER.sub(r"\1", text)


def spellings_of(cells: pl.Series) -> list[str]:
    """How each value is written as a level. A gap is empty."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    texts = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String).to_list()
    spellings = [text or "" for text in texts]
    return [*map(without_decimals, spellings)] if cells.dtype.is_numeric() else spellings


@functools.lru_cache(maxsize=1 << 16)
def is_code_for_missing(text: str, na: tuple[str, ...]) -> bool:
    return fold(without_decimals(tidy(text))) in map(fold, na)


@dataclass(frozen=True)
class Labels:
    """Row ``i`` has ``spellings[codes[i]]``. Several may be one level, and some unused."""

    codes: Array  # of any integer type
    spellings: list[str]

    def __getitem__(self, which: slice | NDArray[np.intp]) -> "Labels":
        return Labels(self.codes[which], self.spellings)

    def yes_no(self) -> tuple[str, str] | None:
        """The pair of words for yes and no, if there are no others. A lone F proves nothing."""
        levels = set(map(family_of, self.spellings)) - {""}
        pairs = (pair for pair in _YES_NO if levels <= set(pair))
        return next(pairs, None) if len("".join(levels)) > 1 else None

    def mask(self, chosen: Callable[[str], object]) -> NDArray[np.bool_]:
        """The rows whose spelling is chosen."""
        return np.array([bool(chosen(text)) for text in self.spellings], bool)[self.codes]

    def respelled(self, spell: Callable[[str], str]) -> "Labels":
        return Labels(self.codes, [*map(spell, self.spellings)])

    def without(self, na: tuple[str, ...]) -> "Labels":
        """The user's codes for 'missing' become the empty spelling."""
        return self.respelled(lambda s: "" if is_code_for_missing(s, na) else s) if na else self

    def cells(self, dtype: pl.DataType | type[pl.DataType] = pl.String) -> pl.Series:
        return pl.Series([text or None for text in self.spellings], dtype=dtype).gather(self.codes)

    @classmethod
    def parse(cls, cells: pl.Series, na: tuple[str, ...] = ()) -> "Labels":
        """Read cells of any type."""
        dtype = cells.dtype
        if isinstance(dtype, pl.Enum):
            spellings = [*dtype.categories.to_list(), ""]
            codes = cells.to_physical()
            if codes.null_count():
                codes = codes.cast(pl.UInt32).fill_null(len(spellings) - 1)
            return cls(codes.to_numpy(), spellings).without(na)
        if len(cells) <= _FEW_CELLS:
            index: dict[str, int] = {}
            places = [index.setdefault(text, len(index)) for text in spellings_of(cells)]
            return cls(np.array(places, np.intp), list(index)).without(na)
        if dtype == pl.String:
            categories = pl.Categories.random()  # a dictionary for these cells alone
            text = cells.fill_null("") if cells.null_count() else cells
            coded = text.cast(pl.Categorical(categories))
            codes, distinct = coded.to_physical(), categories.to_series()
        else:
            cells = cells.cast(pl.Float32) if dtype == pl.Float16 else cells
            distinct = cells.unique()
            codes = _places(cells, distinct)
        return cls(codes.to_numpy(), spellings_of(distinct)).without(na)

    @classmethod
    def join(cls, parts: Iterable["Labels"], rows: int) -> "Labels":
        """One column of this many rows from several, with codes of the narrowest type."""
        index: dict[str, int] = {}
        codes, start = np.empty(rows, np.uint8), 0
        for part in parts:
            recode = [index.setdefault(text, len(index)) for text in part.spellings]
            codes = codes.astype(np.min_scalar_type(len(index)), copy=False)
            place = codes[start : (start := start + len(part.codes))]
            np.array(recode, codes.dtype).take(part.codes, out=place, mode="clip")
        return cls(codes, list(index))

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"]) -> "Labels":
        """One column from several, without the spellings that no row uses."""
        return cls.join((part.used() for part in parts), sum(len(part.codes) for part in parts))

    def used(self) -> "Labels":
        """Without the spellings that no row has."""
        is_used = np.bincount(self.codes, minlength=len(self.spellings)) > 0
        if is_used.all():
            return self
        return Labels((is_used.cumsum() - 1)[self.codes], [*compress(self.spellings, is_used)])


def _places(cells: pl.Series, distinct: pl.Series) -> pl.Series:
    """Where each cell is among the distinct ones."""
    if len(distinct) == 1:
        return pl.zeros(len(cells), pl.UInt8, eager=True)
    places = pl.Series(np.arange(len(distinct), dtype=np.min_scalar_type(len(distinct))))
    return cells.to_physical().replace_strict(distinct.to_physical(), places)
