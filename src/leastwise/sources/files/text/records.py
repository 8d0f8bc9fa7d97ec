"""Where the records of delimited text begin and end, so that a fault has a line number."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.design import limits
from leastwise.sources.files.decoding import count_byte


@dataclass(frozen=True)
class Records:
    """The shape of a block of whole records."""

    starts: NDArray[np.int64]  # byte offsets, with one more for the end
    lines: NDArray[np.int64]  # counted from 0; a quoted cell can span lines
    fields: NDArray[np.int64]


@dataclass(frozen=True)
class Dialect:
    """How a file's fields are separated. A space means any run of spaces."""

    separator: str
    quote: str | None
    padded: bool = False  # spaces stand beside the separators

    def reader(self, text: bytes) -> Any:
        """A ``csv.reader``, for the few rows that are looked at one by one."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_BYTES))
        return csv.reader(
            io.StringIO(text.decode(), newline="\n"),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )

    def whole_records(self, before: bytes, block: bytes, most: int) -> int:
        """Where the last record ends within the first ``most`` bytes of ``block``; 0 if none does.

        ``before`` is the text between the end of an earlier record and the block.
        """
        end = block.rfind(b"\n", 0, most) + 1
        if self.quote and (b'"' in block or b'"' in before):
            quotes = count_byte(before, b'"') + count_byte(block, b'"') - block.count(b'"', end)
            while end and quotes % 2:
                earlier = block.rfind(b"\n", 0, max(block.rfind(b'"', 0, end), 0)) + 1
                quotes -= block.count(b'"', earlier, end)
                end = earlier
        return end

    def squeeze(self, block: bytes) -> bytes:
        """Remove the spaces that only align the columns."""
        if not self.padded:
            return block
        parts = block.split(b'"') if self.quote else [block]
        unquoted = b'"'.join(parts[::2])
        if self.separator == " ":
            unquoted = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", unquoted))
        else:
            separator = self.separator.encode()
            unquoted = re.sub(re.escape(separator) + b" +", separator, unquoted)
        parts[::2] = unquoted.split(b'"') if self.quote else [unquoted]
        return b'"'.join(parts)

    def measure(self, block: bytes) -> Records:
        """Count each record's fields."""
        text = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(text == ord("\n"))
        separators = np.flatnonzero(text == ord(self.separator))
        last_lines = np.arange(len(ends))
        if self.quote and b'"' in block:
            in_quotes = np.logical_xor.accumulate(text == ord('"'))
            last_lines = np.flatnonzero(~in_quotes[ends])
            ends, separators = ends[last_lines], separators[~in_quotes[separators]]
        starts = np.concatenate([[0], ends + 1])
        fields = np.diff(np.searchsorted(separators, starts)) + 1
        return Records(starts, np.concatenate([[0], last_lines + 1])[:-1], fields)

    def without_stray_quotes(self, block: bytes) -> tuple[bytes, list[int]]:
        """With the lines emptied on which a quote neither opens nor closes a cell, and which
        those are, from 0. The block is of whole lines."""
        edge = re.escape(self.separator) + r"\r\n" + r"\t" * (self.separator == " ")
        before = edge + " " * self.padded
        quoted = rf'(?<![^{before}])"(?:[^"]++|"")*+"(?![^{edge}])'
        within = rf'(?<=[^{before}])"[^"\n{re.escape(self.separator)}]*+"'
        records = re.compile(rf'(?:(?:[^"\n]++|{quoted}|{within})*+\n)*+'.encode())
        parts, lines, start, line = [], [], 0, -1
        while (found := records.match(block, start)) and found.end() < len(block):
            parts.append(found[0])
            lines.append(line := line + 1 + found[0].count(b"\n"))
            start = block.index(b"\n", found.end()) + 1
        return b"\n".join([*parts, block[start:]]), lines
