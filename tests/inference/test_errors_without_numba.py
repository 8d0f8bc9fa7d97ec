"""A new process gives the same errors, intervals and checks without Numba."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 6))
Y = X.sum(axis=1) + X[:, 0] ** 2 + RNG.normal(size=len(X))
UNIT, TIME = np.divmod(RNG.permutation(3000)[: len(X)], 50)  # a panel with gaps, in no order


def stderr(**options):
    return lambda model: model.summary(X, Y, **options).stderr


JOBS = {
    "classical": stderr(),
    "HC1": stderr(cov="HC1"),
    "HC3": stderr(cov="HC3"),
    "clusters": stderr(cov="cluster", groups=UNIT),
    "two ways": stderr(cov="cluster", groups=np.c_[UNIT, TIME]),
    "lags": stderr(cov="HAC:40"),
    "lags in a panel": stderr(cov="HAC:3", groups=UNIT, order=TIME),
    "test": lambda model: model.summary().test("x0 = x1").f_statistic,
    "interval": lambda model: model.predict_interval(X),
    "diagnose": lambda model: [finding.value or 0 for finding in lw.diagnose(model, X, Y)],
    "evaluate": lambda model: lw.evaluate(model, X, Y).rmse,
}


@pytest.mark.parametrize("job", JOBS)
def test_both_forms_agree(job, request):
    compiled = JOBS[job](lw.LinearRegression().fit(X, Y))
    request.getfixturevalue("uncompiled")
    assert_allclose(JOBS[job](lw.LinearRegression().fit(X, Y)), compiled, rtol=1e-10, atol=1e-12)
