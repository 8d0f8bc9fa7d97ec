"""Whole processes that import, make their data and do one job."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Case

_DATA = (
    "import numpy as np; rng = np.random.default_rng(0); X = rng.normal(size=({n}, {p})); "
    "y = X.sum(axis=1) + rng.normal(size={n})"
)
_FRAME = (
    "import pandas as pd; "
    "frame = pd.DataFrame(dict(y=y, a=X[:, 0], b=X[:, 1], g=rng.integers(0, 20, len(y))))"
)
_ESTIMATORS = {
    "LinearRegression": "",
    "RidgeCV": "",
    "LassoCV": "",
    "SGDRegressor": "",
    "HuberRegressor": "",
    "QuantileRegressor": "alpha=0",
}
_FORMULAS = {
    "A formula with HC1 errors": (
        "lw.fit(frame, 'y ~ a * b + C(g)', cov='HC1').summary()",
        "ols('y ~ a * b + C(g)', frame).fit(cov_type='HC1').summary()",
    ),
    "A fit for each of 20 groups": (
        "lw.fit_groups(frame, 'y ~ a + b', by='g').to_frame()",
        "[ols('y ~ a + b', rows).fit().params for _, rows in frame.groupby('g')]",
    ),
    "Windows of 60": (
        "lw.fit_rolling(frame, 'y ~ a + b', window=60)",
        "from statsmodels.regression.rolling import RollingOLS; "
        "RollingOLS(frame['y'], frame[['a', 'b']].assign(one=1), 60).fit().params",
    ),
}


def _process(*statements: str, is_cached: bool = False) -> None:
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({} if is_cached else {"NUMBA_CACHE_DIR": empty})
        command = [sys.executable, "-c", "; ".join(statements)]
        subprocess.run(command, check=True, env=environment, stderr=subprocess.DEVNULL)


def _estimator(title: str, name: str, n: int, p: int, is_cached: bool = False) -> Case:
    def process(module: str) -> partial[None]:
        fit = f"from {module} import {name}; {name}({_ESTIMATORS[name]}).fit(X, y)"
        return partial(_process, _DATA.format(n=n, p=p), fit, is_cached=is_cached)

    return Case(
        title, process("leastwise"), {"scikit-learn": process("sklearn.linear_model")}, None
    )


def small_jobs() -> Iterator[Case]:
    for name in _ESTIMATORS:
        yield _estimator(name, name, 442, 10)
    start = partial(_process, _DATA.format(n=442, p=2), _FRAME)
    for title, (ours, theirs) in _FORMULAS.items():
        peer = partial(start, "from statsmodels.formula.api import ols", theirs)
        yield Case(
            title, partial(start, "import leastwise as lw", ours), {"statsmodels": peer}, None
        )


def large_jobs() -> Iterator[Case]:
    for n, p in ((500_000, 50), (2_000_000, 50)):
        for is_cached, state in ((False, "nothing compiled"), (True, "kernels cached")):
            yield _estimator(f"{n:,} × {p}, {state}", "LinearRegression", n, p, is_cached)


TABLES = {
    "A small job of 442 rows in a new process, with nothing compiled": small_jobs,
    "A large fit in a new process": large_jobs,
}
