"""``leastwise predict``: one row out for each row in."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import BinaryIO

import numpy as np
import polars as pl

from leastwise.design.names import name_key, unique_names
from leastwise.fitting.tables.answers import Answerer, Answers, Caveats
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count
from leastwise.sources.cells.parser import Parser
from leastwise.sources.files.formats import open_table
from leastwise.sources.files.paths import File, PathLike, Paths, open_files
from leastwise.sources.tables.table import Cells, Loader, ReadOptions, Table
from leastwise.sources.tables.tables import Progress, Tables
from leastwise.storage.atomic import check_output, replacing
from leastwise.storage.writers import check_format, write_table
from leastwise.wording import spelled

_ADDED = ["prediction", "lower", "upper"]


def predict_files(
    model: TableFit,
    paths: Paths,
    output: PathLike | BinaryIO,
    options: ReadOptions,
    level: float | None = None,
    progress: Progress | None = None,
) -> Caveats:
    """Write the files' rows with their predictions, to a path or as CSV to a stream."""
    answerer, options = Answerer(model, level), options.with_na(model.schema.na)
    features, threads = model.schema.features, thread_count()
    caveats = Caveats()

    def table_of(source: File) -> Table:
        return open_table(source, options, [column.name for column in features])

    def frames(sources: Sequence[File]) -> Iterator[pl.DataFrame]:
        nonlocal caveats
        watch = Tables(sources, options, progress).watch("Predicting")
        for source in sources:
            table, advance = table_of(source), watch(source)
            parser = Parser(table, answerer.columns(table.names), options)
            caveats += Caveats(notes=tuple(map(spelled, table.notes)))

            def work(load: Loader, parser: Parser = parser) -> tuple[Cells, Answers]:
                batch = load()
                return batch, answerer.answer(parser, batch)

            for batch, answers in map_ahead(work, table.loaders(table.names), threads):
                caveats += answers.caveats
                advance(len(batch.lines), batch.share)
                yield layout.arrange(batch.cells, answers.columns)
        if not caveats.rows:
            yield layout.arrange(pl.DataFrame(), [np.empty(0)] * answerer.width)

    with open_files(paths) as sources:
        name = os.fspath(output) if isinstance(output, str | os.PathLike) else ""
        if name:
            check_format(name)
            check_output(name, [source.path for source in sources])
        layout = _Layout(map(table_of, sources), _ADDED[: answerer.width])
        if (added := layout.names[-answerer.width :]) != _ADDED[: answerer.width]:
            caveats += Caveats(notes=(f"A name was taken, so the new columns are {added}.",))
        with (
            replacing(output)
            if isinstance(output, str | os.PathLike)
            else nullcontext(output) as file
        ):
            write_table(file, name, layout.titles, frames(sources), threads)
    return caveats


class _Layout:
    """The columns of the output: those of every input file, matched by name, then the new."""

    def __init__(self, tables: Iterable[Table], added: list[str]) -> None:
        titles: dict[str, str] = {}
        self._types: dict[str, pl.DataType] = {}
        for table in tables:
            for key, title, dtype in zip(
                _keys(table.names), table.titles, table.types, strict=True
            ):
                titles.setdefault(key, title)
                if self._types.setdefault(key, dtype) != dtype:
                    self._types[key] = pl.String()
        self.names = unique_names([*titles.values(), *added])
        self.titles = [*titles.values(), *self.names[len(titles) :]]

    def arrange(self, cells: pl.DataFrame, added: list[Floats]) -> pl.DataFrame:
        """One batch, in the output's columns."""
        own = dict(zip(_keys(cells.columns), cells, strict=True))
        absent = pl.repeat(None, len(added[0]), eager=True)
        columns = [own.get(key, absent).cast(dtype) for key, dtype in self._types.items()]
        columns += [pl.Series(values, nan_to_null=True) for values in added]
        return pl.DataFrame(dict(zip(self.names, columns, strict=True)))


def _keys(names: Sequence[str]) -> list[str]:
    return unique_names([name_key(name) for name in names])
