"""The report: one HTML file that needs nothing but a browser."""

import html
import math
import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from leastwise.diagnostics.report_data import ReportData
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.reporting.figures.coefficients import MOST_COEFFICIENTS, coefficients
from leastwise.reporting.figures.descent import loss_curve
from leastwise.reporting.figures.errors import normal_quantiles, predicted_vs_actual, residuals
from leastwise.reporting.figures.ridge import ridge_bars, ridge_trade_off
from leastwise.reporting.figures.style import BASE_AXIS, BASE_LAYOUT, BLUE, GREY, ORANGE, label
from leastwise.storage.atomic import replacing
from leastwise.wording import rounded

_TABLE_TERMS = 1000
_RIDGE_TERMS = 10


def check_replaceable(page: Path) -> None:
    """Refuse to write a page over anything but a page."""
    if page.is_file() and page.stat().st_size and page.suffix.lower() not in (".html", ".htm"):
        raise FileExistsError(f"{page} exists and is not a page, so it is not replaced. Use .html")


class Report:
    """An interactive page about a fitted model. A notebook shows it inline."""

    def __init__(self, data: ReportData) -> None:
        self.data = data

    @cached_property
    def html(self) -> str:
        """The whole page."""
        # Read as a file: `plotly.offline` would import IPython wherever that is installed.
        plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
        page = _template().render(
            data=self.data,
            evidence=self.data.evidence,
            payload=_payload(self.data),
            plotly=plotly,
            charted_terms=MOST_COEFFICIENTS,
            table_terms=_TABLE_TERMS,
        )
        return page.encode(errors="replace").decode()  # A file's name may not be valid Unicode.

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to `path`, whole or not at all, and return that path."""
        page = Path(path)
        check_replaceable(page)
        with replacing(page) as file:
            file.write(self.html.encode())
        return page

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="leastwise report" sandbox="allow-scripts" '
            f'style="width:100%;height:820px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Report on {self.data.target!r}: call .save(path) to write the page>"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = lambda value: rounded(value).replace("-", "−")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    assets = files(__package__) / "assets"
    environment.globals["asset"] = lambda name: (assets / name).read_text("utf-8")
    return environment.get_template("page.html")


def _payload(data: ReportData) -> dict[str, Any]:
    """What the page's scripts need."""
    drawn = {
        "predicted": predicted_vs_actual(data),
        "residuals": residuals(data),
        "quantiles": normal_quantiles(data),
        "standardised": coefficients(data, standardised=True),
        "units": coefficients(data, standardised=False),
    }
    style = {"layout": BASE_LAYOUT, "axis": BASE_AXIS}
    colours = {"blue": BLUE, "orange": ORANGE, "grey": GREY}
    payload: dict[str, Any] = {"figures": drawn, "style": style | colours}
    if data.losses:
        drawn["loss"] = loss_curve(*data.losses)
    if ridge := data.ridge:
        largest = np.argsort(-np.abs(ridge.coef[0]), kind="stable")[:_RIDGE_TERMS]
        drawn["bars"] = ridge_bars(data, ridge.columns[largest], ridge.coef[0, largest])
        drawn["tradeOff"] = ridge_trade_off(ridge.alpha, ridge.norm, ridge.rmse)
        payload["ridge"] = ridge.coef[:, largest].tolist()
    if playground := data.playground:
        payload["playground"] = {
            "target": label(data.evidence.target, 24),
            "y": _compact(playground.y),
            "features": [
                {"label": label(data.evidence.terms[term], 24), "x": _compact(values)}
                for term, values in playground.features.items()
            ],
        }
    return payload


def _compact(values: Floats) -> dict[str, Any]:
    """Whole numbers of up to eight digits, counted from the least value, whatever its size."""
    origin, span = float(values.min()), float(np.ptp(values))
    scale = 10.0 ** (7 - math.floor(math.log10(span))) if span else 1.0
    counts = np.rint((values - origin) * scale).astype(np.int64)
    return {"origin": origin, "scale": scale, "counts": counts.tolist()}
