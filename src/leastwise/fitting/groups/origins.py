"""Each group measures a number from an origin of its own.

The sums already do so exactly for a number that stands alone. But a power or a product is rounded,
and is nearly collinear with its factors, unless the origin is near the group's values.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.shifting import needing_origins
from leastwise.design.terms import Term
from leastwise.fitting.groups.collecting import Collector, Keys, collect
from leastwise.kernels.arrays import Floats
from leastwise.sources.source import Together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables

Offsets = Mapping[str, Floats]
"""For some numbers, how far each group's origin is from the schema's."""


@dataclass(frozen=True)
class GroupOrigins:
    index: KeyIndex
    offsets: Offsets

    def of(self, keys: Keys) -> dict[str, Floats]:
        """The offsets for each of these rows. An unknown group has none."""
        if not self.offsets:
            return {}
        codes = self.index.find(keys)
        return {name: np.append(each, 0.0)[codes] for name, each in self.offsets.items()}

    def of_groups(self, index: KeyIndex) -> dict[str, Floats]:
        return self.of(index.keys()) if self.offsets else {}


def moved(rows: Rows, offsets: Offsets) -> Rows:
    """With an offset for each row taken from its numbers."""
    numbers = {name: rows.numbers[name] - each for name, each in offsets.items()}
    return replace(rows, numbers=rows.numbers | numbers)


def find_origins(tables: Tables, schema: Schema) -> GroupOrigins:
    """A pass, if any number needs one. A group's origin is the point of its range that is nearest
    to the schema's, so that subtracting it never rounds more than storing the value did."""
    if not (names := needing_origins(schema)):
        return GroupOrigins(KeyIndex(schema.by), {})
    terms = [Term.of(name) for name in names]
    source = tables.read("Finding each group's range", schema, any_size=True)
    found, _ = collect(source, schema.by, partial(_feed, terms))
    tallied, offsets = found.tallied.in_terms(terms), {}
    for name, low, high in zip(names, tallied.low, tallied.high, strict=False):
        shared = schema.feature[name].origin
        offsets[name] = (np.where(low <= high, np.clip(0.0, low, high), 0.0) + shared) - shared
    return GroupOrigins(found.index, offsets)


def _feed(terms: list[Term], collector: Collector, batch: Batch) -> Together:
    collector.add(batch.rows, terms, batch.schema.target.name, None)
    return Together()
