"""The report on one model."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.fitting.report_data import ReportData
from leastwise.inference.adjustments import WEAK
from leastwise.reporting.by_column import ByColumn
from leastwise.reporting.coefficient_rows import coefficient_rows, effect_of
from leastwise.reporting.figures.coefficients import MOST_COEFFICIENTS, coefficients
from leastwise.reporting.figures.descent import loss_curve
from leastwise.reporting.figures.errors import normal_quantiles, predicted_vs_actual, residuals
from leastwise.reporting.figures.ridge import ridge_bars, ridge_trade_off
from leastwise.reporting.playground import playground_payload
from leastwise.reporting.shell import MOST_BYTES, Page, lists_within

_RIDGE_TERMS = 10
_SECTION_BYTES = 10_000  # the markup of the sections by column


class Report(Page):
    """The page about one fitted model."""

    def __init__(self, data: ReportData) -> None:
        super().__init__("page.html", data.target)
        self.data = data

    def _context(self) -> dict[str, Any]:
        return self._context_of(self.data)

    def _context_of(self, data: ReportData) -> dict[str, Any]:
        context = {
            "data": data,
            "evidence": data.evidence,
            "weak_f": WEAK,
            "charted_terms": MOST_COEFFICIENTS,
            "coefficient_rows": coefficient_rows(data),
            "effect_of": effect_of,
            "by_column": None,
            "payload": (payload := _payload(data)),
        }
        room = MOST_BYTES - _SECTION_BYTES - self._size_with(context)
        listed = min(data.most_listed, len(data.evidence.terms))
        if room < 0 and listed > 2 * MOST_COEFFICIENTS:  # a name can take many bytes a character
            return self._context_of(replace(data, most_listed=listed // 2))
        if data.by_column.strengths:  # it has the room that the rest of the page leaves
            context["by_column"] = parts = ByColumn(data.by_column, data.target, room)
            payload["packed"] = {n: getattr(parts, n).text for n in ("effects", "model", "rows")}
        return context


def _payload(data: ReportData) -> dict[str, Any]:
    """What the page's scripts need."""
    drawn = {
        "predicted": predicted_vs_actual(data),
        "residuals": residuals(data),
        "quantiles": normal_quantiles(data),
        "standardised": coefficients(data, standardised=True),
        "units": coefficients(data, standardised=False),
    }
    sentences = [*data.notes, *data.cautions, *(finding.message for finding in data.findings)]
    payload: dict[str, Any] = {
        "figures": drawn,
        "packed": {},
        "cutLists": lists_within(sentences, data.cut_lists),
    }
    if data.losses:
        drawn["loss"] = loss_curve(*data.losses)
    if ridge := data.ridge:
        largest = np.argsort(-np.abs(ridge.coef[ridge.own or 0]), kind="stable")[:_RIDGE_TERMS]
        drawn["bars"] = ridge_bars(data, largest, ridge.coef[0, largest])
        drawn["tradeOff"] = ridge_trade_off(ridge, data.evidence.target)
        payload["ridge"] = ridge.coef[:, largest].tolist()
    if data.playground:
        payload["playground"] = playground_payload(data, data.playground)
    return payload
