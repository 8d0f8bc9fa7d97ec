"""The rows on which the reader of a report fits a line to one feature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.diagnostics.evidence import Evidence, sample_positions
from leastwise.kernels.arrays import Floats, Indices

_MOST_ROWS = 500
_MOST_CELLS = 60_000


@dataclass(frozen=True)
class Playground:
    """Some rows of the target and of the numeric terms, strongest correlation first."""

    features: dict[int, Floats]  # By the term's position.
    y: Floats


def playground_of(
    evidence: Evidence, numeric: Sequence[int] | Indices, most: int
) -> Playground | None:
    """With at `most` so many of these terms. None if none of them varies."""
    X, terms = evidence.sample.X, np.array(numeric, dtype=np.intp)
    terms = terms[evidence.spread[terms] > 0]
    strength = np.abs(evidence.moments.scatter[terms, -1]) / evidence.spread[terms]
    terms = terms[np.argsort(-strength, kind="stable")[:most]]
    rows = sample_positions(len(X), min(_MOST_ROWS, _MOST_CELLS // (len(terms) + 1)), run=1)
    features = {int(term): X[rows, term] for term in terms if np.ptp(X[rows, term]) > 0}
    return Playground(features, evidence.sample.y[rows]) if features else None
