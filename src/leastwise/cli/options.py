"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def option(help_text: str, metavar: str | None = None, *names: str) -> Any:
    """A Typer option."""
    return typer.Option(*names, help=help_text, metavar=metavar, show_default=True)


Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="CSV, Parquet or Excel files, a glob, or - for input."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from 'fit --save'.")]
Json = Annotated[bool, option("Print one JSON object.", None, "--json")]
Na = Annotated[list[str] | None, option("A code for 'missing', such as -200. Repeatable.", "VALUE")]
Sheet = Annotated[str | None, option("The sheet of a workbook.", "NAME")]
Encoding = Annotated[str | None, option("If not UTF-8, UTF-16 or Windows-1252.", "NAME")]
Separator = Annotated[str | None, option("A character, tab or space.", "CHAR")]
Decimal = Annotated[
    Literal["point", "comma"] | None, option("The decimal mark, if 1,234 is ambiguous.")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, option("The order, if 01/02/2024 is ambiguous.")
]


def reading(
    na: list[str] | None,
    sheet: str | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    dates: str | None,
) -> dict[str, Any]:
    """The options about reading files, as keyword arguments."""
    spelled = {"tab": "\t", "\\t": "\t", "space": " "}
    return {
        "na": tuple(na or ()),
        "sheet": sheet,
        "encoding": encoding,
        "separator": spelled.get(separator or "", separator),
        "decimal": decimal and {"point": ".", "comma": ","}[decimal],
        "dates": dates,
    }
