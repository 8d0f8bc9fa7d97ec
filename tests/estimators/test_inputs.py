"""Every way of holding the same numbers gives the same model, without copying or changing them."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import leastwise as lw


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    out = np.frombuffer(bytearray(X.nbytes + 1), offset=1).reshape(X.shape)
    out[:] = X
    return out


def mixed_frame(X):
    kinds = ["float64", "int64", "float32", "Int32", "uint8", "Float64", "object"]
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.astype({name: kinds[j % len(kinds)] for j, name in enumerate(frame)})


def with_duplicate_entries(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), half.indptr * 2), X.shape)


CONTAINERS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "first columns": lambda X: np.c_[X, X][:, : X.shape[1]],
    "read-only": read_only,
    "unaligned": unaligned,
    **{t: lambda X, t=t: X.astype(t) for t in ["f4", "f2", "g", ">f8", "i8", "i1", "u2", "O"]},
    "Fortran f4": lambda X: np.asfortranarray(X, dtype="f4"),
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "mixed pandas": mixed_frame,
    "Polars": lambda X: pl.DataFrame(X, orient="row").cast({"column_0": pl.Decimal(9, 2)}),
    "Polars chunks": lambda X: pl.concat(
        list(pl.DataFrame(X, orient="row").iter_slices(len(X) // 2 + 3))
    ),
    "CSC i1": lambda X: sparse.csc_matrix(X.astype("i1")),
    "COO": sparse.coo_array,
    "duplicate entries": with_duplicate_entries,
}


@pytest.mark.parametrize(("n", "p"), [(37, 1), (301, 8), (9001, 23), (1500, 70)])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model(container, n, p):
    rng = np.random.default_rng(p)
    X = rng.integers(0, 120, (n, p)) * (rng.random((n, p)) < 4 / p) * 1.0
    y, w = X @ rng.normal(size=p) + 50 * rng.normal(size=n), rng.random(n)
    design = np.c_[np.ones(n), X]
    expected = np.linalg.lstsq(design * np.sqrt(w)[:, None], y * np.sqrt(w))[0]
    given = CONTAINERS[container](X)
    model = lw.LinearRegression().fit(given, read_only(y), read_only(w))
    assert_allclose(np.r_[model.intercept_, model.coef_], expected, rtol=1e-9)
    assert_allclose(model.predict(given), design @ expected, atol=1e-9)
    assert_array_equal(given.toarray() if sparse.issparse(given) else np.array(given, float), X)


@pytest.mark.parametrize("targets", [2, 9])
def test_several_targets_on_many_rows(targets):
    rng = np.random.default_rng(0)
    X, Y = rng.random((40_001, 11)) < 0.3, rng.normal(size=(40_001, targets))
    design = np.c_[np.ones(len(X)), X]
    expected = design @ np.linalg.lstsq(design, Y)[0]
    assert_allclose(lw.LinearRegression().fit(X, Y).predict(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    "container", ["read-only", "Fortran", "f4", "u2", "pandas", "Polars chunks"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_fit_needs_little_memory(container, weighted):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 99, (600_000, 24)).astype(float)
    y, w = X.sum(axis=1), rng.random(len(X)) if weighted else None
    X = CONTAINERS[container](X)
    lw.LinearRegression().fit(X, y, w)
    tracemalloc.start()
    lw.LinearRegression(n_jobs=2).fit(X, y, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * np.asarray(X).nbytes


def test_redundant_columns_are_named():
    frame = pd.DataFrame({"age": [20, 31, 47, 52], "pay": [1, 5, 2, 9]})
    model = lw.Ridge().fit(frame.assign(born=2020 - frame.age), [1, 2, 3, 5])
    assert (model.rank_, model.redundant_features_) == (2, ["age", "born"])


def test_assigned_coefficients_are_used_until_the_model_learns_again():
    model = lw.LinearRegression().partial_fit([[0], [1]], [0, 1])
    model.coef_ = np.array([5.0])
    assert model.predict([[2]]) == 10
    assert model.partial_fit([[2]], [2]).predict([[2]]) == 2


def test_assigned_coefficients_need_no_fit():
    model = lw.LinearRegression()
    model.coef_, model.intercept_ = np.array([2.0, 3.0]), 1.0
    assert model.predict([[1, 1]]) == 6


LEARNERS = {
    "LinearRegression": {},
    "Ridge": {"alpha": 0.5},
    "ElasticNet": {"alpha": 0.125, "l1_ratio": 0.5, "tol": 2.0**-14},
    "RidgeCV": {"alphas": np.array([0.5, 2.0])},
    "LassoCV": {"eps": 0.125, "cv": 2},
    "ElasticNetCV": {"alphas": np.array([0.5, 0.125]), "l1_ratio": np.array([0.5, 1.0]), "cv": 2},
    "GradientDescentRegressor": {"alpha": 0.5, "learning_rate": 2.0**-6, "tol": 2.0**-14},
    "SGDRegressor": {"alpha": 0.5, "epsilon": 0.5, "loss": "huber", "random_state": 0},
    "MeanRegressor": {},
    "FixedRegressor": {"coef": 0.5, "intercept": 2.0},
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("p", [3, 90])
@pytest.mark.parametrize("name", LEARNERS)
def test_long_doubles_in_every_argument(name, p, form):
    rng = np.random.default_rng(0)
    given = rng.normal(size=(20, p)), rng.normal(size=20), rng.random(20)

    def results(dtype):
        X, y, w = (values.astype(dtype) for values in given)
        options = LEARNERS[name].items()
        model = getattr(lw, name)(
            **{k: dtype(v) if np.asarray(v).dtype == float else v for k, v in options}
        ).fit(form(X), y, sample_weight=w)
        scaled = lw.StandardScaler(with_mean=False).fit_transform(form(X), sample_weight=w)
        return np.r_[model.predict(form(X)), lw.evaluate(model, form(X), y, w).r2, scaled[0, 0]]

    np.testing.assert_allclose(results(np.longdouble), results(np.float64), rtol=1e-9)
