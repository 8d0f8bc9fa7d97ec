"""A fit with its standard errors, beside statsmodels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import statsmodels.api as sm

import leastwise as lw
from benchmarks.harness import Case, regression


def ours(X: Any, y: Any, cov: Any) -> Any:
    summary = lw.LinearRegression().fit(X, y).summary(X, y, cov=cov)
    return summary.stderr, summary.p_value


def theirs(design: Any, y: Any, cov: str) -> Any:
    fit = sm.OLS(y, design).fit(cov_type=cov, use_t=True)
    return fit.bse, fit.pvalues


def summaries() -> Iterator[Case]:
    for n, p in [(442, 10), (200_000, 50), (200, 150), (20_000, 500)]:
        X, y = regression(n, p)
        for cov in ("nonrobust", "HC3"):
            peers = {"statsmodels": partial(theirs, sm.add_constant(X), y, cov)}
            yield Case(f"{n:,} × {p}, {cov}", partial(ours, X, y, cov), peers, 1e-9)


TABLES = {"Errors and p-values": summaries}
