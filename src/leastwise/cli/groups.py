"""What the commands do for a model of each group."""

import sys
from pathlib import Path
from typing import Any

from leastwise.cli.console import print_json, progress_bar, say, say_written, warn
from leastwise.cli.rows import STANDARD_OUTPUT, checked_output
from leastwise.errors import InputError
from leastwise.fitting.groups.answers import GroupAnswerer, GroupEquations
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.table import GroupTable, require_errors
from leastwise.fitting.tables.predicting.answers import Unknown
from leastwise.groups import fit_groups
from leastwise.reporting.groups import groups_json, groups_text
from leastwise.sources.read_options import ReadOptions
from leastwise.storage.model_file import load
from leastwise.storage.rows.writers import write_table
from leastwise.wording import counted, option

_WRITTEN_ROWS = 50_000


def fit_by(
    table: Any, inputs: list[str], by: tuple[str, ...], save: Path | None, output: Path | None,
    report: Path | None, errors: bool, as_json: bool, choices: dict[str, Any],
) -> None:  # fmt: skip
    _check(output, errors, as_json, [*inputs, *filter(None, [save])])
    require_errors(errors, bool(choices["ridge"]))
    with progress_bar() as progress:
        models = fit_groups(table, by=by, progress=progress, **choices)
    if save:
        models.save(save)
    if report:
        models.report().save(report)
    _present(models._fitted, output, errors, as_json)
    say_written(model=save, report=report)
    if not (output or as_json):
        say(f"{option('output')} FILE writes a row for each group.")


def show_table(model: Path, output: Path | None, errors: bool, as_json: bool) -> None:
    _check(output, errors, as_json, [model])
    if not isinstance(fit := load(model), GroupFit):
        raise InputError(f"{model} was fitted without {option('by')}, so it has no table to write.")
    _present(fit, output, errors, as_json)


def answerer_for(
    fit: GroupFit, options: ReadOptions, unknown: Unknown, interval: float | None, explain: bool
) -> GroupAnswerer:
    if explain or interval is not None:
        name, method = ("explain", "explain") if explain else ("interval", "predict_interval")
        raise InputError(
            f"A model with {option('by')} gives no {option(name)}. In Python, one group's "
            f"model does: lw.load(path)[key].{method}(rows)."
        )
    return GroupAnswerer(GroupEquations.of_groups(fit), options, unknown)


def _check(output: Path | None, errors: bool, as_json: bool, inputs: list[Any]) -> None:
    if errors and not output:
        raise InputError(f"{option('errors')} adds to the table, so it needs {option('output')}.")
    if output == STANDARD_OUTPUT and as_json:
        raise InputError(f"Choose one of {option('json')} and {option('output', '-')}.")
    if output:
        checked_output(output, inputs)


def _present(fit: GroupFit, output: Path | None, errors: bool, as_json: bool) -> None:
    """The file first, so that '| head' does not lose it."""
    table = GroupTable.of(fit, errors or None)
    if output:
        frame = table.frame()
        is_printed = output == STANDARD_OUTPUT
        rows = frame.iter_slices(_WRITTEN_ROWS)
        write_table(sys.stdout.buffer if is_printed else output, frame.columns, rows)
        if is_printed:
            warn(fit.warnings)
            return
    if as_json:
        print_json(groups_json(table))
    else:
        print(groups_text(table, fold=sys.stdout.isatty()))
    warn(fit.warnings)
    if output:
        say(f"Wrote {counted(len(fit.index), 'group')} to {output}.")
