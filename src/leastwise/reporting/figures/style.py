"""What the figures share: colours, axes and labels."""

import html
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices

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
SCRIPT_STYLE = {
    "layout": BASE_LAYOUT,
    "axis": BASE_AXIS,
    "blue": BLUE,
    "orange": ORANGE,
    "grey": GREY,
}
HOVER_NUMBER = ",.6~g"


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
