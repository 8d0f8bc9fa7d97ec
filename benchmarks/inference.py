"""A fit with its standard errors, beside statsmodels."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import statsmodels.api as sm

import leastwise as lw
from benchmarks.harness import Case, regression
from leastwise.inference.distributions import critical_t


def ours(X: Any, y: Any, cov: Any) -> Any:
    critical_t.cache_clear()  # or only we would reuse the last repeat's quantile
    return lw.LinearRegression().fit(X, y).summary(X, y, cov=cov)


def theirs(X: Any, y: Any, cov: str) -> Any:
    return sm.OLS(y, sm.add_constant(X)).fit(cov_type=cov, use_t=True)


def summaries(
    read_ours: Callable[[Any], Any], read_theirs: Callable[[Any], Any], tolerance: float | None
) -> Iterator[Case]:
    for n, p in [(442, 10), (3_000, 25), (200_000, 50), (200, 150), (20_000, 500)]:
        X, y = regression(n, p)
        for cov in ("nonrobust", "HC3"):
            yield Case(
                f"{n:,} × {p}, {cov}",
                lambda X=X, y=y, cov=cov: read_ours(ours(X, y, cov)),
                {"statsmodels": lambda X=X, y=y, cov=cov: read_theirs(theirs(X, y, cov))},
                tolerance,
            )


def joined(*parts: Any) -> Any:
    """On a log scale, or the tolerance for F and AIC would let any error or p-value pass."""
    return np.arcsinh(np.concatenate(parts))


def our_table(s: Any) -> Any:
    overall = s.r2, s.adjusted_r2, s.f_statistic, s.f_p_value, s.aic, s.bic
    return joined(s.coef, s.stderr, s.p_value, s.conf_int().ravel(), overall)


def their_table(s: Any) -> Any:
    """It has no VIFs, which ours works out too."""
    overall = s.rsquared, s.rsquared_adj, s.fvalue, s.f_pvalue, s.aic, s.bic
    return joined(s.params, s.bse, s.pvalues, s.conf_int().ravel(), overall)


def related_rows() -> Iterator[Case]:
    for n, p in [(1_000, 6), (1_000_000, 8)]:
        X, y = regression(n, p)
        rng, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(n), 10)
        two = rng.integers(0, [n // 20, 40], (n, 2))
        one, small = two[:, 0].copy(), {"use_correction": True}
        kinds = {
            "clustered": ({"cov": "cluster", "groups": one}, "cluster", {"groups": one}),
            "two ways": ({"cov": "cluster", "groups": two}, "cluster", {"groups": two}),
            "Newey–West": ({"cov": "HAC:4"}, "HAC", {"maxlags": 4, **small}),
            "in a panel": (
                {"cov": "HAC:2", "groups": unit, "order": time},
                "hac-panel",
                {"maxlags": 2, "groups": unit},
            ),
        }
        for name, (options, kind, keywords) in kinds.items():

            def our_errors(X: Any = X, y: Any = y, options: Any = options) -> Any:
                return lw.LinearRegression().fit(X, y).summary(X, y, **options).stderr

            def peer(X: Any = X, y: Any = y, kind: str = kind, keywords: Any = keywords) -> Any:
                return sm.OLS(y, sm.add_constant(X)).fit(cov_type=kind, cov_kwds=keywords).bse

            yield Case(f"{n:,} × {p}, {name}", our_errors, {"statsmodels": peer}, 1e-9)


TABLES = {
    "Every statistic": partial(summaries, our_table, their_table, 1e-9),
    "Errors and p-values alone": partial(
        summaries, attrgetter("stderr", "p_value"), attrgetter("bse", "pvalues"), 1e-9
    ),
    # The peer's page also has tests of the residuals and a condition number; ours has VIFs.
    "Printed": partial(summaries, str, lambda fit: str(fit.summary()), None),
    "Related rows": related_rows,
}
