"""The device code, on array-api-strict's pretend device, and on any GPU that is present."""

import functools
import importlib

import array_api_compat
import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold

import leastwise as lw
from leastwise.sources.arrays import on_device
from tests.oracle import NIST_CEILINGS, digits, nist_problem, terms


def installed(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


SENDERS = {
    "strict": functools.partial(array_api_strict.asarray, device=array_api_strict.Device("device1"))
}
if torch := installed("torch"):
    SENDERS["torch"] = functools.partial(
        torch.asarray, device="cuda" if torch.cuda.is_available() else "cpu", copy=True
    )
if cupy := installed("cupy"):
    SENDERS["cupy"] = cupy.asarray


@pytest.fixture(params=SENDERS)
def send(request, monkeypatch):
    monkeypatch.setattr(on_device, "BLOCK_VALUES", 1 << 19)
    return lambda array: SENDERS[request.param](np.ascontiguousarray(array))


def fetch(array):
    return on_device.fetch(array)


def problem(n, dtype=np.float64, noise=1.0):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, 12)) * 20 + 2000).astype(dtype)
    return X, X @ rng.normal(size=12) + noise * rng.normal(size=n), rng.integers(0, 4, n) * 0.5


@pytest.mark.parametrize("noise", [1.0, 1e-6])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("n", [101, 100_001])
def test_the_same_model_while_the_rows_stay_on_the_device(send, monkeypatch, n, dtype, noise):
    X, y, w = problem(n, dtype, noise)
    expected, fetched, original = lw.LinearRegression().fit(X, y, w), [], on_device.fetch

    def counted(array):
        fetched.append(original(array))
        return fetched[-1]

    monkeypatch.setattr(on_device, "fetch", counted)
    given = send(X)
    model = lw.LinearRegression().fit(given, send(y), send(w))
    assert all(array.size <= 2 * 14 * 14 for array in fetched)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-11)
    assert_allclose(model.summary().stderr, expected.summary().stderr, rtol=1e-6)
    predictions = model.predict(given)
    assert type(predictions) is type(given)
    assert array_api_compat.device(predictions) == array_api_compat.device(given)
    assert_allclose(fetch(predictions), expected.predict(X), rtol=1e-11)
    assert model.score(given, y, w) == pytest.approx(expected.score(X, y, w))
    assert (fetch(given) == X).all()


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist(reference_data, send, name, repeats):
    X, y, certified = nist_problem(reference_data, name)
    rows = np.random.default_rng(0).permutation(len(y) * repeats) % len(y)
    model = lw.LinearRegression(fit_intercept=certified["intercept"]).fit(send(X[rows]), y[rows])
    wanted = min(NIST_CEILINGS[name] - 0.5, 15 if repeats == 1 else 10)
    assert digits(terms(model), certified["coef"]) >= wanted


def test_float32_rounding_does_not_hide_a_redundant_column(send):
    X, y, _ = problem(60_000, np.float32)
    X[:, 1] = X[:, 0] * 1.8 + 32
    assert lw.LinearRegression().fit(send(X), send(y)).redundant_features_ == ["x0", "x1"]


@pytest.mark.parametrize("name", ["Ridge", "LassoCV", "GradientDescentRegressor", "MeanRegressor"])
def test_other_estimators(send, name):
    X, y, _ = problem(200)
    model = getattr(lw, name)()
    if name == "LassoCV":
        model.set_params(cv=KFold(3, shuffle=True, random_state=0))
    predictions = clone(model).fit(send(X), send(y)).predict(send(X))
    assert_allclose(fetch(predictions), model.fit(X, y).predict(X), rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_scaler(send, dtype):
    X, _, w = problem(100_001, dtype)
    X[::7, 0], X[:, 1], X[:, 2] = np.nan, 0.37, 1e12 + np.arange(len(X)) % 5
    ours, expected = lw.StandardScaler().fit(send(X), None, w), lw.StandardScaler().fit(X, None, w)
    assert_allclose([ours.mean_, ours.scale_], [expected.mean_, expected.scale_], rtol=1e-11)
    scaled = ours.transform(send(X))
    assert scaled.dtype == send(X).dtype
    assert_allclose(fetch(scaled), expected.transform(X), atol=1e-6)


def test_bad_values_are_located(send):
    X, y, w = problem(100)
    model = lw.Ridge().fit(send(X), send(y))
    with pytest.raises(ValueError, match="negative"):
        model.fit(send(X), send(y), send(w - 1))
    X[70, 3], w[70] = np.nan, 0
    for call in (lambda: model.fit(send(X), send(y), send(w)), lambda: model.predict(send(X))):
        with pytest.raises(ValueError, match="NaN in column 3, row 70"):
            call()


def test_a_method_that_needs_rows_says_so():
    X, y, _ = problem(100)
    with pytest.raises(TypeError, match="move it to the host"):
        lw.SGDRegressor().fit(SENDERS["strict"](X), y)


@pytest.mark.parametrize("n", [300, 300_000])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_times_microseconds_apart(send, n, dtype):
    rng = np.random.default_rng(0)
    start, duration = 17 * 10**14 + rng.integers(0, 10**11, n), rng.integers(1, 6, n)
    X = np.c_[start, start + duration].astype(dtype)
    assert_allclose(lw.LinearRegression().fit(send(X), send(duration * 1.0)).coef_, [-1, 1])


def test_one_weight_for_every_row(send):
    X, y, _ = problem(100)
    model = lw.Ridge().fit(send(X), send(y), send([2.0])[0, ...])
    assert_allclose(model.coef_, lw.Ridge().fit(X, y, 2.0).coef_)
    score = model.score(send(X), send(y), send([2.0])[0, ...])
    assert score == pytest.approx(model.score(X, y))


def test_arrays_with_no_mt_attribute(monkeypatch):
    """CuPy 13 has none."""
    X, y, _ = problem(60_000)
    given = SENDERS["strict"](X)
    monkeypatch.delattr(type(given), "mT")
    assert_allclose(lw.Ridge().fit(given, y).coef_, lw.Ridge().fit(X, y).coef_)


@pytest.mark.parametrize("model", [lw.Ridge(), lw.MeanRegressor(), lw.LassoCV(cv=2)])
def test_weighted_cross_validation(send, model, monkeypatch):
    # CuPy and PyTorch have these two, which refitting on each fold needs.
    strict = type(SENDERS["strict"](0))
    get = strict.__getitem__

    def get_by_numpy(array, key):
        rows = key[0] if isinstance(key, tuple) and key else key
        if not isinstance(rows, np.ndarray):
            return get(array, key)
        return array_api_strict.take(array, SENDERS["strict"](rows), axis=0)

    monkeypatch.setattr(strict, "__getitem__", get_by_numpy)
    monkeypatch.setattr(strict, "any", lambda a: array_api_strict.any(a != 0), raising=False)
    X, y, w = problem(100)
    expected = lw.cross_validate(model, X, y, sample_weight=w)["test_score"]
    for weights in (w, send(w)):
        results = lw.cross_validate(model, send(X), send(y), sample_weight=weights)
        assert_allclose(results["test_score"], expected, rtol=1e-8)


@pytest.mark.skipif(not torch, reason="PyTorch is not installed")
@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_a_tensor_beside_a_parameter(dtype):
    X, y, _ = problem(100)
    features = SENDERS["torch"](X - 2000).to(getattr(torch, dtype))
    target = torch.nn.Parameter(SENDERS["torch"](y))
    model = lw.Ridge().fit(features, target)
    assert_allclose(model.coef_, lw.Ridge().fit(fetch(features), y).coef_)
    assert model.score(features, target) == pytest.approx(model.score(fetch(features), y))


def test_vast_whole_numbers_that_seldom_differ_are_no_constant(send, monkeypatch):
    monkeypatch.setattr(on_device, "SMALL_BATCH", 0)
    late = np.arange(1000) % 10 == 0
    model = lw.LinearRegression().fit(send(17e14 + late[:, None]), send(2.0 * late))
    assert_allclose(model.coef_, [2])
