"""The words that label rows of totals."""

import polars as pl

from leastwise.design.rows import Mask

_SUM, _MEAN = "(?:sub[- ]?)?totals?|totaux|totale|totaal|sum|summe|gesamt", "average|avg|mean"
TOTAL_ALONE = rf"(?i)^\s*(?:{_SUM}|{_MEAN})\s*:?\s*$"
TOTAL_IN_PHRASE = rf"(?i)^\s*({_SUM}|{_MEAN})\b|\b({_SUM}|{_MEAN})\s*:?\s*$|^\s*(grand) total"
ALL_OR_BLANK = r"(?i)^\s*(?:$|(?:all|overall|combined|world)\b)"
GRAND_TOTAL = r"(?i)^\s*grand totals?\b"
STATISTIC = (
    r"(?i)^\s*(?:median|mode|count|range|variance|min(?:imum)?|max(?:imum)?|sd|std"
    r"|(?:std?|standard)\.? ?dev(?:iation|\.)?)\s*:?\s*$"
)


def may_label_totals(cells: pl.Series) -> Mask:
    return cells_matching(cells, TOTAL_IN_PHRASE)


def cells_matching(cells: pl.Series, pattern: str) -> Mask:
    return cells.str.contains(pattern).fill_null(False).to_numpy()
