"""What reaches the terminal: results, messages, progress, and how a command ends."""

import errno
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn

from leastwise.wording import on_command_line, spelled

if TYPE_CHECKING:
    from leastwise.sources.tables.tables import Progress

FAILED, INTERRUPTED, CLOSED_PIPE = 1, 130, 141
_QUIET_SECONDS = 0.3  # a job this short needs no progress bar, nor the time to import one


@contextmanager
def running() -> Iterator[None]:
    """Around a command: a user's mistake ends in a message and a status, not in a traceback."""
    from leastwise.errors import InputError

    reader = on_command_line.set(True)
    try:
        yield
        sys.stdout.flush()
    except InputError as error:
        say(str(error), "Error: ")
        raise SystemExit(FAILED) from None
    except KeyboardInterrupt:
        say("Interrupted.")
        raise SystemExit(INTERRUPTED) from None
    except MemoryError:
        say("There is not enough memory. Use fewer columns or levels.", "Error: ")
        raise SystemExit(FAILED) from None
    except OSError as error:
        exit_for(error)
    finally:
        on_command_line.reset(reader)


def exit_for(error: OSError) -> NoReturn:
    """End with the system's own words, or in silence if the reader has gone."""
    if error.filename is None:
        _discard_output()
    # Windows reports a closed pipe as an invalid argument (CPython's issue 79935).
    is_windows_pipe = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    if error.errno == errno.EPIPE or is_windows_pipe:
        raise SystemExit(CLOSED_PIPE) from None
    place = f"{error.filename}: " if error.filename else ""
    say(f"{place}{error.strerror or error}.", "Error: ")
    raise SystemExit(FAILED) from None


def _discard_output() -> None:
    """Otherwise Python tries once more to write what is buffered, and complains as it exits."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(message: str, lead: str = "") -> None:
    """A message, on standard error."""
    from leastwise.text import paragraph, printable

    sentences, *picture = spelled(message).split("\n")  # such as a formula, and a mark below it
    below = (paragraph(line[2:], "- ") if line[:2] == "- " else printable(line) for line in picture)
    print(paragraph(sentences, lead), *below, sep="\n", file=sys.stderr)


def say_written(**paths: object) -> None:
    for what, path in paths.items():
        if path:
            say(f"Wrote the {what} to {path}.")


def warn(warnings: Iterable[str]) -> None:
    """Warnings, on standard error."""
    sys.stdout.flush()
    for warning in warnings:
        say(warning, "Warning: ")


def print_json(value: dict[str, Any]) -> None:
    """One object, on standard output."""
    print(json.dumps(value, indent=2, allow_nan=False))


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator["Progress | None"]:
    """Shows rows and time left on a terminal, and nothing anywhere else."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    started, tasks = time.monotonic(), dict[str, Any]()
    bar: Any = None

    def show(label: str, rows: int, share: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started > _QUIET_SECONDS:
            bar = cleanup.enter_context(_bar())
        if bar is not None:
            if label not in tasks:
                for earlier in tasks.values():
                    bar.update(earlier, visible=False)
                tasks[label] = bar.add_task(label, total=1, completed=share, rows=rows)
            bar.update(tasks[label], completed=share, rows=rows)

    with ExitStack() as cleanup:
        yield show


def _bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        "{task.description}",
        progress.BarColumn(20),
        "{task.fields[rows]:,} rows",
        progress.TimeRemainingColumn(compact=True),
        "left",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
