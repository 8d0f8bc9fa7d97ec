import subprocess
import sys

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import KFold, cross_val_score

from leastwise.fitting.selection.tuning import choose_alpha
from leastwise.matrices.columns import Columns
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.centred import CentredTable
from leastwise.solvers.lasso.elastic_net import RowNetSolver, alpha_grid
from leastwise.solvers.method import Method


@pytest.mark.parametrize(
    ("penalty", "model"), [("ridge", linear_model.Ridge), ("lasso", linear_model.Lasso)]
)
def test_the_chosen_alpha_beats_its_neighbours(penalty, model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 25))
    y = X[:, :3].sum(axis=1) + rng.normal(size=60)
    folds = [summarize(X[test], y[test]) for _, test in KFold(5).split(X)]
    alpha = choose_alpha([Moments.empty(25), *folds], Method(penalty=penalty))
    scores = [
        cross_val_score(model(alpha * factor), X, y, scoring="neg_mean_squared_error").mean()
        for factor in (1, 0.1, 0.7, 1.4, 10)
    ]
    assert np.argmax(scores) == 0


def test_one_fold_is_too_few():
    with pytest.raises(ValueError, match="two folds"):
        choose_alpha([summarize(np.eye(3), np.ones(3)), Moments.empty(3)], Method(penalty="ridge"))


def test_a_quick_start_gives_the_compiled_answer_without_heavy_imports():
    script = """
import sys
import numpy as np
from leastwise.kernels import jit
from leastwise.solvers.choose import solve
from leastwise.solvers.method import Method
from leastwise.moments import summarize
from leastwise.fitting.selection import tuning
rng = np.random.default_rng(0)
X = rng.normal(size=(100, 5))
y = X[:, 0] + rng.normal(size=100)
def run():
    folds = [summarize.summarize(X[i::3], y[i::3]) for i in range(3)]
    alpha = tuning.choose_alpha(folds, Method(penalty="lasso"))
    coef = solve(Method(penalty="lasso", alpha=alpha, tol=1e-4, steps=1000), folds[0]).coef[0]
    return [alpha, tuning.choose_alpha(folds, Method(penalty="ridge")), *coef]
plain = run()
assert not {"numba", "scipy", "sklearn"} & set(sys.modules)
jit.start_up.always_compiles = True
np.testing.assert_allclose(run(), plain, rtol=1e-9)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.01])
def test_a_path_takes_few_passes_though_many_alike_columns_wait_to_enter(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 400)) + 5 * rng.normal(size=(25, 1))
    y = X[:, :3].sum(axis=1, keepdims=True) + rng.normal(size=(25, 1))
    source = RowNetSolver(CentredTable(Columns([X]), y, None, True))
    path = source.path(
        Method(l1_ratio=l1_ratio, tol=1e-4, steps=1000),
        alpha_grid(source.largest_alpha() / l1_ratio, 20),
    )
    assert path.converged.all()
    assert path.n_iter.max() < 200
