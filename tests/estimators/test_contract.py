import pickle

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import leastwise as lw

ESTIMATORS = [
    lw.LinearRegression(),
    lw.LinearRegression(positive=True),
    lw.Ridge(),
    lw.HuberRegressor(),
    lw.QuantileRegressor(),
    lw.MeanRegressor(),
    lw.FixedRegressor(0.5, 1.0),
]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
def test_values_and_shapes_are_scikit_learns(name, targets, options):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(40, 5)), rng.normal(size=(40, *targets)), rng.random(40)
    ours = getattr(lw, name)(**options).fit(X, y, w)
    theirs = getattr(linear_model, name)(tol=1e-12, **options).fit(X, y, w)
    for attribute in [
        a for a in vars(theirs) if a.endswith("_") and a not in ("solver_", "n_iter_")
    ]:
        mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert np.shape(mine) == np.shape(expected), attribute
        np.testing.assert_allclose(mine, expected, atol=1e-6)
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert ours.score(X, y, w) == pytest.approx(theirs.score(X, y, w), abs=1e-6)


def test_grid_search_in_a_pipeline_picks_what_scikit_learn_picks():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), ridge), {"ridge__alpha": [0.1, 30, 1e4]})
        for ridge in (lw.Ridge(), linear_model.Ridge())
    ]
    ours, theirs = (search.fit(X, y).cv_results_["mean_test_score"] for search in searches)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_a_pickled_stream_carries_on():
    X, y = load_diabetes(return_X_y=True)
    model = pickle.loads(pickle.dumps(lw.Ridge(2.0).partial_fit(X[:99], y[:99])))
    model.partial_fit(X[99:], y[99:])
    np.testing.assert_allclose(model.coef_, clone(model).fit(X, y).coef_, rtol=1e-14)
