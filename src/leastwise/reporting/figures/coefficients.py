"""The figures with a row for each term."""

import numpy as np

from leastwise.diagnostics.report_data import ReportData
from leastwise.kernels.arrays import Indices
from leastwise.reporting.figures.style import (
    BLUE,
    GREY,
    Spec,
    label,
    new_figure,
)
from leastwise.wording import rounded

MOST_COEFFICIENTS = 15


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
    return figure_by_term(
        trace, data, terms, f"Change in {label(data.evidence.target, 20)}<br>per {step}"
    )


def figure_by_term(trace: Spec, data: ReportData, terms: Indices, x_title: str) -> Spec:
    """A figure with a row for each term. Rows are numbered, as two names may shorten alike."""
    figure = new_figure([trace], x_title, "")
    figure["layout"]["xaxis"] |= {"zeroline": True, "zerolinecolor": GREY, "rangemode": "tozero"}
    figure["layout"]["xaxis"] |= {"nticks": 0, "tickangle": 0}  # As many as the width allows.
    figure["layout"]["yaxis"] |= {
        "tickvals": list(range(len(terms))),
        "ticktext": [label(data.evidence.terms[term], 24) for term in terms],
        "ticklabelstandoff": 6,
        "range": [len(terms) - 0.5, -0.7],
    }
    return figure
