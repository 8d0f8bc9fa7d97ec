"""Targets too many for one summary are fitted in groups, with the results of fitting each alone."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.base import clone

import leastwise as lw

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(40, 3)), RNG.random(40)
Y = X @ RNG.normal(size=(3, 601)) + RNG.normal(size=(40, 601))
WIDE = RNG.normal(size=(40, 70))
SOME = [0, 59, 60, 600]


@pytest.mark.parametrize("features", [X, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_every_way_of_learning(name, features):
    model = getattr(lw, name)()
    alone = clone(model)
    if name == "Ridge":
        model.set_params(alpha=np.arange(601) + 1.0)
        alone.set_params(alpha=model.alpha[SOME])
    alone.fit(features, Y[:, SOME], W)
    first, second = ((features[rows], Y[rows], W[rows]) for rows in (slice(20), slice(20, None)))
    for ours in (
        clone(model).fit(features, Y, W),
        clone(model).fit(*first).partial_fit(*second),
        clone(model).fit(*map(da.from_array, first)).partial_fit(*map(da.from_array, second)),
        pickle.loads(pickle.dumps(clone(model).fit(*first))).merge(clone(model).fit(*second)),
    ):
        assert_allclose(ours.predict(features)[:, SOME], alone.predict(features), atol=1e-8)
        assert_allclose(ours.summary(target=600).coef, alone.summary(target=3).coef, atol=1e-8)
    with pytest.raises(ValueError, match="601"):
        ours.partial_fit(features, Y[:, 1:])


def test_inference_and_bad_values():
    model, alone = (lw.LinearRegression().fit(X, y, W) for y in (Y, Y[:, SOME]))
    assert_allclose(np.array(model.predict_interval(X))[..., SOME], alone.predict_interval(X))
    assert_allclose(
        model.summary(X, Y, W, cov="HC3", target=60).stderr,
        alone.summary(X, Y[:, SOME], W, cov="HC3", target=2).stderr,
    )
    with pytest.raises(ValueError, match="NaN in column 299, row 0"):
        model.fit(X, np.where(np.arange(601) == 299, np.nan, Y))


@pytest.mark.parametrize(
    "options",
    [
        {"alpha_per_target": True, "store_cv_results": True},
        {"scoring": "neg_mean_absolute_error"},
        {"cv": 3},
        {"cv": 3, "scoring": "neg_mean_absolute_error"},
    ],
)
def test_tuning(options):
    ours, theirs = (kind.RidgeCV(**options).fit(X, Y) for kind in (lw, linear_model))
    for name in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), rtol=1e-8)


def test_cross_validate():
    assert_allclose(
        lw.cross_validate(lw.Ridge(), X, Y)["test_score"],
        model_selection.cross_val_score(linear_model.Ridge(), X, Y),
    )


@pytest.mark.parametrize("name", ["LinearRegression", "RidgeCV"])
def test_memory_grows_in_step_with_the_targets(name):
    targets, model = np.tile(Y, 5), getattr(lw, name)().fit(X, Y)
    tracemalloc.start()
    model.fit(X, targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6  # one summary would take 145 MB
