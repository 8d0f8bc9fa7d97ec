"""Whether a column of text holds quantities or clock times, and in which unit to read them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

import polars as pl

from leastwise.design.labels import is_code_for_missing
from leastwise.design.missing import is_missing_number
from leastwise.design.schema import Column
from leastwise.errors import quoted
from leastwise.sources.cells.clocks import CLOCKS, clock_form, parse_clocks
from leastwise.sources.cells.flags import without_flags
from leastwise.sources.cells.kinds import FEW_CODES, Verdict, held_as_text
from leastwise.sources.cells.months import MONTH_NUMBERS
from leastwise.sources.cells.numbers import parse_formatted
from leastwise.sources.cells.quantities import (
    parse_quantities,
    sizes_in,
    split_quantities,
    without_measure,
)
from leastwise.sources.cells.total_labels import may_label_totals
from leastwise.sources.cells.units import HOURS, ONES, is_known, is_magnitude, size_in, unit_key
from leastwise.sources.read_options import ReadOptions
from leastwise.wording import counted, listed, option

_MAY_BE_ONE = re.compile(r"\W*(?:[A-Za-z]{2,3}\W*)?([0-9][0-9.,]*)\s*([^\s0-9.,_-]+)")
_GLANCE, _MOST_CELLS = 200, 50_000
_FOOT_ROWS = 10
_SHIFTS = 4  # so few clock times are names
_FEW_LEVELS = 50
_FEW_ODD = 0.1  # of the cells
_NEARLY_ALL = 0.9
_FEW_UNITS = 5
_NEXT_TO = 100  # 950 is next to 1.2k, but 45 beside 1.2 crore has lost its 'lakh'
_NO_UNITS = {*MONTH_NUMBERS, "am", "pm", "st", "nd", "rd", "th", "o", "a"}
_LETTERS, _LETTERS_IF_MANY = "ghlm", "dwskMVW"  # that are units, and no codes such as 3A, 5G or 4K


@dataclass(frozen=True)
class _InOneUnit:
    measure: str
    cells: int
    odd: pl.DataFrame  # each `cell` that is neither read nor a gap, with its `count` and `unit`

    @property
    def odd_cells(self) -> int:
        return int(self.odd["count"].sum())


def with_measure(verdict: Verdict, cells: pl.Series, options: ReadOptions) -> Verdict:
    """A column is numbers if every cell can be read in one unit. If only most can, it keeps a few
    levels, and with more it is set aside, unless the other cells may be gaps."""
    if not (verdict.has_words and cells.dtype in (pl.String, pl.Time)):
        return verdict
    cells = cells.head(_MOST_CELLS).cast(pl.String)
    if verdict.kind == "category" and not _may_be_quantities(cells):
        return verdict
    if (reading := _reading(_without_decoration(cells), options.na)) is None:
        return verdict
    numbers = Verdict("number", measure=reading.measure)
    if not reading.odd_cells:
        return numbers
    if verdict.kind == "number":
        return verdict
    is_poor = verdict.unusable or verdict.levels > _FEW_LEVELS
    skips = options.unreadable == "missing"
    if skips and (is_poor or reading.odd_cells <= _FEW_ODD * reading.cells):
        return numbers
    if not is_poor:
        remark = f"is read as levels, since it {_mixture(reading)}."
        return replace(verdict, measure=reading.measure, remark=remark)
    remedy = f"{option('unreadable', 'missing')} uses it, with gaps for the others"
    why = "mixed units" if reading.odd["unit"].count() else "numbers among text"
    return replace(numbers, unusable=why, remark=f"{_mixture(reading)}. {remedy}.")


def with_units_noticed(verdict: Verdict, cells: pl.Series, na: tuple[str, ...]) -> Verdict:
    """A frame's text is never numbers. But where it is set aside, that may be the true reason."""
    is_text = verdict.unusable and verdict.levels and cells.dtype == pl.String
    if is_text and _may_be_quantities(cells) and _reading(cells.head(_GLANCE), na):
        return replace(verdict, unusable=held_as_text("number"))
    return verdict


def units_of(columns: Iterable[Column]) -> dict[str, str]:
    """The unit of each column of numbers that has one in its cells."""
    return {c.name: _name(c.measure) for c in columns if c.kind == "number" and c.measure}


def _name(measure: str) -> str:
    return "hours" if measure in (*CLOCKS, HOURS) else "ones" if measure == ONES else measure


def _may_be_quantities(cells: pl.Series) -> bool:
    """A quick test, so that names, ids and codes cost little."""
    glance = cells.gather_every(len(cells) // _GLANCE + 1).to_list()
    values = [cell for cell in glance if not is_missing_number(cell)]
    found = [match.groups() for cell in values if (match := _MAY_BE_ONE.match(cell))]
    units = Counter(unit for number, unit in found if not (number.isdigit() and _is_code(unit)))
    return 10 * max(units.values(), default=0) >= len(values)


def _without_decoration(cells: pl.Series) -> pl.Series:
    """Footnotes, labels of totals and the header again. Their rows will be left out."""
    foot = takewhile(lambda cell: cell[:1].isalpha(), cells.tail(_FOOT_ROWS).reverse())
    notes = [cell for cell in foot if not _MAY_BE_ONE.match(cell) and (cells == cell).sum() == 1]
    return cells.filter(~(cells.is_in([*notes, cells.name]) | pl.Series(may_label_totals(cells))))


def _is_code(unit: str) -> bool:
    """Whether it is a letter that makes no unit of a whole number."""
    key = unit_key(unit)
    return bool(re.fullmatch("[A-Za-z]", key)) and key not in _LETTERS + _LETTERS_IF_MANY


def _reading(cells: pl.Series, na: tuple[str, ...]) -> _InOneUnit | None:
    counts = cells.rename("cell").value_counts().sort("count", "cell", descending=[True, False])
    counts = counts.filter(_are_values(counts["cell"], na))
    return _clock_reading(counts) or _unit_reading(counts)


def _are_values(cells: pl.Series, na: tuple[str, ...]) -> pl.Series:
    doubtful = cells if na else cells.filter(~cells.str.contains("[1-9]"))
    return ~cells.is_in([c for c in doubtful if is_missing_number(c) or is_code_for_missing(c, na)])


def _clock_reading(counts: pl.DataFrame) -> _InOneUnit | None:
    cells, total = counts["cell"], int(counts["count"].sum())
    if not cells.str.contains("[0-9]:[0-9]|[0-9] ?[aApP]").any() or not (form := clock_form(cells)):
        return None
    odd = counts.filter(parse_clocks(cells, form).is_null())
    reading = _InOneUnit(form, total, odd.with_columns(unit=pl.lit(None, pl.String)))
    are_shifts = counts.height <= min(_SHIFTS, total / 2)
    return None if are_shifts or 2 * reading.odd_cells >= total else reading


def _unit_reading(counts: pl.DataFrame) -> _InOneUnit | None:
    parts, total = counts.hstack(split_quantities(counts["cell"])), int(counts["count"].sum())
    written = parts.drop_nulls("unit")
    units = written.group_by("unit").agg(pl.sum("count")).sort("count", "unit", descending=True)
    compounds = written.drop_nulls("rest")["cell"]  # such as 2m 30s
    are_durations = 0 < len(compounds) < 2 * parse_quantities(compounds, HOURS, ".").count()
    if units.is_empty() or not (are_durations or _is_unit(units["unit"][0], parts)):
        return None
    keys = {*map(unit_key, units["unit"])}
    measure = usual = units["unit"][0]
    if are_durations and size_in(usual, HOURS):
        measure = HOURS
    elif is_magnitude(usual) and _are_ones(parts, len(keys) > 1):
        measure = ONES
    elif len(keys) > 1 or len(compounds):
        has_hours = any(size_in(unit, HOURS) == 1 for unit in units["unit"])
        measure = HOURS if has_hours and size_in(usual, HOURS) else usual
    is_odd = parse_quantities(parts["cell"], measure, ".").is_null()
    if parts.filter(is_odd)["cell"].str.contains("[0-9][.,][0-9]").any():
        is_odd &= parse_quantities(parts["cell"], measure, ",").is_null()
    odd = parts.filter(is_odd)
    odd = odd.filter(_are_values(without_measure(odd["cell"].str.to_lowercase(), measure), ()))
    reading = _InOneUnit(measure, total, odd)
    is_mixed = units["count"].sum() > _NEARLY_ALL * total and len(keys) <= _FEW_UNITS
    return reading if reading.odd_cells < total * (_NEARLY_ALL if is_mixed else 0.5) else None


def _is_unit(unit: str, parts: pl.DataFrame) -> bool:
    """Where the word could as well make a code or an ordinal, the numbers must vary as sizes do."""
    key, written = unit_key(unit), parts.filter(sizes_in(parts["unit"], unit).is_not_null())
    is_flag = without_flags(pl.Series([f"1 {unit}"]))[0] == "1"
    if key in _NO_UNITS or (is_flag and not is_known(unit)):
        return False
    if written["number"].n_unique() == 1 < parts["unit"].drop_nulls().n_unique():
        return False  # 4 Agree beside 3 Neutral
    has_fractions = written["number"].str.contains("[.,]").any()
    are_many = (parts if has_fractions else written)["number"].n_unique() > FEW_CODES
    if _is_code(unit) and not has_fractions:
        return False
    if re.fullmatch("[A-Za-z]", key):  # 5K and 13.1M are races
        return are_many or key in _LETTERS or (has_fractions and not is_magnitude(unit))
    return is_known(unit) or has_fractions or are_many or (written["space"] != "").all()


def _are_ones(parts: pl.DataFrame, are_mixed: bool) -> bool:
    """Whether to multiply the magnitudes out. Any bare numbers must reach up to the others."""
    numbers = parse_formatted(parts["number"], ".").fill_null(parse_formatted(parts["number"], ","))
    size = sizes_in(parts["unit"], ONES)
    bare, multiplied = numbers.filter(parts["unit"].is_null()).abs(), (numbers * size).abs()
    if not (bare > 0).any():
        return are_mixed and size.count() == parts["unit"].count()
    least = multiplied.filter(multiplied > 0).min()
    return least is not None and bool((_NEXT_TO * bare >= least).any())


def _mixture(reading: _InOneUnit) -> str:
    others = {unit_key(u): u for u in reading.odd["unit"].drop_nulls()}
    others.pop(unit_key(reading.measure), None)
    usual = "clock times" if reading.measure in CLOCKS else _name(reading.measure)
    usual = "numbers" if reading.measure == ONES else usual
    rest = (
        listed([*others.values()]) if others else f"the likes of {quoted(reading.odd['cell'][0])}"
    )
    return f"mixes {usual} with {rest} ({counted(reading.odd_cells, 'cell')} of {reading.cells:,})"
