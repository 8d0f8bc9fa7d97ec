import itertools
import sys

import numpy as np
import pytest
from scipy import stats

from leastwise.inference.distributions import critical_t, f_tail, many_t_tails, t_tails

DEGREES = [1, 2, 7, 100, 1999, 2001, 10**6, 10**9]


@pytest.mark.parametrize("df", DEGREES)
def test_agrees_with_scipy(df):
    close = {"rel": max(1e-11, df * 1e-15), "abs": 1e-300}
    for t in [0, 1e-3, 0.3, -1, 1.7, 2, 6, 30, 1e4, float("inf")]:
        assert t_tails(t, df) == pytest.approx(2 * stats.t.sf(abs(t), df), **close)
    for f, model in itertools.product([0.2, 0.99, 1, 1.02, 1.5, 40], [1, 2, 9, 500, 8000]):
        assert f_tail(f, model, df) == pytest.approx(stats.f.sf(f, model, df), **close)
    for level in [0.5, 0.68, 0.95, 0.999999]:
        assert critical_t(level, df) == pytest.approx(stats.t.isf((1 - level) / 2, df), **close)


def test_many_tails_without_scipy_keep_gaps_and_do_not_warn(monkeypatch):
    t = np.array([np.nan, 2.0, np.nan, np.nan] * 20)
    expected = 2 * stats.t.sf(t, 7)
    monkeypatch.delitem(sys.modules, "scipy.special")
    np.testing.assert_allclose(many_t_tails(t, 7), expected, rtol=1e-11)


def test_a_fraction_of_a_degree_of_freedom_gives_a_vast_interval():
    assert critical_t(0.95, 0.5) == pytest.approx(stats.t.isf(0.025, 0.5))
    assert all(1e20 < critical_t(0.95, df) < float("inf") for df in (1e-2, 1e-12))
