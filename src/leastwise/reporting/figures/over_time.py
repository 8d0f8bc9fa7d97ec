"""A number, such as a coefficient, as the windows move on."""

import numpy as np

from leastwise.fitting.windows.clock import Clock
from leastwise.fitting.windows.outline import Points
from leastwise.kernels.arrays import Floats
from leastwise.reporting.figures.across_groups import Captioned
from leastwise.reporting.figures.style import (
    COLOURS,
    DAY,
    GREY,
    HOVER_NUMBER,
    Spec,
    label,
    new_figure,
    short_numbers,
    span,
    without_far_values,
)

MOST_BANDS = 2
_FEW_POINTS = 40


def line_style(place: int) -> tuple[str, bool]:
    """A line's colour, and whether it is dotted."""
    return COLOURS[place % len(COLOURS)], place >= len(COLOURS)


def over_time(
    title: str, points: Points, names: list[str], clock: Clock | None, whole: bool = False
) -> Captioned:
    """A line for each name, which a gap breaks. Few have bands of two standard errors. The view
    leaves out the wild values of small windows, unless it is to be `whole`."""
    known = points.value[np.isfinite(points.value)]
    if not len(known):
        return Captioned(title, "No window that is drawn has one.")
    low, high = span(known) if whole else without_far_values(known)
    is_date = clock is not None and clock.column.kind == "date"
    times = (clock.values(points.time) if clock else points.time) * (DAY if is_date else 1)
    bands, lines = list[Spec](), list[Spec]()
    for place, name in enumerate(names):
        own = np.flatnonzero(points.line == place)
        own = own[np.argsort(points.time[own], kind="stable")]
        x, y = short_numbers(times[own], np.ptp(times) / 1000), points.value[own]
        colour, is_dotted = line_style(place)
        lines.append(
            {
                "type": "scatter",
                "mode": "lines" if np.isfinite(y).sum() > _FEW_POINTS else "lines+markers",
                "x": x,
                "y": short_numbers(y, high - low),
                "line": {"color": colour, "width": 1.6, "dash": "dot" if is_dotted else "solid"},
                "hovertemplate": f"{label(name, 60)}{'<br>' * bool(name)}%{{x}}: "
                f"%{{y:{HOVER_NUMBER}}}<extra></extra>",
            }
        )
        if len(names) <= MOST_BANDS and np.isfinite(reach := 2 * points.stderr[own]).any():
            bands.append(_band(x, y - reach, y + reach, high - low) | {"fillcolor": colour})
    figure = new_figure([*bands, *lines], _time_title(clock), label(title))
    figure["layout"]["xaxis"] |= {"type": "date" if is_date else "linear", "nticks": 0}
    margin = (high - low) / 20
    if bands:
        margin += 2 * float(np.nanmedian(points.stderr))
    view = [low - margin, high + margin]
    figure["layout"]["yaxis"] |= {"range": view, "zeroline": True, "zerolinecolor": GREY}
    first, last = span(known)
    is_cut = first < view[0] or last > view[1]
    return Captioned(title, "A few far values lie off the figure." * is_cut, figure)


def _band(x: list[float | None], lower: Floats, upper: Floats, height: float) -> Spec:
    """A closed shape for each run between gaps."""
    known = np.flatnonzero(np.isfinite(lower))
    across: list[float | None] = []
    up: list[float | None] = []
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        across += [*(x[i] for i in [*run, *run[::-1]]), None]
        up += [*short_numbers(np.append(lower[run], upper[run[::-1]]), height), None]
    style = {"type": "scatter", "mode": "none", "fill": "toself", "opacity": 0.18}
    return style | {"x": across, "y": up, "hoverinfo": "skip"}


def _time_title(clock: Clock | None) -> str:
    if clock is None:
        return "Row"
    column = clock.column
    unit = ", UTC" * bool(column.zone) if column.kind == "date" else ", seconds" * bool(clock.tick)
    return label(column.name) + unit
