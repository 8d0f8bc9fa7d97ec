"""Spline bases agree with SciPy and formulaic, and stay sound on tied values."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, CubicSpline

from leastwise.design.splines import curve, curve_count, learn
from leastwise.design.variables import Spline
from leastwise.errors import InputError

X = np.random.default_rng(0).gamma(2, size=200).round(2)
BEYOND = np.append(np.linspace(-1, X.max() + 2, 20_000), X)


def learned(spline, x=X):
    return learn(spline, x, x.min(), x.max())


def basis(spline, x):
    return np.column_stack([curve(spline, k + 1, x) for k in range(curve_count(spline))])


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("count", [0, 1, 12])
def test_b_splines(degree, count):
    spline = learned(Spline("bs", degree, count))
    knots = np.quantile(X, np.linspace(0, 1, count + 2))
    theirs = BSpline(np.pad(knots, degree, "edge"), np.eye(count + degree + 1), degree)
    assert_allclose(basis(spline, BEYOND), theirs(BEYOND)[:, 1:], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("count", [0, 1, 2, 12])
def test_natural_splines_are_straight_beyond_the_bounds(count):
    spline = learned(Spline("cr", 3, count))
    knots = np.quantile(np.unique(X), np.linspace(0, 1, count + 2))
    theirs = CubicSpline(knots, np.eye(count + 2), bc_type="natural")
    inside = BEYOND.clip(*spline.bounds)
    expected = theirs(inside) + theirs(inside, 1) * (BEYOND - inside)[:, None]
    assert_allclose(basis(spline, BEYOND), expected[:, 1:], atol=1e-12)


@pytest.mark.parametrize(("kind", "count", "first"), [("bs", 3, 0), ("cr", 4, 1)])
def test_knots_are_those_of_formulaic(kind, count, first):
    theirs = formulaic.model_matrix(f"0 + {kind}(x, df=6)", pd.DataFrame({"x": X}))
    ours = basis(learned(Spline(kind, 3, count)), X)
    assert_allclose(ours, np.asarray(theirs)[:, first:], atol=1e-12)


@pytest.mark.parametrize("kind", ["bs", "cr"])
def test_the_basis_ignores_offset_and_scale_and_keeps_gaps(kind):
    x = np.round(X * 100)
    expected = basis(learned(Spline(kind, 3, 2), x), x)
    for moved in [x + 1e9, x * 1e-200, x * 1e200]:
        spline = learned(Spline(kind, 3, 2), moved)
        assert_allclose(basis(spline, moved), expected, atol=1e-8)
    assert not np.isfinite(basis(spline, np.array([np.nan, np.inf, -np.inf]))).any()


def test_tied_values_give_full_rank_or_an_error():
    rng = np.random.default_rng(0)
    for _ in range(300):
        spline = Spline(*[("bs", 1), ("bs", 3), ("cr", 3)][rng.integers(3)], int(rng.integers(5)))
        x = rng.choice(9, 60, p=rng.dirichlet(np.full(9, 0.4))).astype(float)
        if len(set(x)) <= curve_count(spline):
            with pytest.raises(InputError, match="different values"):
                learned(spline, x)
        else:
            matrix = np.column_stack([np.ones(60), basis(learned(spline, x), x)])
            assert np.linalg.matrix_rank(matrix) == matrix.shape[1]


def test_given_knots_are_kept_and_must_be_in_range():
    assert learn(Spline("bs", 3, 1, (2.0,)), X, -5, 50) == Spline("bs", 3, 1, (2.0,), (-5, 50))
    assert learned(Spline("bs", 3, 1, None, (0, 2))).inner == (np.median(X[X <= 2]),)
    with pytest.raises(InputError, match="inside the range"):
        learned(Spline("bs", 3, 1, (99.0,)))


def test_an_unlearned_curve_is_its_argument():
    assert curve(Spline("bs", 3, 1), 2, X) is X
