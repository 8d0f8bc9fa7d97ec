"""Opening a file of any kind. Each reader is imported only when its kind arrives."""

from collections.abc import Sequence

from leastwise.sources.files.paths import File
from leastwise.sources.tables.table import ReadOptions, Table


def _signature(source: File) -> bytes:
    with source.path.open("rb") as file:
        return file.read(4)


def is_parquet(source: File) -> bool:
    """Judged by content, since standard input has no name."""
    return _signature(source) == b"PAR1"


def open_table(source: File, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Open a file. ``wanted`` names help find the header."""
    if source.position:  # keeping them all would take memory for each
        return _open(source, options, wanted)
    if options not in source.opened:
        source.opened[options] = _open(source, options, wanted)
    table: Table = source.opened[options]
    return table


def _open(source: File, options: ReadOptions, wanted: Sequence[str]) -> Table:
    if is_parquet(source):
        from leastwise.sources.files.parquet import ParquetTable

        return ParquetTable(source)
    if _signature(source) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from leastwise.sources.files.workbook import open_workbook

        return open_workbook(source, options.sheet, wanted)
    from leastwise.sources.files.delimited import DelimitedTable

    return DelimitedTable(source, options, wanted)
