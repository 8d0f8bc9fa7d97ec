"""Each figure as Plotly's plain dictionary, which is far quicker to build than its objects."""

import html
from typing import Any

import numpy as np

from leastwise.diagnostics.report_data import Predictions, ReportData
from leastwise.kernels.arrays import Floats, Indices
from leastwise.wording import rounded

Spec = dict[str, Any]

# Colour-blind readers can tell these apart, and each stands out on both white and near-black.
BLUE, ORANGE, GREY = "#3d8be6", "#dd6f0e", "#858b95"
FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, Arial, sans-serif"
BASE_LAYOUT: Spec = {
    "font": {"family": FONT, "size": 12},
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "margin": {"l": 62, "r": 14, "t": 10, "b": 46},
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": "#23272f", "bordercolor": "#23272f", "font": {"color": "#fff"}},
    "showlegend": False,
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
}
BASE_AXIS: Spec = {
    "gridcolor": "rgba(133,139,149,0.17)",
    "zeroline": False,
    "nticks": 7,
    "ticklabelstandoff": 3,
    "title": {"font": {"size": 13}, "standoff": 6},
}
MOST_COEFFICIENTS = 15
_NUMBER = ",.6~g"


def label(text: str, longest: int = 36) -> str:
    """A user's text, made safe for Plotly: it reads tags, %{templates} and $formulas$."""
    if len(text) > longest:  # Both ends stay, since a category's level comes last.
        text = f"{text[: longest // 2]}…{text[longest // 2 + 1 - longest :]}"
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def predicted_vs_actual(data: ReportData) -> Spec:
    """Predicted against actual values, with the line of perfect prediction."""
    training, held_out = data.drawn

    def dots(points: Predictions, name: str, **marker: Any) -> Spec:
        trace = _dots(points.actual, points.predicted, points.row, "Actual", "Predicted", **marker)
        return trace | {"name": name, "hovertemplate": f"{name}<br>{trace['hovertemplate']}"}

    traces = [dots(training, "Given" if data.rows_label == "Given rows" else "Training")]
    if held_out:
        traces.append(dots(held_out, "Held-out", color=ORANGE, symbol="diamond", opacity=0.8))
    ends = _ends([actual for trace in traces for actual in trace["x"]])
    traces.append(_guide(ends, ends, "Perfect"))
    target = label(data.target)
    return _figure(traces, f"Actual {target}", f"Predicted {target}", showlegend=True)


def residuals(data: ReportData) -> Spec:
    """Residuals against fitted values."""
    points = data.fitted
    error = points.actual - points.predicted
    traces = [
        _dots(points.predicted, error, points.row, "Predicted", "Residual"),
        _guide(_ends(points.predicted), [0, 0], "No error"),
    ]
    predicted = f"Predicted {label(data.evidence.target)}"
    return _figure(traces, predicted, "Actual − predicted")


def normal_quantiles(data: ReportData) -> Spec:
    """The residuals in order, against what a normal curve expects of them."""
    expected, observed, row = data.quantiles
    ends = _ends(expected)
    traces = [_dots(expected, observed, row, "Expected", "Residual"), _guide(ends, ends, "Normal")]
    return _figure(traces, "Residual that a bell curve expects", "Residual found")


def coefficients(data: ReportData, standardised: bool, most: int = MOST_COEFFICIENTS) -> Spec:
    """The coefficients of the `most` strongest terms, with their 95% intervals if known."""
    data = data.centred if standardised and data.centred else data
    terms = data.ranking[:most]
    scale = data.evidence.spread[terms] if standardised else np.ones(len(terms))
    coef = data.evidence.coef[terms] * scale
    bounds = np.full((len(terms), 2), np.nan)
    if data.intervals is not None:
        bounds = data.intervals[terms] * scale[:, None]
    known = np.isfinite(bounds).all(axis=1)
    unsure = (bounds[:, 0] <= 0) & (bounds[:, 1] >= 0)
    arbitrary = ~known & known.any()
    # A label beside a small coefficient leans away from the line at zero.
    near_zero = np.abs(coef) < 0.25 * np.abs(coef).max(initial=0)
    beside = np.where(coef < 0, "top left", "top right")
    notes = [
        f"{label(data.evidence.terms[term], 60)}: {rounded(value)}"
        + (f"<br>95% interval {rounded(low)} to {rounded(high)}" if has_bounds else "")
        for term, value, (low, high), has_bounds in zip(terms, coef, bounds, known, strict=True)
    ]
    trace = {
        "type": "scatter",
        "mode": "markers+text",
        "x": coef.tolist(),
        "y": list(range(len(terms))),
        "text": [rounded(value, 3).replace("-", "−") for value in coef],
        "textposition": np.where(near_zero, beside, "top center").tolist(),
        "textfont": {"size": 11},
        "cliponaxis": False,
        "hovertext": notes,
        "hoverinfo": "text",
        "marker": {
            "color": BLUE,
            "size": 10,
            "symbol": np.select([arbitrary, unsure], ["x-thin", "circle-open"], "circle").tolist(),
            "line": {"width": 2, "color": BLUE},
        },
        "error_x": {
            "array": np.where(known, bounds[:, 1] - coef, 0).tolist(),
            "arrayminus": np.where(known, coef - bounds[:, 0], 0).tolist(),
            "color": BLUE,
            "thickness": 2,
            "width": 0,
        },
    }
    step = "standard deviation" if standardised else "unit"
    return _by_term(
        trace, data, terms, f"Change in {label(data.evidence.target, 20)}<br>per {step}"
    )


def loss_curve(steps: Indices, losses: Floats) -> Spec:
    """The loss after each iteration of a descent."""
    trace = _curve(steps, losses, f"Iteration %{{x:,}}<br>Loss %{{y:{_NUMBER}}}")
    figure = _figure([trace], "Iteration", "Loss")
    if 0 < 100 * losses.min() < losses.max():
        figure["layout"]["yaxis"] |= {"type": "log"}
        figure["layout"]["yaxis"]["title"]["text"] = "Loss (log scale)"
    return figure


def ridge_trade_off(alpha: Floats, norm: Floats, rmse: Floats) -> Spec:
    """The error that ridge regression pays for smaller coefficients."""
    hover = "α = %{customdata:,.3~g}<br>‖w‖ %{x:,.5~g}<br>RMSE %{y:,.5~g}"
    trace = _curve(norm, rmse, hover) | {"customdata": alpha.tolist()}
    figure = _figure([trace], "Size of the coefficients, ‖w‖ (shrinking →)", "RMSE on these rows")
    figure["layout"]["xaxis"]["range"] = [1.04 * norm[0], -0.04 * norm[0]]
    return figure


def ridge_bars(data: ReportData, terms: Indices, unpenalised: Floats) -> Spec:
    """Pale bars for the coefficients with no penalty, over which the page draws the shrunk ones."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": unpenalised.tolist(),
        "y": list(range(len(terms))),
        "marker": {"color": "rgba(133,139,149,0.3)"},
        "width": 0.6,
        "hoverinfo": "skip",
    }
    return _by_term(trace, data, terms, "Standardised coefficient")


def _figure(traces: list[Spec], x_title: str, y_title: str, **layout: Any) -> Spec:
    axes = {
        axis: BASE_AXIS | {"title": BASE_AXIS["title"] | {"text": title}, "automargin": True}
        for axis, title in (("xaxis", x_title), ("yaxis", y_title))
    }
    return {"data": traces, "layout": BASE_LAYOUT | axes | layout}


def _by_term(trace: Spec, data: ReportData, terms: Indices, x_title: str) -> Spec:
    """A figure with a row for each term. Rows are numbered, as two names may shorten alike."""
    figure = _figure([trace], x_title, "")
    figure["layout"]["xaxis"] |= {"zeroline": True, "zerolinecolor": GREY, "rangemode": "tozero"}
    figure["layout"]["xaxis"] |= {"nticks": 0, "tickangle": 0}  # As many as the width allows.
    figure["layout"]["yaxis"] |= {
        "tickvals": list(range(len(terms))),
        "ticktext": [label(data.evidence.terms[term], 24) for term in terms],
        "ticklabelstandoff": 6,
        "range": [len(terms) - 0.5, -0.7],
    }
    return figure


def _dots(x: Floats, y: Floats, row: Indices, x_name: str, y_name: str, **marker: Any) -> Spec:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x.tolist(),
        "y": y.tolist(),
        "customdata": row.tolist(),
        "marker": {"color": BLUE, "opacity": 0.6, "size": 6 if len(x) > 50 else 9} | marker,
        "hovertemplate": f"Row %{{customdata}}<br>{x_name} %{{x:{_NUMBER}}}"
        f"<br>{y_name} %{{y:{_NUMBER}}}<extra></extra>",
    }


def _curve(x: Floats | Indices, y: Floats, hover: str) -> Spec:
    return {
        "type": "scatter",
        "mode": "lines" if len(x) > 20 else "lines+markers",
        "x": x.tolist(),
        "y": y.tolist(),
        "line": {"color": BLUE, "width": 2.5},
        "hovertemplate": f"{hover}<extra></extra>",
    }


def _guide(x: list[float], y: list[float], name: str) -> Spec:
    line = {"color": GREY, "width": 2, "dash": "dash"}
    style = {"type": "scatter", "mode": "lines", "hoverinfo": "skip", "line": line}
    return style | {"x": x, "y": y, "name": name}


def _ends(values: Floats | list[float]) -> list[float]:
    """The range of the values, widened where they are all alike so that a line through it shows."""
    low, high = float(np.min(values)), float(np.max(values))
    margin = (abs(high) / 10 or 1.0) if high - low <= 1e-12 * abs(high) else 0.0
    return [low - margin, high + margin]
