"""The flags that statistical offices put after a number, as in 12.3 b for a break in the series."""

import polars as pl

# Eurostat's letters, in the alphabetical order in which it joins them. With an n, an r or an s,
# some would spell a unit, such as bn or ps. Its c and z only follow a colon.
_LETTERS = r"(?:\b[inrs]|b?d?e?f?p?u?)"
_BRACKETED = r"[(\[](?:[bdefprsu]{1,3}|[EPR])[)\]]|\[[0-9]{1,2}\]"
_FLAG = rf"([0-9%])(?: +{_LETTERS}| *(?:{_BRACKETED}|\*{{1,3}}|[†‡#]))\s*$"


def without_flags(cells: pl.Series) -> pl.Series:
    """Cells that have none stay as they are, but for spaces at the end."""
    return cells.str.replace(_FLAG, "${1}")
