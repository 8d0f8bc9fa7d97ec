"""``leastwise demo``."""

import os
import sys
from pathlib import Path

import click

from leastwise.cli import options
from leastwise.cli.console import running, say
from leastwise.cli.fit import print_model

_TARGET = "progression"
_INTRODUCTION = (
    "How far did diabetes progress in a year? 442 patients, with age, sex, body mass index, blood "
    "pressure and six blood measurements in their own units (Efron et al. 2004)."
)


@click.command()
@click.option(
    "--report",
    metavar="PAGE",
    type=options.PATH,
    default="leastwise-demo.html",
    help="Where to write the page.",
)
@options.as_json
def demo(report: Path, as_json: bool) -> None:
    """Fit the diabetes data, and open an interactive report.

    \b
    Example:
      leastwise demo --report diabetes.html
    """
    with running():
        import tempfile
        import webbrowser

        import polars as pl
        from sklearn.datasets import load_diabetes

        from leastwise.reporting.shell import check_report
        from leastwise.tables import fit_file

        check_report(report, [])
        diabetes = load_diabetes(scaled=False)
        frame = pl.DataFrame(diabetes.data, list(diabetes.feature_names), orient="row")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "diabetes.csv")
            frame.with_columns(pl.Series(_TARGET, diabetes.target)).write_csv(path)
            model = fit_file(path, _TARGET)
        model.report().save(report)
        say(_INTRODUCTION)
        print_model(model, as_json)
        say(f"Wrote the report to {report}.")
        say("Now try your own file: leastwise fit FILE --target COLUMN")
        if sys.stdout.isatty() and _has_screen():
            webbrowser.open(report.resolve().as_uri())


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal, and the page needs scripts."""
    wanted = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, wanted))
