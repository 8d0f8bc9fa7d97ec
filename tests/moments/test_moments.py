import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.least_squares import solve

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(50, 3)) + 9, RNG.normal(size=(50, 2)), RNG.random(50)
MOMENTS = summarize(X, Y, W)


def assert_same(ours, expected):
    assert (ours.count, ours.log_weight) == (expected.count, pytest.approx(expected.log_weight))
    assert_allclose(ours.mean, expected.mean, rtol=1e-13)
    assert_allclose(ours.scatter, expected.scatter, atol=1e-12)


def test_select_reorders_and_inserts_zeros():
    assert_same(MOMENTS.select([2, -1, 0]), summarize(np.c_[X[:, 2], 0 * W, X[:, 0]], Y, W))


def test_transform_equals_transforming_the_rows():
    matrix = RNG.normal(size=(3, 4))
    assert_same(MOMENTS.transform(matrix, np.arange(4)), summarize(X @ matrix + np.arange(4), Y, W))


def test_the_empty_summary_adds_nothing():
    assert_same(Moments.empty(3, 2) + MOMENTS + Moments.empty(3, 2), MOMENTS)


def test_squared_error_of_any_line():
    coef, intercept = RNG.normal(size=(2, 3)), [1.0, -2.0]
    assert_allclose(MOMENTS.squared_error(coef, intercept), W @ (Y - X @ coef.T - intercept) ** 2)


def test_no_features_leaves_the_mean():
    assert_allclose(solve(MOMENTS.select([])).intercept, W @ Y / W.sum())


def test_json_loses_nothing():
    restored = Moments.from_dict(json.loads(json.dumps(MOMENTS.to_dict())))
    assert restored.to_dict() == MOMENTS.to_dict()
    assert_array_equal(solve(restored).coef, solve(MOMENTS).coef)


@pytest.mark.parametrize("value", [None, "x", [], [[1]], {}, float("nan"), 10**400])
@pytest.mark.parametrize("key", MOMENTS.to_dict())
def test_a_damaged_summary_is_refused(key, value):
    with pytest.raises(ValueError, match="damaged"):
        Moments.from_dict(MOMENTS.to_dict() | {key: value})
