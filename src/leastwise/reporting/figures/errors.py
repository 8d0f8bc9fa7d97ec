"""The figures in which a dot is a row."""

from typing import Any

import numpy as np

from leastwise.design.rows import Mask
from leastwise.diagnostics.drawn_rows import DrawnRows
from leastwise.fitting.report_data import ReportData
from leastwise.kernels.arrays import Floats
from leastwise.reporting.figures.style import (
    BLUE,
    HOVER_NUMBER,
    ORANGE,
    Spec,
    guide_line,
    label,
    new_figure,
    span,
)
from leastwise.wording import rounded

_RING = {"color": "#d6336c", "width": 2}
_LONGEST_LABEL = 60


def predicted_vs_actual(data: ReportData) -> Spec:
    """Predicted against actual values, with the line of perfect prediction."""
    drawn = data.drawn
    held = drawn.is_held_out
    predicted = np.where(held, drawn.unseen, drawn.predicted)

    def dots(name: str, among: Mask, y_name: str, **marker: Any) -> list[Spec]:
        misses = drawn.actual - predicted
        return row_dots(
            drawn, drawn.actual, predicted, "Actual", y_name, among, misses, name, **marker
        )

    own = "Other rows" if data.rows_label == "All rows" and held.any() else data.rows_label
    diamonds = {"color": ORANGE, "symbol": "diamond", "opacity": 0.8}
    traces = dots(own, ~held, "Predicted")
    traces += dots("Held-out rows", held, "Predicted unseen", **diamonds)
    traces.sort(key=lambda trace: "line" in trace["marker"])  # The marked rows lie on top.
    ends = span(drawn.actual)
    traces.append(guide_line(ends, ends, "Perfect"))
    target = label(data.target)
    return new_figure(traces, f"Actual {target}", f"Predicted {target}", showlegend=True)


def residuals(data: ReportData) -> Spec:
    """Residuals against fitted values."""
    drawn = data.drawn
    traces = [
        *row_dots(drawn, drawn.fitted, drawn.residual, "Predicted", "Residual"),
        guide_line(span(drawn.fitted), [0, 0], "No error"),
    ]
    predicted = f"Predicted {label(data.evidence.target)}"
    return new_figure(traces, predicted, "Actual − predicted")


def normal_quantiles(data: ReportData) -> Spec:
    """The residuals, against what a normal curve expects at their ranks among all the rows."""
    drawn = data.drawn
    ends = span(drawn.expected)
    traces = [
        *row_dots(drawn, drawn.expected, drawn.weighed, "Expected", "Residual"),
        guide_line(ends, ends, "Normal"),
    ]
    return new_figure(traces, "Residual that a bell curve expects", "Residual found")


def row_dots(
    drawn: DrawnRows, x: Floats, y: Floats, x_name: str, y_name: str, among: Mask | bool = True,
    misses: Floats | None = None, name: str = "Rows", **marker: Any,
) -> list[Spec]:  # fmt: skip
    """A trace of the sampled rows and one of the marked rows, where there are any. The arrays have
    an entry for each drawn row. A dot's `customdata` is its position there, its label and its miss.
    """
    sizes = np.abs(drawn.miss if misses is None else misses)
    plain = {"color": BLUE, "opacity": 0.6, "size": 6 if len(x) > 50 else 9} | marker
    ringed = plain | {"opacity": 0.95, "size": 10, "line": _RING}

    def trace(chosen: Mask, style: Spec) -> Spec:
        rows = np.flatnonzero(chosen).tolist()
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "legendgroup": name,
            "showlegend": style is plain,
            "x": x[rows].tolist(),
            "y": y[rows].tolist(),
            "customdata": [
                [row, label(drawn.labels[row], _LONGEST_LABEL), rounded(sizes[row])] for row in rows
            ],
            "marker": style,
            "hovertemplate": "<b>%{customdata[1]}</b><br>Missed by %{customdata[2]}"
            f"<br>{x_name} %{{x:{HOVER_NUMBER}}}<br>{y_name} %{{y:{HOVER_NUMBER}}}<extra></extra>",
        }

    groups = ((among & ~drawn.is_marked, plain), (among & drawn.is_marked, ringed))
    return [trace(chosen, style) for chosen, style in groups if chosen.any()]
