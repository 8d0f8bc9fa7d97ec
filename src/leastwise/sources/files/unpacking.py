"""A file's bytes, whether it is plain, compressed, or one of those in a zip archive."""

import bz2
import gzip
import lzma
import math
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any

from leastwise.design import limits
from leastwise.errors import InputError
from leastwise.sources.files.paths import File

# The zipfile module refuses a password or an unknown method with a RuntimeError.
UNPACKING_FAULTS = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_TELLING_SHARE = 1 / 512  # of the limit: more than a look at the first rows unpacks


def _zstd(stream: Any) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


_COMPRESSIONS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": ("bzip2", bz2.open),
    rb"\xfd7zXZ\x00": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("zstd", _zstd),
}


def raw_blocks(source: File, size: int, growth: int = 1) -> Generator[tuple[bytes, float]]:
    """The bytes in pieces, each with the share of the file that it took. Those after the first
    are `growth` times as large, and the last is empty."""
    unpacked, done, is_checked = 0, 0.0, False
    for raw, share, limit in _blocks(source, size, growth):
        unpacked, done = unpacked + len(raw), done + share
        if not is_checked and unpacked > limit * max(done, _TELLING_SHARE):
            # It is on course for the limit, and unpacking alone gets there long before parsing.
            deque(_blocks(source, size, growth), maxlen=0)
            is_checked = True
        yield raw, share


def _blocks(source: File, size: int, growth: int) -> Iterator[tuple[bytes, float, float]]:
    """With the most that the file may unpack to."""
    packed, unpacked, kind = max(source.path.stat().st_size, 1), 0, None
    with source.path.open("rb") as file, ExitStack() as cleanup:
        source.readers.add(file)
        stream: Any = file
        try:
            if source.member is not None:
                kind, archive = "zip", cleanup.enter_context(zipfile.ZipFile(file))
                stream = cleanup.enter_context(archive.open(source.member))
                packed = max(archive.getinfo(source.member).compress_size, 1)
            signature = stream.peek(10)
            for pattern, (name, opened) in _COMPRESSIONS.items():
                if re.match(pattern, signature):
                    kind, stream = name, cleanup.enter_context(opened(stream))
            limit = max(limits.WHOLE_BYTES, limits.UNPACKED_RATIO * packed) if kind else math.inf
            while True:
                start, raw = file.tell(), stream.read(size * growth if unpacked else size)
                unpacked += len(raw)
                if unpacked > limit:
                    raise InputError(
                        f"{source.name} unpacks to over {limits.UNPACKED_RATIO} times its size, "
                        "which is the limit. If you trust it, unpack it first."
                    )
                yield raw, (file.tell() - start) / packed, limit
                if not raw:
                    return
        except UNPACKING_FAULTS as error:
            if kind is None:
                raise
            reason = str(error).partition("\n")[0]
            raise InputError(f"{source.name} is a damaged {kind} file: {reason}.") from None


def first_bytes(source: File, count: int) -> bytes:
    with closing(raw_blocks(source, count)) as blocks:
        return next(blocks)[0]


def is_packed(source: File) -> bool:
    with source.path.open("rb") as file:
        signature = file.read(10)
    return source.member is not None or any(re.match(p, signature) for p in _COMPRESSIONS)


def whole_bytes(source: File) -> bytes:
    """For a format that cannot be read in pieces."""
    return joined(source, raw_blocks(source, 1 << 22))


def joined(source: File, blocks: Iterator[tuple[bytes, float]]) -> bytes:
    if not is_packed(source):
        check_whole_size(source.name, source.path.stat().st_size)
    parts, size = [], 0
    for raw, _ in blocks:
        parts.append(raw)
        check_whole_size(source.name, size := size + len(raw))
    return b"".join(parts)


def check_whole_size(name: str, size: int) -> None:
    if size > limits.WHOLE_BYTES:
        raise InputError(
            f"{name} would have to be read whole, and the limit for that is "
            f"{limits.WHOLE_BYTES >> 30} GB unpacked. CSV and unzipped Parquet have no limit."
        )
