"""The temporary folder, which may be full or not writable."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from leastwise.errors import InputError


@contextmanager
def keeping_rows() -> Iterator[None]:
    """Around the writing of rows that could not be read a second time."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The rows cannot be kept for a second pass in {tempfile.gettempdir()} "
            f"({error.strerror or error}). Set TMPDIR to a folder with room."
        ) from None
