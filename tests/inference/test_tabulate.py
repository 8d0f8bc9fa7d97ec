import pickle
from fractions import Fraction
from math import comb

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.inference.coefficient_errors import CoefficientErrors
from leastwise.inference.tabulate import ReportedTerms, describe, tabulate
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.summarize import summarize
from tests.oracle import digits, nist_problem


def powers_about(x, centre, degree):
    """Powers of x − centre, and the powers of x that they stand for."""
    sizes = range(degree + 1)
    exact = np.array(
        [[comb(j, i) * Fraction(-centre) ** max(j - i, 0) for j in sizes] for i in sizes]
    )
    hi = exact.astype(float)
    lo = (exact - np.vectorize(Fraction)(hi)).astype(float)
    squares = len(x) * np.vander(x, degree + 1, increasing=True)[:, 1:].var(axis=0)
    reported = ReportedTerms(DoubleDouble(np.array([hi, lo])), squares)
    return np.vander(x - centre, degree + 1, increasing=True)[:, 1:], reported


def test_filip_fitted_about_a_centre(reference_data):
    X, y, certified = nist_problem(reference_data, "Filip")
    centred, reported = powers_about(X[:, 0], -6.1, 10)
    fit = Uncertainty(summarize(centred, y))
    summary = tabulate(CoefficientErrors(fit), list("abcdefghij"), 0.95, reported=reported)
    assert digits(summary.coef, certified["coef"]) >= 12
    assert digits(summary.stderr, certified["stderr"]) >= 12


def test_reported_terms_are_those_of_a_direct_fit():
    rng = np.random.default_rng(0)
    x, y = rng.normal(5, 1, 50), rng.normal(size=50)
    centred, reported = powers_about(x, 5.0, 2)
    moments, names = summarize(centred, y), ["x", "x^2"]
    fit = Uncertainty(moments)
    ours = tabulate(CoefficientErrors(fit), names, 0.95, reported=reported)
    direct = tabulate(CoefficientErrors(Uncertainty(summarize(np.c_[x, x * x], y))), names, 0.95)
    for name in ("coef", "stderr", "vif", "r2", "f_statistic"):
        assert_allclose(getattr(ours, name), getattr(direct, name), rtol=1e-11)
    fitted = tabulate(CoefficientErrors(fit), names, 0.95).coef
    described = describe(moments, names, fitted[None, 1:], fitted[:1], "", reported=reported)
    assert_allclose(described.coef, direct.coef, rtol=1e-11)


def one_way_layout():
    rng = np.random.default_rng(0)
    return np.c_[np.eye(3)[np.arange(30) % 3], rng.normal(size=30)], rng.normal(5, 1, 30)


def test_a_reported_term_is_identified_if_it_is_estimable():
    X, y = one_way_layout()
    contrasts = [[1, 1, 0, 0, 0], [0, -1, 1, 0, 0], [0, 0, 0, 0, 1], [0, 1, 1, 0, 0]]
    reported = ReportedTerms(DoubleDouble.of(contrasts), np.ones(3))
    summary = tabulate(
        CoefficientErrors(Uncertainty(summarize(X, y))), list("abc"), 0.95, reported=reported
    )
    assert summary.identified.tolist() == [True, True, True, False]
    expected = sm.OLS(y, sm.add_constant(X[:, 1:])).fit()
    assert_allclose(summary.coef[:3], expected.params[[0, 1, 3]], rtol=1e-11)
    assert_allclose(summary.stderr[:3], expected.bse[[0, 1, 3]], rtol=1e-11)


def test_the_fit_can_be_measured_about_zero_as_in_r():
    X, y = one_way_layout()
    fit = Uncertainty(summarize(X, y), fit_intercept=False)
    summary, expected = (
        tabulate(CoefficientErrors(fit), list("abcd"), 0.95, about_zero=True),
        sm.OLS(y, X, hasconst=False).fit(),
    )
    assert summary.r2 == pytest.approx(expected.rsquared)
    assert summary.adjusted_r2 == pytest.approx(expected.rsquared_adj)
    assert summary.f_statistic == pytest.approx(expected.fvalue)
    assert "about zero" in repr(summary)


def test_null_directions_tell_which_rows_have_a_prediction():
    X, y = one_way_layout()
    X = np.c_[X, 1.8 * X[:, 3] + 32, np.zeros(30)]
    coef, intercept, tolerance = Uncertainty(summarize(X, y)).null_directions
    new = np.array([[0, 1, 0, 1e6, 1.8e6 + 32, 0]] * 4)
    new[1, 0], new[2, 4], new[3, 5] = 1, 1.8e6, 1e-20
    rows = np.vstack([new, X])
    obeys = np.abs(rows @ coef.T + intercept) <= tolerance * (1 + np.abs(rows) @ np.abs(coef.T))
    assert obeys.all(axis=1).tolist() == [True, False, False, False] + [True] * 30


@pytest.mark.parametrize("cov", ["nonrobust", "HC3", "HAC:2"])
def test_a_summary_is_of_the_fit_as_it_was_however_late_it_is_read(cov):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    expected = repr(lw.LinearRegression().fit(X, y).summary(X, y, cov=cov))
    model = lw.LinearRegression().fit(X, y)
    summary = model.summary(X, y, cov=cov)
    model.coef_[:] = 0
    X *= 3
    model.partial_fit(X[:1], y[:1]).partial_fit(X, y + 1)
    assert repr(pickle.loads(pickle.dumps(summary))) == repr(summary) == expected
