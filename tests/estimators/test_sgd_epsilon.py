"""An epsilon that the user did not set follows the residuals, whatever the units of y."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("error")
ROBUST = ["huber", "epsilon_insensitive"]
LOSSES = [*ROBUST, "squared_epsilon_insensitive"]
rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 8)) * (rng.random((6000, 8)) < 0.3)
COEF, noise, lottery = rng.normal(size=8), rng.normal(size=6000), rng.random(6000)
y = X @ COEF + 0.1 * noise


def learn(loss, X, y, chunk=None, weights=None, **settings):
    model = lw.SGDRegressor(loss, random_state=0, **settings)
    if chunk is None:
        return model.fit(X, y, sample_weight=weights)
    for i in range(0, len(y), chunk):
        rows = slice(i, i + chunk)
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("chunk", [None, 500])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_units_and_origin_of_y_make_no_difference(loss, chunk, convert):
    target = y + 30 * (lottery < 0.1) * (loss in ROBUST)
    expected = learn(loss, convert(X), target, chunk)
    assert_allclose(expected.coef_, COEF, atol=0.03)
    for unit, origin in [(1e-12, 0), (1e-4, 5.0), (1e15, -1e17)]:
        model = learn(loss, convert(X), target * unit + origin, chunk)
        assert_allclose((model.predict(X) - origin) / unit, expected.predict(X), atol=0.005)


def test_huber_agrees_with_the_usual_m_estimate():
    target = (X @ COEF + 0.1 * noise / np.sqrt(lottery)) * 1e-6
    usual = sm.RLM(target, sm.add_constant(X, prepend=False)).fit().params
    model = learn("huber", X, target)
    assert_allclose(np.append(model.coef_, model.intercept_), usual, atol=3e-10)


@pytest.mark.parametrize("chunk", [None, 1, 500])
@pytest.mark.parametrize("loss", ROBUST)
def test_many_vast_outliers_on_one_side(loss, chunk):
    model = learn(loss, X, 1e-8 * y + (lottery > 0.75), chunk)
    assert_allclose(model.coef_ * 1e8, COEF, atol=0.05)


@pytest.mark.parametrize("rows", [[0], [1], [0, 1], [0, 2, 3], [1, 2, 4]], ids=str)
def test_a_stream_of_single_rows_that_opens_with_outliers(rows):
    target = y[:1500] + 1e9 * np.isin(np.arange(1500), rows)
    assert_allclose(learn("huber", X[:1500], target, chunk=1).coef_, COEF, atol=0.05)


@pytest.mark.parametrize("loss", ROBUST)
def test_an_exact_line_is_found_among_outliers(loss):
    assert_allclose(learn(loss, X, X @ COEF + 5 * (lottery < 0.1)).coef_, COEF, atol=1e-6)


@pytest.mark.parametrize("chunk", [None, 500])
def test_rows_of_no_weight_do_not_set_the_scale(chunk):
    target = y + 30 * (lottery < 0.1) + 1e6 * noise * (lottery > 0.4)
    model = learn("huber", X, target, chunk, weights=1e-9 * (lottery <= 0.4))
    assert_allclose(model.coef_, COEF, atol=0.1)


@pytest.mark.parametrize("chunk", [None, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_constant_y_has_no_scale(loss, chunk):
    assert_allclose(learn(loss, X[:50], np.full(50, 7e-9), chunk).predict(X), 7e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_more_columns_than_rows(loss):
    wide = np.random.default_rng(1).normal(size=(40, 150))
    assert learn(loss, wide, 1e-6 * y[:40]).score(wide, 1e-6 * y[:40]) > 0.99


@pytest.mark.parametrize("loss", ROBUST)
def test_a_stream_goes_on_with_the_scale_of_a_fit(loss):
    model = learn(loss, X, 1e-6 * y)
    for row in range(20):
        model.partial_fit(X[row : row + 1], [1e6])
    assert_allclose(model.coef_ * 1e6, COEF, atol=0.03)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_schedule_keeps_scikit_learns_epsilon(loss):
    unset, given = (learn(loss, X, y, 500, eta0=0.01, epsilon=e) for e in (None, 0.1))
    assert_array_equal(unset.coef_, given.coef_)


def test_an_epsilon_that_is_given_is_in_the_units_of_y():
    assert not learn("epsilon_insensitive", X, 1e-6 * y, epsilon=0.1).coef_.any()
