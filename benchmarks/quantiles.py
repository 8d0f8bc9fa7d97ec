"""The 0.9 quantile of rows whose noise is heavy-tailed and uneven, beside pinball-qr.

`python -m benchmarks.quantiles` prints how often 95% intervals hold a slope.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pinball
from scipy import stats

import leastwise as lw
from benchmarks.harness import Case


def heavy_tailed(rows: int, features: int) -> tuple[Any, Any]:
    """Correlated columns, and noise from Student's t that grows with the first of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1)) / 2
    noise = rng.normal(size=rows) + rng.standard_t(2, rows) * np.exp(0.3 * X[:, 0])
    return X, X @ rng.normal(size=features) + noise


def coef_of(estimator: Any, X: Any, y: Any) -> Any:
    return np.ravel(estimator.fit(X, y).coef_)


def quantiles() -> Iterator[Case]:
    for rows, features in [(2000, 5), (100_000, 50), (1_000_000, 10), (5000, 290)]:
        X, y = heavy_tailed(rows, features)
        peers = {
            f"pinball-qr {name}": partial(
                coef_of, pinball.QuantileRegressor(0.9, method=name), X, y
            )
            for name in (["fn"] if features > 100 else ["br", "pfn"] if rows < 10_000 else ["pfn"])
        }
        ours = partial(coef_of, lw.QuantileRegressor(quantile=0.9), X, y)
        yield Case(f"Quantile 0.9, {rows:,} × {features}", ours, peers, 1e-4)


def coverage(rows: int, features: int, noise: str, quantile: float, samples: int = 1000) -> float:
    rng, ids, held = np.random.default_rng(0), np.arange(rows) // 20, 0
    for _ in range(samples):
        X, y, how = rng.normal(size=(rows, features)), rng.normal(size=rows), {}
        if noise == "heavy-tailed and uneven":
            y = (rng.standard_t(2, rows) - stats.t.ppf(quantile, 2)) * np.exp(X[:, 0] / 2)
        elif noise == "clustered":
            X[:, 0], y = X[ids, 0], y + rng.normal(size=rows)[ids]
            how = {"cov": "cluster", "groups": ids}
        summary = lw.QuantileRegressor(quantile=quantile).fit(X, y).summary(X, y, **how)
        held += summary.p_value[1] > 0.05
    return held / samples


TABLES = {"Quantiles": quantiles}

if __name__ == "__main__":
    for *design, shares in [
        (200, 1, "normal", [0.5]),
        (1000, 3, "heavy-tailed and uneven", [0.5, 0.9]),
        (300, 10, "normal", [0.9]),
        (2000, 2, "clustered", [0.5, 0.9]),
        (1000, 2, "normal", [0.99]),
    ]:
        print(*design, *(f"{share}: {coverage(*design, share):.1%}" for share in shares))
