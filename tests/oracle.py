"""Right answers: NIST's certified ones, and least squares in exact fractions."""

import json
from fractions import Fraction

import numpy as np

# Correct digits in the exact solution of each problem's float64 input.
NIST_CEILINGS = {
    "Norris": 14.1, "Pontius": 13.5, "NoInt1": 14.7, "NoInt2": 15, "Filip": 7.9, "Longley": 14.6,
    "Wampler1": 15, "Wampler2": 13.2, "Wampler3": 15, "Wampler4": 15, "Wampler5": 15,
}  # fmt: skip


def nist_problem(folder, name):
    certified = json.loads((folder / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(folder / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    X = table[:, 1:]
    if certified.get("degree"):
        X = np.vander(X[:, 0], certified["degree"] + 1, increasing=True)[:, 1:]
    return X, table[:, 0], certified


def digits(values, certified):
    """Correct digits in the worst value."""
    worst = np.max(np.abs(np.asarray(values) / np.array(certified, dtype=float) - 1))
    return -np.log10(max(worst, 1e-15))


def terms(model):
    """The coefficients, with the intercept first if there is one."""
    return np.r_[model.intercept_, model.coef_] if model.fit_intercept else model.coef_


def in_chunks(model, X, y, size, weights=None):
    for start in range(0, len(y), size):
        run = slice(start, start + size)
        model.partial_fit(X[run], y[run], None if weights is None else weights[run])
    return model


def exact_terms(X, y, weights=None, alpha=0, fit_intercept=True):
    """The exact solution, intercept first. A tiny `alpha` picks the minimum-norm one."""
    fractions = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    X = np.asarray(X, dtype=float)
    design = fractions(np.c_[np.ones(len(X)), X] if fit_intercept else X)
    weighted = design.T * fractions(np.ones(len(X)) if weights is None else weights)
    system = np.c_[weighted @ design, weighted @ fractions(y)]
    size = len(system)
    for j in range(int(fit_intercept), size):
        system[j, j] += Fraction(alpha)
    for j in range(size):
        system[j] /= system[j, j]
        for i in set(range(size)) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[:, -1].astype(float)
