"""With no scaler and no tuning, both kinds of descent reach the optimum on raw columns."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("error")

TABLES = {
    "tutorial/houses100.csv": ("price", {}),
    "tables/winequality-red.csv": ("quality", {"sep": ";"}),
    "tables/insurance.csv": ("charges", {}),
    "tables/Advertising.csv": ("Sales", {}),
    "tables/Auto.csv": ("mpg", {"na_values": "?"}),
    "tables/AirQualityUCI.csv": ("C6H6(GT)", {"sep": ";", "decimal": ","}),
    "tables/AmesHousing.csv": ("SalePrice", {}),
    "tables/worldbank_rural_population.csv": ("2016", {"skiprows": 4}),
    "tables/real_estate_valuation.xlsx": ("Y house price of unit area", {}),
    "tables/cost_revenue_dirty.csv": ("worldwide_gross_usd", {}),
}
HARD = ["sgd_one_pass", "sgd_small_target", "sgd_unscaled", "raw_cubic", "epoch_milliseconds"]
MADE = ["diabetes", "large weights", "skewed weights", "heavy tails", "sparse", "wide sparse"]


def made(name):
    rng = np.random.default_rng(0)
    if name == "diabetes":
        return *load_diabetes(return_X_y=True, scaled=False), None
    if "sparse" in name:
        n, p = (20_000, 1200) if "wide" in name else (500, 20)
        X = sparse.random_array((n, p), density=4 / p, format="csr", rng=rng)
        y = X @ rng.normal(size=p) + 5 + 0.05 * rng.normal(size=n)
        return sparse.csr_array(X * 10 ** rng.uniform(-3, 3, p)), y, None
    X = rng.lognormal(0, 2.5 if name == "heavy tails" else 0.3, (500, 5))
    y = X @ rng.normal(size=5) + 0.1 * rng.normal(size=500)
    weights = {"large weights": 1e9 * rng.random(500), "skewed weights": rng.lognormal(0, 3, 500)}
    return X * [1, 1e3, 1e-4, 5, 1] + [0, 1e9, 0, 3, 9], y, weights.get(name)


@pytest.fixture(params=[*TABLES, *HARD, *MADE], scope="module")
def problem(request):
    name = request.param
    if name in MADE:
        return made(name)
    folder = request.getfixturevalue("reference_data")
    if name in HARD:
        case = json.loads((folder / f"hard-cases/{name}.json").read_text())
        return np.array(case["X"]), np.array(case["y"]), None
    target, options = TABLES[name]
    if name.endswith("xlsx"):
        import fastexcel

        table = fastexcel.read_excel(folder / name).load_sheet(0).to_pandas()
    else:
        table = pd.read_csv(folder / name, **options)
    for money in [column for column in table if column.endswith("_usd")]:
        table[money] = table[money].str.replace(r"[$,]", "", regex=True).astype(float)
    table = table.select_dtypes("number")
    table = table.loc[:, table.notna().mean() > 0.5].dropna()
    return table.drop(columns=target).to_numpy(float), table[target].to_numpy(float), None


def errors(model, X, y, w):
    """The model's MSE, the least possible, and the variance."""
    rivals = (model, lw.LinearRegression().fit(X, y, w), lw.MeanRegressor().fit(X, y, w))
    return [np.average((rival.predict(X) - y) ** 2, weights=w) for rival in rivals]


def test_batch_descent(problem):
    ours, least, variance = errors(lw.GradientDescentRegressor().fit(*problem), *problem)
    assert ours - least <= 1e-9 * variance


@pytest.mark.parametrize("shuffle", [True, False])
def test_sgd(problem, shuffle):
    X, y, w = problem
    order = np.argsort(y)  # the worst order to take them in
    model = lw.SGDRegressor(random_state=0, shuffle=shuffle)
    model.fit(X[order], y[order], sample_weight=None if w is None else w[order])
    ours, least, _ = errors(model, X, y, w)
    assert ours <= 1.01 * least
    assert (np.diff(model.loss_curve_) <= 0).all()


def test_one_pass_of_sgd(problem):
    X, y, w = problem
    order, model = np.random.default_rng(0).permutation(len(y)), lw.SGDRegressor(random_state=0)
    for rows in np.array_split(order, [*range(1, 30), *range(30, len(y), 50)]):
        model.partial_fit(X[rows], y[rows], None if w is None else w[rows])
    ours, least, variance = errors(model, X, y, w)
    assert ours - least <= 0.01 * variance


def test_sgd_neither_creeps_nor_stops_early_as_the_loss_nears_zero():
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 1500), density=0.01, format="csr", rng=rng)
    y = X @ rng.normal(size=1500) + rng.normal(size=1500)
    assert lw.SGDRegressor(random_state=0).fit(X, y).score(X, y) > 0.999
    X = rng.normal(size=(2000, 300))
    y = X @ rng.normal(size=300) + 1e-5 * rng.normal(size=2000)
    ours, least, _ = errors(lw.SGDRegressor(random_state=0).fit(X, y), X, y, None)
    assert ours <= 1.01 * least
