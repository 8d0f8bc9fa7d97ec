"""Numbers with their unit in the cell, such as 1,197 CC or 2h 50m, in their column's `measure`."""

import polars as pl

from leastwise.sources.cells.clocks import CLOCKS, DAY_AFTER_TIME, parse_clocks
from leastwise.sources.cells.numbers import (
    CURRENCY,
    decimal_evidence,
    looks_like_number,
    parse_formatted,
)
from leastwise.sources.cells.units import HOURS, ONES, is_magnitude, size_in, unit_key
from leastwise.sources.read_options import Decimal
from leastwise.wording import rounded

_NUMBER = rf"[-+−]?(?<currency>{CURRENCY} *)?[-+−]?[.,]?[0-9](?:[0-9.,]|[ '’][0-9]{{3}})*"
_SIGN = r"\p{L}\p{So}\p{Sc}%/\"'\u2032″"
_UNIT = rf"[{_SIGN}]*(?:(?:m|ft)[23]|/ ?100 ?km)$|[{_SIGN}][{_SIGN}\p{{M}}²³., ]*"
_QUANTITY = rf"^(?<number>{_NUMBER})(?<space>\s*)(?<unit>{_UNIT})(?<rest>[0-9].*)?$"
_OF_MONEY = {"k": "thousand", "l": "lakh", "m": "million", "b": "billion", "t": "trillion"}
_MOST_PARTS = 4


def split_quantities(cells: pl.Series) -> pl.DataFrame:
    """Each cell's `number`, `space` and `unit`, and the `rest` of one such as 2h 50m.

    A cell with no unit is all `number`, whatever it holds.
    """
    text = cells.str.strip_chars().str.replace(r"^([0-9]' ?[0-9]{1,2})$", '${1}"')  # 5'11
    parts = text.str.extract_groups(_QUANTITY).struct.unnest().with_columns(cell=text)
    unit = pl.col("unit").str.strip_chars(", ")
    in_words = unit.str.to_lowercase().replace_strict(_OF_MONEY, default=unit)
    has_unit = ~unit.str.contains(rf"^(?:{CURRENCY}|%)$")
    return parts.select(
        number=pl.when(has_unit).then("number").otherwise("cell"),
        space="space",
        unit=pl.when(has_unit).then(
            pl.when(pl.col("currency").is_null()).then(unit).otherwise(in_words)
        ),
        rest=pl.when(has_unit).then("rest"),
    )


def parse_quantities(cells: pl.Series, measure: str, decimal: Decimal) -> pl.Series:
    """Other cells become null, as do those whose unit cannot be converted.

    Bare numbers are taken to be in the `measure` only if no cell has a unit, and never for a
    magnitude: 950 beside 1.2k is not 950k.
    """
    distinct = cells.unique().drop_nulls()
    if measure in CLOCKS:
        if not (values := parse_clocks(distinct, measure)).count():
            hours = parse_formatted(distinct, decimal)
            values = hours.set(hours.fill_null(0) > 24, None)
    else:
        parts = split_quantities(distinct)
        allows_bare = measure == ONES or not (parts["unit"].count() or is_magnitude(measure))
        values = _in_measure(parts, measure, decimal, allows_bare, _MOST_PARTS)
    return cells.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)


def _in_measure(
    parts: pl.DataFrame, measure: str, decimal: Decimal, allows_bare: bool, most_parts: int
) -> pl.Series:
    numbers, size = parse_formatted(parts["number"], decimal), sizes_in(parts["unit"], measure)
    is_plain = ~parts["number"].str.contains("%" if measure == ONES else rf"%|{CURRENCY}")
    is_bare = parts["unit"].is_null() & ((numbers == 0) | (is_plain & allows_bare))
    values = numbers * size.set(is_bare.fill_null(False), 1.0)
    if len(at := parts["rest"].is_not_null().arg_true()):
        rest = pl.repeat(None, len(at), dtype=pl.Float64, eager=True)
        if most_parts > 1:
            later = split_quantities(parts["rest"].gather(at))
            rest = _in_measure(later, measure, decimal, False, most_parts - 1)
        # 14 in 35.6 cm says one thing twice.
        is_part = (rest <= size.gather(at)) & ~parts["number"].gather(at).str.contains("[^0-9]")
        values.scatter(at, (values.gather(at) + rest).set(~is_part.fill_null(False), None))
    return values


def sizes_in(units: pl.Series, measure: str) -> pl.Series:
    distinct = units.drop_nulls().unique()
    sizes = pl.Series([size_in(unit, measure) for unit in distinct], dtype=pl.Float64)
    return units.replace_strict(distinct, sizes, default=None, return_dtype=pl.Float64)


def conversions_in(cells: pl.Series, measure: str) -> list[str]:
    """Such as "1 TB is 1,000 GB in disk". Nobody needs to be told of minutes and hours."""
    if cells.dtype != pl.String or measure == HOURS:
        return []
    if measure in CLOCKS:
        has_days = cells.str.contains(rf"{DAY_AFTER_TIME}\s*$").any()
        return [f"a time with a day after it is only the time of day in {cells.name}"] * has_days
    others = cells.filter(~cells.str.contains(rf"[0-9] ?{pl.escape_regex(measure)}$")).unique()
    if others.is_empty():
        return []
    units = split_quantities(others)["unit"].drop_nulls().unique().sort()
    suffix = "" if measure == ONES else f" {measure}"
    sizes = {unit: size for unit in units if (size := size_in(unit, measure)) not in (None, 1)}
    return [
        f"1 {unit} is {rounded(size, 6)}{suffix} in {cells.name}" for unit, size in sizes.items()
    ]


def seconds_in(measure: str) -> float:
    """1 for a column that is not measured in a unit of time."""
    return size_in(HOURS if measure in CLOCKS else measure, "s") or 1.0


def why_not_in(cell: str, measure: str) -> str | None:
    """What is wrong with an unreadable cell, unless that is its number."""
    if measure in CLOCKS:
        return f"is not a time of the form {measure}"
    number, _, unit, rest = split_quantities(pl.Series([cell])).row(0)
    if not looks_like_number(pl.Series([number]))[0]:
        return "is not a number"
    usual = "a plain number" if measure == ONES else f"in {measure}"
    if unit is None and measure != ONES:
        return f"has no unit, and the rest of the column is {usual}"
    if rest or (unit and size_in(unit, measure) is None):
        return f"has another unit than the rest of the column, which is {usual}"
    return None


def quantity_evidence(cells: pl.Series) -> tuple[Decimal | None, str | None]:
    """As :func:`decimal_evidence`. 998 CC says something of 1,197 CC, but 850 g not of 1,250 kg."""
    if not cells.str.contains("[.,][0-9]").any():
        return None, None
    cells = cells.unique(maintain_order=True).drop_nulls()
    parts = split_quantities(cells).with_columns(cell=cells)
    is_marked = pl.col("number").str.contains("[.,]")
    if len({unit_key(unit) for unit in parts["unit"].drop_nulls().unique()}) > 1:
        parts = parts.filter(is_marked)
    mark, doubtful = decimal_evidence(parts["number"])
    if doubtful is None:
        return mark, None
    wholes = parts.filter(~is_marked & pl.col("unit").is_not_null())["number"]
    are_hundreds = len(wholes) and wholes.str.contains("^[0-9]{3}$").all()
    if are_hundreds and not parts["number"].str.contains("[0-9]{3}[.,]").any():
        return ("." if "," in doubtful else ","), None
    return None, parts.filter(pl.col("number") == doubtful)["cell"][0]


def without_measure(cells: pl.Series, measure: str) -> pl.Series:
    """For cells in lower case, so that 'null bhp' shows as a gap."""
    return cells.str.strip_suffix(measure.lower()).str.strip_chars()
