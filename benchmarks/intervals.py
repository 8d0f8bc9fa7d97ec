"""The share of unseen rows that intervals cover, overall and in each fifth of the predictions.

`python -m benchmarks.intervals [reference] [R] [untuned] [seeded] [methods]` prints the tables.
The real ones are those of `benchmarks.auto`.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import leastwise as lw
from benchmarks.auto import UNTUNED, Named, r_tables, reference_tables

LEVELS = (0.8, 0.9, 0.95, 0.99)

Trials = Iterable[tuple[pd.DataFrame, pd.DataFrame]]  # rows to learn and to test; the target last
Noise = Callable[[np.random.Generator, np.ndarray], np.ndarray]

NOISES: dict[str, Noise] = {
    "Normal": lambda rng, mean: rng.normal(size=len(mean)),
    "Skewed": lambda rng, mean: rng.lognormal(size=len(mean)),
    "Heavy-tailed": lambda rng, mean: rng.standard_t(2, len(mean)),
    "Skewed and growing": lambda rng, mean: np.exp(mean / 2) * (rng.exponential(1, len(mean)) - 1),
    "Skew that turns": lambda rng, mean: np.tanh(mean) * (rng.exponential(1, len(mean)) - 1),
    "Curved": lambda rng, mean: mean**2 / 2 + rng.normal(size=len(mean)),
}


def folds(table: pd.DataFrame, repeats: int = 2) -> Trials:
    for seed in range(repeats):
        fold = np.random.default_rng(seed).permutation(len(table)) % 5
        yield from ((table[fold != k], table[fold == k]) for k in range(5))


def seeded(noise: Noise, rows: int, repeats: int = 20, columns: int = 4) -> Trials:
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows + 2000, columns))
        mean = X[:, :3] @ [1, 0.7, -0.5]
        table = pd.DataFrame(X).add_prefix("x").assign(y=mean + noise(rng, mean))
        yield table[:rows], table[rows:]


def weighted(power: float, has_weights: bool = True) -> Trials:
    """The noise goes as the weight to this power."""
    for seed, (learned, tested) in enumerate(seeded(lambda rng, mean: 0 * mean, 1000)):
        rng, table = np.random.default_rng(100 + seed), pd.concat([learned, tested])
        w = rng.lognormal(size=len(table))
        table = table.assign(y=table.y + w**power * rng.normal(size=len(w)))
        table.insert(0, "w", w)
        yield table[:1000], table[1000:].drop(columns=[] if has_weights else ["w"])


def in_time(step: float) -> Trials:
    """The next 100 days after 1,000, about a level that takes a random step each day."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x, noise, steps = rng.normal(size=(3, 1100))
        days = pd.date_range("2020-01-01", periods=1100)
        table = pd.DataFrame({"day": days, "x": x, "y": 3 * x + noise + step * steps.cumsum()})
        yield table[:1000], table[1000:]


def panels() -> Trials:
    """Firms so many that they are absorbed, most with a few rows."""
    for seed, (learned, tested) in enumerate(seeded(NOISES["Skewed"], 15_000, 3)):
        table = pd.concat([learned, tested])
        firm = (3000 * np.random.default_rng(100 + seed).random(len(table)) ** 2).astype(int)
        table = table.assign(y=table.y + 3 * np.sin(firm))
        table.insert(0, "firm", [f"firm {each}" for each in firm])
        yield table[:15_000], table[15_000:]


def measured(name: str, trials: Trials, **options: Any) -> str:
    """A row of the table: coverage at each level, and for 90%, in the worst fifths."""
    hits, classical, fifths, widths, methods = [], [], [], [], []
    for learned, tested in trials:
        model = lw.fit(learned, target=learned.columns[-1], **options)
        y, predicted = tested.iloc[:, -1].to_numpy(), model.predict(tested)
        methods.append(model.results.intervals.method == "calibrated")
        bounds = np.array([_bounds(model, tested, level, "calibrated") for level in LEVELS])
        usual = _bounds(model, tested, 0.9, "classical")
        has = ~np.isnan(bounds[1, 0])
        hits.append(_covered(bounds, y)[:, has])
        classical.append(_covered(usual, y)[has])
        fifths.append(predicted[has].argsort().argsort() * 5 // has.sum())
        widths.append(np.mean(np.diff(bounds[1], axis=0)[0, has] / np.diff(usual, axis=0)[0, has]))
    covered, fifth = np.hstack(hits), np.concatenate(fifths)

    def spread(inside: np.ndarray) -> str:
        shares = 100 * np.bincount(fifth, inside) / np.bincount(fifth)
        return f"{shares.min():.0f}–{shares.max():.0f}"

    cells = [
        *(f"{100 * share:.1f}" for share in covered.mean(axis=1)),
        spread(covered[1]),
        spread(np.concatenate(classical)),
        f"{np.mean(widths):.2f}",
        f"{np.mean(methods):.0%}",
    ]
    return f"| {name} | {' | '.join('' if 'nan' in cell else cell for cell in cells)} |"


def _bounds(model: lw.Model, table: pd.DataFrame, level: float, method: Any) -> np.ndarray:
    try:
        return np.array(model.predict_interval(table, level, method=method))
    except ValueError:  # too few rows for the level, or no classical interval
        return np.full((2, len(table)), np.nan)


def _covered(bounds: np.ndarray, y: np.ndarray) -> np.ndarray:
    lower, upper = np.moveaxis(bounds, -2, 0)
    return np.where(np.isnan(lower), np.nan, (lower <= y) & (y <= upper))


def of_tables(tables: Iterable[Named], **options: Any) -> Iterator[str]:
    return (measured(name, folds(table), **options) for name, table in tables)


def of_seeded() -> Iterator[str]:
    for name, noise in NOISES.items():
        yield measured(name, seeded(noise, 1000))
    for rows in (50, 200):
        for name in ("Normal", "Skewed and growing"):
            yield measured(f"{name}, {rows} rows", seeded(NOISES[name], rows, 60))
    yield measured("Weights that are precisions", weighted(-0.5), weight="w")
    yield measured("The same, unknown for new rows", weighted(-0.5, False), weight="w")
    yield measured("Weights that are not", weighted(0), weight="w")
    yield measured("Absorbed effects", panels())
    yield measured("In time order", in_time(0))
    yield measured("In time order, drifting", in_time(0.1))


def of_methods() -> Iterator[str]:
    tables = dict(reference_tables())
    for name, options in {
        "logged": {"log": None},
        "ridge": {"ridge": "auto"},
        "lasso": {"lasso": "auto"},
        "Huber": {"loss": "huber"},
        "median": {"quantile": 0.5},
        "searched": {"auto": True},
    }.items():
        for title in ("insurance", "Ames"):
            given = {"log": tables[title].columns[-1]} if "log" in options else options
            yield measured(f"{title}, {name}", folds(tables[title], 1), **given)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = {
        "reference": of_tables(reference_tables()),
        "R": of_tables(r_tables()),
        "untuned": of_tables(r_tables(UNTUNED)),
        "seeded": of_seeded(),
        "methods": of_methods(),
    }
    for title in sys.argv[1:] or sets:
        print("\n| | 80% | 90% | 95% | 99% | Fifths | Classical fifths | Width | By default |")
        print("|---" * 9 + "|")
        for row in sets[title]:
            print(row, flush=True)
