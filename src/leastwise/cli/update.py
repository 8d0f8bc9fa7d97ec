"""``leastwise update``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leastwise.cli import options
from leastwise.cli.console import running, say
from leastwise.cli.fit import print_model
from leastwise.cli.rows import opened

if TYPE_CHECKING:
    from leastwise.sources.tables.tables import Tables
    from leastwise.storage.model_file import Saved


@click.command()
@options.model
@options.files
@click.option("--allow-repeats", is_flag=True, help="Learn rows even if they were learned before.")
@options.as_json
@options.reading
def update(
    model: Path, files: tuple[str, ...], allow_repeats: bool, as_json: bool, **reading: Any
) -> None:
    """Add rows to a model, without the old ones.

    The model is first scored on the new rows, and then becomes what 'fit' would give on all the
    rows. Rows that it has already learned are refused.

    \b
    Example:
      leastwise update model.json next-month.csv
    """
    with running():
        from leastwise.loading import wrapped
        from leastwise.sources.files.paths import expand
        from leastwise.storage.atomic import check_output
        from leastwise.storage.model_file import replace_model

        check_output(model, expand(files))
        with opened(files, reading) as tables:
            result = replace_model(model, partial(_updated, tables, allow_repeats))
        say(f"Updated {model}.")
        print_model(wrapped(result), as_json)


def _updated(tables: "Tables", allow_repeats: bool, old: "Saved") -> "Saved":
    from leastwise.fitting.tables.table_fit import TableFit
    from leastwise.fitting.tables.updating import updated

    if isinstance(old, TableFit):
        return updated(old, tables, allow_repeats)
    from leastwise.fitting.groups.training import updated_groups

    return updated_groups(old, tables, allow_repeats)
