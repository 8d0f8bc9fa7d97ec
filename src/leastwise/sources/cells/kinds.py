"""Whether a column holds numbers, dates, categories, or nothing that a model can use."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.design.labels import Labels, family_of, is_code_for_missing
from leastwise.design.missing import is_missing_number
from leastwise.design.schema import Kind
from leastwise.kernels.arrays import Floats
from leastwise.sources.cells.dates import looks_like_date
from leastwise.sources.cells.durations import are_durations
from leastwise.sources.cells.flags import without_flags
from leastwise.sources.cells.months import MONTH_CODE, YEAR_AND_MONTH
from leastwise.sources.cells.numbers import THOUSANDS, looks_like_number
from leastwise.sources.read_options import Decimal

MOST_LEVELS_UNASKED = 1_000
MANY_LEVELS, NEAR_UNIQUE = f"over {MOST_LEVELS_UNASKED:,} levels", "near-unique text"
ROW_COUNTER, RISING_ID, MONTH_INDEX = "a row counter", "a rising id", "an index of months"
FEW_CODES = 12
_LATEST_YEAR = 2200
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|[\W_]key$|^id[\W_])|[a-z]I[Dd]$|^[C-Z]ID$")
# These name a code only if the values look like one. Paid, bid and liquid are not ids.
_SERIAL_NAME = re.compile(
    r"(?i:(?:(?<![abu])id|(?:^|[\W_])no\.?|number|code|key|phone|^account)$)|[a-z]No$"
)
_POSTAL_NAME = re.compile(r"(?i)(?:^|[\W_])(?:zip|post(?:al)?)[\W_]?(?:code)?$")
# 1, 2, 3 under such a name is a trend or a dose, and not the row's number.
_MEASURE_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:[tx]|time|trend|period|(?:second|minute|hour|day|week|month|quarter|year)s?"
    r"|yr|age|dose|temp(?:erature)?|size|depth|distance|quantity|experience|height|weight|length"
    r"|area|speed|mileage|price|cost|income|salary|score)(?:$|[\W_])"
)
_COUNTER_NAME = re.compile(
    r"(?i)^(?:column 1|unnamed.*|#|no\.?|nr\.?|index|__index_level.*|order|instant|record|obs"
    r"|(?:row|serial)(?:[\W_]*(?:no\.?|num|number|names?))?)$"
)
RESPONDENT_NAME = re.compile(
    r"(?i)seq|respond|subject|participant|serial"
    r"|(?:^|[\W_])(?:person|patient|household|case|record|nr|no|num|number)\.?$"
)
_MONTH_NAME = re.compile(r"(?i)month|monat|mois|period|date|yymm|^ym$")
_DATE_NAME = re.compile(r"(?i:(?:^|(?<!\bto)(?<!_to)[\W_])date(?:$|[\W_])|^day$)|[a-z](?<!To)Date$")
_NUMBER_OR_DATE = re.compile(r"\W*[0-9]|.*[0-9]{4}|[A-Za-z]{3}-[0-9]{2}$")  # a first, quick test
_COMPACT_DATE = r"^(?:19|20)[0-9]{2}[01]"
_DIGIT, _FLAG_END = re.compile("[0-9]"), re.compile(r"(?:[0-9%] +[a-z]+|[*†‡#)\]])\s*$")
_PADDED = "^0[0-9]{3}"


@dataclass(frozen=True)
class Verdict:
    """What a column is, judged from a sample of its cells."""

    kind: Kind
    unusable: str | None = None  # why it is set aside unless asked for
    may_be_codes: bool = False
    has_words: bool = False  # cells that are neither plain numbers nor gaps, such as 70 kg
    measure: str = ""  # as `Column` has it
    remark: str = ""  # what the user should know, as a sentence that follows the column's name
    levels: int = 0  # of a category
    rows: int = 0  # that have those levels
    resembles: Kind | None = None  # what a frame's column would be read as in a file
    is_flag: bool = False  # a file's text that is all true or false


def judge(name: str, cells: pl.Series, na: tuple[str, ...]) -> Verdict | None:
    """``None`` if the cells are all missing."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return Verdict("category", "not single values")
    cells = cells.drop_nulls()
    if cells.is_empty():
        return None
    if cells.dtype in (pl.Date, pl.Datetime):
        return Verdict("date")
    if cells.dtype == pl.Duration:
        return Verdict("number")
    if cells.dtype in (pl.Categorical, pl.Enum):  # even if its levels are 1, 2 and 3
        levels = cells.n_unique()
        return (
            _category(levels, len(cells), len(cells)) if levels > FEW_CODES else Verdict("category")
        )
    if cells.dtype.is_float() and _has_fractions(cells.to_numpy()):
        return Verdict("number")
    text = cells.cast(pl.String)
    values = text.cast(pl.Float64, strict=False).to_numpy()
    if np.isfinite(values).all():
        return _judge_numbers(name, text, values)

    counts = text.rename("cell").value_counts()
    is_number = looks_like_number(counts["cell"])
    doubtful = counts["cell"] if na else counts["cell"].filter(~is_number)
    gaps = [cell for cell in doubtful if not family_of(cell) or is_code_for_missing(cell, na)]
    is_present = ~counts["cell"].is_in(gaps)
    counts, is_number = counts.filter(is_present), is_number.filter(is_present)
    written = counts["cell"].to_list()
    if all(":" in cell and is_missing_number(cell) for cell in written):  # Eurostat's gaps
        return None
    odd = counts["cell"].filter(~is_number).to_list()
    has_words = any(map(_DIGIT.search, odd))
    if has_words and any(map(_FLAG_END.search, odd)) and _are_flagged(counts["cell"]):
        text, is_number = without_flags(text), looks_like_number(without_flags(counts["cell"]))
    words = counts.filter(~is_number)
    words = words.filter(
        pl.Series([not is_missing_number(c) for c in words["cell"]], dtype=pl.Boolean)
    )
    numbers, others = int(counts.filter(is_number)["count"].sum()), int(words["count"].sum())
    # Tickets such as 'PC 17599' among plain numbers are codes; one word, however often, is not.
    is_code = words.height > 20 and others > 0.1 * numbers
    if not is_code and (numbers > others or is_number.sum() >= max(6, 4 * words.height)):
        text = text.filter(looks_like_number(text))
        values = text.str.strip_chars().cast(pl.Float64, strict=False).to_numpy()
        return replace(_judge_numbers(name, text, values), has_words=has_words)
    if has_words:  # durations and dates have digits
        glance, times = words.head(200).get_columns()
        if are_durations(glance):
            return Verdict("number")
        if 2 * times.filter(looks_like_date(glance)).sum() > times.sum():
            return Verdict("date")
    if all(re.match(MONTH_CODE, cell) for cell in written):
        return Verdict("date", measure=YEAR_AND_MONTH)
    families = {family_of(cell) for cell in written}
    verdict = _category(len(families), int(counts["count"].sum()), len(cells))
    has_words = has_words and not _ID_NAME.search(name)
    return replace(verdict, has_words=has_words, is_flag=families <= {"true", "false"})


def with_grouped_ids(verdict: Verdict, cells: pl.Series, decimal: Decimal) -> Verdict:
    """A spreadsheet writes an id as it does any number, so perhaps as 70,004."""
    group = THOUSANDS[decimal]
    pattern = rf"^[0-9]{{1,3}}(?:{group}[0-9]{{3}})*$"
    if verdict != Verdict("number") or not re.search(group, str(cells[0]) + str(cells[-1])):
        return verdict
    if cells.dtype != pl.String or not cells.str.contains(pattern).all():
        return verdict
    digits = cells.str.replace_all(group, "")
    plain = _judge_numbers(cells.name, digits, digits.cast(pl.Float64).to_numpy())
    return plain if plain.kind == "number" and plain.unusable else verdict


def without_dates(verdict: Verdict, cells: pl.Series, na: tuple[str, ...]) -> Verdict:
    """What a column that looks like dates is otherwise: numbers such as 202403, or text."""
    labels = Labels.parse(cells, na)
    written = pl.Series([*filter(family_of, labels.spellings)], dtype=pl.String)
    if looks_like_number(written).all():
        return Verdict("number", verdict.unusable)
    return _category(len(written), int(labels.mask(bool).sum()), len(cells))


def _are_flagged(cells: pl.Series) -> bool:
    """Not if the letters run on to others, as in the house numbers 12 a and 12 b."""
    bare = without_flags(cells)
    return not (bare.equals(cells) or bare.str.contains(r"^\s*[0-9]+ a\s*$").any())


def _has_fractions(values: Floats) -> bool:
    return bool(np.isfinite(values).all() and (values != np.round(values)).any())


def _category(levels: int, filled: int, count: int) -> Verdict:
    unusable = MANY_LEVELS if levels > MOST_LEVELS_UNASKED else None
    if levels > max(10, filled / 2) or (count >= 4 and levels > 0.8 * count > 3):
        unusable = NEAR_UNIQUE
    return Verdict("category", unusable, levels=levels, rows=filled)


def _judge_numbers(name: str, text: pl.Series, values: Floats) -> Verdict:
    if not (values == np.round(values)).all():
        return Verdict("number")
    count, distinct = len(values), len(np.unique(values))
    low, high = values.min(), values.max()
    is_named_counter = bool(_COUNTER_NAME.match(name))
    if 1.8e5 < low <= high < 2.1e5 and _are_months(name, text, values):
        unusable = MONTH_INDEX if is_named_counter else None  # it only labels the rows
        return Verdict("date", unusable, measure=YEAR_AND_MONTH)
    steps = np.diff(values)
    in_order = count >= 3 and (steps == 1).all()
    shuffled = count >= 50 and distinct == count == high - low + 1
    counts_rows = (
        low in (0, 1) or is_named_counter or (count >= 200 and not 1900 < high < _LATEST_YEAR)
    )
    if (in_order or shuffled) and counts_rows and not _MEASURE_NAME.search(name):
        return Verdict("number", ROW_COUNTER)
    # The index of joined frames starts again now and then.
    if is_named_counter and count >= 10 and (distinct == count or (steps > 0).mean() > 0.9):
        return Verdict("number", ROW_COUNTER)
    if _DATE_NAME.search(name) and low > 1e4 and looks_like_date(text).all():
        return Verdict("date")
    same_length = low >= 1e4 and len(f"{low:.0f}") == len(f"{high:.0f}")
    is_serial = same_length and bool(_SERIAL_NAME.search(name))
    are_distinct = count >= 10 and distinct > 0.9 * count
    if _ID_NAME.search(name) or (are_distinct and (is_serial or text.str.contains(_PADDED).any())):
        return Verdict("number", "an id code")
    # Quantities are never all valid dates such as 20240310, whatever the column's name.
    if low > 1e7 and text.str.contains(_COMPACT_DATE).all() and looks_like_date(text).all():
        return Verdict("date")
    if count >= 20 and low >= 0 and (steps > 0).all() and _is_rising_id(name, values):
        return Verdict("number", RISING_ID)
    are_few = 3 <= distinct <= min(FEW_CODES, count / 10)
    return Verdict("number", may_be_codes=are_few or bool(_POSTAL_NAME.search(name)))


def _are_months(name: str, text: pl.Series, values: Floats) -> bool:
    """202401 to 202404 may be quarters, 202401 to 202412 weeks, and 200001 is in Shanghai."""
    if _ID_NAME.search(name) or _POSTAL_NAME.search(name) or re.search("(?i)week|^pin", name):
        return False
    is_telling = _MONTH_NAME.search(name) or len(np.unique(values % 100)) >= 6
    are_quarters = (values % 100).max() <= 4 and np.ptp(values) > 4
    return bool(is_telling) and not are_quarters and text.str.contains(MONTH_CODE).all()


def _is_rising_id(name: str, values: Floats) -> bool:
    """For whole numbers that only rise, as a sorted measurement or a time may too."""
    if _MEASURE_NAME.search(name) or _DATE_NAME.search(name):
        return False
    first, last, steps = values[0], values[-1], np.diff(values)
    is_time = 1500 < first < last < _LATEST_YEAR or first > 1e9
    # Sorted measurements that are so often 1 apart would have ties as well.
    is_dense = (steps == 1).sum() >= 8 and steps.max() > 1
    is_grid = 1 < steps.min() == steps.max()
    is_far = first > max(1e4, 20 * (last - first)) and steps.max() <= 100 and not is_grid
    return bool(RESPONDENT_NAME.search(name) or ((is_dense or is_far) and not is_time))


def kind_of_type(dtype: pl.DataType) -> Kind:
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    return "date" if dtype in (pl.Date, pl.Datetime) else "category"


def believe(name: str, cells: pl.Series, na: tuple[str, ...]) -> Verdict | None:
    """As `judge`, for a column whose type says what it is. Only its use is in question."""
    if cells.dtype == pl.String:
        return _believe_text(name, cells, na)
    kind = kind_of_type(cells.dtype)
    if cells.dtype.is_float() and np.isnan(cells.to_numpy()).any():
        cells = cells.fill_nan(None)
    verdict = judge(name, cells, na)
    if verdict is None or verdict.kind == kind:
        return verdict
    return Verdict(kind, resembles=verdict.kind if kind == "number" else None)


def _believe_text(name: str, cells: pl.Series, na: tuple[str, ...]) -> Verdict | None:
    labels = Labels.parse(cells, na)
    if not (levels := [*filter(None, labels.spellings)]):
        return None
    verdict = _category(len(levels), int(labels.mask(bool).sum()), cells.count())
    unusable = verdict.unusable
    # A few codes such as 1, 2 and 3 are text on purpose.
    in_a_file = None
    if (unusable or len(levels) > FEW_CODES) and _may_be_values(levels[:200]):
        in_a_file = judge(name, cells, na)
    if in_a_file is None or in_a_file.kind == "category":
        return verdict
    if unusable and not in_a_file.unusable:
        unusable = held_as_text(in_a_file.kind)
    return replace(
        verdict, unusable=unusable, resembles=None if in_a_file.unusable else in_a_file.kind
    )


def held_as_text(kind: Kind) -> str:
    return f"{kind}s held as text: convert the column to use it"


def _may_be_values(texts: list[str]) -> bool:
    return 2 * sum(bool(_NUMBER_OR_DATE.match(text)) for text in texts) > len(texts)
