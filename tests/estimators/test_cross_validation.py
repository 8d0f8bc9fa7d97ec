import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, model_selection
from sklearn.datasets import load_diabetes
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leastwise as lw
from leastwise.sources.arrays import dataset

X, y = load_diabetes(return_X_y=True, scaled=False)
GROUPS = np.arange(len(y)) % 7
SPLITTERS = [
    5,
    model_selection.KFold(4, shuffle=True, random_state=0),
    model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    model_selection.ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
    model_selection.TimeSeriesSplit(3),
    model_selection.PredefinedSplit(GROUPS - 1),
    [(GROUPS < 4, GROUPS >= 4), (np.r_[0:200, 0:42], np.arange(-200, 0))],
]


def assert_same_results(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert len(ours[name]) == len(theirs[name])
        if name.startswith(("test_", "train_")):
            assert_allclose(ours[name], theirs[name], rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize(
    ("name", "options"),
    [("LinearRegression", {}), ("Ridge", {"fit_intercept": False}), ("Lasso", {"tol": 1e-13})],
)
def test_any_splitter_gives_scikit_learns_scores(cv, name, options):
    theirs = getattr(linear_model, name)(**options)
    theirs = theirs.set_params(max_iter=100_000) if name == "Lasso" else theirs
    assert_same_results(
        lw.cross_validate(getattr(lw, name)(**options), X, y, cv, return_train_score=True),
        model_selection.cross_validate(theirs, X, y, cv=cv, return_train_score=True),
    )


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.coo_array])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_squared_error",
        ["r2", "neg_root_mean_squared_error"],
        {"mae": "neg_mean_absolute_error", "fit": "r2"},
        lambda model, X, y: model.coef_[0, 0] + X.shape[0],
    ],
)
def test_any_scorer_and_several_targets(form, scoring):
    targets = np.c_[y, np.log(y)]
    options = {"cv": model_selection.GroupKFold(3), "groups": GROUPS, "scoring": scoring}
    assert_same_results(
        lw.cross_validate(lw.Ridge(), form(X), targets, **options),
        model_selection.cross_validate(linear_model.Ridge(), X, targets, **options),
    )


@pytest.mark.parametrize("cv", SPLITTERS[:2], ids=["runs", "shuffled"])
def test_folds_that_partition_the_rows_read_each_once(cv, monkeypatch):
    read, summarize = [], dataset.summarize
    monkeypatch.setattr(
        dataset, "summarize", lambda X, *a, **k: read.append(len(X)) or summarize(X, *a, **k)
    )
    lw.cross_validate(lw.LinearRegression(), X, y, cv, return_train_score=True)
    assert sum(read) == len(X)


@pytest.mark.parametrize("model", [lw.Ridge(), linear_model.Ridge()], ids=["ours", "theirs"])
@pytest.mark.parametrize(
    ("scoring", "metric", "sign"),
    [(None, r2_score, 1), ("neg_mean_absolute_error", mean_absolute_error, -1)],
)
def test_weights_apply_to_fits_and_scores(model, scoring, metric, sign):
    w, expected = GROUPS / 2, []
    for train, test in model_selection.KFold(3).split(X):
        predicted = linear_model.Ridge().fit(X[train], y[train], w[train]).predict(X[test])
        expected.append(sign * metric(y[test], predicted, sample_weight=w[test]))
    results = lw.cross_validate(model, X, y, 3, scoring=scoring, sample_weight=w)
    assert results.keys() == {"fit_time", "score_time", "test_score"}
    assert_allclose(results["test_score"], expected, rtol=1e-9)


def test_the_folds_models_are_whole_estimators_and_the_given_one_is_untouched():
    model, frame = lw.LinearRegression(), pd.DataFrame(X, columns=list("abcdefghij"))
    first, _ = lw.cross_validate(model, frame, y, 2, return_estimator=True)["estimator"]
    refit = lw.LinearRegression().fit(frame[221:], y[221:])
    assert_allclose(first.predict(frame), refit.predict(frame), rtol=1e-12)
    assert_allclose(first.summary().stderr, refit.summary().stderr, rtol=1e-12)
    assert not hasattr(model, "coef_")


def test_pipelines_subclasses_wide_rows_and_other_options_are_refitted():
    class Pessimist(lw.Ridge):
        def predict(self, X):
            return super().predict(X) - 50

    wide = np.random.default_rng(0).normal(size=(len(y), 500))
    for model, table, options in [
        (make_pipeline(StandardScaler(), lw.Ridge(100)), X, {}),
        (Pessimist(), X, {}),
        (lw.Ridge(), wide, {}),
        (lw.Ridge(), X, {"params": {"sample_weight": GROUPS}, "return_indices": True}),
    ]:
        assert_same_results(
            lw.cross_validate(model, table, y, **options),
            model_selection.cross_validate(model, table, y, **options),
        )


def test_an_outlier_in_one_fold_leaves_no_trace_in_the_model_that_it_tests():
    spoiled = X.copy()
    spoiled[0, 2] = 1e40
    fits = lw.cross_validate(lw.LinearRegression(), spoiled, y, 2, return_estimator=True)
    expected = lw.LinearRegression().fit(X[221:], y[221:]).coef_
    assert_allclose(fits["estimator"][0].coef_, expected, rtol=1e-12)


def test_a_near_perfect_fit_keeps_its_tiny_error():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(60_000, 20))
    target = table.sum(axis=1) + 1e-9 * rng.normal(size=60_000)
    scoring = "neg_root_mean_squared_error"
    assert_allclose(
        lw.cross_validate(lw.LinearRegression(), table, target, scoring=scoring)["test_score"],
        model_selection.cross_val_score(lw.LinearRegression(), table, target, scoring=scoring),
        rtol=1e-3,
    )


def test_groups_without_a_splitter_for_them_are_refused():
    with pytest.raises(ValueError, match="GroupKFold"):
        lw.cross_validate(lw.Ridge(), X, y, groups=GROUPS)


def test_routed_groups_reach_a_tuned_models_splitter():
    with sklearn.config_context(enable_metadata_routing=True):
        tuned = lw.LassoCV(cv=model_selection.GroupKFold(3)).set_fit_request(groups=True)
        pipeline = make_pipeline(tuned).fit(X, y, groups=GROUPS)
    splits = list(model_selection.GroupKFold(3).split(X, y, GROUPS))
    assert_allclose(pipeline[-1].mse_path_, lw.LassoCV(cv=splits).fit(X, y).mse_path_)


def test_weights_reach_the_steps_of_a_pipeline():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(60, 3)), rng.normal(size=60), rng.integers(1, 5, 60)
    model = make_pipeline(lw.StandardScaler(), "passthrough", lw.Ridge(50))
    fold = [(np.arange(40), np.arange(40, 60))]
    found = lw.cross_validate(model, X, y, fold, sample_weight=w)["test_score"]
    model.fit(X[:40].repeat(w[:40], axis=0), y[:40].repeat(w[:40]))
    np.testing.assert_allclose(found, [model.score(X[40:], y[40:], sample_weight=w[40:])])


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_a_fold_with_no_weight_has_no_score(scoring):
    X = np.arange(12.0)[:, None]
    results = lw.cross_validate(
        lw.Ridge(), X, X[:, 0] ** 2, 3, scoring=scoring, sample_weight=X[:, 0] >= 4
    )
    assert np.isnan(results["test_score"]).tolist() == [True, False, False]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scoring", [None, ["r2", "neg_mean_absolute_error"]])
@pytest.mark.parametrize(
    "model",
    [
        lw.Ridge(),
        lw.RidgeCV(),
        linear_model.Ridge(),
        make_pipeline(lw.StandardScaler(), lw.Lasso()),
    ],
)
def test_metadata_routing_changes_no_score(model, scoring, weighted):
    options = {"cv": model_selection.GroupKFold(3), "groups": GROUPS, "scoring": scoring}
    options["sample_weight"] = np.arange(len(y)) % 5 + 1.0 if weighted else None
    expected = lw.cross_validate(model=model, X=X, y=y, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        results = lw.cross_validate(estimator=model, X=X, y=y, **options)
    assert results.keys() == expected.keys()
    for name in expected.keys() - {"fit_time", "score_time"}:
        assert_allclose(results[name], expected[name])


@pytest.mark.parametrize("tuned", [lw.RidgeCV, lw.LassoCV, lw.ElasticNetCV])
def test_a_tuned_model_asks_for_the_groups_that_its_splitter_needs(tuned):
    cv = model_selection.GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(tuned(cv=cv)).fit(X, y, groups=GROUPS)
        nested = lw.cross_validate(tuned(cv=cv), X, y, model_selection.GroupKFold(3), groups=GROUPS)
    assert_allclose(pipeline[-1].coef_, tuned(cv=cv).fit(X, y, groups=GROUPS).coef_)
    assert np.isfinite(nested["test_score"]).all()
