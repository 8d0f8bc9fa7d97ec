"""Robust errors and absorbed effects from pandas, through `summary()`, beside fereg."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import fereg
import numpy as np
import pandas as pd

import leastwise as lw
from benchmarks.harness import Case
from benchmarks.tables import NUMBERS, ROWS, mixed

YEARS, FEATURES = 10, NUMBERS[:5]


def workers(rows: int, movers: float | None = None) -> pd.DataFrame:
    """Ten years of each, in no order, at firms of about 23. Each year's firm is drawn afresh, or
    else a share of `movers` go to a nearby one, which connects the firms badly."""
    rng, count, firms = np.random.default_rng(0), rows // YEARS, max(rows // 230, 2)
    firm = rng.integers(0, firms, (count, YEARS))
    if movers:
        steps = rng.integers(-3, 4, firm.shape) * (rng.random(firm.shape) < movers)
        firm = (firm[:, :1] + steps.cumsum(axis=1)) % firms
    worker, year = np.divmod(np.arange(count * YEARS), YEARS)
    ids = {"worker": worker, "firm": firm.ravel(), "year": 2010 + year}
    X = rng.normal(size=(len(FEATURES), len(year))) + rng.normal(size=len(year)) / 2
    effects = sum(rng.normal(size=levels.max() + 1).take(levels) for levels in ids.values())
    y = rng.normal(size=len(X)) @ X + effects + rng.normal(size=len(year))
    X[0] += effects / 2
    table = pd.DataFrame({**dict(zip(FEATURES, X, strict=True)), "y": y, **ids})
    return table.sample(frac=1, random_state=0, ignore_index=True)


def case(name: str, frame: Any, terms: list[str], effects: str, cluster: str | None) -> Case:
    formula = f"y ~ {' + '.join(terms)}" + f" | {effects}" * bool(effects)

    def ours() -> Any:
        summary = lw.fit(frame, formula, cov=f"cluster:{cluster}" if cluster else "HC1").summary()
        return summary.stderr[-len(terms) :]

    def theirs() -> Any:
        return fereg.feols(formula, frame, vcov={"CRV1": cluster} if cluster else "HC1").se()[terms]

    return Case(name, ours, {"fereg": theirs})


def errors(rows: int) -> Iterator[Case]:
    frame = pd.DataFrame(mixed(rows))
    yield case("HC1", frame, NUMBERS, "", None)
    yield case("200 clusters", frame, NUMBERS, "", "c4")


def effects(rows: int) -> Iterator[Case]:
    frame, names = workers(rows), ["worker", "worker + firm", "worker + firm + year"]
    for name in names:
        yield case(name, frame, FEATURES, name, "firm")
    yield case("all three, 2% moving", workers(rows, 0.02), FEATURES, names[-1], "firm")


def linked(rows: int, kind: str) -> pd.DataFrame:
    """Two effects whose equations are hard: their levels meet only nearby ones, or very few."""
    rng, firms, side = np.random.default_rng(1), rows // 100, math.isqrt(rows // 100)
    worker = rng.integers(0, rows // 10, rows)
    if kind == "a wide band":
        firm = (worker // 10 + rng.integers(0, 60, rows)) % firms
    elif kind == "a grid":
        north, east = (np.divmod(worker % side**2, side) + rng.integers(-1, 2, (2, rows))) % side
        firm = north * side + east
    else:
        worker, firm = rng.integers(0, int(rows / 2.5), (2, rows))
    X = rng.normal(size=(len(FEATURES), rows))
    y = X.sum(axis=0) + np.sin(worker) + firm / firm.max() + rng.normal(size=rows)
    columns = {"y": y, "worker": worker, "firm": firm}
    return pd.DataFrame(dict(zip(FEATURES, X, strict=True)) | columns)


def hard_links(rows: int) -> Iterator[Case]:
    for kind in ("a wide band", "a grid", "2.5 rows a level"):
        yield case(kind, linked(rows, kind), FEATURES, "worker + firm", "firm")


TABLES = {
    "Robust errors, 2,000,000 rows": partial(errors, ROWS),
    "Absorbed effects, clustered, 2,000,000 rows": partial(effects, ROWS),
    "Two effects that are hard to solve, 500,000 rows": partial(hard_links, 500_000),
    "Robust errors, 5,000 rows": partial(errors, 5000),
    "Absorbed effects, clustered, 5,000 rows": partial(effects, 5000),
}
