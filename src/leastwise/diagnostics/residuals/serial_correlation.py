"""Does one row's error foretell the next one's?"""

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Finding, beyond_chance
from leastwise.diagnostics.residuals.sample import Residuals
from leastwise.inference.ranks import correlation, ranks_of
from leastwise.wording import option

_STREAK = 0.3  # Correlation between the errors of neighbours.


def serial_correlation(residuals: Residuals, evidence: Evidence) -> Finding:
    numbers = evidence.sample.row
    first = np.nonzero(numbers[1:] - numbers[:-1] == 1)[0]
    if len(first) < 10:
        return Finding("serial_correlation", "skipped", "There are too few neighbouring rows.")
    ranks = ranks_of(residuals.rows.error)
    r = correlation(*(side - side.sum() / len(side) for side in (ranks[first], ranks[1:][first])))
    df = len(first) * residuals.df / len(ranks) - 2
    message = f"The correlation between one row's error and the next is {r:.2f}."
    # Taking out a level's mean leaves its rows' errors opposed.
    strength = r if evidence.absorbed else abs(r)
    if strength < _STREAK or not beyond_chance(r**2, 1, df):
        return Finding("serial_correlation", "ok", message, value=r)
    cov = evidence.cov
    if cov and cov.kind in ("cluster", "HAC") and evidence.test is None:
        message += " The coefficients' errors allow for related rows."
        return Finding("serial_correlation", "ok", message, value=r)
    advice = (
        "If the rows are in time order or in groups, the intervals and a random hold-out flatter "
        "the model. Sorting by the target does this too, harmlessly."
    )
    if cov and cov.kind not in ("cluster", "HAC"):
        lags = int(4 * (evidence.moments.count / 100) ** (2 / 9))  # Newey and West (1994)
        in_time, in_groups = option("cov", f"HAC:{lags}"), option("cov", "cluster:COLUMN")
        advice += f" For honest errors, use {in_time} in time order, or {in_groups} for groups."
    return Finding("serial_correlation", "warning", message, advice, r)
