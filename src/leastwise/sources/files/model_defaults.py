"""Opening a file as the model's own files were, where that suits it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from leastwise.errors import InputError
from leastwise.sources.files.formats import read_table
from leastwise.sources.files.paths import File
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Table
from leastwise.wording import option

_LAYOUT = ("separator", "sheet", "header", "rows", "transpose")


def open_table(source: File, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Open a file. ``wanted`` names help find the header."""
    if source.position:  # keeping them all would take memory for each
        return _open(source, options, wanted)
    if options not in source.opened:
        source.opened[options] = _open(source, options, wanted)
    table: Table = source.opened[options]
    return table


def _open(source: File, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """With the model's defaults, unless the file has more of the wanted columns without them."""
    if options.has_last_line and source.path.stat().st_size not in options.defaults.file_sizes:
        options = _without(options, ["rows"])
    trials = [options, _without(options, _LAYOUT), _without(options, [*_LAYOUT, "encoding"])]
    opened, errors = [], []
    for trial in dict.fromkeys(trials):
        try:
            table = read_table(source, trial, wanted)
        except InputError as error:
            errors.append(error)
            continue
        found = sum(table.find.get(name) is not None for name in wanted)
        opened.append((found, table, trial))
        if found == len(wanted):
            break
    if not opened:
        raise errors[0]
    _, table, trial = max(opened, key=lambda each: each[0])
    _tell(table, trial)
    return table


def _without(options: ReadOptions, names: Sequence[str]) -> ReadOptions:
    """Those that the user gave stay."""
    unset: dict[str, Any] = {name: None for name in options.defaulted if name in names}
    kept = tuple(name for name in options.defaulted if name not in unset)
    return replace(options, **unset, defaulted=kept)


def _tell(table: Table, options: ReadOptions) -> None:
    taken = [
        option(name, value)
        for name in ("header", "transpose", "encoding")
        if name in options.defaulted and (value := getattr(options, name))
    ]
    if taken:
        table.notes.append(f"Read {table.name} with {' '.join(taken)}, as the model's files were.")
    if options.rows in (None, ":"):
        return
    only = f"Read only {option('rows', options.rows)} of {table.name}"
    if "rows" in options.defaulted:
        table.warnings.append(f"{only}, as for the model's files. {option('rows', ':')} reads all.")
    else:
        table.notes.append(f"{only}.")
