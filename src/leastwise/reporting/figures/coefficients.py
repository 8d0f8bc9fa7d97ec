"""The figures with a row for each term."""

from dataclasses import replace

import numpy as np

from leastwise.fitting.report_data import ReportData
from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures.style import (
    Spec,
    estimates,
    figure_of_rows,
    label,
    short_names,
)
from leastwise.wording import counted, typeset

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
    trace = estimates(coef, bounds, [data.evidence.terms[term] for term in terms]) | {
        "mode": "markers+text",
        "text": [typeset(value, 3) for value in coef],
        "textposition": _label_places(coef, bounds[np.isfinite(bounds).all(axis=1)]),
        "textfont": {"size": 11},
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
    """A figure with a row for each term."""
    names = short_names([data.evidence.terms[term] for term in terms])
    names = [
        f"{name} ({counted(data.rare[term], 'row')})" if term in data.rare else name
        for name, term in zip(names, terms.tolist(), strict=True)
    ]
    return figure_of_rows([trace], names, x_title)
