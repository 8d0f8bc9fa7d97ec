import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import leastwise as lw


def data(n=30, p=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, p)), rng.normal(size=n)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("shape", [(30, 3), (200_000, 9), (30, 100), (3000, 1001)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_bad_value_is_located(container, shape, value, word):
    X, y = data(*shape)
    X[np.abs(X) < (2.5 if shape[1] > 1000 else 0)] = 0
    model = lw.Ridge().fit(container(X), y)
    row, w = len(y) - 2, np.ones(len(y))
    w[row], bad_y = 0, y.copy()
    bad_y[row] = value
    with pytest.raises(ValueError, match=f"y contains {word} in row {row}"):
        lw.Ridge().fit(container(X), bad_y)
    X[row, 2] = value
    for call in (lambda X: model.fit(X, y), lambda X: model.fit(X, y, w), model.predict):
        with pytest.raises(ValueError, match=f"X contains {word} in column 2, row {row}"):
            call(container(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}), "column 'b', row 1"),
        (pl.DataFrame({"a": [1, 2], "b": [True, None]}), "column 'b', row 1"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "Column 'b' of X must hold numbers"),
        (pd.DataFrame({"b": pd.to_datetime(["2020", "2021"])}), "Column 'b' of X holds datetime"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), "more than one column named"),
        (np.ma.masked_equal([[1, 2], [3, -9]], -9), "NaN in column 1, row 1"),
        (pd.DataFrame({"a": [1, 2], "b": [1e200, -1e200]}), "column 'b' are too large"),
        (pd.DataFrame({"a": [1, 2], "b": [1e-200, -1e-200]}), "column 'b' are too small"),
        (np.empty((0, 2)), "0 sample"),
        (np.ones((3, 2)), "X has 3, y has 2"),
        (np.ones(2), "Reshape your data"),
    ],
)
def test_bad_features_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        lw.LinearRegression().fit(X, [1, 2])


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -2], r"negative \(-2\) in row 1"), ([0, 0], "zero"), ([np.nan, 1], "NaN in row 0")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        lw.LinearRegression().fit([[1], [2]], [1, 2], weights)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "1", [1, 2]])
def test_bad_alpha(alpha):
    with pytest.raises(ValueError, match="alpha"):
        lw.Ridge(alpha).fit(*data())


def test_a_failed_call_leaves_the_model_as_it_was():
    X, y = data()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = lw.LinearRegression().partial_fit(frame, y)
    before = pickle.dumps(model)
    for call, message in [
        (lambda: model.partial_fit(frame.assign(b=np.nan), y), "NaN"),
        (lambda: model.partial_fit(frame * 1e160, y), "too large"),
        (lambda: model.partial_fit(frame[["b", "a", "c"]], y), "same order"),
        (lambda: model.partial_fit(frame, np.c_[y, y]), "targets"),
        (lambda: model.fit(X[:, :2] * np.nan, y), "NaN"),
        (lambda: model.merge(lw.LinearRegression().fit(X, y)), "different feature names"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(model) == before


def test_a_later_chunk_with_no_weight_is_dropped():
    X, y = data()
    model = lw.LinearRegression().fit(X, y)
    coef = model.coef_
    assert (model.partial_fit(X, -y, np.zeros(30)).coef_ == coef).all()


def test_a_prediction_that_overflows():
    model = lw.LinearRegression().fit([[0], [1]], [0, 1e100])
    with pytest.raises(ValueError, match=r"row 1 .* overflows"):
        model.predict([[1], [1e300]])
