import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


def test_the_mean_is_weighted_and_per_target():
    model = lw.MeanRegressor().fit([[0], [1]], [[0, 10], [4, 20]], [3, 1])
    assert_allclose(model.predict([[7]]), [[1, 12.5]])


def test_the_mean_of_a_constant_is_that_constant():
    assert lw.MeanRegressor().fit(np.zeros((777, 1)), np.full(777, 0.37)).intercept_ == 0.37


@pytest.mark.parametrize(
    ("coef", "intercept", "expected"),
    [(2, 1, [7]), ([1, 10], 0, [21]), ([[1, 0], [0, 1]], [10, 20], [[11, 22]])],
)
def test_a_fixed_line_ignores_what_it_is_shown(coef, intercept, expected):
    model = lw.FixedRegressor(coef, intercept)
    assert_allclose(model.predict([[1, 2]]), expected)
    assert_allclose(model.fit([[5, 5], [6, 7]], [0, 99]).predict([[1, 2]]), expected)


def test_a_fixed_line_must_match_the_columns():
    with pytest.raises(ValueError, match="X has 3 features"):
        lw.FixedRegressor([1, 2], 0).predict([[1, 2, 3]])
