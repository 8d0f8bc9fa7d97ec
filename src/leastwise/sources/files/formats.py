"""Opening a file of any kind. Each reader is imported only when its kind arrives."""

import re
from collections.abc import Sequence

from leastwise.errors import InputError
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import first_bytes
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Table
from leastwise.sources.views import RowRange
from leastwise.wording import option

_GLANCE_BYTES = 1 << 16
_SIGNATURES = {
    "Parquet": rb"PAR1",
    "Excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Arrow": rb"ARROW1\x00|FEA1\x00|\xff\xff\xff\xff",
    "Stata": rb"<stata_dta>|[f-s][\x00-\x02]\x01.{0,3}\x00",
    "SPSS": rb"\$FL[23]@",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "JSON": rb'(?:\xef\xbb\xbf)?(?:(?:#|//|```)[^\n]*\n)*\s*(?:\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:',
    "ARFF": rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*\n)*@relation\s",
    "tar": rb".{257}ustar(?:\x0000|  \x00)",
}


def format_of(source: File) -> str:
    """Judged by content, since standard input has no name."""
    start = first_bytes(source, _GLANCE_BYTES)
    return next((name for name, s in _SIGNATURES.items() if re.match(s, start, re.DOTALL)), "text")


def read_table(source: File, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """``wanted`` names help find the header."""
    kind = format_of(source)
    if kind == "Excel":
        from leastwise.sources.files.workbooks.sheets import open_workbook

        return open_workbook(source, options, wanted)
    if kind == "text":
        from leastwise.sources.files.text.delimited import open_text

        return open_text(source, options, wanted)
    if options.header not in (None, "auto"):
        raise InputError(
            f"{source.name} is in {kind} format, which names its own columns, so it takes no "
            f"{option('header')}."
        )
    table = _with_named_columns(source, kind, options, wanted)
    if options.rows is not None:
        table = RowRange(table, options.row_lines)
    if options.transpose:
        from leastwise.sources.layout.transposing import head_of, transposed

        table = transposed(head_of(table), options, wanted)
    return table


def _with_named_columns(
    source: File, kind: str, options: ReadOptions, wanted: Sequence[str]
) -> Table:
    if kind == "tar":
        raise InputError(f"{source.name} is a tar archive. Unpack it, and name the table in it.")
    if kind == "Parquet":
        from leastwise.sources.files.readers.parquet import ParquetTable

        return ParquetTable(source)
    if kind == "Arrow":
        from leastwise.sources.files.readers.feather import FeatherTable

        return FeatherTable(source)
    if kind == "JSON":
        from leastwise.sources.files.readers.json_records import open_json

        return open_json(source, options.encoding, wanted)
    from leastwise.sources.files.readers import labelled

    if kind == "ARFF":
        return labelled.open_arff(source, options.encoding)
    return labelled.open_statistical(source, kind, options.encoding)
