"""The data of "What each feature does" and "Try a row", packed to fit the room that a page has."""

import base64
import gzip
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.diagnostics.drawn_rows import DrawnRows
from leastwise.fitting.by_column.axes import LevelAxis
from leastwise.fitting.by_column.calculator import Calculator
from leastwise.fitting.by_column.effects import Effect, band_bounds, effects_of
from leastwise.fitting.by_column.view import ColumnView
from leastwise.fitting.graph.plain_data import plain
from leastwise.fitting.intervals.bounds import Bounds
from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures import effects as figures
from leastwise.wording import counted, typeset

MOST_COLUMNS = 100
MOST_TERMS_WITH_INTERVAL = 400
_MOST_DOTS, _DOTS_IN_ALL, _FEWEST_DOTS = 600, 24_000, 30
_ROW_BYTES = 250_000
_TOO_WIDE = "The page has no room for the interval of so many terms. predict_interval gives it."


@dataclass(frozen=True)
class Packed:
    """JSON, gzipped and in base 64, and how many things it holds."""

    text: str = ""
    count: int = 0

    @classmethod
    def of(cls, value: object, count: int) -> "Packed":
        text = json.dumps(value, separators=(",", ":"), allow_nan=False)
        return cls(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode(), count)


class ByColumn:
    """The parts share `room` bytes. Each is empty if even its least would not fit."""

    def __init__(self, view: ColumnView, target: str, room: int) -> None:
        self._view, self._drawn, self._target = view, view.drawn, target
        self.columns = len(view.strengths)
        self._strongest = [*view.strengths][:MOST_COLUMNS]
        self._calculator = Calculator(view, self._strongest)
        self._order = marked_first(view.drawn)
        self.band, found = band_bounds(view), view.bounds_or_reason("observation")
        self.bounds = None if isinstance(found, str) else found
        self.why_no_interval = found if isinstance(found, str) else None

        self.model = self._model(room * 3 // 5)
        room -= len(self.model.text)
        self.dots = min(_MOST_DOTS, _DOTS_IN_ALL // len(self._strongest), len(self._order))
        self.effects = self._effects(room * 2 // 3)
        room -= len(self.effects.text)
        self.rows = self._rows(min(room, _ROW_BYTES)) if self.model.count else Packed()

    def _model(self, room: int) -> Packed:
        if self.bounds:
            if len(self._view.equation.coef) <= MOST_TERMS_WITH_INTERVAL:
                packed = Packed.of(self._calculator.described(self.bounds), len(self._strongest))
                if len(packed.text) <= room:
                    return packed
            self.bounds, self.why_no_interval = None, _TOO_WIDE
        packed = Packed.of(self._calculator.described(None), len(self._strongest))
        return packed if len(packed.text) <= room else Packed()

    def _effects(self, room: int) -> Packed:
        """The dots are thinned first, and then the weakest columns are left out."""
        names = [name for name in self._strongest if self._view.strengths[name]]
        found = effects_of(self._view, names)
        while found:
            packed = Packed.of([*map(self._card, found)], len(found))
            if (share := room / len(packed.text)) >= 1:
                return packed
            if self.dots > _FEWEST_DOTS:
                self.dots = max(int(self.dots * share * 0.8), _FEWEST_DOTS)
            else:
                found = found[: max(int(len(found) * share * 0.9), 0)]
        self.dots = 0
        return Packed()

    def _card(self, effect: Effect) -> dict[str, Any]:
        rows = self._order[: self.dots]
        return {
            "name": effect.axis.column.name,
            "caption": " ".join(_sentences(effect, rows)),
            "figure": figures.effect(effect, self._target, self._drawn.labels, rows),
        }

    def _rows(self, room: int) -> Packed:
        """With their values as they are, so that each gets the prediction that `predict` gives."""
        view, drawn = self._view, self._drawn
        rows = self._order[np.isfinite(view.residuals[self._order])]
        rows = rows[: _ROW_BYTES // 2 // len(self._strongest)]
        while len(rows):
            held = {
                "places": rows.tolist(),
                "labels": [drawn.labels[row] for row in rows],
                "actual": [plain(float(f"{value:.12g}")) for value in drawn.actual[rows]],
                "marked": int(drawn.is_marked[rows].sum()),
                "values": [
                    self._calculator.values(name, view.points[name][rows])
                    for name in self._strongest
                ],
            }
            packed = Packed.of(held, len(rows))
            if (share := room / len(packed.text)) >= 1:
                return packed
            rows = rows[: max(int(len(rows) * share * 0.95), 0)]
        return Packed()

    @property
    def is_band_of_rows(self) -> bool:
        return bool(self.band and self.band.kind == "observation")

    @staticmethod
    def percent(bounds: Bounds) -> str:
        return f"{bounds.level:.0%}"


def marked_first(drawn: DrawnRows) -> Indices:
    """The marked rows from the largest miss, and then the rest at random."""
    rest = np.random.default_rng(0).permutation(np.flatnonzero(~drawn.is_marked))
    return np.append(drawn.listed, rest)


def _sentences(effect: Effect, rows: Indices) -> list[str]:
    axis, lines = effect.axis, [line.among(rows) for line in effect.lines]
    predictions = np.array([line.prediction for line in lines])
    if not np.isfinite(predictions).any():
        return ["The data cannot tell its effect from those of other columns."]
    if effect.by:
        sentences = [f"Its effect depends on {effect.by.column.name}, shown by colour."]
    else:
        sentences = [_rise(effect, predictions[0])]
    if isinstance(axis, LevelAxis) and len(effect.x) < len(axis.labels):
        sentences.append(f"These are its {len(effect.x)} commonest levels.")
    if not np.isfinite(predictions).all():
        sentences.append("Where nothing is drawn, the model has no answer for the typical row.")
    elif effect.bounds and not all(np.isfinite(line.band).all() for line in lines):
        sentences.append("It has no band, since the data never varies it by itself.")
    ends = figures.prediction_range(lines)
    dots = np.concatenate([line.partial_residuals for line in lines])
    if beyond := int(np.count_nonzero(dots.clip(*ends) != dots)):
        sentences.append(f"Too far off to draw: {counted(beyond, 'row')}.")
    return sentences


def _rise(effect: Effect, predictions: Floats) -> str:
    places = [np.nanargmin(predictions), np.nanargmax(predictions)]
    low, high = predictions[places].tolist()
    start, end = map(effect.axis.text, effect.x[places].tolist())
    if low == high:
        return "It changes nothing here."
    if typeset(low) == typeset(high):
        return f"It rises by {typeset(high - low, 2)} from {start} to {end}."
    return f"From {typeset(low)} at {start} up to {typeset(high)} at {end}."
