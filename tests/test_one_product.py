"""A model of a table and an estimator of its numbers are the same fit."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from tests.houses import design, houses

FRAME = houses(300).with_columns(w=pl.int_range(pl.len()) % 4 + 0.5)
X, Y, W = pl.DataFrame(design(FRAME)).cast(float), FRAME["price"].to_numpy(), FRAME["w"].to_numpy()


@pytest.fixture(params=[None, W], ids=["plain", "weighted"])
def weights(request):
    return request.param


@pytest.fixture
def fit(tmp_path, weights):
    FRAME.write_csv(tmp_path / "houses.csv")
    role = "drop" if weights is None else "weight"
    return lambda **options: lw.fit_file(tmp_path / "houses.csv", "price", **{role: "w"}, **options)


def test_the_table_of_coefficients(fit, weights):
    ours, theirs = fit().summary(0.9), lw.LinearRegression().fit(X, Y, weights).summary(level=0.9)
    assert ours.terms == theirs.terms
    for name in ("coef", "stderr", "p_value", "vif", "r2", "f_statistic", "aic", "residual_sd"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, err_msg=name)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-9)


def test_predictions_intervals_and_scores(fit, weights):
    model, estimator = fit(), lw.LinearRegression().fit(X, Y, weights)
    assert_allclose(model.predict(FRAME), estimator.predict(X), rtol=1e-11)
    bounds = estimator.predict_interval(X, 0.8, sample_weight=weights)
    assert_allclose(model.predict_interval(FRAME, 0.8, method="classical"), bounds, rtol=1e-9)
    scores, evaluation = model.to_dict()["train"], lw.evaluate(estimator, X, Y, weights)
    for name in ("mae", "mse", "rmse", "r2", "baseline_rmse"):
        assert scores[name] == pytest.approx(getattr(evaluation, name), rel=1e-10)


@pytest.mark.parametrize(
    ("options", "estimator"),
    [({"ridge": 40}, lw.Ridge(40)), ({"lasso": 900}, lw.Lasso(900, tol=1e-12))],
)
def test_penalties(fit, weights, options, estimator):
    scaler = lw.StandardScaler().fit(X, sample_weight=weights)
    estimator.fit(scaler.transform(X), Y, weights)
    found = list(fit(**options).coefficients.values())
    assert_allclose(found, estimator.coef_ / scaler.scale_, rtol=1e-7)


def test_the_checks_of_the_errors(fit, weights):
    estimator = lw.LinearRegression().fit(X, Y, weights)
    ours, theirs = lw.diagnose(fit()), lw.diagnose(estimator, X, Y, sample_weight=weights)
    for check in ("influence", "serial_correlation", "collinearity"):
        assert ours[check].status == theirs[check].status
        assert np.isclose(ours[check].value, theirs[check].value, rtol=1e-7)
