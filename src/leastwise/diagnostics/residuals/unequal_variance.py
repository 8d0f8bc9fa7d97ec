"""Do the errors grow towards one end of a column, or towards both? The test is Glejser's (1969),
on the ranks of their sizes."""

from itertools import takewhile

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Finding, beyond_chance
from leastwise.diagnostics.residuals.sample import Residuals, normalised
from leastwise.inference.ranks import ranks_of
from leastwise.kernels.arrays import Floats
from leastwise.wording import option

_AT_ONCE = 32  # Columns, whose copies stay in the cache.
_SPREAD_RATIO = 1.6  # Between the errors at a column's two ends.
_MOST_LEVERAGE = 0.99  # The fit passes through a row that is alone in its category.


def unequal_variance(residuals: Residuals, evidence: Evidence, is_straight: bool) -> Finding:
    (error, leverage, _), columns = residuals.rows, residuals.clipped
    size, count = np.abs(error) / np.sqrt(1 - leverage), len(columns)
    if leverage.max() >= _MOST_LEVERAGE:
        usable = leverage < _MOST_LEVERAGE
        size, columns = size[usable], columns.compress(usable, axis=1)
    # A bend also leaves large errors at both ends, and has its own warning.
    forms = (np.asarray, np.abs) if is_straight else (np.asarray,)
    ranks = ranks_of(size)
    runs = [columns[at : at + _AT_ONCE] for at in range(0, count, _AT_ONCE)]
    along_ranks = [normalised(form(run)) @ ranks for form in forms for run in runs]
    share = np.square(np.concatenate(along_ranks)) / (ranks @ ranks or 1)
    df = min(residuals.df, len(size) - 2)
    order = (-share.round(10)).argsort(kind="stable")  # An indicator ties with its own size.
    clear = takewhile(lambda c: beyond_chance(share[c], 1, df, len(share)), order)
    ratios = {int(c): _size_ratio(size, forms[c // count](columns[c % count])) for c in clear}
    uneven = [column for column, ratio in ratios.items() if ratio > _SPREAD_RATIO]
    if not uneven:
        return Finding("unequal_variance", "ok", "The errors do not clearly fan out.")
    best = 0 if 0 in uneven else uneven[0]
    along = residuals.names[best % count - 1] if best % count else "the predictions"
    where = (
        f"one end of {along} and the other"
        if best < count
        else f"the middle of {along} and its ends"
    )
    message = (
        f"Errors differ {ratios[best]:,.1f}-fold in size between {where}, "
        "so intervals may be too narrow or too wide."
    )
    advice = "That alone does not bias the coefficients"
    if (cov := evidence.cov) is None:
        advice += "."
    elif cov.is_classical:
        robust = option("cov", "HC1" if evidence.absorbed else "HC3")
        advice += f", but their p-values are less sure. {robust} allows for it."
    else:
        advice += ", and their errors allow for it."
    names = dict.fromkeys(residuals.names[c % count - 1] for c in uneven if c % count)
    return Finding("unequal_variance", "warning", message, advice, ratios[best], tuple(names))


def _size_ratio(size: Floats, values: Floats) -> float:
    """Compare the mean size at the two ends of `values`. It is 1 if an end has too few rows."""
    low, high = np.percentile(values, [25, 75])
    ends = [values <= low, values >= high] if low < high else [values == low, values != low]
    if min(end.sum() for end in ends) < max(5, 0.05 * len(size)):
        return 1.0
    small, large = sorted(size[end].mean() for end in ends)
    return float(large / max(small, 1e-6 * large))
