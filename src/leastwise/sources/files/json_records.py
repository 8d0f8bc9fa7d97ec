"""JSON Lines, and arrays of records. The keys of a nested record are joined with dots."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.errors import InputError
from leastwise.sources.files.decoding import read_blocks, too_long, whole_text
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import first_bytes
from leastwise.sources.tables.table import Cells, FrameTable, Loader, Table

BLOCK_BYTES = 4 << 20
_NOT_A_NUMBER = re.compile(rb'(": ?)NaN(?=\s*[,}])')  # as Python writes a gap


def open_json(source: File, encoding: str | None) -> Table:
    encoding = encoding or "utf-8"
    if not re.match(rb"[^{]*\[", first_bytes(source, 1 << 10)):
        return _JsonLines(source, encoding)
    with _reading(source):
        text = _with_nulls(whole_text(source, encoding))
        frame = _flat(pl.read_json(text, infer_schema_length=None))
    table = FrameTable(source.name, frame, frame.columns)
    table.typed_by_hand, table.line_word = False, "record"
    return table


class _JsonLines(Table):
    """It takes one pass to learn the keys and their types, since any record may add to them."""

    typed_by_hand, line_word = False, "record"

    def __init__(self, source: File, encoding: str) -> None:
        self._source, self._encoding = source, encoding
        self._counts, empty = [], pl.DataFrame()
        with _reading(source):
            for block, _ in self._blocks():
                frame = pl.read_ndjson(block, infer_schema_length=None)
                self._counts.append(frame.height)
                empty = pl.concat([empty, frame.clear()], how="diagonal_relaxed")
            self._schema, flat = empty.schema, _flat(empty)
        super().__init__(source.name, flat.columns)
        self.types = flat.dtypes

    def loaders(
        self, columns: Sequence[str], groups: range | None = None, plain: Sequence[str] = ()
    ) -> Iterator[Loader]:
        firsts = np.cumsum([1, *self._counts])
        for (block, share), first in zip(self._blocks(), firsts, strict=False):
            yield partial(self._parse, block, first, share)

    def _blocks(self) -> Iterator[tuple[bytes, float]]:
        """Of whole lines."""
        pending, pending_share, line = b"", 0.0, 1
        for block, share in read_blocks(self._source, self._encoding, BLOCK_BYTES):
            whole, _, pending = (pending + (block or b"\n")).rpartition(b"\n")
            pending_share += share
            if whole and not whole.isspace():
                yield _with_nulls(whole), pending_share
                pending_share, line = 0.0, line + whole.count(b"\n") + 1
            if len(pending) > limits.LINE_BYTES:
                raise too_long(self._source, line)

    def _parse(self, block: bytes, first: int, share: float) -> Cells:
        with _reading(self._source):
            frame = _flat(pl.read_ndjson(block, schema=self._schema))
        frame.columns = self.names
        return Cells(frame, np.arange(frame.height) + first, share)


def _with_nulls(text: bytes) -> bytes:
    return _NOT_A_NUMBER.sub(rb"\1null", text) if b"NaN" in text else text


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


@contextmanager
def _reading(source: File) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{source.name} cannot be read as JSON records: {reason}. It should have a record on "
            "each line, or be one array of records, and a key should keep its type."
        ) from None
