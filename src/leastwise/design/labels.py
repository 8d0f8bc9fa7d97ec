"""Cells of a category column."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.design.missing import MISSING_LABELS
from leastwise.design.names import fold, tidy

_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)[.,]0{1,2}$")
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


class Spelling(NamedTuple):
    """Which spellings of a category are one level. The empty level is 'missing'."""

    exact: bool = False  # whether each spelling is a level, as in a data frame
    yes_no: tuple[str, str] | None = None  # the words that other words for yes and no stand for
    apart: frozenset[str] = frozenset()  # the `family` of any spellings that are different levels

    def family(self, text: str) -> str:
        """What is left of a spelling when the ways in which one strays are ignored."""
        family = family_of(text)
        return self.yes_no[_IS_NO[family]] if self.yes_no and family in _IS_NO else family

    def level(self, text: str) -> str:
        if self.exact and not self.yes_no:
            return text
        family = self.family(text)
        return tidy(text) if family in self.apart else family

    def shown(self, text: str) -> str:
        """How a level is written, given its commonest spelling."""
        family = self.family(text)
        if self.exact or family in self.apart:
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


@functools.lru_cache(maxsize=1 << 16)
def is_code_for_missing(text: str, na: tuple[str, ...]) -> bool:
    return fold(without_decimals(tidy(text))) in map(fold, na)


@dataclass(frozen=True)
class Labels:
    """Row ``i`` has ``spellings[codes[i]]``. Several spellings may be one level."""

    codes: NDArray[np.intp]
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

    @classmethod
    def parse(cls, cells: pl.Series, na: tuple[str, ...] = ()) -> "Labels":
        """Read cells of any type. The user's codes for 'missing' become the empty spelling."""
        if cells.dtype.is_numeric():
            distinct = cells.unique()
            codes = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
            texts = distinct.fill_nan(None) if cells.dtype.is_float() else distinct
            spellings = [*map(without_decimals, texts.cast(pl.String).fill_null(""))]
        else:
            text = cells.cast(pl.String).fill_null("")
            distinct = text.unique()
            codes, spellings = text.cast(pl.Enum(distinct)).to_physical(), distinct.to_list()
        if na:
            spellings = ["" if is_code_for_missing(text, na) else text for text in spellings]
        return cls(codes.to_numpy().astype(np.intp), spellings)

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"]) -> "Labels":
        """One column from several, without the spellings that no row uses."""
        index: dict[str, int] = {}
        codes = []
        for part in parts:
            recode = np.zeros(len(part.spellings), np.intp)
            for code in np.flatnonzero(np.bincount(part.codes)):
                recode[code] = index.setdefault(part.spellings[code], len(index))
            codes.append(recode[part.codes])
        return cls(np.concatenate(codes), list(index))
