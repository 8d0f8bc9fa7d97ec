"""The fits to all of a table's groups, with the story of how it went."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from leastwise.design.design import Design
from leastwise.design.keys import KeyIndex
from leastwise.design.schema import Schema
from leastwise.fitting.groups.keys import look_alikes
from leastwise.fitting.groups.lines import Lines
from leastwise.fitting.groups.origins import Offsets
from leastwise.fitting.groups.robust_errors import Meats
from leastwise.fitting.groups.summaries import GroupSummaries
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.repeats.fingerprint import LearnedTable
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.fitting.tables.results import Results
from leastwise.solvers.method import Method
from leastwise.sources.frames.outputs import FrameKind
from leastwise.wording import spelled


@dataclass(frozen=True, repr=False, eq=False)
class GroupFit:
    """Every array is in the order of the groups' codes."""

    design: Design
    """Of the whole table."""
    method: Method
    summaries: GroupSummaries
    offsets: Offsets
    meats: Meats | None
    results: Results
    learned: tuple[LearnedTable, ...]
    sketch: Sketch
    key_types: Mapping[str, pl.DataType]
    """Those that the keys came in, where they are held in another."""
    frame_kind: FrameKind

    @property
    def schema(self) -> Schema:
        return self.design.schema

    @property
    def index(self) -> KeyIndex:
        return self.summaries.index

    def lines(self, block: slice | None = None) -> Lines:
        tallied, offsets = self.summaries.tallied, self.offsets
        if block is not None:
            tallied, offsets = tallied[block], {name: each[block] for name, each in offsets.items()}
        return Lines(self.design, self.method, tallied, offsets)

    @property
    def notes(self) -> list[str]:
        """What was done with the data."""
        return remarks.fit_notes(self.design, self.results)

    @property
    def warnings(self) -> list[str]:
        return [*map(spelled, [*self.results.warnings, *look_alikes(self.index)])]
