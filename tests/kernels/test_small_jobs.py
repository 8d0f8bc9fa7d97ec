"""A new process runs a small job of every kind, and never loads Numba."""

import subprocess
import sys

SCRIPT = """
import sys
import numpy as np, polars as pl, scipy.sparse
import leastwise as lw

rng = np.random.default_rng(0)
X, g, h = rng.normal(size=(200, 3)), rng.integers(0, 10, 200), rng.integers(0, 5, 200)
y = X.sum(axis=1) + rng.normal(size=200)
table = pl.DataFrame(X, ["a", "b", "c"]).with_columns(y=y, g=g, h=h.astype(str))
for job in sys.stdin:
    exec(job)
    assert "numba" not in sys.modules, job
"""

ESTIMATORS = (
    "LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "SGDRegressor",
    "GradientDescentRegressor", "HuberRegressor", "QuantileRegressor",
)  # fmt: skip
JOBS = [
    *(f"lw.{name}().fit(X, y).score(X, y)" for name in ESTIMATORS),
    "lw.StandardScaler().fit_transform(X)",
    "lw.LinearRegression().fit(scipy.sparse.csr_array(X), y).summary()",
    "lw.LinearRegression(half_life=50).partial_fit(X, y).partial_fit(X[:1], y[:1]).predict(X)",
    "lw.SGDRegressor().partial_fit(X, y)",
    "lw.diagnose(lw.LinearRegression().fit(X, y), X, y)",
    "lw.fit(table, target='y').predict_interval(table)",
    "lw.fit(table, target='y', auto=True).save('model.json')",
    "lw.load('model.json').predict(table)",
    "lw.fit(table, 'y ~ a * h', cov='HC3').summary()",
    "lw.fit(table, 'y ~ a', cov='HAC:4').summary()",
    "lw.fit(table, 'y ~ a | g + h', cov='cluster:g').summary()",
    "lw.fit(table, 'y ~ a | g | b ~ c').summary()",
    "lw.fit(table, 'y ~ a + b', quantile=0.9).summary()",
    "lw.fit(table, 'y ~ a + b', loss='huber').summary()",
    "lw.fit_groups(table, 'y ~ a', by='h').predict(table)",
    "lw.fit_rolling(table, 'y ~ a', window=30)",
    "lw.fit_rolling(table, 'y ~ a', half_life=30, by='h')",
]


def test_no_small_job_loads_numba(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        input="\n".join(JOBS), capture_output=True, text=True, cwd=tmp_path,
    )  # fmt: skip
    assert result.returncode == 0, result.stderr
