"""Recognising rows that were learned before, whatever format they were saved in since."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.kernels.arrays import Indices
from leastwise.kernels.hashing import Words, mix
from leastwise.moments.scan import GAP, Scanned
from leastwise.sources.source import ByKey
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables


def hashed_columns(rows: Rows, schema: Schema) -> list[Scanned]:
    """What each variable adds to a row's hash. Model files hold sums of those, so they can never
    change."""
    columns = []
    for position, variable in enumerate(schema.variables):
        # Scaled, so that a column of huge numbers does not drown the others.
        scale = math.sqrt(position + math.pi) / (abs(variable.placeholder) or 1.0)
        scale *= variable is not schema.order  # which rows to score need not have
        if variable.is_category:
            labels, rule = rows.labels[variable.name], schema.spelling_of(variable.name)
            hashes = [zlib.crc32(rule.family(text).encode()) for text in labels.spellings]
            columns.append(Scanned(labels.codes, levels=np.array(hashes) / 2.0**32 * scale))
        else:
            columns.append(Scanned(rows.numbers[variable.name], scale))
    return columns


@np.errstate(all="ignore")
def _row_hashes(rows: Rows, schema: Schema) -> Words:
    blend = np.zeros(len(rows))
    for values, scale, levels in hashed_columns(rows, schema):
        if levels is not None:
            blend += levels[values]
        else:
            has_gaps = np.isnan(values.min(initial=0))
            blend += (np.where(np.isnan(values), GAP, values) if has_gaps else values) * scale
    return np.asarray(mix(blend.view(np.uint64)))


def hash_in_place(rows: Rows, ids: Indices, schema: Schema) -> int:
    """A sum, modulo 2**64, that changes if any of the rows has another's id."""
    return int(mix(_row_hashes(rows, schema) ^ ids.astype(np.uint64)).sum())


@dataclass(frozen=True)
class Fingerprint:
    """The sum of a hash of each row, over a whole file and over its first few rows."""

    rows: int = 0
    total: int = 0
    starts: dict[int, int] = field(default_factory=dict)  # by number of rows
    sketch: Sketch = field(default_factory=Sketch)  # of the usable rows

    @classmethod
    def of(cls, schema: Schema, lengths: Sequence[int], batch: Batch) -> "Fingerprint":
        """This batch's part."""
        hashes = _row_hashes(batch.read, schema)
        starts = {n: int(hashes[: max(n - batch.first, 0)].sum()) for n in lengths}
        return cls(len(hashes), int(hashes.sum()), starts, Sketch.of(hashes[batch.usable]))

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        starts = {
            n: (self.starts.get(n, 0) + other.starts.get(n, 0)) % 2**64
            for n in self.starts | other.starts
        }
        return Fingerprint(
            self.rows + other.rows,
            (self.total + other.total) % 2**64,
            starts,
            self.sketch + other.sketch,
        )


@dataclass(frozen=True)
class LearnedTable:
    """A file whose rows are in the model."""

    name: str
    rows: int
    digest: str

    def begins(self, other: Fingerprint) -> bool:
        """Whether the other file starts with all of this one's rows, in any order."""
        start = other.total if other.rows == self.rows else other.starts.get(self.rows)
        return 0 < self.rows <= other.rows and start == int(self.digest, 16)

    def ends(self, other: Fingerprint) -> bool:
        """Whether a longer file ends with all of this one's rows, as when the newest come first."""
        before = other.starts.get(other.rows - self.rows) if 0 < self.rows < other.rows else None
        return before is not None and (other.total - before) % 2**64 == int(self.digest, 16)


def fingerprints_of(
    schema: Schema, lengths: Sequence[int], batch: Batch
) -> ByKey[int, Fingerprint]:
    """By the table's position. `lengths` are those of the starts to fingerprint as well."""
    if not len(batch.read):
        return ByKey()
    return ByKey({batch.position: Fingerprint.of(schema, lengths, batch)})


def learned_from(tables: Tables, prints: Mapping[int, Fingerprint]) -> tuple[LearnedTable, ...]:
    """A record of each table that had rows."""
    return tuple(
        LearnedTable(tables.pieces[position].short_name, found.rows, f"{found.total:016x}")
        for position, found in sorted(prints.items())
    )
