"""Bytes to UTF-8 with one kind of line end, a block at a time."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import islice

from leastwise.errors import InputError
from leastwise.sources.files.paths import File
from leastwise.wording import option

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_LONE_RETURN = re.compile(rb"\r(?!\n)")


def read_blocks(source: File, encoding: str | None, size: int) -> Iterator[tuple[bytes, float]]:
    """The file's text in pieces, each with the share of the file that it took."""
    decoder = _decoder(encoding) if encoding else None
    held = b""
    for position, (raw, share) in enumerate(_raw_blocks(source, size)):
        # Plain ASCII says nothing of the encoding, so the first block that is not decides.
        if decoder is None and (not raw.isascii() or b"\0" in raw[:4]):
            import chardet

            found = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)
            if (encoding := found["encoding"]) is None:
                raise InputError(f"{source.name} is not a CSV, Parquet or Excel file.")
            decoder = _decoder(encoding)
        try:
            block = decoder.decode(raw, not raw).encode() if decoder else raw
        except UnicodeError as error:
            before = (b.count(b"\n") for b, _ in islice(_raw_blocks(source, size), position))
            line = 1 + sum(before) + raw.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{source.name}, line {line}: this is not {encoding} text. "
                f"Name the file's encoding with {option('encoding')}."
            ) from None
        if held or b"\r" in block:
            block = held + block
            held = b"\r" if raw and block.endswith(b"\r") else b""  # its \n may follow
            block = _LONE_RETURN.sub(b"\n", block.removesuffix(held))
        yield (block if position else block.removeprefix(codecs.BOM_UTF8)), share


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"{option('encoding', encoding)} is unknown. Examples: utf-8, cp1251, shift-jis."
        ) from None
    return codecs.getincrementaldecoder(encoding)()


def _raw_blocks(source: File, size: int) -> Iterator[tuple[bytes, float]]:
    """Ends with an empty block."""
    total = max(source.path.stat().st_size, 1)
    with source.path.open("rb") as file:
        source.readers.add(file)
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        while True:
            start = file.tell()
            try:
                raw = stream.read(size)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(f"{source.name} is a damaged gzip file: {error}.") from None
            yield raw, (file.tell() - start) / total
            if not raw:
                return
