"""What the figures share: colours, axes and labels."""

import html
import math
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.wording import rounded

Spec = dict[str, Any]

# Colour-blind readers can tell these apart, and each stands out on both white and near-black.
BLUE, ORANGE, GREY = "#3d8be6", "#dd6f0e", "#858b95"
COLOURS = (BLUE, ORANGE, "#1d9e75", "#b069d6")
DASHES = ("solid", "dash", "dot", "dashdot")  # so that no line is told by its colour alone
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
SCRIPT_STYLE = {
    "layout": BASE_LAYOUT,
    "axis": BASE_AXIS,
    "blue": BLUE,
    "orange": ORANGE,
    "grey": GREY,
}
HOVER_NUMBER = ",.6~g"
DAY = 86_400_000  # milliseconds, as a date axis takes them


def label(text: str, longest: int = 36) -> str:
    """A user's text, made safe for Plotly: it reads tags, %{templates} and $formulas$."""
    return escaped(_shortened(text, longest))


def escaped(text: str) -> str:
    """As `label`, however long the text is."""
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def short_names(names: Sequence[str], longest: int = 60) -> list[str]:
    """Each name in about `longest` characters, among them some that tell it from the others."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(_shortened(name, longest), []).append(name)
    short = {group[0]: text for text, group in alike.items()}
    for group in (group for group in alike.values() if len(group) > 1):
        context = longest // 5
        start = len(commonprefix(group)) - context  # noqa: RUF071  (names, not paths)
        ends = short_names([name[start:] for name in group], longest)
        short |= {name: f"{name[:context]}…{end}" for name, end in zip(group, ends, strict=True)}
    return [short[name] for name in names]


def _shortened(text: str, longest: int) -> str:
    """Both ends stay, since a category's level comes last."""
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[longest // 2 + 1 - longest :]}"


def new_figure(traces: list[Spec], x_title: str, y_title: str, **layout: Any) -> Spec:
    axes = {
        axis: BASE_AXIS | {"title": BASE_AXIS["title"] | {"text": title}, "automargin": True}
        for axis, title in (("xaxis", x_title), ("yaxis", y_title))
    }
    return {"data": traces, "layout": BASE_LAYOUT | axes | layout}


def curve(x: Floats | Indices, y: Floats, hover: str) -> Spec:
    return {
        "type": "scatter",
        "mode": "lines" if len(x) > 20 else "lines+markers",
        "x": x.tolist(),
        "y": y.tolist(),
        "line": {"color": BLUE, "width": 2.5},
        "hovertemplate": f"{hover}<extra></extra>",
    }


def guide_line(x: list[float], y: list[float], name: str) -> Spec:
    line = {"color": GREY, "width": 2, "dash": "dash"}
    style = {"type": "scatter", "mode": "lines", "hoverinfo": "skip", "line": line}
    return style | {"x": x, "y": y, "name": name}


def span(values: Floats | list[float]) -> list[float]:
    """The range of the values, widened where they are all alike so that a line through it shows."""
    low, high = float(np.min(values)), float(np.max(values))
    margin = (abs(high) / 10 or 1.0) if high - low <= 1e-12 * abs(high) else 0.0
    return [low - margin, high + margin]


def short_numbers(values: Floats, span: float) -> list[float | None]:
    """To a ten-thousandth of the span or finer, which keeps a page of many figures small."""
    digits = 4 - math.floor(math.log10(span)) if 0 < span < math.inf else 17
    return [round(value, digits) if math.isfinite(value) else None for value in values.tolist()]


def figure_of_rows(traces: list[Spec], names: Sequence[str], x_title: str) -> Spec:
    """With a row for each name, from the top. Rows are numbered, as two names may shorten alike."""
    figure = new_figure(traces, x_title, "")
    figure["layout"]["xaxis"] |= {"zeroline": True, "zerolinecolor": GREY, "rangemode": "tozero"}
    figure["layout"]["xaxis"] |= {"nticks": 0}  # As many as the width allows.
    figure["layout"]["yaxis"] |= {
        "tickvals": list(range(len(names))),
        "ticktext": [*map(escaped, names)],
        "ticklabelstandoff": 6,
        "range": [len(names) - 0.5, -0.7],
    }
    return figure


def estimates(values: Floats, bounds: Floats, names: Sequence[str]) -> Spec:
    """A dot in each row, on its 95% interval. It is hollow if that holds 0, and a cross if only
    others have one."""
    known = np.asarray(np.isfinite(bounds).all(axis=1))
    unsure = (bounds[:, 0] <= 0) & (bounds[:, 1] >= 0)
    symbols = np.select([~known & known.any(), unsure], ["x-thin", "circle-open"], "circle")
    notes = [
        f"{label(name, 60)}: {rounded(value)}"
        + (f"<br>95% interval {rounded(low)} to {rounded(high)}" if has_bounds else "")
        for name, value, (low, high), has_bounds in zip(names, values, bounds, known, strict=True)
    ]
    return {
        "type": "scatter",
        "mode": "markers",
        "x": values.tolist(),
        "y": list(range(len(values))),
        "cliponaxis": False,
        "hovertext": notes,
        "hoverinfo": "text",
        "marker": {
            "color": BLUE,
            "size": 10,
            "symbol": symbols.tolist(),
            "line": {"width": 2, "color": BLUE},
        },
        "error_x": {
            "array": np.where(known, bounds[:, 1] - values, 0).tolist(),
            "arrayminus": np.where(known, values - bounds[:, 0], 0).tolist(),
            "color": BLUE,
            "thickness": 2,
            "width": 0,
        },
    }


def without_far_values(values: Floats) -> tuple[float, float]:
    """The range of the values, but for those so far off as to flatten the rest."""
    low, high = np.quantile(values, [0.05, 0.95])
    reach = 2 * (high - low) or math.inf
    near = values[(low - reach <= values) & (values <= high + reach)]
    first, last = span(near)
    return first, last
