import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import leastwise as lw

short_is_fine = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
# A summary; the span of a few rows; the rows themselves, dense and sparse.
SHAPES = [(50, 3, False), (12, 320, False), (60, 320, False), (60, 320, True)]


def problem(n, p, is_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(0.3, 1, (n, p)) * (rng.random((n, p)) < (0.1 if is_sparse else 1))
    y = X @ rng.normal(size=p) + 4 + rng.normal(size=n)
    return X, sparse.csr_array(X) if is_sparse else X, y, rng.random(n)


@short_is_fine
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("gradient", ["mean", "sum"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_step_is_the_textbooks(shape, gradient, fit_intercept):
    X, given, y, w = problem(*shape)
    rate = 0.002 / (w.sum() if gradient == "sum" else 1)
    model = lw.GradientDescentRegressor(
        rate, 40, None, gradient, "random", 0.3, 7, fit_intercept=fit_intercept, record_path=True
    ).fit(given, y, w)
    *coef, intercept = np.random.RandomState(7).rand(X.shape[1] + 1)
    coef, intercept = np.array(coef), intercept * fit_intercept
    for step in range(41):
        np.testing.assert_allclose(model.coef_path_[step], coef, atol=1e-11)
        assert model.intercept_path_[step] == pytest.approx(intercept, abs=1e-11)
        error = X @ coef + intercept - y
        if step:
            cost = np.average(error**2, weights=w) / 2 + 0.15 * coef @ coef
            assert model.loss_curve_[step - 1] == pytest.approx(cost, rel=1e-10)
        coef = coef - 0.002 * (w * error @ X / w.sum() + 0.3 * coef)
        intercept -= 0.002 * np.average(error, weights=w) * fit_intercept
    np.testing.assert_array_equal(model.coef_, model.coef_path_[-1])
    assert (model.n_iter_, model.n_rows_evaluated_) == (40, 40 * len(y))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("tol", [1e-12, None])
def test_auto_reaches_the_ridge_optimum(shape, fit_intercept, tol):
    X, given, y, w = problem(*shape)
    model = lw.GradientDescentRegressor(
        max_iter=300, tol=tol, init="random", alpha=0.1, random_state=0, fit_intercept=fit_intercept
    ).fit(given, y, w)
    exact = lw.Ridge(0.1 * w.sum(), fit_intercept=fit_intercept).fit(X, y, w)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-5)
    assert model.intercept_ == pytest.approx(exact.intercept_, abs=1e-5)
    assert (model.n_iter_ == 300) == (tol is None)


def test_auto_crosses_a_valley_too_flat_for_scaled_steps():
    x = np.linspace(1, 2, 200)
    X, y = np.vander(x, 10)[:, :-1], np.sin(25 * x)
    ours, exact = (m.fit(X, y).score(X, y) for m in (lw.GradientDescentRegressor(), lw.Ridge(0)))
    assert ours == pytest.approx(exact, abs=1e-7)


@short_is_fine
@pytest.mark.parametrize("shape", [*SHAPES, (20, 1, False)])
@pytest.mark.parametrize("gradient", ["mean", "sum"])
@pytest.mark.parametrize("excess", [1.05, 1e9])
def test_divergence_names_a_rate_that_works(shape, gradient, excess):
    X, given, y, _ = problem(*shape)
    limit = 2 / np.linalg.norm(np.c_[X, np.ones(len(y))], 2) ** 2
    limit *= len(y) if gradient == "mean" else 1
    model = lw.GradientDescentRegressor(excess * limit, 200, gradient=gradient)
    with pytest.raises(ValueError, match=f"diverged.*below {limit:.3g}") as caught:
        model.fit(given, y)
    assert not hasattr(model, "coef_")
    safe = pickle.loads(pickle.dumps(caught.value)).safe_rate
    assert f"Use {safe:g}" in str(caught.value)
    assert model.set_params(learning_rate=safe).fit(given, y).score(given, y) > 0.4
    model.set_params(learning_rate=0.98 * limit).fit(given, y)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("rate", ["auto", 1e-4])
def test_running_out_of_steps_is_a_warning(shape, rate):
    _, given, y, _ = problem(*shape)
    with pytest.warns(ConvergenceWarning, match="short of the optimum after 1 step: the loss is"):
        lw.GradientDescentRegressor(rate, 1).fit(given, y)


@pytest.mark.filterwarnings("error")
def test_stopping_ignores_the_units_of_y():
    X, _, y, _ = problem(50, 3, False)
    steps = {lw.GradientDescentRegressor(0.1).fit(X, y * u).n_iter_ for u in (1e-30, 1, 1e30)}
    assert len(steps) == 1
    assert 10 < steps.pop() < 1000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [lw.GradientDescentRegressor, lw.SGDRegressor])
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_constant_columns_and_targets(kind, level):
    X = np.c_[np.full(30, 0.37), np.arange(30.0)]
    np.testing.assert_allclose(kind().fit(X, np.full(30, level)).predict(X), level, atol=1e-12)
    np.testing.assert_allclose(kind().fit(X, 2 * X[:, 1]).coef_, [0, 2], atol=1e-7)


@pytest.mark.parametrize("kind", [lw.GradientDescentRegressor, lw.SGDRegressor])
def test_verbose_shows_the_loss_and_the_path_is_opt_in(kind, capsys):
    X, _, y, _ = problem(50, 3, False)
    assert not hasattr(kind().fit(X, y), "coef_path_")
    assert not capsys.readouterr().out
    model = kind(verbose=2).fit(X, y)
    assert f" {model.n_iter_}: loss {model.loss_curve_[-1]:.8g}" in capsys.readouterr().out


@pytest.mark.parametrize(
    "bad",
    [{"learning_rate": 0}, {"learning_rate": "fast"}, {"max_iter": -1}, {"gradient": "median"},
     {"init": "ones"}, {"alpha": -1}, {"tol": np.nan}],
    ids=str,
)  # fmt: skip
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        lw.GradientDescentRegressor(**bad).fit([[1], [2]], [1, 2])


@pytest.mark.parametrize("start", [[1, 2], [np.nan]])
def test_a_bad_start_is_named(start):
    with pytest.raises(ValueError, match="coef_init must hold 1 finite"):
        lw.GradientDescentRegressor().fit([[1], [2]], [1, 2], coef_init=start)


def test_tol_is_a_share_of_the_variance_without_an_intercept_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60)) + rng.normal(size=(200, 1)) + 1e7 * np.eye(60)[0]
    y = X[:, :3].sum(axis=1) + rng.normal(size=200)
    ours, best = (
        model(fit_intercept=False).fit(X, y).score(X, y)
        for model in (lw.GradientDescentRegressor, lw.LinearRegression)
    )
    assert ours > best - 1e-8


def test_the_summed_gradient_needs_a_rate():
    with pytest.warns(UserWarning, match="takes effect only with a number"):
        lw.GradientDescentRegressor(gradient="sum").fit([[1], [2]], [3, 5])
