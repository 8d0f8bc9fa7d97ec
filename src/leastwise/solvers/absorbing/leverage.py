"""Each row's leverage in a fit to the indicators of several effects.

By Frisch, Waugh and Lovell, it is the row's share of the weight in its level of the largest effect,
plus its leverage among the other indicators once their means in that level are taken out.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.kernels.numbering import Codes
from leastwise.matrices.columns import row_blocks
from leastwise.wording import option

MOST_LEVELS = 3_000  # beyond the largest effect's. Time grows with their cube.
_REDUNDANT = 1e-12  # an eigenvalue, where each indicator has a length of 1


def leverage_of_effects(codes: Sequence[Codes], weights: Floats | None) -> Floats:
    """Every level has a row, and weights are above zero."""
    largest, *others = sorted(codes, key=lambda own: -int(own.max()))
    if (count := sum(int(own.max()) + 1 for own in others)) > MOST_LEVELS:
        raise InputError(
            f"HC2 and HC3 need each row's leverage, which is found for up to {MOST_LEVELS:,} "
            f"levels beyond the largest effect's, and these are {count:,}. "
            f"Use {option('cov', 'HC1')}, or cluster the errors."
        )
    weights = np.ones(len(largest)) if weights is None else weights
    totals = np.bincount(largest, weights)
    indicators = hstack([*map(_indicators, others)], format="csr")
    weighted = diags_array(weights) @ indicators
    sums = _indicators(largest).T @ weighted
    means = csr_array(diags_array(1 / totals) @ sums)
    lengths = np.sqrt(weighted.sum(axis=0))
    products = (indicators.T @ weighted - means.T @ sums).toarray() / lengths / lengths[:, None]
    values, vectors = np.linalg.eigh(products)
    kept = values > _REDUNDANT
    whitener = np.ascontiguousarray(vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None])

    leverage, order = 1 / totals[largest], np.argsort(largest)
    for run in row_blocks(len(order), count):
        levels = largest[rows := order[run]]
        whitened = indicators[rows] @ whitener
        whitened -= (means[levels[0] : levels[-1] + 1] @ whitener)[levels - levels[0]]
        leverage[rows] += np.vecdot(whitened, whitened)
    return np.asarray(leverage * weights)


def _indicators(codes: Codes) -> csr_array:
    return csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
