import json
import statistics

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import preprocessing

import leastwise as lw

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
}


def table(n, p, gaps=0.0):
    rng = np.random.default_rng(n + p)
    X = rng.normal(rng.normal(0, 10, p), rng.lognormal(size=p), (n, p))
    X[2:][rng.random((n - 2, p)) < gaps] = np.nan
    return X, rng.random(n)


def assert_same_statistics(ours, theirs):
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 1), (131, 11), (40, 600), (300_000, 2), (9000, 67)])
@pytest.mark.parametrize("untidy", [False, True])
def test_it_agrees_with_scikit_learn(layout, shape, untidy):
    X, w = table(*shape, gaps=0.1 * untidy)
    given, w = LAYOUTS[layout](X), w if untidy else None
    ours = lw.StandardScaler().fit(given, sample_weight=w)
    theirs = preprocessing.StandardScaler().fit(X, sample_weight=w)
    assert_same_statistics(ours, theirs)
    Z = ours.transform(given)
    np.testing.assert_allclose(Z, theirs.transform(X), atol=1e-10)
    np.testing.assert_allclose(ours.inverse_transform(Z), X, atol=1e-10)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("n", [50, 100_000])
def test_sparse_input_stays_sparse(kind, n):
    X, w = table(n, 6, gaps=0.1)
    X[2::2, 1:], X[:, 0] = 0, X[:, 0] + 1e4
    ours, dense = (lw.StandardScaler(with_mean=False).fit(A, None, w) for A in (kind(X), X))
    assert_same_statistics(ours, dense)
    Z = ours.transform(kind(X))
    assert type(Z) is kind
    np.testing.assert_allclose(Z.toarray(), dense.transform(X))
    np.testing.assert_allclose(ours.inverse_transform(Z).toarray(), X)
    with pytest.raises(ValueError, match="with_mean=False"):
        lw.StandardScaler().fit(kind(X))


@pytest.mark.parametrize("name", ["scaler_constant", "scaler_tiny_values"])
def test_hard_cases(reference_data, name):
    case = json.loads((reference_data / f"hard-cases/{name}.json").read_text())
    scaler, right = lw.StandardScaler().fit(case["X"]), case["right"]
    np.testing.assert_allclose(scaler.scale_, right["scale"], rtol=1e-14)
    Z = scaler.transform(case["X"])[: len(right["z"]), 0]
    np.testing.assert_allclose(Z, right["z"], rtol=1e-12)


@given(
    st.sampled_from([0.0, 0.37, -1.7e12, 1e14]),
    st.sampled_from([1e-100, 1.0, 1e100]),
    st.lists(st.integers(1, 299), unique=True, max_size=6),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_any_offset_unit_and_cut_gives_the_exact_spread(offset, unit, cuts, convert):
    varying = (offset + np.random.default_rng(0).integers(0, 9, 300)) * unit
    X = np.c_[varying, np.full(300, (offset + 0.1) * unit)]
    scaler = lw.StandardScaler(with_mean=False)
    for rows in np.split(X, sorted(cuts)):
        scaler.partial_fit(convert(rows))
    np.testing.assert_allclose(scaler.scale_, [statistics.pstdev(varying), 1], rtol=1e-12)
    assert not scaler.set_params(with_mean=True).transform(X)[:, 1].any()


def test_rounding_noise_is_not_a_spread():
    assert lw.StandardScaler().fit([[0.3], [0.1 + 0.2]]).scale_ == 1


def test_rows_without_weight_count_for_nothing_however_wild():
    X, w = table(50, 3)
    X[:, 0], X[:5], w[:5] = 0.37, 1e40, 0
    ours = lw.StandardScaler().fit(X, sample_weight=w)
    assert_same_statistics(ours, lw.StandardScaler().fit(X[5:], sample_weight=w[5:]))


def test_a_column_of_nan_waits_for_values():
    scaler = lw.StandardScaler().fit([[np.nan, 1], [np.nan, 3]])
    np.testing.assert_array_equal(scaler.transform([[5, 3]]), [[np.nan, 1]])
    scaler.partial_fit([[2, 1], [6, 3]])
    np.testing.assert_array_equal([scaler.scale_, scaler.n_samples_seen_], [[2, 1], [2, 4]])


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.inf, "infinity in column 'b', row 1"),
        (1e200, "'b' are too large"),
        (1e-200, "too small"),
    ],
)
def test_unusable_values_are_named_and_nothing_is_lost(value, words):
    scaler = lw.StandardScaler().fit(pd.DataFrame({"a": [1, 3], "b": [0.0, 0.0]}))
    with pytest.raises(ValueError, match=words):
        scaler.partial_fit(pd.DataFrame({"a": [5, 6], "b": [0, value]}))
    assert (scaler.n_samples_seen_, scaler.mean_[0]) == (2, 2)


@pytest.mark.parametrize("order", "CF")
def test_only_copy_false_overwrites_and_not_when_it_fails(order):
    X = np.array(table(20, 3)[0], order=order)
    original, scaler = X.copy(), lw.StandardScaler().fit(X)
    expected = scaler.transform(X)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        scaler.transform(X, copy=False)
    X[-1, -1] = original[-1, -1]
    np.testing.assert_array_equal(X, original)
    assert np.shares_memory(scaler.transform(X, copy=False), X)
    np.testing.assert_array_equal(X, expected)


def test_options_leave_out_what_they_do_not_need():
    X = np.array([[1, 10], [3, 30]], np.int16)
    centring = lw.StandardScaler(with_std=False)
    np.testing.assert_array_equal(centring.fit_transform(X), [[-1, -10], [1, 10]])
    assert centring.scale_ is centring.var_ is None
    assert lw.StandardScaler(with_mean=False, with_std=False).fit(X).mean_ is None


@pytest.mark.parametrize("weighted", [False, True])
def test_csc_is_read_as_it_is(weighted, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < 0.3)
    X[:, 0], X[:, 1], X[7, 2] = 1e12 + rng.normal(size=200), 0.1, np.nan
    w = rng.random(200) * (rng.random(200) < 0.8) if weighted else None
    dense = lw.StandardScaler(with_mean=False).fit(X, sample_weight=w)
    monkeypatch.setattr(sparse.csc_array, "tocsr", None)
    scaler = lw.StandardScaler(with_mean=False).fit(sparse.csc_array(X), sample_weight=w)
    for name in ("mean_", "scale_", "n_samples_seen_"):
        np.testing.assert_allclose(getattr(scaler, name), getattr(dense, name), rtol=1e-12)
    scaled = scaler.transform(sparse.csc_array(X))
    assert scaled.format == "csc"
    np.testing.assert_allclose(scaled.toarray(), dense.transform(X), rtol=1e-12)


def test_an_option_turned_on_after_fit_is_refused():
    scaler = lw.StandardScaler(with_std=False).fit([[1.0], [3.0]]).set_params(with_std=True)
    with pytest.raises(ValueError, match="Call fit again"):
        scaler.transform([[1.0]])


@pytest.mark.parametrize("p", [1, 3])
def test_many_rows_of_few_columns(p):
    X = np.random.default_rng(p).normal(1e9, 1, (400_013, p))
    X[::7, 0], X[-1] = np.nan, 1e9 + 500
    scaler = lw.StandardScaler().fit(X)
    np.testing.assert_allclose(scaler.mean_ - 1e9, np.nanmean(X - 1e9, axis=0), atol=1e-7)
    np.testing.assert_allclose(scaler.var_, np.nanvar(X - 1e9, axis=0), rtol=1e-12)
    np.testing.assert_array_equal(scaler.n_samples_seen_, np.isfinite(X).sum(axis=0))
