"""The report on one model."""

import math
from typing import Any

import numpy as np

from leastwise.diagnostics.report_data import ReportData
from leastwise.inference.adjustments import WEAK
from leastwise.kernels.arrays import Floats
from leastwise.reporting.figures.coefficients import MOST_COEFFICIENTS, coefficients
from leastwise.reporting.figures.descent import loss_curve
from leastwise.reporting.figures.errors import normal_quantiles, predicted_vs_actual, residuals
from leastwise.reporting.figures.ridge import ridge_bars, ridge_trade_off
from leastwise.reporting.figures.style import SCRIPT_STYLE, label
from leastwise.reporting.shell import Page

_TABLE_TERMS = 1000
_RIDGE_TERMS = 10


class Report(Page):
    """The page about one fitted model."""

    def __init__(self, data: ReportData) -> None:
        super().__init__("page.html", data.target)
        self.data = data

    def _context(self) -> dict[str, Any]:
        return {
            "data": self.data,
            "weak_f": WEAK,
            "evidence": self.data.evidence,
            "payload": _payload(self.data),
            "charted_terms": MOST_COEFFICIENTS,
            "table_terms": _TABLE_TERMS,
        }


def _payload(data: ReportData) -> dict[str, Any]:
    """What the page's scripts need."""
    drawn = {
        "predicted": predicted_vs_actual(data),
        "residuals": residuals(data),
        "quantiles": normal_quantiles(data),
        "standardised": coefficients(data, standardised=True),
        "units": coefficients(data, standardised=False),
    }
    payload: dict[str, Any] = {"figures": drawn, "style": SCRIPT_STYLE}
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
