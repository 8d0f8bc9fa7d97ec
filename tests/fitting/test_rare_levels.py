"""What a penalty does to the indicators of rare levels."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Lasso, Ridge, RidgeCV

import leastwise as lw
from leastwise.solvers import choose

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def shops(rows, levels=12, effect=1.0, seed=0):
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, levels + 1)
    shop, x = rng.choice(levels, rows, p=shares / shares.sum()), rng.normal(size=rows)
    y = 2 * x + rng.normal(0, effect, levels)[shop] + rng.normal(size=rows)
    return pl.DataFrame({"x": x, "shop": [f"s{level:03}" for level in shop], "y": y})


def expected(table, estimator):
    """The predictions of `y ~ x * shop`, with no indicator divided by less than 0.3."""
    x, dummies = table["x"].to_numpy()[:, None], table["shop"].to_dummies().to_numpy()[:, 1:] * 1.0
    X, spared = np.hstack([x, dummies, x * dummies]), np.maximum(0.3 / dummies.std(axis=0), 1)
    X /= X.std(axis=0) * np.r_[1, spared, spared]
    return estimator.fit(X, table["y"]).predict(X)


@pytest.mark.parametrize(
    ("penalty", "solver", "tolerance"),
    [("ridge", "exact", 1e-9), ("ridge", "gd", 1e-5), ("ridge", "sgd", 0.02),
     ("lasso", "exact", 1e-5), ("lasso", "sgd", 0.02)],
)  # fmt: skip
def test_a_penalty_means_the_same_to_every_solver(penalty, solver, tolerance):
    table = shops(300)
    reference = Ridge(30) if penalty == "ridge" else Lasso(0.03, tol=1e-12)
    model = lw.fit(table, "y ~ x * shop", solver=solver, **{penalty: reference.alpha})
    np.testing.assert_allclose(model.predict(table), expected(table, reference), atol=tolerance)


def test_it_means_the_same_without_a_summary(monkeypatch):
    table = shops(40, levels=100)
    monkeypatch.setattr(choose, "AUTO_EXACT_TERMS", 10)
    model = lw.fit(table, "y ~ x * shop", ridge=30)
    assert "from the rows" in model.to_dict()["method"]["why"]
    np.testing.assert_allclose(model.predict(table), expected(table, Ridge(30)), atol=1e-9)


def test_it_means_the_same_tuned_typed_and_updated(tmp_path):
    table = shops(400)
    tuned = lw.fit(table, "y ~ x * shop", ridge="auto")
    alpha = tuned.to_dict()["method"]["alpha"]
    lw.fit(table[:200], "y ~ x * shop", ridge=alpha).save(tmp_path / "model.json")
    for model in (tuned, lw.load(tmp_path / "model.json").update(table[200:])):
        np.testing.assert_allclose(model.predict(table), expected(table, Ridge(alpha)), atol=1e-9)


def test_common_levels_are_standardised_like_numbers():
    table = shops(500, levels=3)
    as_numbers = table.to_dummies("shop").drop("shop_s000")
    found = [lw.fit(rows, target="y", ridge=50).predict(rows) for rows in (table, as_numbers)]
    np.testing.assert_allclose(*found, atol=1e-9)


def test_many_rare_levels_are_shrunk_as_well_as_unscaled_indicators():
    table = shops(6000, levels=100, effect=0.1)
    X, y = table.drop("y").to_dummies("shop").to_numpy(), table["y"].to_numpy()
    peer = RidgeCV(np.logspace(-2, 4, 25)).fit(X[:500], y[:500]).predict(X[500:])
    model = lw.fit(table[:500], target="y", categories=["shop"], ridge="auto", test_size=0)
    ours = model.predict(table[500:], unknown="average")
    assert np.std(ours - y[500:]) < 1.03 * np.std(peer - y[500:])


def test_a_models_formula_pools_as_it_did():
    table, new = shops(600, levels=120), shops(50, levels=200, seed=1)
    model = lw.fit(table, target="y")
    again = lw.fit(table, model.formula)
    assert "shop=(other)" in model.coefficients
    assert again.coefficients == pytest.approx(model.coefficients)
    assert again.predict(new) == pytest.approx(model.predict(new))
    with pytest.raises(ValueError, match="in no other way"):
        lw.fit(table, 'y ~ C(shop, rare="pool") + x:is(shop == "s119")')
