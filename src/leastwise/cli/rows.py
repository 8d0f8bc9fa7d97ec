"""Where a command's rows come from, and where they go."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leastwise.cli.console import progress_bar

if TYPE_CHECKING:
    from leastwise.sources.tables.tables import Tables

STANDARD_OUTPUT = Path("-")


@contextmanager
def opened(
    files: tuple[str, ...], reading: dict[str, Any], shown: bool = True
) -> Iterator["Tables"]:
    from leastwise.sources.opening import Files, open_tables
    from leastwise.sources.read_options import ReadOptions

    with (
        progress_bar(shown) as progress,
        open_tables(Files(files, ReadOptions(**reading)), (), progress) as tables,
    ):
        yield tables


def checked_output(output: Path | None, inputs: Sequence[str | Path]) -> Path | None:
    """The file to write rows to, or None for standard output."""
    from leastwise.storage.atomic import check_output
    from leastwise.storage.rows.writers import check_format

    if output and output != STANDARD_OUTPUT:
        check_output(output, inputs)
        check_format(output)
        return output
    if Path("/dev/stdout").is_file():  # as in '>> input.csv', which would never end
        check_output("/dev/stdout", inputs)
    return None
