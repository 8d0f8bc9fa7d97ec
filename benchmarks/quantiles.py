"""The 0.9 quantile of rows whose noise is heavy-tailed and uneven, beside pinball-qr."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pinball

import leastwise as lw
from benchmarks.harness import Case


def heavy_tailed(rows: int, features: int) -> tuple[Any, Any]:
    """Correlated columns, and noise from Student's t that grows with the first of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1)) / 2
    noise = rng.normal(size=rows) + rng.standard_t(2, rows) * np.exp(0.3 * X[:, 0])
    return X, X @ rng.normal(size=features) + noise


def _coef(estimator: Any, X: Any, y: Any) -> Any:
    return np.ravel(estimator.fit(X, y).coef_)


def quantiles() -> Iterator[Case]:
    for rows, features in [(2000, 5), (100_000, 50), (1_000_000, 10)]:
        X, y = heavy_tailed(rows, features)
        peers = {
            f"pinball-qr {name}": partial(_coef, pinball.QuantileRegressor(0.9, method=name), X, y)
            for name in (["br", "pfn"] if rows < 10_000 else ["pfn"])
        }
        ours = partial(_coef, lw.QuantileRegressor(quantile=0.9), X, y)
        yield Case(f"Quantile 0.9, {rows:,} × {features}", ours, peers, 1e-4)


TABLES = {"Quantiles": quantiles}
