"""A number, such as a coefficient, across groups."""

from typing import NamedTuple

import numpy as np

from leastwise.inference.distributions import critical_t
from leastwise.kernels.arrays import Array, Floats
from leastwise.reporting.figures.style import (
    BLUE,
    GREY,
    Spec,
    estimates,
    figure_of_rows,
    label,
    new_figure,
    without_far_values,
)
from leastwise.reporting.group_list import GroupNames
from leastwise.wording import counted, typeset

MOST_ROWS = 30
_MOST_BINS = 60


class Captioned(NamedTuple):
    title: str
    caption: str
    figure: Spec | None = None
    rows: int = 0  # if it has one for each group


def across_groups(
    title: str, values: Floats, names: GroupNames, errors: tuple[Floats, Array] | None = None
) -> Captioned:
    """A row for each of a few groups, or else a histogram. `errors` are the standard errors and
    their degrees of freedom."""
    codes = np.flatnonzero(np.isfinite(values))
    if not len(codes):
        return Captioned(title, "No group has one.")
    gaps = len(values) - len(codes)
    said = [f"It is unknown for {counted(gaps, 'group')}."] * bool(gaps)
    if len(values) <= MOST_ROWS:
        codes = codes[np.argsort(-values[codes], kind="stable")]
        bounds = np.full((len(codes), 2), np.nan)
        if errors:
            factors = [
                critical_t(0.95, df) if df > 0 else np.nan for df in errors[1][codes].tolist()
            ]
            bounds = values[codes, None] + np.outer(errors[0][codes] * factors, [-1, 1])
        own = names.of(codes)
        figure = figure_of_rows([estimates(values[codes], bounds, own)], own, label(title))
        return Captioned(title, " ".join(said), figure, len(codes))

    known = values[codes]
    ends = codes[[known.argmin(), known.argmax()]]
    lowest, highest = (
        f"{typeset(v)} ({n})" for v, n in zip(values[ends], names.of(ends), strict=True)
    )
    said.insert(0, f"From {lowest} to {highest}.")
    figure, left_out = _histogram(known, title)
    if left_out:
        said.append(f"The figure leaves out {counted(left_out, 'far group')}.")
    if errors and len(sizes := errors[0][np.isfinite(errors[0])]):
        said.append(f"The median standard error is {typeset(float(np.median(sizes)), 2)}.")
    return Captioned(title, " ".join(said), figure)


def _histogram(values: Floats, title: str) -> tuple[Spec, int]:
    """And the number of values that it leaves out."""
    bins = min(_MOST_BINS, 2 * round(len(values) ** 0.5))
    counts, edges = np.histogram(values, bins, without_far_values(values))
    bars = {
        "type": "bar",
        "x": ((edges[:-1] + edges[1:]) / 2).tolist(),
        "y": counts.tolist(),
        "marker": {"color": BLUE},
        "hovertext": [
            f"{typeset(low)} to {typeset(high)}: {counted(count, 'group')}"
            for low, high, count in zip(edges, edges[1:], counts.tolist(), strict=False)
        ],
        "hoverinfo": "text",
    }
    figure = new_figure([bars], label(title), "Groups", bargap=0.08)
    figure["layout"]["xaxis"] |= {"zeroline": True, "zerolinecolor": GREY, "nticks": 0}
    return figure, len(values) - int(counts.sum())
