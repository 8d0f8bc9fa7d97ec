"""The kernels that visit rows one at a time also run as Python, and give the same answers."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import leastwise as lw
from leastwise.fitting import row_stream

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 11)) * (rng.random((40, 11)) < 0.2)
X[:, 0] = 5 + rng.random(40)
y, w = X @ rng.normal(size=11) + rng.normal(size=40), rng.random(40) * (rng.random(40) < 0.9)
SGD = [
    {},
    {"loss": "huber", "average": 30},
    {"loss": "epsilon_insensitive", "fit_intercept": False},
    {"loss": "squared_epsilon_insensitive", "penalty": "elasticnet", "alpha": 0.02},
    {"eta0": 0.01, "power_t": 0.4, "penalty": "elasticnet", "alpha": 0.1, "average": 30},
    {"learning_rate": "optimal", "loss": "huber", "alpha": 0.1},
    {"learning_rate": "pa1", "loss": "epsilon_insensitive"},
]


def assert_both_forms_agree(answer, request, rtol=1e-7):
    compiled = answer()
    request.getfixturevalue("uncompiled")
    np.testing.assert_allclose(answer(), compiled, rtol=rtol, atol=rtol)


@pytest.mark.parametrize(("rows", "weights"), [(X, None), (X, w), (sparse.csr_array(X), w)])
@pytest.mark.parametrize("settings", SGD, ids=str)
def test_sgd(settings, rows, weights, request):
    def answer():
        model = lw.SGDRegressor(random_state=0, max_iter=3, **settings)
        fitted, streamed = clone(model).fit(rows, y, sample_weight=weights), clone(model)
        for run in np.s_[:20, 20:21, 21:]:
            streamed.partial_fit(rows[run], y[run], None if weights is None else weights[run])
        return np.hstack([[*m.coef_, *m.intercept_, *m.loss_curve_] for m in (fitted, streamed)])

    assert_both_forms_agree(answer, request)


@pytest.mark.parametrize("rate", ["auto", 0.01])
@pytest.mark.parametrize("copies", [1, 30])
def test_batch_descent(rate, copies, request):
    model = lw.GradientDescentRegressor(rate if rate == "auto" else rate / copies, 4, alpha=0.1)
    rows = sparse.csr_array(np.tile(X, copies))
    assert_both_forms_agree(lambda: [*model.fit(rows, y).coef_, *model.loss_curve_], request)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_input_is_named(method, uncompiled):
    with pytest.raises(ValueError, match="diverged"):
        getattr(lw.SGDRegressor(learning_rate="constant"), method)(X * 1e20, y)
    for settings in ({}, {"eta0": 0.01}):
        with pytest.raises(ValueError, match="infinity"):
            getattr(lw.SGDRegressor(**settings), method)(np.where(X > 5.9, np.inf, X), y)


@pytest.mark.parametrize(
    "model", [lw.LinearRegression(), lw.Ridge(half_life=9, fit_intercept=False)], ids=repr
)
def test_a_row_at_a_time(model, request):
    def answer():
        learner, rows = clone(model).fit(X[:30, :3], y[:30]), X[30:, None, :3]
        pairs = zip(rows, y[30:, None], strict=True)
        predictions = [learner.partial_fit(row, target).predict(row)[0] for row, target in pairs]
        assert learner._stream
        return [*predictions, *learner.coef_]

    assert_both_forms_agree(answer, request, 1e-14)


def test_ctrl_c_leaves_no_row_half_learned(uncompiled, monkeypatch):
    model = lw.LinearRegression(half_life=9).fit(X[:38, :3], y[:38])
    model.partial_fit(X[38:39, :3], y[38:39])
    with monkeypatch.context() as patch:
        patch.setattr(row_stream, "clear_faded", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[39:, :3], y[39:])
    expected = clone(model).fit(X[:, :3], y).coef_
    np.testing.assert_allclose(model.partial_fit(X[39:, :3], y[39:]).coef_, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [lw.HuberRegressor(), lw.QuantileRegressor(), lw.QuantileRegressor(alpha=0.01)],
    ids=repr,
)
def test_robust_losses(model, request):
    assert_both_forms_agree(lambda: model.fit(X[:, :4], y, w).coef_, request)
