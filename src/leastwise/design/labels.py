"""Cells of a category column."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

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


@functools.lru_cache(maxsize=1 << 16)
def level_of(spelling: str) -> str:
    """The level that a spelling stands for; the empty one is 'missing'."""
    level = fold(spelling)
    return level.removesuffix(".") if level[-2:-1].isalpha() else level


@functools.lru_cache(maxsize=1 << 16)
def spelling_of(cell: str, na: tuple[str, ...]) -> str:
    """A cell's text as it is shown. The code 3.0 is the code 3."""
    spelling = _WHOLE_NUMBER.sub(r"\1", tidy(cell))
    folded = fold(spelling)
    return "" if folded in MISSING_LABELS or folded in map(fold, na) else spelling


@dataclass(frozen=True)
class Labels:
    """Row ``i`` has ``spellings[codes[i]]``. Several spellings may be one level."""

    codes: NDArray[np.intp]
    spellings: list[str]

    def __getitem__(self, which: slice | NDArray[np.intp]) -> "Labels":
        return Labels(self.codes[which], self.spellings)

    def yes_no(self) -> tuple[str, str] | None:
        """The pair of words for yes and no, if there are no others. A lone F proves nothing."""
        levels = set(map(level_of, self.spellings)) - {""}
        pairs = (pair for pair in _YES_NO if levels <= set(pair))
        return next(pairs, None) if len("".join(levels)) > 1 else None

    def in_words(self, yes_no: tuple[str, str]) -> "Labels":
        """With these words in place of any others for yes and no."""

        def translate(spelling: str) -> str:
            level = level_of(spelling)
            return yes_no[_IS_NO[level]] if level in _IS_NO and level not in yes_no else spelling

        return Labels(self.codes, [*map(translate, self.spellings)])

    @classmethod
    def parse(cls, cells: pl.Series, na: tuple[str, ...]) -> "Labels":
        """Read cells of any type."""
        text = cells.cast(pl.String).fill_null("")
        distinct = text.unique()
        codes = text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp)
        return cls(codes, [spelling_of(cell, na) for cell in distinct])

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
