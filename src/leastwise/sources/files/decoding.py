"""Bytes to UTF-8 with one kind of line end, a block at a time."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from leastwise.design import limits
from leastwise.errors import InputError
from leastwise.sources.files.paths import File
from leastwise.sources.files.unpacking import first_bytes, joined, raw_blocks
from leastwise.wording import option

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_UTF_8 = ("utf-8", "utf-8-sig")
_LONE_RETURN = re.compile(rb"\r(?!\n)")


def read_blocks(
    source: File, encoding: str | None, size: int, growth: int = 1
) -> Iterator[tuple[bytes, float]]:
    """The file's text in pieces, each with the share of the file that it took. A piece may end
    within a character."""
    decoder = _decoder(encoding) if encoding else None
    held = b""
    for position, (raw, share) in enumerate(raw_blocks(source, size, growth)):
        # Plain ASCII says nothing of the encoding, so the first block that is not decides.
        if decoder is None and (not raw.isascii() or b"\0" in raw[:4]):
            import chardet

            found = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)
            if (encoding := found["encoding"]) is None:
                raise InputError(f"{source.name} is not a CSV file, nor in another known format.")
            decoder = _decoder(encoding)
        try:
            text = decoder.decode(raw, not raw) if decoder else ""
            block = (
                text.encode() if encoding and codecs.lookup(encoding).name not in _UTF_8 else raw
            )
        except UnicodeError as error:
            before = (b.count(b"\n") for b, _ in islice(raw_blocks(source, size, growth), position))
            line = 1 + sum(before) + raw.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{source.name}, line {line}: this is not {encoding} text. "
                f"Name the file's encoding with {_guessed_option(raw)}."
            ) from None
        if held or b"\r" in block:
            block = held + block
            held = b"\r" if raw and block.endswith(b"\r") else b""  # its \n may follow
            block = _LONE_RETURN.sub(b"\n", block.removesuffix(held))
        yield (block if position else block.removeprefix(codecs.BOM_UTF8)), share


def read_lines(
    source: File, encoding: str | None, size: int, lines: range, growth: int = 1
) -> Iterator[tuple[bytes, float]]:
    """As `read_blocks`, of these lines alone. Only the last piece is empty."""
    line, skipped = 1, 0.0
    for block, share in read_blocks(source, encoding, size, growth):
        if line < lines.start or lines.stop < limits.LINES:
            first, line = line, line + count_byte(block, b"\n")
            if first < lines.start <= line or lines.stop <= line:
                starts = np.flatnonzero(np.frombuffer(b"\n" + block, np.uint8) == ord("\n"))
                stop = starts[lines.stop - first] if lines.stop <= line else None
                block = block[starts[max(lines.start - first, 0)] : stop] if lines else b""
        if block and line >= lines.start:
            yield block, skipped + share
            skipped = 0.0
        else:
            skipped += share
        if line >= lines.stop:
            break
    yield b"", skipped


def count_byte(block: bytes, byte: bytes) -> int:
    """``block.count(byte)``, several times faster and without holding the GIL."""
    text, step = np.frombuffer(block, np.uint8), 1 << 19  # a mask that stays in the cache
    starts = range(0, len(text), step)
    return sum(int(np.count_nonzero(text[i : i + step] == ord(byte))) for i in starts)


def whole_text(source: File, encoding: str | None) -> bytes:
    """For a format that cannot be read in pieces."""
    return joined(source, read_blocks(source, encoding, 1 << 22))


def encoding_hint(source: File) -> str:
    """For a name that was not found in a file that is not UTF-8, or else nothing."""
    raw = first_bytes(source, 1 << 16)
    if "\ufffd" not in raw.decode(errors="replace")[:-1] or b"\0" in raw:
        return ""
    return f"If the file's names are garbled, name its encoding with {_guessed_option(raw)}."


def too_long(source: File, line: int) -> InputError:
    """The error for a line past the limit."""
    return InputError(
        f"{source.name}, line {line} is longer than the limit of "
        f"{limits.LINE_BYTES >> 20} MB. Is this a table?"
    )


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"{option('encoding', encoding)} is unknown. Examples: utf-8, cp1251, shift-jis."
        ) from None
    return codecs.getincrementaldecoder(encoding)()


def _guessed_option(raw: bytes) -> str:
    import chardet

    lines = b"\n".join(line for line in raw.split(b"\n") if not line.isascii())
    guess = chardet.detect(lines)["encoding"] if lines else None
    return option("encoding") + (
        f"; it may be {option('encoding', guess.lower())}" if guess else ""
    )
