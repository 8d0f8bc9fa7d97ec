"""Target leakage: columns that all but repeat the target, in whatever disguise."""

from collections.abc import Sequence

import numpy as np

from leastwise.errors import quoted
from leastwise.fitting.search.inputs import Input, NumberInput
from leastwise.inference.ranks import correlation, ranks_of
from leastwise.kernels.arrays import Floats
from leastwise.wording import option

_UNEXPLAINED = 0.005  # of the variance
_FEWEST_ROWS, _MOST_ROWS = 30, 2000


def leaking_columns(inputs: Sequence[Input], actual: Floats, target: str) -> dict[str, str]:
    """A warning for each column that tells the target's rank: by its own, or by its level."""
    rows = slice(0, len(actual), 1 + len(actual) // _MOST_ROWS)
    ranks, warnings = ranks_of(actual[rows]), {}
    if len(ranks) < _FEWEST_ROWS or not (total := ranks @ ranks):
        return {}
    for each in inputs:
        if isinstance(each, NumberInput):
            known = slice(None) if each.gaps is None else ~each.gaps[rows]
            own = ranks if each.gaps is None else ranks_of(actual[rows][known])
            is_enough = len(own) >= _FEWEST_ROWS
            left = 1 - is_enough * correlation(ranks_of(each.values[rows][known]), own) ** 2
        else:
            codes = np.unique(each.codes[rows], return_inverse=True)[1]
            counts = np.bincount(codes)
            within = total - np.bincount(codes, ranks) ** 2 @ (1 / counts)
            left = float(within / total) * len(ranks) / max(len(ranks) - len(counts), 1)
            left = left if 2 * len(counts) <= len(ranks) else 1.0
        if left < _UNEXPLAINED:
            column = each.variable.expression.columns[0]
            warnings[column] = (
                f"{quoted(column)} alone all but settles {target}. If that gives the target away "
                "and would not be known when predicting, leave it out with "
                f"{option('drop', column)}."
            )
    return warnings
