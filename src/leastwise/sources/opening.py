"""Whatever a caller gives as a table, opened."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from leastwise.errors import InputError
from leastwise.sources.arrays.inputs import is_instance
from leastwise.sources.files.model_defaults import open_table
from leastwise.sources.files.paths import Paths, open_files
from leastwise.sources.frames.frame_table import frame_table, is_frame
from leastwise.sources.queries.query import query_of
from leastwise.sources.queries.query_table import Queried, QueryTable, reading
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.tables.tables import Piece, Progress, Tables
from leastwise.wording import option

_KINDS = (
    "Give a pandas, Polars or Dask data frame, a lazy frame, a dict of columns, an Arrow table, "
    "dataset or stream, a DuckDB relation, an ADBC cursor, or paths of files. For a bare matrix, "
    "use lw.LinearRegression."
)


@dataclass(frozen=True)
class Files:
    """Paths and globs, with what the user said about reading them."""

    paths: Paths
    options: ReadOptions = field(default_factory=ReadOptions)
    cluster: Any = None  # whose workers read them


def are_paths(given: object) -> bool:
    paths = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(path, str | os.PathLike) for path in paths)


@contextmanager
def open_tables(
    given: Any, na: Sequence[str] = (), progress: Progress | None = None
) -> Iterator[Tables]:
    """`Files`, plain paths, or any other table. `na` are codes for 'missing'."""
    if isinstance(given, Tables):  # already open
        yield replace(given, options=given.options.with_na(na), progress=progress)
        return
    given = Files(given) if are_paths(given) else given
    options = (given.options if isinstance(given, Files) else ReadOptions()).with_na(na)
    with ExitStack() as cleanup:
        if isinstance(given, Files):
            yield _of_files(given, options, progress, cleanup)
        elif is_frame(given):
            table = frame_table(given)
            yield Tables([Piece(table.name, 0, 1, lambda *_: table)], options, progress)
        elif is_instance(given, "dask.dataframe", "DataFrame"):
            from leastwise.sources.workers.partitions import DaskTable, OnPartitions

            spread = DaskTable(given, options.na)
            yield OnPartitions([spread.piece], options, progress, table=spread)
        else:
            with reading():
                query = query_of(given)
            if query is None:
                kind = "None" if given is None else type(given).__name__
                raise InputError(f"This needs a table with named columns, not {kind}. {_KINDS}")
            queried = cleanup.enter_context(closing(QueryTable(query)))
            yield Queried([queried.piece], options, progress, table=queried)


def _of_files(
    given: Files, options: ReadOptions, progress: Progress | None, cleanup: ExitStack
) -> Tables:
    files = cleanup.enter_context(open_files(given.paths))
    pieces = [
        Piece(f.name, f.position, f.path.stat().st_size, partial(open_table, f)) for f in files
    ]
    if given.cluster is None:
        return Tables(pieces, options, progress)
    if find_spec("distributed") is None:
        raise InputError(f"{option('cluster')} needs Dask: pip install 'leastwise[dask]'.")
    from leastwise.sources.workers.cluster import OnCluster, connect

    client = cleanup.enter_context(connect(given.cluster))
    return OnCluster(pieces, options, progress, files=files, client=client)
