"""``leastwise predict``: one row out for each row in."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import polars as pl

from leastwise.design.names import name_key, unique_names
from leastwise.fitting.tables.predicting.answers import Answerer, Caveats
from leastwise.kernels.arrays import Floats
from leastwise.kernels.threads import thread_count
from leastwise.sources.files.paths import PathLike
from leastwise.sources.table import Table
from leastwise.sources.tables.tables import Tables
from leastwise.storage.atomic import replacing
from leastwise.storage.writers import check_format, write_table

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
    layout.write(frames(), output)
    return caveats


class Layout:
    """The columns of the output: those of every input file, matched by name, then the new.

    Where a name is in both, the new column is renamed, unless the input's is to get a `suffix`.
    """

    def __init__(self, tables: Iterable[Table], added: list[str], suffix: str = "") -> None:
        titles: dict[str, str] = {}
        self._types: dict[str, pl.DataType] = {}
        for table in tables:
            for key, title, dtype in zip(
                _keys(table.names), table.titles, table.types, strict=True
            ):
                titles.setdefault(key, title)
                if self._types.setdefault(key, dtype) != dtype:
                    self._types[key] = pl.String()
        taken = set(map(name_key, added))
        titles = {key: title + suffix * (key in taken) for key, title in titles.items()}
        self.names = unique_names([*titles.values(), *added])
        self.titles = [*titles.values(), *self.names[len(titles) :]]

    def arrange(self, cells: pl.DataFrame, added: Sequence[Floats | pl.Series]) -> pl.DataFrame:
        """One batch, in the output's columns."""
        own = dict(zip(_keys(cells.columns), cells, strict=True))
        absent = pl.repeat(None, len(added[0]), eager=True)
        columns = [own.get(key, absent).cast(dtype) for key, dtype in self._types.items()]
        columns += [pl.Series(values, nan_to_null=True) for values in added]
        return pl.DataFrame(dict(zip(self.names, columns, strict=True)))

    def write(self, frames: Iterable[pl.DataFrame], output: PathLike | BinaryIO) -> None:
        """To a path, whole or not at all, or as CSV to a stream."""
        if not isinstance(output, str | os.PathLike):
            write_table(output, "", self.titles, frames, thread_count())
            return
        check_format(name := os.fspath(output))
        with replacing(output) as file:
            write_table(file, name, self.titles, frames, thread_count())


def _keys(names: Sequence[str]) -> list[str]:
    return unique_names([name_key(name) for name in names])
