"""``leastwise export``."""

from pathlib import Path
from typing import Any

import click

from leastwise.cli import options
from leastwise.cli.console import running, say, warn


@click.command()
@options.model
@click.option(
    "--sql",
    "dialect",
    metavar="DIALECT",
    help="Print an expression for duckdb, postgres, sqlite, mysql, bigquery, snowflake or spark.",
)
@click.option("--onnx", "output", type=options.PATH, metavar="FILE", help="Write an ONNX model.")
@options.unknown
def export(model: Path, dialect: str | None, output: Path | None, unknown: Any) -> None:
    """Predict in a database or an ONNX runtime.

    \b
    Examples:
      leastwise export model.json --sql postgres > price.sql
      leastwise export model.json --onnx model.onnx --unknown average
    """
    if (dialect is None) == (output is None):
        raise click.UsageError("Give one of --sql DIALECT and --onnx FILE.")
    with running():
        from leastwise.storage.atomic import check_output, replacing
        from leastwise.storage.export.exporting import to_onnx, to_sql
        from leastwise.storage.model_file import load

        if output:
            check_output(output, [model])
        fitted = load(model)
        if output:
            exported, notes = to_onnx(fitted, unknown)
            with replacing(output) as file:
                file.write(exported.SerializeToString())
            say(f"Wrote {output}.")
        else:
            expression, notes = to_sql(fitted, dialect or "", unknown)
            click.echo(expression.encode())  # its levels must not bend to the terminal's encoding
        warn(notes)
