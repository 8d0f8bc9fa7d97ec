"""CuPy arrays and PyTorch tensors on a GPU. Without one, the table is empty."""

import importlib
import importlib.util
from collections.abc import Iterator
from typing import Any

import leastwise as lw
from benchmarks.harness import Case

ROWS, COLUMNS = 20_000_000, 100


def installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def ours(X: Any, y: Any) -> Any:
    return lw.LinearRegression(fit_intercept=False).fit(X, y).coef_


def with_torch(torch: Any) -> Case:
    X = torch.randn(ROWS, COLUMNS, dtype=torch.float64, device="cuda")
    y = X.sum(dim=1, keepdim=True) + torch.randn_like(X[:, :1])
    peers = {"torch.linalg.lstsq": lambda: torch.linalg.lstsq(X, y).solution.cpu()}
    return Case(f"{ROWS:,} × {COLUMNS}, {torch.cuda.get_device_name()}", lambda: ours(X, y), peers)


def with_cupy(cupy: Any) -> Case:
    X = cupy.random.standard_normal((ROWS, COLUMNS))
    y = X.sum(axis=1) + cupy.random.standard_normal(ROWS)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    peers = {"cupy.linalg.lstsq": lambda: cupy.linalg.lstsq(X, y, rcond=None)[0].get()}
    return Case(f"{ROWS:,} × {COLUMNS}, {card}", lambda: ours(X, y), peers)


def on_a_gpu() -> Iterator[Case]:
    if (torch := installed("torch")) and torch.cuda.is_available():
        yield with_torch(torch)
        torch.cuda.empty_cache()
    if (cupy := installed("cupy")) and cupy.cuda.is_available():
        yield with_cupy(cupy)


TABLES = {"GPU": on_a_gpu}
