"""A category's levels: their names, their order, and the base that others are measured against."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from leastwise.design.labels import POOLED, family_of
from leastwise.design.names import tidy
from leastwise.design.schema import Schema


class Level(NamedTuple):
    shown: str
    rows: int
    spellings: tuple[str, ...]  # the commonest first


def levels_of(schema: Schema, name: str, counts: Mapping[str, int]) -> dict[str, Level]:
    """From the rows of each spelling. A categorical type gives the order, and else it is sorted."""
    spelling, grouped = schema.spelling_of(name), dict[str, list[str]]()
    for text in sorted(sorted(counts), key=counts.__getitem__, reverse=True):
        grouped.setdefault(spelling.level(text), []).append(text)
    column = schema.column.get(schema.feature[name].column or "")
    places = {spelling.level(text): i for i, text in enumerate(column.order if column else ())}
    numbers = _as_numbers(grouped)

    def place(level: str) -> tuple[object, ...]:
        return bool(level), places.get(level, math.inf), numbers.get(level), level.casefold(), level

    def spelled_as(texts: list[str]) -> Level:
        usual = texts[0]
        if texts[1:]:  # spare spaces are not shown, so they make no rival spelling
            rows = Counter[str]()
            for text in texts:
                rows[tidy(text)] += counts[text]
            usual = max(texts, key=lambda text: rows[tidy(text)])
        return Level(spelling.shown(usual), sum(map(counts.__getitem__, texts)), tuple(texts))

    return {level: spelled_as(grouped[level]) for level in sorted(grouped, key=place)}


def _as_numbers(levels: Iterable[str]) -> dict[str, float]:
    """Codes are sorted by value, if every level is a number."""
    try:
        return {level: float(level or 0) for level in levels}
    except ValueError:
        return {}


def first_level(levels: Mapping[str, Level]) -> str:
    return next(filter(None, levels), "")


def chosen_base(schema: Schema, name: str, levels: Mapping[str, Level]) -> str | None:
    """The level that the user named as the base, if there is one and these rows have it."""
    if (text := schema.feature[name].base) is None:
        return None
    alike = [level for level in levels if family_of(level) == family_of(text)]
    numbers = _as_numbers([text, *filter(None, levels)])
    alike = alike or [level for level in levels if numbers and numbers.get(level) == numbers[text]]
    level = schema.spelling_of(name).level(text)
    return level if level in levels else alike[0] if len(alike) == 1 else None


def base_of(schema: Schema, name: str, levels: Mapping[str, Level]) -> str:
    """The user's choice; else a formula's first level, as in R; else the commonest."""
    if (chosen := chosen_base(schema, name, levels)) is not None:
        return chosen
    if schema.formula:
        return first_level(levels)
    pooled = None if schema.spelling_of(name).common is None else POOLED
    return min(levels, key=lambda level: (level == pooled, -levels[level].rows, level))
