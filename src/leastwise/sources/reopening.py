"""A way back to a table that was read, which keeps none of its rows in memory."""

import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from leastwise.sources.arrays.inputs import is_instance
from leastwise.sources.files.paths import expand
from leastwise.sources.frames.frame_table import is_frame
from leastwise.sources.opening import Files, are_paths


def way_back_to(given: Any) -> Callable[[], Any]:
    """A call that gives the table again, or None once the caller has let go of a frame. There is
    no way back to a pipe, a stream or a cursor, which a second reading would use up or wait for."""
    given = Files(given) if are_paths(given) else given
    if isinstance(given, Files):
        paths = [Path(path).absolute() for path in expand(given.paths)]
        files = replace(given, paths=paths) if all(map(Path.is_file, paths)) else None
        return lambda: files
    is_lazy = is_instance(given, "dask.dataframe", "DataFrame")
    is_lazy = is_lazy or is_instance(given, "polars", "LazyFrame")
    with suppress(TypeError):  # a list takes no weak reference
        if isinstance(given, Mapping):
            return _to_columns({name: weakref.ref(column) for name, column in given.items()})
        if is_lazy or is_frame(given):
            return weakref.ref(given)
    return lambda: None


def _to_columns(references: Mapping[str, Callable[[], Any]]) -> Callable[[], Any]:
    def table() -> dict[str, Any] | None:
        columns = {name: reference() for name, reference in references.items()}
        return None if any(column is None for column in columns.values()) else columns

    return table
