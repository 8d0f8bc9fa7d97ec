"""The report on the fits to a table's windows."""

from typing import Any

import numpy as np

from leastwise.fitting.windows.outline import MOST_LINES, Points
from leastwise.fitting.windows.passes import WindowPasses
from leastwise.fitting.windows.window import Span, Window
from leastwise.reporting.figures.across_groups import across_groups
from leastwise.reporting.figures.over_time import MOST_BANDS, line_style, over_time
from leastwise.reporting.group_list import GroupNames, group_list
from leastwise.reporting.groups_page import features_first
from leastwise.reporting.shell import Page
from leastwise.wording import listed, spelled


class WindowReport(Page):
    """The page about the coefficients over time. The passes were made `for_report`."""

    def __init__(self, passes: WindowPasses, formula: str) -> None:
        super().__init__("windows.html", passes.schema.target.name)
        self._passes, self._formula = passes, formula

    def _context(self) -> dict[str, Any]:
        history, schema, reading = self._passes.history, self._passes.schema, self._passes.reading
        assert history
        rolling, totals = history.rolling, history.totals
        terms, groups = rolling.terms.names, len(totals.rows)
        shown = features_first(len(terms), schema.intercept)
        columns = [*((terms[j], j + 1) for j in shown), ("R²", 0)]
        names = GroupNames(history.groups) if schema.by and groups else None
        lines = names.of(np.arange(min(groups, MOST_LINES))) if names else [""]
        cards = [
            over_time(title, history.outlines[j].points, lines, rolling.clock)
            for title, j in columns
        ]
        times, rmse = history.errors_over_time
        periods = Points(times, np.zeros(len(times), np.intp), rmse, times * np.nan)
        misses = over_time("RMSE", periods, [""], rolling.clock, whole=True)
        latest = [(title, totals.latest[j]) for title, j in columns]
        spreads, listing = [], None
        if names:
            spreads = [across_groups(title, values, names) for title, values in latest]
            scores = ("RMSE", totals.errors().rmse)
            listing = group_list(names, [("Rows", totals.rows), *latest, scores])
        return {
            "target": schema.target.subject,
            "formula": self._formula,
            "window": _title(rolling.window),
            "by": listed(schema.by) if schema.by else "",
            "history": history,
            "rows": reading.counts.read,
            "scored": int(totals.scored.sum()),
            "errors": totals.errors(overall=True),
            "notes": [*map(spelled, [*reading.notes, *self._passes.notes])],
            "cautions": [*map(spelled, reading.warnings)],
            "terms": len(terms),
            "shown": len(shown),
            "key": [(name, *line_style(place)) for place, name in enumerate(lines)]
            if names
            else [],
            "can_have_bands": len(lines) <= MOST_BANDS,
            "is_thinned": any(outline.is_thinned for outline in history.outlines),
            "cards": cards,
            "misses": misses,
            "latest": latest,
            "spreads": spreads,
            "listing": listing,
            "payload": {
                "figures": [card.figure for card in (*cards, misses, *spreads)],
                "cutLists": {},
            },
        }


def _title(window: Window) -> str:
    length = window.size or window.half_life
    if length is None:
        return "Expanding windows"
    text = length if isinstance(length, Span) else f"{length:,.12g} row{'s' * (length != 1)}"
    return f"Windows of {text}" if window.size else f"Weights that halve every {text}"
