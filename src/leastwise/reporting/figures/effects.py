"""The figure of what one column does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.fitting.by_column.axes import LevelAxis, NumberAxis
from leastwise.fitting.by_column.effects import Effect, Line
from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures.style import (
    COLOURS,
    DASHES,
    DAY,
    HOVER_NUMBER,
    Spec,
    escaped,
    label,
    new_figure,
    short_names,
    short_numbers,
)

_SYMBOLS = ("circle", "diamond", "square", "triangle-up")
_LEVEL_WIDTH = 0.7  # of the space between two levels
_LEVEL_PIXELS, _LEAST_PIXELS = 17, 290
_LONGEST_LEVEL, _LONGEST_LINE = 26, 48
_FEW_LEVELS = 5  # more are sorted by their predictions, unless they have an order


def effect(found: Effect, target: str, labels: Sequence[str], rows: Indices) -> Spec:
    """With a dot for each of these drawn `rows`. The `labels` are of all that are drawn."""
    axis, lines = found.axis, [line.among(rows) for line in found.lines]
    ends, predicted = prediction_range(lines), f"Predicted {label(target, 26)}"
    drawing = (
        _AtLevels(axis, found.x, lines, ends)
        if isinstance(axis, LevelAxis)
        else _AlongNumbers(axis, found.x, ends)
    )
    dots, bands, fronts = [], list[Spec](), []
    names = short_names([line.label for line in lines], _LONGEST_LINE)
    for place, line in enumerate(lines):
        shared = {"type": "scatter", "legendgroup": str(place), "name": escaped(names[place])}
        behind = shared | {"showlegend": False}
        dots.append(behind | drawing.dots(line, place) | _row_marks(line, place, labels))
        bands += [behind | band for band in drawing.bands(line, place)]
        fronts.append(shared | drawing.line(line, place))
    figure = drawing.figure([*bands, *dots, *fronts], predicted)
    figure["layout"]["showlegend"] = found.by is not None
    return figure


def prediction_range(lines: Sequence[Line]) -> tuple[float, float]:
    """That of the lines, bands and dots, but for dots so far off as to flatten the rest."""
    values = np.concatenate([[*line.prediction, *line.band.ravel()] for line in lines])
    dots = np.concatenate([line.partial_residuals for line in lines])
    if len(dots := dots[np.isfinite(dots)]):
        bulk = np.append(values, np.quantile(dots, [0.1, 0.9]))
        low, high = np.nanmin(bulk), np.nanmax(bulk)
        values = np.append(values, dots[np.abs(dots - (low + high) / 2) <= 2 * (high - low)])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    margin = (high - low) / 25 if high - low > 1e-12 * abs(high) else abs(high) / 10 or 1.0
    return low - margin, high + margin


class _AlongNumbers:
    """Lines in bands, along a number or a date."""

    def __init__(self, axis: NumberAxis, x: Floats, ends: tuple[float, float]) -> None:
        self._axis, self._ends, self._is_date = axis, ends, axis.column.kind == "date"
        self._x = self._across(x)

    def _across(self, x: Floats) -> list[float | None]:
        unit = DAY if self._is_date else 1
        span = (self._axis.high - self._axis.low) * unit
        values = (x + self._axis.column.origin) * unit
        return short_numbers(
            values, min(span, 1e4) if self._is_date or self._axis.is_whole else span
        )

    def _up(self, y: Floats) -> list[float | None]:
        return short_numbers(y, self._ends[1] - self._ends[0])

    def dots(self, line: Line, place: int) -> Spec:
        return {"x": self._across(line.x), "y": self._up(line.partial_residuals)}

    def bands(self, line: Line, place: int) -> list[Spec]:
        if not np.isfinite(line.band).all():
            return []
        lower, upper = map(self._up, line.band)
        outline = {"x": self._x + self._x[::-1], "y": lower + upper[::-1], "mode": "none"}
        fill = {"fill": "toself", "fillcolor": COLOURS[place], "opacity": 0.18}
        return [outline | fill | {"hoverinfo": "skip"}]

    def line(self, line: Line, place: int) -> Spec:
        x = "%{x}" if self._is_date else f"%{{x:{HOVER_NUMBER}}}"
        return {
            "x": self._x,
            "y": self._up(line.prediction),
            "mode": "lines" if len(self._x) > 1 else "markers",
            "line": {"color": COLOURS[place], "width": 2.5, "dash": DASHES[place]},
            "hovertemplate": f"At {x}<br>Predicted %{{y:{HOVER_NUMBER}}}<extra></extra>",
        }

    def figure(self, traces: list[Spec], predicted: str) -> Spec:
        column = self._axis.column
        figure = new_figure(
            traces, label(column.name, 32) + " (UTC)" * bool(column.zone), predicted
        )
        figure["layout"]["xaxis"] |= {"type": "date" if self._is_date else "linear", "nticks": 6}
        if self._axis.is_whole and not self._is_date and self._axis.high - self._axis.low < 4:
            figure["layout"]["xaxis"] |= {"dtick": 1}  # No row has 0.2 children.
        figure["layout"]["yaxis"] |= {"range": self._ends}
        return figure


class _AtLevels:
    """A dot and a bar for each level. They run down the figure, where long names can be read."""

    def __init__(
        self, axis: LevelAxis, x: Floats, lines: Sequence[Line], ends: tuple[float, float]
    ) -> None:
        self._axis, self._x, self._ends, self._lines = axis, x, ends, len(lines)
        is_ordered = len(x) <= _FEW_LEVELS or axis.is_ordered
        order = np.arange(len(x)) if is_ordered else np.argsort(-lines[0].prediction, kind="stable")
        self._places = np.argsort(order)
        self._names = [*map(axis.text, x.tolist())]

    def _down(self, places: Floats | Indices, line: int) -> list[float | None]:
        return short_numbers(
            places.astype(float) + _LEVEL_WIDTH * ((line + 0.5) / self._lines - 0.5), 100
        )

    def _across(self, values: Floats) -> list[float | None]:
        return short_numbers(values, self._ends[1] - self._ends[0])

    def dots(self, line: Line, place: int) -> Spec:
        spread = (line.rows * (5**0.5 - 1) / 2 % 1 - 0.5) * 0.8 * _LEVEL_WIDTH / self._lines
        places = self._places[np.searchsorted(self._x, line.x)]
        return {"x": self._across(line.partial_residuals), "y": self._down(places + spread, place)}

    def bands(self, line: Line, place: int) -> list[Spec]:
        lower, upper = map(self._across, line.band)
        bars = [*zip(lower, upper, self._down(self._places, place), strict=True)]
        return [
            {
                "x": [end for low, high, _ in bars for end in (low, high, None)],
                "y": [at for *_, y in bars for at in (y, y, None)],
                "mode": "lines",
                "line": {"color": COLOURS[place], "width": max(12 / self._lines, 4)},
                "opacity": 0.3,
                "hoverinfo": "skip",
            }
        ]

    def line(self, line: Line, place: int) -> Spec:
        edge = {"color": "#fff", "width": 1.5}
        return {
            "x": self._across(line.prediction),
            "y": self._down(self._places, place),
            "text": [*map(escaped, short_names(self._names))],
            "mode": "markers",
            "marker": {
                "color": COLOURS[place],
                "size": 12,
                "symbol": _SYMBOLS[place],
                "line": edge,
            },
            "hovertemplate": f"%{{text}}<br>Predicted %{{x:{HOVER_NUMBER}}}<extra></extra>",
        }

    def figure(self, traces: list[Spec], predicted: str) -> Spec:
        count = len(self._x)
        height = count * _LEVEL_PIXELS * (1 + (self._lines - 1) / 2) + 80
        figure = new_figure(traces, predicted, "", height=max(height, _LEAST_PIXELS))
        low, high = self._ends
        is_far = abs(high) > 1000 * (high - low)  # from zero, so that its ticks are long
        figure["layout"]["xaxis"] |= {"range": self._ends, "nticks": 2 if is_far else 5}
        names = short_names(self._names, _LONGEST_LEVEL)
        ticks = {"tickvals": self._places.tolist(), "ticktext": [*map(escaped, names)]}
        figure["layout"]["yaxis"] |= ticks | {"range": [count - 0.5, -0.5]}
        return figure


def _row_marks(line: Line, place: int, labels: Sequence[str]) -> Spec:
    marker: dict[str, Any] = {"color": COLOURS[place], "symbol": _SYMBOLS[place]}
    return {
        "mode": "markers",
        "marker": marker | ({"size": 4, "opacity": 0.35} if len(labels) > 60 else {"opacity": 0.6}),
        "customdata": [[row, label(labels[row], 60)] for row in line.rows.tolist()],
        "hovertemplate": "%{customdata[1]}<extra></extra>",
    }
