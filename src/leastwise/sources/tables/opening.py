"""Whatever a caller gives as a table, opened."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import Any

from leastwise.errors import InputError
from leastwise.sources.files.formats import open_table
from leastwise.sources.files.paths import Paths, open_files
from leastwise.sources.tables.frames import frame_table
from leastwise.sources.tables.table import ReadOptions
from leastwise.sources.tables.tables import Piece, Progress, Tables
from leastwise.wording import option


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
    """`Files`, plain paths, or a frame. `na` are codes for 'missing'."""
    given = Files(given) if are_paths(given) else given
    options = (given.options if isinstance(given, Files) else ReadOptions()).with_na(na)
    if not isinstance(given, Files):
        table = frame_table(given)
        yield Tables([Piece(table.name, 0, 1, lambda *_: table)], options, progress)
        return
    with ExitStack() as cleanup:
        files = cleanup.enter_context(open_files(given.paths))
        pieces = [
            Piece(f.name, f.position, f.path.stat().st_size, partial(open_table, f)) for f in files
        ]
        if given.cluster is None:
            yield Tables(pieces, options, progress)
            return
        if find_spec("distributed") is None:
            raise InputError(f"{option('cluster')} needs Dask: pip install 'leastwise[dask]'.")
        from leastwise.sources.tables.cluster import OnCluster, connect

        yield OnCluster(
            pieces,
            options,
            progress,
            files=files,
            client=cleanup.enter_context(connect(given.cluster)),
        )
