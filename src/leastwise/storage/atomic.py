"""Writing a file so that it is either complete or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from leastwise.errors import InputError
from leastwise.sources.files.paths import PathLike


def check_output(path: PathLike, inputs: Sequence[PathLike]) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    output = Path(path)
    if output == Path("-"):
        raise InputError("This cannot go to standard output (-). Give the name of a file.")
    if output.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not output.resolve().parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {output.parent}.")
    for other in map(Path, inputs):
        if output.resolve() == other.resolve() or (
            output.exists() and other.exists() and output.samefile(other)
        ):
            raise InputError(f"Writing {path} would replace {other.name}. Choose another name.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe
        with Path(path).open("wb") as device:
            yield device
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
