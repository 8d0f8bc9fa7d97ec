"""The report on one model."""

from typing import Any

import numpy as np

from leastwise.diagnostics.report_data import ReportData
from leastwise.inference.adjustments import WEAK
from leastwise.reporting.figures.coefficients import MOST_COEFFICIENTS, coefficients
from leastwise.reporting.figures.descent import loss_curve
from leastwise.reporting.figures.errors import normal_quantiles, predicted_vs_actual, residuals
from leastwise.reporting.figures.ridge import ridge_bars, ridge_trade_off
from leastwise.reporting.figures.style import SCRIPT_STYLE
from leastwise.reporting.playground import playground_payload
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
    if data.playground:
        payload["playground"] = playground_payload(data, data.playground)
    return payload
