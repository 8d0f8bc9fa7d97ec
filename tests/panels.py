"""An invented panel, and the textbook's covariances by dense algebra."""

import numpy as np
import pandas as pd


def panel(firms=40, years=8, seed=0):
    """Sorted by firm and year, with some rows gone. `z` and `v` are instruments for `p`."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    x, z, v, shock, noise = rng.normal(size=(5, len(firm)))
    of_firm, of_year = rng.normal(size=firms)[firm], rng.normal(size=years)[year]
    x, p = x + of_firm + of_year, z + 0.7 * v + shock + of_firm
    table = pd.DataFrame({"firm": firm, "year": 2010 + year, "x": x, "z": z, "v": v, "p": p})
    table["y"] = 2 * x - p + 2 * of_firm + of_year + shock + noise * (1 + np.abs(x))
    table["w"], table["kind"] = rng.uniform(0.5, 3, len(x)), rng.choice(["a", "b", "c"], len(x))
    return table[rng.random(len(x)) < 0.9].reset_index(drop=True)


def by_formula(cov, X, table, w=None, residuals=None, nested=0, periods=None):
    """X has full rank. For two stages, give their X and the model's own `residuals`."""
    w = np.ones(len(X)) if w is None else np.asarray(w)
    (n, k), bread = X.shape, np.linalg.inv(X.T * w @ X)
    e = table.y.to_numpy() - X @ bread @ (X.T * w @ table.y) if residuals is None else residuals
    scores, (kind, *rest) = X * (w * e)[:, None], cov.split(":")
    if kind == "nonrobust":
        return bread * (w @ e**2) / (n - k)
    if kind == "cluster":

        def way(*names):
            sums = pd.DataFrame(scores).groupby([table[c].to_numpy() for c in names]).sum().values
            return sums.T @ sums * len(sums) / (len(sums) - 1)

        names = rest[0].split(",")
        meat = sum(map(way, names)) - (way(*names) if names[1:] else 0)
        meat *= (n - 1) / (n - k + nested)
    elif kind == "HAC":
        times = np.arange(n) if periods is None else np.unique(periods, return_inverse=True)[1]
        apart = np.abs(np.subtract.outer(times, times))
        unit = table[rest[1]].to_numpy() if rest[1:] else np.zeros(n)
        kernel = np.maximum(1 - apart / (int(rest[0]) + 1), 0) * np.equal.outer(unit, unit)
        meat = scores.T @ kernel @ scores * n / (n - k)
    else:
        rest = 1 - w * np.vecdot(X @ bread, X)
        meat = (
            scores.T
            * {"HC0": 1, "HC1": n / (n - k), "HC2": 1 / rest, "HC3": rest**-2}[kind]
            @ scores
        )
    return bread @ meat @ bread
