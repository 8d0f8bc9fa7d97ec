"""Choosing an honest way to hold rows out, and saying which it was."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.passes import Passes
from leastwise.fitting.tables.scan import Plan
from leastwise.fitting.tables.split import Split
from leastwise.sources.cells.dates import date_text
from leastwise.wording import counted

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
            raise InputError("--test-size is a share of the rows: at least 0, and below 1.")
        if self.how not in ("auto", "random", "last"):
            raise InputError(f"--split takes auto, random or last, not {quoted(self.how)}.")
        if self.cv is not None and not 2 <= self.cv <= _MOST_FOLDS:
            raise InputError(f"--cv takes a number of folds from 2 to {_MOST_FOLDS}.")

    def split(self, passes: Passes, plan: Plan, tuned: bool) -> Split:
        """A random split would let a model with a date look into the future, so it gets the
        latest rows. Finding those takes a pass."""
        folds, clock = self.cv or (_TUNING_FOLDS if tuned else 1), plan.schema.clock
        at_random = Split.at_random(self.test_size, folds, self.seed)
        by_order = self.how == "last" or (self.how == "auto" and clock is not None)
        if not by_order or (folds == 1 and not self.test_size):
            return at_random
        schema = plan.schema
        if schema.missing == "fill":  # then no other feature can rule a row out
            dates = tuple(column for column in schema.features if column.kind == "date")
            schema = replace(schema, features=dates, interactions=()) if dates else schema
        tally = passes.run("Finding the latest rows", Plan(schema, plan.options, sample=True))
        if not tally.counts.used:
            return at_random
        sample = tally.sample()
        orders = [Split("date", clock=c.name) for c in plan.schema.features if c.kind == "date"]
        keyed = [(order, order.keys(sample.rows, sample.ids)) for order in orders]
        if varying := [(order, keys) for order, keys in keyed if keys.min() < keys.max()]:
            # A birth comes before a sale, and the sale is when the row was observed.
            order, keys = max(varying, key=lambda pair: float(np.median(pair[1])))
            return order.cut(keys, self.test_size, folds)
        if self.how == "auto":
            return at_random
        return Split("position").cut(sample.ids.astype(float), self.test_size, folds)


def describe_split(split: Split, scored: int, held: int) -> str:
    """A sentence on the rows that were held out."""
    which = {
        "random": f"{counted(held, 'row')} chosen at random",
        "position": f"the last {counted(held, 'row')}",
        "date": f"the latest {counted(held, 'row')}",
    }[split.order]
    if split.order == "date":
        which += f" ({split.clock} after {date_text(split.cutoff)}; --split random overrides)"
    return f"Held out {which}, scored by a model that never saw them." + unanswered_note(
        held - scored
    )


def unanswered_note(rows: int) -> str:
    """To follow a sentence on scored rows."""
    reason = "as with a level that it had not seen"
    return f" It had no rule for {rows:,} of them, {reason}; those are not scored." if rows else ""
