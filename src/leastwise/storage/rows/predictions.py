"""``leastwise predict``: one row out for each row in."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import polars as pl

from leastwise.fitting.tables.predicting.answers import Answerer, Caveats
from leastwise.sources.files.paths import PathLike
from leastwise.sources.tables.tables import Tables
from leastwise.storage.rows.layout import Layout
from leastwise.storage.rows.writers import write_table

if TYPE_CHECKING:
    from leastwise.fitting.estimator_line import LineAnswerer


def write_predictions(
    answerer: "Answerer | LineAnswerer", tables: Tables, output: PathLike | BinaryIO
) -> Caveats:
    """Write the tables' rows with their predictions, to a path or as CSV to a stream."""
    caveats, titles = Caveats(), answerer.titles

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal caveats
        watch = tables.watch("Predicting")
        for piece in tables.pieces:
            table = answerer.open(piece).as_stored()
            caveats += Caveats(notes=tuple(table.notes))
            for batch, answers in answerer.answers(table, piece, watch(piece), whole=True):
                caveats += answers.caveats
                yield layout.arrange(batch.cells, [*answers.parts[0]])
        if not caveats.rows:
            yield layout.arrange(pl.DataFrame(), [np.empty(0)] * len(titles))

    layout = Layout((answerer.open(piece).as_stored() for piece in tables.pieces), titles)
    if (added := layout.names[-len(titles) :]) != titles:
        caveats += Caveats(notes=(f"A name was taken, so the new columns are {added}.",))
    write_table(output, layout.titles, frames())
    return caveats
