"""The arguments that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class _HomePath(click.Path):
    """A path that may start with ~, which Windows shells leave as it is."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


PATH = _HomePath(path_type=Path, readable=False)

files = click.argument("files", nargs=-1, required=True, metavar="FILE...")
model = click.argument("model", type=PATH)
unknown = click.option(
    "--unknown",
    type=click.Choice(["blank", "average", "error"]),
    default="blank",
    help="For a row with a new level or gap: no answer, the average level or mean, or stop.",
)
report = click.option("--report", metavar="PAGE", type=PATH, help="Write an interactive page.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def _spelled(meanings: dict[str, str]) -> Callable[[Any, Any, str | None], str | None]:
    return lambda _context, _option, text: text and meanings.get(text, text)


_READING = [
    click.option(
        "--na", metavar="VALUE", multiple=True, help="A code for 'missing', such as -200."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--header", metavar="N|N-M|none", help="The lines that name the columns."),
    click.option("--rows", metavar="A:B", help="Read only the file's lines A to B."),
    click.option("--transpose/--no-transpose", default=None, help="Each row is a variable."),
    click.option(
        "--unreadable",
        type=click.Choice(["error", "missing"]),
        help="For odd cells and ragged lines: stop, or take them for gaps.",
    ),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
    click.option(
        "--separator",
        metavar="CHAR",
        callback=_spelled({"tab": "\t", "\\t": "\t", "space": " "}),
        help="A character, tab or space.",
    ),
    click.option(
        "--decimal",
        metavar="point|comma",
        callback=_spelled({"point": ".", "comma": ","}),
        help="The decimal mark, if 1,234 is ambiguous.",
    ),
    click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first", "year-first", "none"]),
        help="The order, if 01/02/2024 is ambiguous. With none, 202403 is a number.",
    ),
    click.option(
        "--first-year", metavar="YEAR", type=int, help="The earliest two-digit year, in full."
    ),
]


def reading(command: F) -> F:
    """Add the options about reading files, named as the fields of ``ReadOptions``."""
    for option in reversed(_READING):
        command = option(command)
    return command
