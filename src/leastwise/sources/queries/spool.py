"""Frames kept on disk for a later pass."""

import os
import tempfile
from contextlib import suppress
from typing import IO

import polars as pl

from leastwise.sources.temporary import keeping_rows


class Spool:
    """Its file is made for the first frame. It is private, and cannot outlive the process."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._ends = [0]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, place: int) -> pl.DataFrame:
        assert self._file
        start = self._file.seek(self._ends[place])
        return pl.read_ipc(self._file.read(self._ends[place + 1] - start))

    def append(self, frame: pl.DataFrame) -> None:
        with keeping_rows():
            self._file = self._file or tempfile.TemporaryFile(prefix="leastwise-")  # noqa: SIM115
            self._file.seek(0, os.SEEK_END)
            frame.write_ipc(self._file)
            self._ends.append(self._file.seek(0, os.SEEK_END))

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # on a full disk, it tries to write once more
                self._file.close()
