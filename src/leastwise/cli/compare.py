"""``leastwise compare``."""

from pathlib import Path

import click

from leastwise.cli import options
from leastwise.cli.console import running


@click.command()
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "latex"]),
    default="text",
    help="For a terminal, or to paste.",
)
def compare(models: tuple[Path, ...], form: str) -> None:
    """Print saved models side by side.

    \b
    Example:
      leastwise compare pooled.json within.json --format latex > table.tex
    """
    with running():
        from leastwise import comparing
        from leastwise.errors import InputError
        from leastwise.loading import wrapped
        from leastwise.storage.model_file import load

        stems = [path.stem for path in models]
        names = stems if len(set(stems)) == len(stems) else [*map(str, models)]
        loaded = [wrapped(load(path)) for path in models]
        if grouped := [path for path, m in zip(models, loaded, strict=True) if hasattr(m, "by")]:
            raise InputError(
                f"{grouped[0]} has a model for each group. 'show --output' lists them."
            )
        table = comparing.compare(*loaded, names=names)
        print(table if form == "text" else getattr(table, f"to_{form}")())
