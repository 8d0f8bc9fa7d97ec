"""A small table with a known answer, to be saved in many ways."""

import numpy as np
import polars as pl


def houses(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    area = rng.integers(600, 4000, rows)
    rate = rng.uniform(-3, 9, rows).round(2)
    town = rng.choice(["Évry", "Old Town", "Bay"], rows, p=[0.5, 0.3, 0.2])
    price = 150 * area - 900 * rate + 2e4 * (town == "Bay") + rng.normal(0, 2e4, rows)
    return pl.DataFrame({"area": area, "town": town, "rate": rate, "price": price.round(2)})


def least_squares(columns, y, weights=None):
    """NumPy's answer: the coefficients by name, and the intercept."""
    X = np.column_stack([*columns.values(), np.ones(len(y))]).astype(float)
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    scale = np.abs(X).max(axis=0)
    coef = np.linalg.lstsq(X / scale * root[:, None], np.asarray(y) * root)[0] / scale
    return dict(zip(columns, coef[:-1], strict=True)), coef[-1]


def design(frame):
    return {
        "area": frame["area"],
        "town=Bay": frame["town"] == "Bay",
        "town=Old Town": frame["town"] == "Old Town",
        "rate": frame["rate"],
    }


def expected(frame):
    return least_squares(design(frame), frame["price"])[0]


def numbers_in(scores):
    """For `pytest.approx`, which takes no tolerance beside a None."""
    return {name: value for name, value in vars(scores).items() if isinstance(value, int | float)}
