"""``leastwise score``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from leastwise.cli import options
from leastwise.cli.console import print_json, running, warn
from leastwise.cli.rows import opened


@click.command()
@options.model
@options.files
@options.unknown
@options.as_json
@options.reading
def score(model: Path, files: tuple[str, ...], unknown: Any, as_json: bool, **reading: Any) -> None:
    """Measure a model's errors on rows whose target is known.

    \b
    Example:
      leastwise score model.json next-month.csv
    """
    with running():
        from leastwise.fitting.tables.predicting.scoring import score_tables
        from leastwise.fitting.tables.table_fit import TableFit
        from leastwise.reporting.model_json import scored_json
        from leastwise.reporting.model_text import interval_lines, note_lines, score_lines
        from leastwise.storage.model_file import load

        loaded = load(model)
        with opened(files, reading) as tables:
            if isinstance(loaded, TableFit):
                scored = score_tables(loaded, tables, unknown, tests_intervals=True)
                describe = partial(scored_json, loaded)
            else:
                from leastwise.fitting.groups.answers import GroupEquations, score_by_group
                from leastwise.reporting.groups import scored_groups_json

                scored = score_by_group(GroupEquations.of_groups(loaded), tables, unknown)
                describe = partial(scored_groups_json, loaded)
        assert scored.scores is not None
        if as_json:
            print_json(describe(scored))
        else:
            lines = score_lines({"These rows": scored.scores})
            lines += interval_lines(scored.intervals, "row")
            print(*lines, *note_lines(scored.notes), sep="\n")
        warn([*scored.warnings, *scored.flattering])
