"""Rows for a solver that visits them many times."""

import pickle
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from leastwise.design.rows import Rows
from leastwise.fitting.tables.passes import Passes
from leastwise.fitting.tables.scan import Plan, open_piece
from leastwise.sources.tables.counts import usable_rows
from leastwise.sources.tables.hashing import row_ids


class Replay:
    """Parses the files once more, into a private file that is much quicker to read again."""

    def __init__(self, passes: Passes, plan: Plan, path: Path) -> None:
        self._path, self._batches, self._passes = path, 0, passes
        watch = passes.watch("Preparing the rows")
        with path.open("wb") as file:
            for piece in passes.pieces():
                (table, batches), advance = open_piece(piece, plan), watch(piece.source)
                for batch in batches:
                    usable, _ = usable_rows(batch.rows, plan.schema, table, batch.unreadable)
                    ids = row_ids(piece.source.position, batch.first, len(usable))[usable]
                    rows = batch.rows.where(usable)
                    pickle.dump((rows, plan.split.groups(rows, ids)), file, protocol=5)
                    self._batches += 1
                    advance(len(usable), batch.share)

    def rows(self, groups: Collection[int]) -> Iterator[Rows]:
        """The rows in these groups of the split, a batch at a time."""
        with self._path.open("rb") as file:
            count = 0
            for position in range(self._batches):
                rows, membership = pickle.load(file)
                if len(chosen := rows.where(np.isin(membership, list(groups)))):
                    yield chosen
                count += len(chosen)
                if self._passes.progress:
                    self._passes.progress("Descending", count, (position + 1) / self._batches)


@contextmanager
def replaying(passes: Passes, plan: Plan) -> Iterator[Replay]:
    """A replay, whose file is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        yield Replay(passes, plan, Path(folder, "rows"))
