"""The figures with a row for each term."""

from dataclasses import replace

import numpy as np

from leastwise.fitting.report_data import ReportData
from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures.style import (
    BLUE,
    GREY,
    Spec,
    escaped,
    label,
    new_figure,
    short_names,
)
from leastwise.wording import counted, rounded

MOST_COEFFICIENTS = 15


def coefficients(data: ReportData, standardised: bool, most: int = MOST_COEFFICIENTS) -> Spec:
    """The coefficients of the `most` strongest terms, with their 95% intervals if known."""
    data = replace(data.centred, rare=data.rare) if standardised and data.centred else data
    terms = data.ranking[:most]
    scale = data.evidence.spread[terms] if standardised else np.ones(len(terms))
    coef = data.evidence.coef[terms] * scale
    bounds = np.full((len(terms), 2), np.nan)
    if data.intervals is not None:
        bounds = data.intervals[terms] * scale[:, None]
    known = np.isfinite(bounds).all(axis=1)
    unsure = (bounds[:, 0] <= 0) & (bounds[:, 1] >= 0)
    arbitrary = ~known & known.any()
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
        "textposition": _label_places(coef, bounds[known]),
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


def _label_places(coef: Floats, bounds: Floats) -> list[str]:
    """A label leans away from the nearer edge of the figure, and else from the line at zero."""
    ends = np.concatenate([[0], coef, bounds.ravel()])
    across = (coef - ends.min()) / (np.ptp(ends) or 1)
    leans_right = (across < 0.35) | ((across <= 0.65) & (coef >= 0))
    return [*np.where(leans_right, "top right", "top left").tolist()]


def figure_by_term(trace: Spec, data: ReportData, terms: Indices, x_title: str) -> Spec:
    """A figure with a row for each term. Rows are numbered, as two names may shorten alike."""
    names = short_names([data.evidence.terms[term] for term in terms])
    names = [
        f"{name} ({counted(data.rare[term], 'row')})" if term in data.rare else name
        for name, term in zip(names, terms.tolist(), strict=True)
    ]
    figure = new_figure([trace], x_title, "")
    figure["layout"]["xaxis"] |= {"zeroline": True, "zerolinecolor": GREY, "rangemode": "tozero"}
    figure["layout"]["xaxis"] |= {"nticks": 0, "tickangle": 0}  # As many as the width allows.
    figure["layout"]["yaxis"] |= {
        "tickvals": list(range(len(terms))),
        "ticktext": [*map(escaped, names)],
        "ticklabelstandoff": 6,
        "range": [len(terms) - 0.5, -0.7],
    }
    return figure
