"""Choosing an honest way to hold rows out, and saying which it was."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.reading.sample import Sample, Sampler
from leastwise.fitting.tables.reading.split import Split
from leastwise.sources.cells.dates import date_text
from leastwise.sources.tables.tables import Tables
from leastwise.wording import counted, option

TEST_SIZE = 0.2
FEWEST_ROWS = 10  # with fewer, nothing is held out
_MOST_FOLDS = 50
_TUNING_FOLDS = 5


@dataclass(frozen=True)
class Holdout:
    """What the user asked for."""

    test_size: float
    how: Literal["auto", "random", "last"]
    cv: int | None
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.test_size < 1:
            raise InputError(
                f"{option('test_size')} is a share of the rows: at least 0, and below 1."
            )
        if self.how not in ("auto", "random", "last"):
            raise InputError(
                f"{option('split')} takes auto, random or last, not {quoted(self.how)}."
            )
        if self.cv is not None and self.cv not in range(2, _MOST_FOLDS + 1):
            raise InputError(f"{option('cv')} takes a number of folds from 2 to {_MOST_FOLDS}.")

    def may_go_by_date(self, tuned: bool) -> bool:
        return self.how != "random" and bool(self.test_size or self.cv or tuned)

    def split(self, tables: Tables, schema: Schema, tuned: bool) -> Split:
        """A random split would let a model with a date look into the future, so it gets the
        latest rows. Finding those takes a pass."""
        folds = self.cv or (_TUNING_FOLDS if tuned else 1)
        dates = [variable for variable in schema.features if schema.kind_of(variable) == "date"]
        at_random = Split.at_random(self.test_size, folds, self.seed)
        if not (self.may_go_by_date(tuned) and (dates or self.how == "last")):
            return at_random
        source = tables.read("Finding the latest rows", schema)
        if schema.missing == "fill" and dates:  # then no other feature can rule a row out
            # What is unreadable is refused by the pass that sees every column.
            source = tables.read(source.label, schema.only(dates)).leniently()
        sample = source.reduce(Sampler()).sample()
        if not len(sample.rows):
            return at_random
        if order := by_latest_date(schema, sample):
            return order.cut(order.keys(sample.rows, sample.ids), self.test_size, folds)
        if self.how == "auto":
            return at_random
        return Split("position").cut(sample.ids.astype(float), self.test_size, folds)


def by_latest_date(schema: Schema, sample: Sample) -> Split | None:
    """A birth comes before a sale, and the sale is when the row was observed."""
    orders = [Split("date", clock=v) for v in schema.features if schema.kind_of(v) == "date"]
    keyed = [(order, order.keys(sample.rows, sample.ids)) for order in orders]
    varying = [(order, keys) for order, keys in keyed if keys.min() < keys.max()]
    if not varying:
        return None
    return max(varying, key=lambda pair: np.median(pair[1]) + pair[0].origin)[0]


def describe_split(split: Split, held: int, averaged: int) -> str:
    """A sentence on the rows that were held out."""
    which = {
        "random": f"{counted(held, 'row')} chosen at random",
        "position": f"the last {counted(held, 'row')}",
        "date": f"the latest {counted(held, 'row')}",
    }[split.order]
    if split.clock:
        after = f"{split.clock.name} after {date_text(split.cutoff + split.origin)}"
        which += f" ({after}; {option('split', 'random')} overrides)"
    return f"Held out {which}, scored by a model that never saw them.{describe_averaged(averaged)}"


def describe_averaged(rows: int) -> str:
    """A further sentence, if some of the scored rows had no rule."""
    sentence = f" It had no rule for {rows:,} of them, as with a new level, and took averages."
    return sentence if rows else ""
