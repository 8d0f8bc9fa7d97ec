"""`lw.fit` on data frames, through `summary()`, beside fereg and our own estimator."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import fereg
import numpy as np
import pandas as pd
import polars as pl

import leastwise as lw
from benchmarks.harness import Case

ROWS = 2_000_000
NUMBERS = [f"x{j}" for j in range(10)]
LEVELS = {"c0": 3, "c1": 10, "c2": 20, "c3": 50, "c4": 200}


def mixed(rows: int) -> dict[str, Any]:
    """Ten correlated numbers, and five columns of text whose first levels are the commonest."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(NUMBERS), rows))
    X += rng.normal(size=rows) / 2
    table = dict(zip(NUMBERS, X, strict=True))
    y = rng.normal(size=len(X)) @ X + rng.normal(size=rows)
    for name, count in LEVELS.items():
        level = np.floor(count * np.square(rng.random(rows))).astype(np.intp)
        table[name] = np.array([f"level {k}" for k in range(count)], object).take(level)
        y += rng.normal(size=count).take(level)
    return {**table, "y": y}


def frames(rows: int, text: Sequence[str] = ("str",)) -> Iterator[tuple[str, Any]]:
    table = mixed(rows)
    for kind in text:
        yield f"pandas, {kind}", pd.DataFrame(table).astype(dict.fromkeys(LEVELS, kind))
    yield "Polars", pl.DataFrame(table)


def ours(frame: Any, categories: Sequence[str] = ()) -> Any:
    summary = lw.fit(frame, "y ~ " + " + ".join([*NUMBERS, *categories])).summary()
    return summary.stderr[1 : 1 + len(NUMBERS)]


def absorbed(frame: Any, categories: Sequence[str] = ()) -> Any:
    effects = " | " + " + ".join(categories) if categories else ""
    return fereg.feols("y ~ " + " + ".join(NUMBERS) + effects, frame).se()[NUMBERS]


def estimator(X: Any, y: Any) -> Any:
    return lw.LinearRegression().fit(X, y).summary().stderr[1:]


def numbers() -> Iterator[Case]:
    for name, frame in frames(ROWS):
        peers = {
            "fereg": partial(absorbed, frame),
            "our estimator": partial(estimator, frame[NUMBERS], frame["y"]),
        }
        yield Case(name, partial(ours, frame), peers)


def categories(rows: int, names: Sequence[str]) -> Iterator[Case]:
    for name, frame in frames(rows, ("str", "object", "category")):
        yield Case(name, partial(ours, frame, names), {"fereg": partial(absorbed, frame, names)})


def chosen() -> Iterator[Case]:
    def by_target(frame: Any) -> Any:
        model = lw.fit(frame, target="y")
        return model.summary(), model.warnings

    for name, frame in frames(ROWS):
        formula = {"our formula": partial(ours, frame, [*LEVELS])}
        yield Case(name, partial(by_target, frame), formula, None)


TABLES = {
    "Ten numbers, 2,000,000 rows": numbers,
    "With five text categories": partial(categories, ROWS, [*LEVELS]),
    "A target, with its hold-out and checks": chosen,
    "1,000 rows, two categories": partial(categories, 1000, ["c0", "c1"]),
}
