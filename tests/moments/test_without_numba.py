"""The NumPy forms of the summary's kernels, against exact arithmetic."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from threadpoolctl import ThreadpoolController

from leastwise import LinearRegression, StandardScaler
from leastwise.kernels.array_products import fast_row_products, row_products
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.columns import Columns
from leastwise.matrices.stacked import Stacked
from leastwise.moments import portable
from leastwise.moments.factor import factor_features, rounding_noise
from leastwise.moments.factors.exact import ExactFactor
from leastwise.moments.factors.refined import RefinedFactor
from leastwise.moments.summarize import summarize
from tests.oracle import exact_terms, in_chunks, terms

pytestmark = pytest.mark.usefixtures("uncompiled")
exact = np.vectorize(Fraction, otypes=[object])


def value(parts):
    return exact(parts[0]) + exact(parts[1])


@pytest.mark.parametrize("decades", [None, 1, 30])
@pytest.mark.parametrize("n", [1, 7, 511, 512])
def test_products_of_rows_have_32_digits(n, decades):
    rng = np.random.default_rng(n)
    z = np.array([rng.normal(size=n) * 1e90, 1 - rng.random(n) * 1e-9, rng.lognormal(0, 9, n)])
    w = None if decades is None else 10 ** rng.uniform(-decades, decades, n)
    truth = exact(z) * (1 if w is None else exact(w)) @ exact(z).T
    norms = np.sqrt(truth.diagonal().astype(float))
    assert (abs(value(row_products(z, w)) - truth) < 5e-32 * np.outer(norms, norms)).all()


@pytest.mark.parametrize("n", [8192, 30_011])
def test_fast_products_of_long_rows_have_16_digits(n):
    z = np.random.default_rng(0).normal(3, 1, (3, n))
    truth = value(row_products(z))
    assert (abs(value(fast_row_products(z)) - truth) < 5e-17 * truth).all()


@pytest.mark.parametrize(
    ("unit", "y_unit", "weight"), [(5e152, 1, 1), (1, 1e152, 1), (1e-148, 1e148, 1), (1, 1, 1e301)]
)
def test_sums_and_coefficients_may_near_the_largest_float(unit, y_unit, weight):
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=(50, 1)) + [0, 1e-6] * rng.normal(size=(50, 2))), rng.normal(size=50)
    X, y, w = X * unit, y * y_unit, np.full(50, weight)
    assert_allclose(terms(in_chunks(LinearRegression(), X, y, 25, w)), exact_terms(X, y, w), 1e-13)
    assert_allclose(in_chunks(StandardScaler(), X, y, 25, w).scale_, X.std(axis=0))


def test_the_sums_wake_no_threads_of_blas(monkeypatch):
    blas, seen = ThreadpoolController().select(user_api="blas"), []

    def watched(*args):
        seen.append({runtime.num_threads for runtime in blas.lib_controllers})
        return row_products(*args)

    monkeypatch.setattr(portable, "row_products", watched)
    with blas.limit(limits=2):
        summarize(np.random.default_rng(0).normal(size=(3000, 4)), np.ones(3000))
    assert set.union(*seen) <= {1}


def test_rows_in_several_runs_are_not_joined():
    rng = np.random.default_rng(0)
    run, y = rng.normal(size=(10_000, 20)), rng.normal(size=300_000)
    tracemalloc.start()
    moments = summarize(Stacked([Columns([run])] * 30), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(moments.mean[:-1], run.mean(axis=0))
    assert peak < 15 * run.nbytes


def test_a_matrix_product_has_32_digits_whatever_the_units():
    rng = np.random.default_rng(0)
    units = 10.0 ** rng.integers(-90, 90, 40)
    a = DoubleDouble.of(rng.normal(size=(3, 40)) * units * (rng.random((3, 40)) < 0.5)) / 3
    b = DoubleDouble.of(rng.normal(size=(40, 4)) / units[:, None]) / 7
    error = value((a @ b).parts) - value(a.parts) @ value(b.parts)
    assert (abs(error) < 3e-31 * (abs(a.hi) @ abs(b.hi))).all()


@pytest.mark.parametrize("apart", [1, 0.03])
def test_the_refined_factor_is_as_good_as_the_exact(apart):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(99, 1)) + apart * rng.normal(size=(99, 6))) * 1e9 ** np.arange(-3, 3)
    moments = summarize(X, rng.normal(size=99))
    ours = factor_features(moments)
    best = ExactFactor(moments.exact_scatter, rounding_noise(moments, True))
    assert isinstance(ours, RefinedFactor)
    rhs, back = moments.exact_scatter[6:, :6], np.argsort(best.basis)
    expected = best.solve(rhs[:, best.basis])[:, back]
    assert (abs((ours.solve(rhs) - expected).hi) < 1e-26 * abs(expected.hi)).all()
    variances = [np.square(each.inverse_root()).sum(axis=1) for each in (ours, best)]
    assert_allclose(variances[0], variances[1][back], rtol=4e-15)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_the_scaler_skips_gaps_and_knows_a_constant(form):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(700, 4)) * [1, 1, 0, 1] + [0, 1e9, 0.1, 0], rng.random(700)
    X[::3, 0], X[:5, 1], X[1::2, 3] = np.nan, np.nan, 0
    scaler = StandardScaler(with_mean=False).fit(form(X), sample_weight=w)
    present = np.ma.masked_invalid(X)
    mean = np.ma.average(present, 0, w)
    scale = np.sqrt(np.ma.average((present - mean) ** 2, 0, w))
    assert_allclose(scaler.mean_, mean)
    assert_allclose(scaler.scale_, np.where(scale > 1e-9, scale, 1))
    scaled = scaler.transform(form(X))
    assert_allclose(scaled.toarray() if sparse.issparse(scaled) else scaled, X / scaler.scale_)
