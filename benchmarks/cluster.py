"""Dask arrays held by two single-threaded workers."""

from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import leastwise as lw
from benchmarks.harness import Case

try:
    from dask_ml.linear_model import LinearRegression as DaskMlRegression
except ImportError:
    DaskMlRegression = None


def held_by_workers() -> Iterator[Case]:
    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    options["env"] = {"LEASTWISE_COMPILE": "1"}  # the steady state, as in this process
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        rng = da.random.default_rng(0)
        X = rng.standard_normal((4_000_000, 20), chunks=(250_000, 20)).persist()
        y = (X @ np.arange(20.0) + rng.standard_normal(4_000_000, chunks=250_000)).persist()
        wait([X, y])
        peers = {"dask.array.linalg.lstsq": lambda: da.linalg.lstsq(X, y)[0].compute()}
        if DaskMlRegression:
            peers["dask-ml"] = lambda: DaskMlRegression(fit_intercept=False).fit(X, y).coef_
        model = lw.LinearRegression(fit_intercept=False)
        yield Case("4,000,000 × 20", lambda: model.fit(X, y).coef_, peers, 1e-3)


TABLES = {"Dask": held_by_workers}
