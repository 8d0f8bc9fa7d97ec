"""The sampled columns, in the form that the search works on."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.design.census import Census
from leastwise.design.formula.functions import CYCLIC
from leastwise.design.instants import Instants
from leastwise.design.levels import first_level, levels_of
from leastwise.design.names import tidy
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Expression, Variable
from leastwise.inference.ranks import correlation, ranks_of
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property

_PERCENTILE = 2.33  # the 99th, in deviations of a normal
_FEW_VALUES = 24
_HORIZON = 0.25  # of their range: how far dates run on, as the latest fifth does beyond the rest
_DRIFT = 0.7  # the rank correlation with time from which a number runs on too
_FEWEST_PARTS = {"month": 12, "weekday": 3, "hour": 3}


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
    def root_bounds(self) -> tuple[float, float]:
        """For a logarithm or a root, which grows slowly and so may run on."""
        return float(f"{self.low / 10:.1g}"), 2 * self.high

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


class Timeline(NamedTuple):
    """For rows in an order: the searched ones' places in it, and their share of all the rows."""

    keys: Floats
    share: float


def inputs_of(
    schema: Schema, rows: Rows, searched: int, table: Census, timeline: Timeline | None = None
) -> list[Input]:
    """Only the first `searched` rows have a say in ranges, typical values and the order of levels.

    The whole `table` says only which gaps and spellings a formula must provide for.
    """
    inputs: list[Input] = []
    horizon = (1 + _HORIZON) / (timeline.share if timeline else 1) - 1
    places = ranks_of(timeline.keys) if timeline else None
    for variable in schema.features:
        if variable.is_category:
            inputs.append(_category(schema, variable, rows, searched, table))
            continue
        values = rows.numbers[variable.name] + variable.origin
        has_gaps = bool(table.numbers[variable.name].missing)
        number = _number(variable, values, searched, has_gaps)
        if schema.kind_of(variable) != "date":
            drifts = places is not None and _drifts(number.values[:searched], places)
            inputs.append(_running_on(number, horizon) if drifts else number)
            continue
        inputs.append(_date(number, horizon, searched))
        dates = Instants(
            rows.numbers[variable.name], variable.origin, schema.column[variable.name].zone
        )
        for part in CYCLIC:
            # Within a year, the month is only the trend again.
            if len(np.unique((values := dates.part(part))[:searched])) >= _FEWEST_PARTS[part]:
                call = Expression(part, (variable.expression,))
                cyclic = _number(
                    Variable(f"{part}({variable.name})", call), values, searched, has_gaps
                )
                inputs.append(replace(cyclic, fences=(-np.inf, np.inf), low=-np.inf, high=np.inf))
    return inputs


def _number(variable: Variable, values: Floats, searched: int, has_gaps: bool) -> NumberInput:
    gaps = np.isnan(values)
    known = np.sort(values[:searched][~gaps[:searched]])
    known = known if len(known) else np.array([variable.origin])
    middle = roundest(known[len(known) * 9 // 20], known[len(known) * 11 // 20])
    low, high = _rounded_outward(known[0], known[-1])
    fences = low, high
    if np.count_nonzero(np.diff(known)) > _FEW_VALUES:
        tail = max(len(known) // 100, 2)
        fences = (
            _fence(middle, known[tail], low, searched),
            _fence(middle, known[-1 - tail], high, searched),
        )
    filled = np.where(gaps, middle, values)
    return NumberInput(variable, filled, middle, low, high, fences, gaps if has_gaps else None)


def _rounded_outward(low: float, high: float) -> tuple[float, float]:
    """The low bound keeps its sign, for the logarithm."""
    slack = (high - low) / 100
    lower = low - (min(slack, low / 10) if low >= 0 else slack)
    return roundest(lower, low), roundest(high, high + slack)


def _date(number: NumberInput, horizon: float, searched: int) -> NumberInput:
    first, last = number.values[:searched].min(), number.values[:searched].max()
    reach = horizon * (last - first)
    low, high = math.floor(first - reach), math.ceil(last + reach)
    return replace(
        number, middle=number.middle // 1, low=low, high=high, fences=(low, high), is_date=True,
        values=number.values if number.gaps is None
        else np.where(number.gaps, number.middle // 1, number.values),
    )  # fmt: skip


def _drifts(values: Floats, places: Floats) -> bool:
    return abs(correlation(ranks_of(values), places)) > _DRIFT


def _running_on(number: NumberInput, horizon: float) -> NumberInput:
    """What drifts with time will leave its range, as a date does. A long tail stays cut."""
    reach = horizon * (number.high - number.low)
    least = number.low / 10 if number.low >= 0 else -np.inf
    low, high = _rounded_outward(max(number.low - reach, least), number.high + reach)
    under, over = number.fences
    fences = low if under == number.low else under, high if over == number.high else over
    return replace(number, low=low, high=high, fences=fences)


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
