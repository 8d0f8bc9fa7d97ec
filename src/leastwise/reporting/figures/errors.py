"""The figures in which a dot is a row."""

from typing import Any

from leastwise.diagnostics.report_data import Predictions, ReportData
from leastwise.kernels.arrays import Floats, Indices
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


def predicted_vs_actual(data: ReportData) -> Spec:
    """Predicted against actual values, with the line of perfect prediction."""
    training, held_out = data.drawn

    def dots(points: Predictions, name: str, **marker: Any) -> Spec:
        trace = _dots(points.actual, points.predicted, points.row, "Actual", "Predicted", **marker)
        return trace | {"name": name, "hovertemplate": f"{name}<br>{trace['hovertemplate']}"}

    traces = [dots(training, "Given" if data.rows_label == "Given rows" else "Training")]
    if held_out:
        traces.append(dots(held_out, "Held-out", color=ORANGE, symbol="diamond", opacity=0.8))
    ends = span([actual for trace in traces for actual in trace["x"]])
    traces.append(guide_line(ends, ends, "Perfect"))
    target = label(data.target)
    return new_figure(traces, f"Actual {target}", f"Predicted {target}", showlegend=True)


def residuals(data: ReportData) -> Spec:
    """Residuals against fitted values."""
    points = data.fitted
    error = points.actual - points.predicted
    traces = [
        _dots(points.predicted, error, points.row, "Predicted", "Residual"),
        guide_line(span(points.predicted), [0, 0], "No error"),
    ]
    predicted = f"Predicted {label(data.evidence.target)}"
    return new_figure(traces, predicted, "Actual − predicted")


def normal_quantiles(data: ReportData) -> Spec:
    """The residuals in order, against what a normal curve expects of them."""
    expected, observed, row = data.quantiles
    ends = span(expected)
    traces = [
        _dots(expected, observed, row, "Expected", "Residual"),
        guide_line(ends, ends, "Normal"),
    ]
    return new_figure(traces, "Residual that a bell curve expects", "Residual found")


def _dots(x: Floats, y: Floats, row: Indices, x_name: str, y_name: str, **marker: Any) -> Spec:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x.tolist(),
        "y": y.tolist(),
        "customdata": row.tolist(),
        "marker": {"color": BLUE, "opacity": 0.6, "size": 6 if len(x) > 50 else 9} | marker,
        "hovertemplate": f"Row %{{customdata}}<br>{x_name} %{{x:{HOVER_NUMBER}}}"
        f"<br>{y_name} %{{y:{HOVER_NUMBER}}}<extra></extra>",
    }
