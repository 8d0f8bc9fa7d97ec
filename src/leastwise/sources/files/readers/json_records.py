"""JSON Lines, and arrays of records or columns. Nested keys are joined with dots."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.design.names import name_key
from leastwise.errors import InputError, quoted
from leastwise.sources.files.decoding import read_blocks, too_long, whole_text
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import first_bytes
from leastwise.sources.table import Cells, Loader, Table, WholeTable, check_width
from leastwise.wording import listed

BLOCK_BYTES, _GLANCE_BYTES = 4 << 20, 1 << 20
_SHAPE = "It should have a record on each line, one array of records, or an array for each column"
# Python writes these, though JSON has neither. As text, an infinity is reported in its place.
_NOT_FINITE = {b"NaN": rb"\1null", b"Infinity": rb'\1"\2"'}
_KEY = re.compile(rb'"(?:[^"\\]++|\\.)*+"?(?: ?:)?')  # or any other string


def open_json(source: File, encoding: str | None, wanted: Sequence[str]) -> Table:
    encoding, start = encoding or "utf-8", first_bytes(source, _GLANCE_BYTES)
    is_array = re.match(rb"[^{]*\[", start)
    if not is_array and re.search(rb"\}\s*\n\s*\{", start):
        return _JsonLines(source, encoding)
    with _reading(source):
        text = _as_strict_json(whole_text(source, encoding))
        if is_array or re.search(rb"\[\s*\{", start):
            frame = _flat(_read_whole(source, text))
            frame = frame if is_array else _unwrapped(source, frame, wanted)
        elif {*map(name_key, columns := _columns(source, text))} & {
            *map(name_key, wanted or columns)
        }:
            frame = _flat(pl.DataFrame(columns, strict=False))
        else:
            return _JsonLines(source, encoding)
    table = WholeTable(source.name, frame, frame.columns)
    table.typed_by_hand, table.line_word = False, "record"
    return table


def _read_whole(source: File, text: bytes) -> pl.DataFrame:
    _check_keys(source, text)
    try:
        return pl.read_json(text, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        json.loads(text)  # which says where the syntax is broken, as Polars does not
        raise


def _unwrapped(source: File, record: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
    """The array of records within one, as in {"data": [...]}, that has most `wanted` names."""
    keys = [name for name, dtype in record.schema.items() if dtype == pl.List(pl.Struct)]
    arrays = {key: _flat(record[key].explode().struct.unnest()) for key in keys}

    def hits(frame: pl.DataFrame) -> int:
        return len({*map(name_key, wanted)} & {*map(name_key, frame.columns)})

    most = max(map(hits, [record, *arrays.values()]))
    best = [key for key in keys if hits(arrays[key]) == most]
    if best[1:]:
        raise InputError(
            f"{source.name} has several arrays of records: {listed([*map(quoted, best)])}. "
            "Save the one to read as a file of its own."
        )
    return arrays[best[0]] if best else record


def _columns(source: File, text: bytes) -> dict[str, list[object]]:
    """Of an object that has an array for each, or is a frame as pandas writes it by default or
    split. Any other has none."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    if isinstance(names := found.get("columns"), list) and isinstance(
        rows := found.get("data"), list
    ):
        is_even = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return {str(n): [row[j] for row in rows] for j, n in enumerate(names)} if is_even else {}
    if all(isinstance(part, dict) for part in found.values()):
        check_width(source.name, len(found))
        keys = dict.fromkeys(key for part in found.values() for key in part)
        return {name: [*map(part.get, keys)] for name, part in found.items()}
    arrays = {name: part for name, part in found.items() if isinstance(part, list)}
    return arrays if len({*map(len, arrays.values())}) == 1 else {}


class _JsonLines(Table):
    """It takes one pass to learn the keys and their types, since any record may add to them."""

    typed_by_hand, line_word = False, "record"

    def __init__(self, source: File, encoding: str) -> None:
        self._source, self._encoding = source, encoding
        self._counts, empty = list[int](), pl.DataFrame()
        with _reading(source):
            for block, _ in self._blocks():
                if not self._counts:
                    _check_keys(source, block)
                frame, _ = _read_lines(block, None)
                self._counts.append(frame.height)
                empty = pl.concat([empty, frame.clear()], how="diagonal_relaxed")
                check_width(source.name, _flat(empty).width)
            self._schema, flat = empty.schema, _flat(empty)
        if not flat.columns:
            raise InputError(f"{source.name} cannot be read as JSON records. {_SHAPE}.")
        super().__init__(source.name, flat.columns)
        self.types = flat.dtypes
        if self._counts == [1]:
            self.find.remedy = lambda: f"It is one record. {_SHAPE}."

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
                yield _as_strict_json(whole), pending_share
                pending_share, line = 0.0, line + whole.count(b"\n") + 1
            if len(pending) > limits.LINE_BYTES:
                raise too_long(self._source, line)

    def _parse(self, block: bytes, first: int, share: float) -> Cells:
        with _reading(self._source):
            frame, broken = _read_lines(block, self._schema)
        frame = _flat(frame)
        frame.columns = self.names
        lines = np.arange(frame.height) + first
        if not broken:
            return Cells(frame, lines, share)
        ragged = {line: f"{self.place(line)} is not valid JSON." for line in lines[broken].tolist()}
        keep = ~np.isin(lines, [*ragged])
        return Cells(frame.filter(keep), lines[keep], share, ragged=ragged)


def _read_lines(block: bytes, schema: pl.Schema | None) -> tuple[pl.DataFrame, list[int]]:
    """And which records are broken, as the last of a log may be. Their rows are empty."""
    try:
        return pl.read_ndjson(block, schema=schema, infer_schema_length=None), []
    except pl.exceptions.PolarsError:
        lines = [line for line in block.split(b"\n") if line.strip()]
        broken = [index for index, line in enumerate(lines) if not _is_record(line)]
        if 2 * len(broken) > len(lines) > 1:
            raise
    for index in broken:
        lines[index] = b"{}"
    array = b"[%b]" % b",".join(lines)  # whose reader also takes true among numbers, as 1
    return pl.read_json(array, schema=schema, infer_schema_length=None), broken


def _is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _as_strict_json(text: bytes) -> bytes:
    for word, replacement in _NOT_FINITE.items():
        if word in text:  # after an escaped quote, it is within a string
            text = re.sub(rb'("(?<!\\"): ?)(-?%b)(?=\s*[,}])' % word, replacement, text)
    return text


def _check_keys(source: File, records: bytes) -> None:
    """Where ids are keys, Polars would take minutes to make a column of each."""
    keys = {text for text in set(_KEY.findall(records, 0, BLOCK_BYTES)) if text.endswith(b":")}
    if len(keys) > limits.COLUMNS:
        raise InputError(
            f"{source.name} has over {limits.COLUMNS:,} different keys, which is the limit for "
            "columns. If they are ids, make each the value of a key."
        )


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


@contextmanager
def _reading(source: File) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(f"{source.name} cannot be read as JSON. {error}.") from None
    except (pl.exceptions.PolarsError, TypeError, OverflowError, RecursionError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{source.name} cannot be read as JSON records: {reason}. {_SHAPE}, and a key "
            "should keep its type."
        ) from None
