"""Writing batches of rows as CSV or Parquet."""

import gzip
import io
import os
import re
from collections.abc import Iterable
from contextlib import nullcontext
from typing import BinaryIO

import polars as pl

from leastwise.errors import InputError
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count
from leastwise.sources.cells.numbers import looks_like_number
from leastwise.sources.files.paths import PathLike
from leastwise.storage.atomic import replacing

_OTHER_FORMATS = re.compile(
    r"\.((xls[xmb]?|ods|jsonl?|ndjson|feather|arrow|ipc|arff|dta|sav|sas7bdat|xpt|zip|bz2|xz|zst)"
    r"(\.gz)?|(parquet|pq)\.gz)$",
    re.IGNORECASE,
)
_STARTS_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_BARE_SIGN = r"^ *(?:-+|\+) *$"  # a dash for 'missing'


def check_format(path: PathLike) -> None:
    """Refuse a name that promises a format that is not written."""
    if _OTHER_FORMATS.search(os.fspath(path)):
        raise InputError(f"Cannot write {path}: tables are written as .csv or .parquet.")


def write_table(
    output: PathLike | BinaryIO, titles: list[str], frames: Iterable[pl.DataFrame]
) -> None:
    """Write frames of one schema, at least one: to a path, whole or not at all and in the format
    that it ends with, or as CSV to a stream."""
    if not isinstance(output, str | os.PathLike):
        _write_text(output, "", titles, frames)
        return
    check_format(output)
    name = os.fspath(output).lower()
    with replacing(output) as file:
        if name.endswith((".parquet", ".pq")):
            _write_parquet(file, frames)
        else:
            _write_text(file, name, titles, frames)


def _write_text(
    file: BinaryIO, name: str, titles: list[str], frames: Iterable[pl.DataFrame]
) -> None:
    separator = "\t" if name.removesuffix(".gz").endswith((".tsv", ".tab")) else ","

    def encode(frame: pl.DataFrame) -> bytes:
        text = io.BytesIO()
        safe = pl.DataFrame([as_text(cells) for cells in frame])
        safe.write_csv(text, include_header=False, separator=separator)
        return text.getvalue()

    zipped = gzip.GzipFile("", "wb", 6, file) if name.endswith(".gz") else nullcontext(file)
    with zipped as stream:
        header = encode(pl.DataFrame([titles], orient="row"))
        for text in map_ahead(encode, frames, thread_count()):
            stream.write(header)  # only now, so that a fault in the first rows writes nothing
            stream.write(text)
            header = b""


def as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        shown = [None if cell is None else str(cell) for cell in cells.to_list()]
        cells = pl.Series(cells.name, shown, pl.String)
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String:
        return cells
    risky = cells.str.contains(_STARTS_FORMULA).arg_true()
    suspects = cells.gather(risky)
    is_safe = looks_like_number(suspects)
    if is_safe.all():
        return cells
    is_safe |= suspects.str.contains(_BARE_SIGN)
    return cells.clone().scatter(risky.filter(~is_safe), "'" + suspects.filter(~is_safe))


def _write_parquet(file: BinaryIO, frames: Iterable[pl.DataFrame]) -> None:
    import pyarrow.parquet as pq

    tables = (frame.to_arrow() for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
