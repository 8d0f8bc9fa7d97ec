"""The same answers without Numba, without a writable cache, and with narrower registers."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.oracle import exact_terms

SCRIPT = """
import json, sys
import numpy as np
from leastwise.solvers.exact.least_squares import solve
from leastwise.moments.summarize import summarize

{setup}
X, y, w = map(np.array, json.load(sys.stdin))
small = summarize(X[:9], y[:9], w[:9]) + summarize(X[9:], y[9:], w[9:])
large = summarize(np.asfortranarray(np.tile(X, (200, 1))), np.tile(y, 200), np.tile(w, 200))
solutions = [[*s.intercept, *s.coef[0]] for s in map(solve, (small, large))]
print(json.dumps([solutions, "numba" in sys.modules]))
"""

NOWHERE_TO_WRITE = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how Numba tries each cache folder
"""


def run(setup, collinear, **environment):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(300, 8)), rng.normal(size=300), rng.random(300)
    if collinear:
        X, y, w = np.c_[X[:, :3], X[:, 0] + 1e-8 * X[:, 3]][:20], y[:20], w[:20]
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(setup=setup)],
        input=json.dumps([X.tolist(), y.tolist(), w.tolist()]),
        capture_output=True, text=True, check=True, env=os.environ | environment,
    )  # fmt: skip
    solutions, used_numba = json.loads(result.stdout)
    assert_allclose(solutions, [exact_terms(X, y, w)] * 2, rtol=1e-11)
    return used_numba


@pytest.mark.parametrize("collinear", [False, True])
def test_a_quick_start_never_loads_numba_for_a_small_job(collinear):
    assert not run("", collinear)


def test_a_read_only_install_on_a_processor_without_wide_registers():
    assert run(NOWHERE_TO_WRITE, False, NUMBA_CPU_NAME="generic", LEASTWISE_COMPILE="1")


def test_whole_numbers_carry_no_noise_in_a_quick_start():
    setup = """
duration = np.arange(50.0) % 3
start = 1.7e15 + 1e9 * np.arange(50)
assert solve(summarize(np.c_[start, start + duration], duration)).rank == 2
"""
    assert not run(setup, False)
