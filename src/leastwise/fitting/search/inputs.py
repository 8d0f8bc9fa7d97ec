"""The sampled columns, in the form that the search works on."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.design.census import Census, Spread
from leastwise.design.formula.functions import CYCLIC
from leastwise.design.instants import Instants
from leastwise.design.levels import first_level, levels_of
from leastwise.design.names import tidy
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Expression, Variable
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property

_PERCENTILE = 2.33  # the 99th, in deviations of a normal
_FEW_VALUES = 24
_HORIZON = 0.25  # of their range: how far dates run on, as the latest fifth does beyond the rest


@dataclass(frozen=True, eq=False)
class NumberInput:
    """A number, a date in days since 1970, or a part of the calendar."""

    variable: Variable
    values: Floats  # with `middle` in the gaps
    middle: float
    low: float
    high: float
    fences: tuple[float, float]  # the range, but for values far out in a long tail
    gaps: Mask | None  # None if no row of the table has one
    is_date: bool = False

    @cached_property
    def clipped(self) -> Floats:
        return np.clip(self.values, *self.fences)

    @property
    def has_long_tail(self) -> bool:
        return self.fences != (self.low, self.high)

    @property
    def is_cyclic(self) -> bool:
        return self.variable.expression.function in CYCLIC


@dataclass(frozen=True, eq=False)
class CategoryInput:
    """Its levels are numbered from the commonest. The blank one is shown as ""."""

    variable: Variable  # with the options that a formula needs to give it the same terms
    codes: Indices
    shown: list[str]
    spellings: list[list[str]]  # of each level, as many as a comparison tells apart


Input = NumberInput | CategoryInput


def inputs_of(schema: Schema, rows: Rows, searched: int, table: Census) -> list[Input]:
    """Only the first `searched` rows have a say in levels and typical values.

    Of the whole `table`, only ranges and gaps are used: the terms must be defined on every row.
    """
    inputs: list[Input] = []
    for variable in schema.features:
        if variable.is_category:
            inputs.append(_category(schema, variable, rows, searched, table))
            continue
        values = rows.numbers[variable.name] + variable.origin
        spread = table.numbers[variable.name].plus(variable.origin)
        is_date = schema.kind_of(variable) == "date"
        inputs.append(_number(variable, values, searched, spread, is_date, table.rows))
        for part in CYCLIC if is_date else ():
            zone = schema.column[variable.name].zone
            values = Instants(rows.numbers[variable.name], variable.origin, zone).part(part)
            # Within a year, the month is only the trend again.
            if len(np.unique(values[:searched])) >= (12 if part == "month" else 3):
                named = Variable(
                    f"{part}({variable.name})", Expression(part, (variable.expression,))
                )
                bounds = Spread(spread.missing, low=np.nanmin(values), high=np.nanmax(values))
                inputs.append(_number(named, values, searched, bounds, False, table.rows))
    return inputs


def _number(
    variable: Variable, values: Floats, searched: int, spread: Spread, is_date: bool, rows: int
) -> NumberInput:
    gaps = np.isnan(values)
    known = np.sort(values[:searched][~gaps[:searched]])
    known = known if len(known) else np.array([spread.low])
    middle = roundest(known[len(known) * 9 // 20], known[len(known) * 11 // 20])
    low, high = spread.low, spread.high
    slack = (high - low) / 100
    if is_date:
        horizon = _HORIZON * (high - low)
        middle, low, high = middle // 1, math.floor(low - horizon), math.ceil(high + horizon)
    else:  # the low bound keeps its sign, for the logarithm
        low = roundest(low - (min(slack, low / 10) if low >= 0 else slack), low)
        high = roundest(high, high + slack)
    fences = low, high
    if not is_date and np.count_nonzero(np.diff(known)) > _FEW_VALUES:
        tail = max(len(known) // 100, 2)
        fences = (
            _fence(middle, known[tail], low, rows),
            _fence(middle, known[-1 - tail], high, rows),
        )
    filled = np.where(gaps, middle, values)
    return NumberInput(
        variable, filled, middle, low, high, fences, gaps if spread.missing else None, is_date
    )


def _fence(middle: float, percentile: float, bound: float, rows: int) -> float:
    """A long tail ends at the percentile, or one odd row could steer a product or an exponent."""
    reach = percentile - middle
    farthest = max(4, math.sqrt(2.2 * math.log(rows)))  # that a normal tail is likely to go
    if not reach or abs(bound - middle) < farthest / _PERCENTILE * abs(reach):
        return bound
    return roundest(*sorted([percentile, percentile + reach / 10]))


def _category(
    schema: Schema, variable: Variable, rows: Rows, searched: int, table: Census
) -> CategoryInput:
    name, labels = variable.name, rows.labels[variable.name]
    levels, rule = levels_of(schema, name, table.spellings[name]), schema.spelling_of(name)
    places = {level: place for place, level in enumerate(levels)}
    codes = np.array([places.get(rule.level(text), 0) for text in labels.spellings])[labels.codes]
    order = np.argsort(-np.bincount(codes[:searched], minlength=len(levels)), kind="stable")
    names = [*levels]
    shown = [names[place] and levels[names[place]].shown for place in order]
    base = next(filter(None, shown), None)
    is_first = base is None or base == levels[first_level(levels)].shown
    written = Variable(
        name, variable.expression, True, None if is_first else base, blank_is_level="" in levels
    )
    is_loose = not (rule.exact or rule.yes_no)  # as in a file, where Bay and bay are one level
    spellings = [[text] for text in shown]
    for forms, place in zip(spellings, order, strict=True) if is_loose else ():
        forms += sorted({*map(tidy, levels[names[place]].spellings)} - {*forms})
    return CategoryInput(written, np.argsort(order)[codes], shown, spellings)


def roundest(low: float, high: float) -> float:
    """The number between these two that takes the fewest digits to say."""
    low, high = float(low), float(high)
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    first = -math.floor(math.log10(abs(middle)))
    for digits in range(first, first + 15):
        for near in (round(middle, digits), round(round(2 * middle, digits) / 2, digits + 1)):
            if low <= near <= high:
                return near
    return middle
