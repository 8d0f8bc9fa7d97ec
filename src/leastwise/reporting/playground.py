"""The rows that "Fit it by hand" and "Watch it learn" are sent."""

import math
from typing import Any

import numpy as np

from leastwise.diagnostics.playground import Playground
from leastwise.fitting.report_data import ReportData
from leastwise.kernels.arrays import Floats
from leastwise.reporting.figures.style import label

_LONGEST_TITLE = 24


def playground_payload(data: ReportData, playground: Playground) -> dict[str, Any]:
    def feature(term: int, values: Floats) -> dict[str, Any]:
        title = label(data.evidence.terms[term], _LONGEST_TITLE)
        if term not in data.dates:
            return {"label": title, "x": _compact(values)}
        zone = ", UTC" if data.dates[term] else ""
        return {"label": title + zone, "x": _compact(values), "isDate": True}

    return {
        "target": label(data.evidence.target, _LONGEST_TITLE),
        "y": _compact(playground.y),
        "features": [feature(term, values) for term, values in playground.features.items()],
    }


def _compact(values: Floats) -> dict[str, Any]:
    """Whole numbers of up to eight digits, counted from the least value, whatever its size."""
    origin, span = float(values.min()), float(np.ptp(values))
    scale = 10.0 ** (7 - math.floor(math.log10(span))) if span else 1.0
    counts = np.rint((values - origin) * scale).astype(np.int64)
    return {"origin": origin, "scale": scale, "counts": counts.tolist()}
