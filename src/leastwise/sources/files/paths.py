"""Turning what the user typed into files that can be read more than once."""

import glob
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakSet

from leastwise.errors import InputError
from leastwise.sources.databases.addresses import is_address
from leastwise.sources.files.archives import matching, members_of, only_table
from leastwise.sources.temporary import keeping_rows

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class File:
    """One input file."""

    path: Path
    name: str  # as messages call it
    position: int  # among the files of one command
    member: str | None = None  # the file to read, if the path is a zip archive's
    opened: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)
    # A generator that an error interrupts keeps its reader open for as long as the traceback
    # lives, and Windows cannot delete an open file.
    readers: WeakSet[Any] = field(default_factory=WeakSet, compare=False, repr=False)

    def close(self) -> None:
        """Close the readers that did not reach the end."""
        for reader in list(self.readers):
            reader.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self.path, self.name, self.position, self.member)


@contextmanager
def open_files(paths: Paths) -> Iterator[list[File]]:
    """Expand globs. Standard input (``-``) and pipes are kept in a temporary file meanwhile."""
    with ExitStack() as cleanup:
        sources: list[File] = []
        for name, member in _files(paths):
            path = _from_home(name)
            if name == "-":
                path, name = _spool(None, cleanup), "standard input"
            elif path.is_dir():
                raise InputError(f"{name} is a folder. Name its files, as in {path / '*.csv'}.")
            elif not path.is_file():
                path = _spool(path, cleanup)
            if member is None and (members := members_of(path)) is not None:
                member = only_table(members, name)
            name = name if member is None else f"{name}/{member}"
            name = name.encode(errors="replace").decode()  # stray bytes cannot be saved or printed
            sources.append(File(path.absolute(), name, len(sources), member))
            cleanup.callback(sources[-1].close)
        yield sources


def expand(paths: Paths) -> list[str]:
    """The names of the files that paths and globs stand for. One in an archive gives that."""
    return [name for name, _ in _files(paths)]


def _files(paths: Paths) -> list[tuple[str, str | None]]:
    """Each name, with the file within it if it is an archive's."""
    patterns = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if any(is_address(os.fspath(pattern)) for pattern in patterns):  # which is not to be repeated
        raise InputError(
            "That is the URI of a database, and not a file. Give it to 'leastwise fit --database', "
            "or in Python give a cursor."
        )
    names = [name for pattern in patterns for name in _expand(os.fspath(pattern))]
    if not names:
        raise InputError("No file was given.")
    return names


def _from_home(name: str) -> Path:
    # Path.expanduser fails on a name such as ~old.csv.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def _expand(pattern: str) -> list[tuple[str, str | None]]:
    path = _from_home(pattern)
    if pattern == "-" or path.exists():
        return [(pattern, None)]
    # Path.glob cannot take an absolute pattern.
    if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        return [(match, None) for match in matches]
    for archive in filter(Path.is_file, path.parents):
        if (members := members_of(archive)) is not None:
            inside = path.relative_to(archive).as_posix()
            return [(str(archive), name) for name in matching(members, inside, str(archive))]
    raise InputError(f"There is no file {pattern}.")


def _spool(pipe: Path | None, cleanup: ExitStack) -> Path:
    """A copy of the pipe, or else of standard input."""
    if sys.platform != "win32":  # importing Polars makes a wait go on after Ctrl-C
        signal.siginterrupt(signal.SIGINT, True)
    stream: Any = cleanup.enter_context(pipe.open("rb")) if pipe else sys.stdin.buffer
    # Another process may still be reading, such as a Dask worker after an error.
    folder = tempfile.TemporaryDirectory(prefix="leastwise-", ignore_cleanup_errors=True)
    path = Path(cleanup.enter_context(folder)) / "input"
    with keeping_rows(), path.open("wb") as copy:
        while block := stream.read1(1 << 20):  # `read` would wait for more, even after Ctrl-C
            copy.write(block)
    return path
