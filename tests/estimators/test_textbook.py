"""The worked examples that courses use, to the digits that they print."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning

import leastwise as lw

X, y = load_diabetes(return_X_y=True)
generator = np.random.RandomState(42)
ORDER, U = generator.permutation(442), generator.rand(80)
X_TRAIN, _, Y_TRAIN, _ = lw.train_test_split(X, y, random_state=42)
BMI = X_TRAIN[:, [2]]


def printed(*values, digits=2):
    return pytest.approx(values, abs=0.501 * 10.0**-digits)


def houses(reference_data, n):
    table = np.loadtxt(reference_data / f"tutorial/houses{n}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def delta_rule(X, start):
    model = lw.GradientDescentRegressor(0.001, 1000, tol=None, gradient="sum")
    with pytest.warns(ConvergenceWarning, match="% above the least possible") as caught:
        model.fit(X, Y_TRAIN, coef_init=start[:-1], intercept_init=start[-1])
    return model, lw.evaluate(model, X, Y_TRAIN), str(caught[0].message)


def test_the_split():
    np.testing.assert_array_equal(X_TRAIN, X[ORDER[:353]])


@pytest.mark.parametrize(
    ("line", "expected"),
    [((1000, 100), (64.93, 6614.14, 81.33)), ((1500, 150), (53.93, 4580.80, 67.68))],
)
def test_fixed_lines(line, expected):
    scores = lw.evaluate(lw.FixedRegressor(*line).fit(X[:, [2]], y), X[:, [2]], y)
    assert (scores.mae, scores.mse, scores.rmse) == printed(*expected)


def test_the_mean_and_a_guess():
    mean, guess = (
        lw.evaluate(model.fit(BMI, Y_TRAIN), BMI, Y_TRAIN)
        for model in (lw.MeanRegressor(), lw.FixedRegressor(1500, 150))
    )
    assert (mean.mse, guess.mse) == printed(5978.59, 4646.20)
    assert (mean.r2, guess.r2) == printed(0, 0.2229, digits=4)


def test_a_random_start_with_no_steps():
    generator = np.random.RandomState(42)
    generator.permutation(442), generator.rand(8)
    model = lw.GradientDescentRegressor(max_iter=0, init="random", random_state=generator)
    scores = lw.evaluate(model.fit(BMI, Y_TRAIN), BMI, Y_TRAIN)
    assert [*model.coef_, model.intercept_] == list(U[8:10])
    assert (scores.mse, scores.r2, model.n_iter_) == printed(29993.30, -4.02, 0)


def test_the_delta_rule_on_bmi_says_how_far_short_it_stopped():
    model, scores, warning = delta_rule(BMI, U[26:28])
    assert (model.coef_[0], model.intercept_, scores.mse) == printed(529.65, 154.82, 4302.16)
    assert (scores.r2,) == printed(0.2804, digits=4)
    assert "10.2% above" in warning


def test_the_delta_rule_on_all_ten():
    _, scores, _ = delta_rule(X_TRAIN, U[41:52])
    assert (scores.mse, scores.rmse) == printed(3027.12, 55.02)
    assert (scores.r2,) == printed(0.4937, digits=4)


@pytest.mark.parametrize("kind", ["LinearRegression", "GradientDescentRegressor", "SGDRegressor"])
def test_the_exact_answers(kind):
    np.random.seed(0)
    one, ten = (getattr(lw, kind)().fit(X, Y_TRAIN) for X in (BMI, X_TRAIN))
    errors = lw.evaluate(one, BMI, Y_TRAIN).mse, lw.evaluate(ten, X_TRAIN, Y_TRAIN).mse
    assert (one.coef_[0], *errors) == printed(943.09, 3903.31, 2749.28)


def test_eight_houses(reference_data):
    X, y = houses(reference_data, 8)
    with pytest.warns(ConvergenceWarning, match="least possible, 919.3"):
        model = lw.GradientDescentRegressor(8e-7, 50).fit(X, y)
    least = lw.evaluate(lw.LinearRegression().fit(X, y), X, y).cost
    assert (model.loss_curve_[-1], lw.evaluate(model, X, y).cost) == printed(922.01, 922.01)
    assert (least,) == printed(919.37)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fifty_houses_by_batch_and_by_row(reference_data):
    X, y = houses(reference_data, 50)
    X, y = X / 100, y / 1000
    batch = lw.GradientDescentRegressor(0.01, 4000, tol=None).fit(X, y)
    assert (batch.coef_[0], batch.intercept_) == printed(116.5, 398.3, digits=1)
    assert (batch.loss_curve_[-1],) == printed(5189.72)
    settings = {"learning_rate": "constant", "eta0": 0.01, "max_iter": 80, "tol": None}
    runs = [lw.SGDRegressor(random_state=seed, **settings).fit(X, y) for seed in range(20)]
    costs = [lw.evaluate(run, X, y).cost for run in runs]
    assert 5189.7 < min(costs) < 5233.79 < max(costs) < 6000
    assert batch.n_rows_evaluated_ == 50 * runs[0].n_rows_evaluated_ == 200_000


def test_a_hundred_houses(reference_data):
    X, y = houses(reference_data, 100)
    Z = lw.StandardScaler().fit_transform(X)
    exact, ridge = lw.LinearRegression().fit(Z, y), lw.Ridge(1).fit(Z, y)
    scores = lw.evaluate(exact, Z, y)
    assert (scores.rmse, scores.mae, np.linalg.norm(exact.coef_)) == printed(20.96, 16.91, 123.25)
    assert (scores.r2,) == printed(0.9594, digits=4)
    assert (scores.baseline_rmse, scores.improvement) == printed(104.07, 4.96)
    assert (lw.evaluate(ridge, Z, y).rmse, np.linalg.norm(ridge.coef_)) == printed(21.04, 120.39)
    for model in (lw.GradientDescentRegressor(alpha=0.01), lw.SGDRegressor(alpha=0.01)):
        np.testing.assert_allclose(model.fit(Z, y).coef_, ridge.coef_, rtol=1e-3)
