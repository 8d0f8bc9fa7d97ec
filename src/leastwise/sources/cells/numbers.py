"""Numbers as people write them: 1,234.5 or 1.234,5, with currency and percent signs."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from leastwise.sources.cells.flags import without_flags
from leastwise.sources.read_options import Decimal

CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|SEK|NOK|DKK|PLN|INR"
    r"|(?:[Kk]r|Fr|Rs|руб)\.?|zł|Kč|Ft|lei|TL|[円元원])"  # noqa: RUF001
)
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"


def _pattern(decimal: str, thousands: str) -> str:
    # Groups of two are the Indian way: 12,34,567.
    grouped = rf"[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{2,3}})*{thousands}[0-9]{{3}}"
    return rf"^[+-]?(?:(?:[0-9]+|{grouped})(?:{decimal}[0-9]*)?|{decimal}[0-9]+){_EXPONENT}$"


THOUSANDS: dict[Decimal, str] = {".": "[, '’]", ",": "[. '’]"}  # beside each decimal mark
_VALID = {mark: _pattern(f"[{mark}]", thousands) for mark, thousands in THOUSANDS.items()}


def _bare(cells: pl.Series) -> pl.Series:
    """Sign, digits and marks alone. A percentage stays as written: 12% is 12."""
    bare = cells.str.strip_prefix("$")
    if not (bare.str.contains(r"[^0-9.,-]|.-").any() or (cells == "$-").any()):
        return bare  # there is nothing else to remove, as is usual
    text = pl.first().str.replace_all(r"[²³¹⁰-₉]", "^").str.normalize("NFKC")  # 10² is not 102
    text = (
        text.str.replace_all(r"\p{Cf}", "")  # invisible marks of writing direction
        .str.strip_chars()
        .str.replace("^[−–▲△]|−", "-")  # Japanese accounts mark a loss with a triangle
        .str.replace(r"([0-9][.,])[-–]$", "${1}00")  # 12,- is a round price
        .str.replace(rf"^{CURRENCY} *-$", "0")  # how accounting formats show zero
        .str.replace(rf"^({CURRENCY} *)?\((.*)\)%?$", "-${1}${2}")
        .str.replace(rf"^([+-]?) *(?:{CURRENCY}|%) *", "${1}")
        .str.replace(rf" *(?:{CURRENCY}|%)$", "")
        .str.replace(r"^([0-9][0-9.,]*)-$", "-${1}")
    )
    return cells.to_frame().select(text).to_series()


def looks_like_number(cells: pl.Series) -> pl.Series:
    """Which cells of text are numbers, with either decimal mark."""
    plain = cells.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    if plain.all() or not cells.str.contains(r"[-0-9[:^ascii:]]").any():  # or all are plain words
        return plain
    return _bare(cells).str.contains(f"{_VALID['.']}|{_VALID[',']}").fill_null(False)


def parse_plain(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """The quick reading, which suits nearly every cell. The others become null."""
    if decimal == ",":
        cells = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def parse_formatted(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """The full reading. Cells that are not numbers become null."""
    bare = _bare(cells)
    values = parse_plain(bare.str.replace_all(THOUSANDS[decimal], ""), decimal)
    return values.set(~bare.str.contains(_VALID[decimal]).fill_null(False), None)


def unit_of(cells: pl.Series) -> str:
    """The commonest percent or currency sign in cells of text, or "" if there is none."""
    usual = _units(cells).drop_nulls().mode().sort()
    return str(usual[-1]) if len(usual) else ""


def _units(cells: pl.Series) -> pl.Series:
    return cells.str.extract(r"([%\p{Sc}])").str.normalize("NFKC")


def odd_units(cells: pl.Series, unit: str | None) -> pl.Series:
    """The cells that break ranks: 0.5 among percentages, or euros among dollars.

    ``unit`` is the sign to expect, if earlier rows have shown it.
    """
    marks = "$€£%" if unit is None else unit
    if any(cells.str.contains(mark, literal=True).all() for mark in marks):
        return pl.repeat(False, len(cells), eager=True)
    units = _units(cells)
    if (units == "%").any():  # a bare number could be either; zero is both
        units = units.fill_null("").set(~cells.str.contains("[1-9]").fill_null(False), None)
    usual = units.drop_nulls().mode().sort() if unit is None else [unit]
    return (units != usual[-1]).fill_null(False) if len(usual) else units.is_not_null()


def plain_evidence(columns: Sequence[pl.Series]) -> dict[str, Decimal | None]:
    """:func:`decimal_evidence` for those columns of text that have no mark, or plainly a point.

    They are judged together, since a wide table cannot afford a dozen calls for each.
    """
    if not columns:
        return {}
    cells = pl.concat(columns, rechunk=True)
    is_marked, is_plain = (
        cells.str.contains("[.,]"),
        cells.cast(pl.Float64, strict=False).is_not_null(),
    )
    is_point = is_marked & ~cells.str.contains(_VALID[","])  # in a column with no odd cell
    marked, odd, point = (
        np.asarray(cell_is.fill_null(False).to_numpy().reshape(len(columns), -1).any(axis=1))
        for cell_is in (is_marked, is_marked & ~is_plain, is_point)
    )
    settled = np.flatnonzero(~marked | (point & ~odd)).tolist()
    return {columns[i].name: "." if marked[i] else None for i in settled}


def decimal_evidence(cells: pl.Series) -> tuple[Decimal | None, str | None]:
    """The decimal mark that the cells prove, or else a cell that could be read either way."""
    marked = cells.filter(cells.str.contains("[.,]"))
    if marked.is_empty():
        return None, None
    is_plain = marked.cast(pl.Float64, strict=False).null_count() == 0
    bare = marked if is_plain else _bare(without_flags(marked))
    point, comma = bare.str.contains(_VALID["."]), bare.str.contains(_VALID[","])
    votes: Counter[Decimal] = Counter(
        {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    )
    if votes.total():
        return votes.most_common(1)[0][0], None
    either = marked.filter(point & comma)
    if either.is_empty():
        return None, None
    # No way of writing decimals gives both 250,000 and 987: it pads every number or none.
    pads = either.str.contains(r",[0-9]{2}0").any()
    if pads and cells.str.contains(r"^[^0-9.,]*[1-9][0-9]{0,2}[^0-9.,]*$").any():
        return ".", None
    pads = either.str.contains(r"\.[0-9]{2}0").any()
    if pads and cells.str.contains(r"^[^0-9.,]*[1-9][0-9]{2}[^0-9.,]*$").any():
        return ",", None
    if either.str.contains(r"^[-(]?[$£¥₹]").all():
        return ".", None
    return None, either[0]
