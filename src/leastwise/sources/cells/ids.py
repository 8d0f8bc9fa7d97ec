"""Cells as keys."""

import polars as pl

from leastwise.design.keys import as_keys, as_text, without_padding
from leastwise.design.missing import MISSING_LABELS
from leastwise.design.names import fold


def parse_keys(cells: pl.Series, is_typed_by_hand: bool, na: tuple[str, ...]) -> pl.Series:
    """In a CSV or a workbook, spaces around an id are ignored, é is one id however it is encoded,
    and marks such as NA are gaps. Letter case always counts, as in many systems' ids."""
    gaps = [*map(fold, na)]
    if not (is_typed_by_hand and cells.dtype == pl.String):
        keys = as_keys(cells)
        return _without(keys, gaps) if gaps else keys
    if (whole := _as_integers(cells)) is not None and not gaps:
        return whole
    text = _without(without_padding(_composed(cells).str.strip_chars()), [*gaps, *MISSING_LABELS])
    return text if (whole := _as_integers(text)) is None else whole


def spelled_as_numbers(cells: pl.Series) -> pl.Series:
    """07 is 7 and 1.50 is 1.5, so that a batch of text has the ids of one split into numbers."""
    if cells.dtype != pl.String or _as_integers(cells) is not None:
        return cells
    numbers = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return as_text(as_keys(numbers)).fill_null(cells)


def _composed(text: pl.Series) -> pl.Series:
    is_ascii = text.str.len_bytes().sum() == text.str.len_chars().sum()
    return text if is_ascii else text.str.normalize("NFC")


def _as_integers(text: pl.Series) -> pl.Series | None:
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.String).equals(text) else None


def _without(keys: pl.Series, gaps: list[str]) -> pl.Series:
    is_gap = as_text(keys).str.to_lowercase().is_in(gaps).fill_null(False)
    return pl.select(pl.when(~is_gap).then(keys)).to_series() if is_gap.any() else keys
