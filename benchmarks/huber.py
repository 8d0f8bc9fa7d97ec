"""Huber's regression on rows whose noise is heavy-tailed and uneven, beside scikit-learn.

`python -m benchmarks.huber` prints how often 95% intervals hold the intercept and a slope.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model

import leastwise as lw
from benchmarks.harness import Case
from benchmarks.quantiles import coef_of, heavy_tailed


def huber() -> Iterator[Case]:
    for rows, features in [(2000, 5), (100_000, 50), (1_000_000, 10)]:
        X, y = heavy_tailed(rows, features)
        peer = partial(coef_of, linear_model.HuberRegressor(alpha=0), X, y)
        ours = partial(coef_of, lw.HuberRegressor(), X, y)
        yield Case(f"Huber, {rows:,} × {features}", ours, {"scikit-learn": peer}, 1e-3)


def coverage(rows: int, noise: str, samples: int = 1000) -> Any:
    rng = np.random.default_rng(0)

    def fitted(rows: int) -> Any:
        X, y = rng.normal(size=(rows, 3)), rng.normal(size=rows)
        if noise == "heavy-tailed and uneven":
            y = rng.standard_t(2, rows) * np.exp(X[:, 0] / 2)
        elif noise == "skewed":
            y = rng.exponential(size=rows) ** 1.5
        return lw.HuberRegressor().fit(X, y)

    truth = [fitted(1_000_000).intercept_ * (noise == "skewed"), 0.0]
    bounds = np.array([fitted(rows).summary().conf_int()[:2] for _ in range(samples)])
    return ((bounds[..., 0] < truth) & (truth < bounds[..., 1])).mean(axis=0)


TABLES = {"Huber": huber}

if __name__ == "__main__":
    for noise in ("normal", "heavy-tailed and uneven", "skewed"):
        print(noise, *(f"{rows}: {coverage(rows, noise)}" for rows in (30, 1000)))
