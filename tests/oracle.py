"""Right answers: NIST's certified ones, and least squares in exact fractions."""

import json
from contextlib import suppress
from fractions import Fraction
from itertools import combinations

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


_fractions = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def _solve(matrix, rhs):
    system, size = np.c_[matrix, rhs], len(matrix)
    for j in range(size):
        system[j] /= system[j, j]
        for i in set(range(size)) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[:, size:]


def exact_terms(X, y, weights=None, alpha=0, fit_intercept=True):
    """The exact solution, intercept first. A tiny `alpha` picks the minimum-norm one."""
    X = np.asarray(X, dtype=float)
    design = _fractions(np.c_[np.ones(len(X)), X] if fit_intercept else X)
    weighted = design.T * _fractions(np.ones(len(X)) if weights is None else weights)
    matrix = weighted @ design
    for j in range(int(fit_intercept), len(matrix)):
        matrix[j, j] += Fraction(alpha)
    return _solve(matrix, weighted @ _fractions(y))[:, 0].astype(float)


def exact_robust_errors(X, y, weights, cov):
    """HC0, HC2 or HC3, intercept first."""
    design, y = _fractions(np.c_[np.ones(len(X)), X]), _fractions(y)
    weighted = design.T * _fractions(np.ones(len(X)) if weights is None else weights)
    influence = _solve(weighted @ design, weighted)
    residuals, leverage = y - design @ (influence @ y), (design * influence.T).sum(axis=1)
    power = {"HC0": 0, "HC2": 1, "HC3": 2}[cov]
    return np.sqrt((influence**2 @ (residuals**2 / (1 - leverage) ** power)).astype(float))


def exact_quantile(X, y, quantile, weights=None):
    """Of the lines through as many rows as there are terms, the one of least pinball loss, with
    its intercept first. Of several, the lowest at the mean row."""
    design, y, q = _fractions(np.c_[np.ones(len(y)), X]), _fractions(y), Fraction(quantile)
    weights, lines = _fractions(np.ones(len(y)) if weights is None else weights), []
    for rows in map(list, combinations(range(len(y)), design.shape[1])):
        with suppress(ZeroDivisionError):
            lines.append(_solve(design[rows], y[rows])[:, 0])

    def rank(line):
        residuals = y - design @ line
        return weights @ np.maximum(q * residuals, (q - 1) * residuals), -weights @ residuals

    return min(lines, key=rank).astype(float)
