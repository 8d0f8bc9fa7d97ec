"""``leastwise fit``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from . import options as shared
from .console import print_json, progress_bar, running, say, warn
from .options import option

if TYPE_CHECKING:
    from ..workflow.model import Model

Names = list[str] | None


def fit(
    files: shared.Files,
    target: Annotated[str, option("The column to predict.", "COL")],
    feature: Annotated[Names, option("Use only these columns. Repeatable.", "COL")] = None,
    drop: Annotated[Names, option("Leave a column out. Repeatable.", "COL")] = None,
    category: Annotated[Names, option("Treat numeric codes as categories.", "COL")] = None,
    weight: Annotated[str | None, option("A column of weights for the rows.", "COL")] = None,
    interact: Annotated[Names, option("Let the effect of A depend on B.", "A:B")] = None,
    poly: Annotated[Names, option("Add powers of a column up to N.", "COL=N")] = None,
    log: Annotated[Names, option("Take the logarithm of a feature or the target.", "COL")] = None,
    missing: Annotated[
        Literal["fill", "drop", "error"], option("What to do with a row that lacks a number.")
    ] = "fill",
    solver: Annotated[
        Literal["auto", "exact", "gd", "sgd"], option("auto is exact unless terms are too many.")
    ] = "auto",
    learning_rate: Annotated[float | None, option("The step size of gd or sgd.", "RATE")] = None,
    steps: Annotated[int | None, option("Most steps of gd, or epochs of sgd.", "N")] = None,
    ridge: Annotated[str | None, option("An L2 penalty on standardised terms.", "A|auto")] = None,
    lasso: Annotated[str | None, option("An L1 penalty on standardised terms.", "A|auto")] = None,
    test_size: Annotated[float, option("The share of rows to hold out.", "SHARE")] = 0.2,
    split: Annotated[
        Literal["auto", "random", "last"], option("auto holds out the latest rows, given a date.")
    ] = "auto",
    cv: Annotated[int | None, option("Also cross-validate, with K folds.", "K")] = None,
    seed: Annotated[int, option("Fixes the random hold-out.", "N")] = 42,
    cluster: Annotated[str | None, option("Read on Dask workers.", "local|ADDRESS")] = None,
    save: Annotated[Path | None, option("Write the model to this file.", "MODEL")] = None,
    report: Annotated[Path | None, option("Write an interactive HTML page.", "PAGE")] = None,
    as_json: shared.Json = False,
    na: shared.Na = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Fit a linear model to files of any size.

    \b
    Examples:
      leastwise fit houses.csv --target price
      leastwise fit 'sales-*.parquet' --target units --save model.json
      leastwise fit insurance.csv --target charges --interact bmi:smoker
      leastwise fit wide.xlsx --target yield --ridge auto --report fit.html
    """
    degrees = dict(map(_degree, poly or ()))
    penalties = _strength(ridge, "--ridge"), _strength(lasso, "--lasso")
    with running():
        from ..tables.atomic import check_output
        from ..tables.sources import expand
        from ..workflow.fitting import fit_file

        inputs = expand(files)
        if save:
            from ..workflow.model_file import check_model_output

            check_output(save, inputs)
            check_model_output(save)
        if report:
            check_report(report, [*inputs, *([str(save)] if save else [])])
        with progress_bar() as progress:
            model = fit_file(
                files,
                target,
                features=feature,
                drop=drop or (),
                categories=category or (),
                weight=weight,
                log=log or (),
                poly=degrees,
                interact=interact or (),
                missing=missing,
                solver=solver,
                ridge=penalties[0],
                lasso=penalties[1],
                learning_rate=learning_rate,
                steps=steps,
                test_size=test_size,
                split=split,
                cv=cv,
                seed=seed,
                cluster=cluster,
                progress=progress,
                **shared.reading(na, sheet, encoding, separator, decimal, dates),
            )
        # Files first, so that '| head' does not lose them.
        if save:
            model.save(save)
        if report:
            write_report(model, report)
        print_model(model, as_json)
        for what, path in (("model", save), ("report", report)):
            if path:
                say(f"Wrote the {what} to {path}.")


def print_model(model: "Model", as_json: bool) -> None:
    """The model on standard output, and its warnings on standard error."""
    if as_json:
        print_json(model.to_dict())
    else:
        print(model)
    warn(model.warnings)


def check_report(page: Path, inputs: list[str]) -> None:
    """Refuse to write a page over anything but a page."""
    from ..tables.atomic import check_output
    from ..tables.errors import InputError

    check_output(page, inputs)
    if page.is_file() and page.stat().st_size and page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page} exists and is not a page, so it is not replaced. Use .html.")


def write_report(model: "Model", page: Path) -> None:
    """Write the page, whole or not at all."""
    from ..tables.atomic import replacing

    html = model.report().html
    with replacing(page) as file:
        file.write(html.encode())


def _degree(text: str) -> tuple[str, int]:
    name, _, degree = text.rpartition("=")
    if not (name and degree.strip().isdecimal()):
        raise typer.BadParameter(f"write it as COL=3, not {text!r}.", param_hint="--poly")
    return name, int(degree)


def _strength(text: str | None, name: str) -> float | Literal["auto"] | None:
    if text is None:
        return None
    try:
        return "auto" if text == "auto" else float(text)
    except ValueError:
        raise typer.BadParameter(f"give a number or auto, not {text!r}.", param_hint=name) from None
