import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

import leastwise as lw
from leastwise.errors import InputError
from leastwise.estimators.restoring import CLASSES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4)) * [1, 3, 0.5, 1] + [0, 1, 0, 2]
Y = X @ rng.normal(size=(4, 2)) + rng.normal(size=(120, 2)) + 5
y = Y[:, 0]
FRAME = pd.DataFrame(X, columns=["a", "b c", "é", "d"])
RELEASED = Path(__file__).parents[1] / "storage" / "version_3" / "estimators"
BY_ROW = {"outliers_", "cv_results_"}


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(estimator):
        estimator.save(tmp_path / "model.json")
        return lw.load(tmp_path / "model.json")

    return reloaded


def answers(estimator, rows):
    return getattr(estimator, "predict", getattr(estimator, "transform", None))(rows)


def assert_same(loaded, original, rows):
    assert type(loaded) is type(original)
    assert repr(loaded) == repr(original)
    for some in (rows, rows[:1]):
        assert answers(loaded, some).tobytes() == answers(original, some).tobytes()
    for name in set(dir(original)) - BY_ROW - {"model_", "sparse_coef_"}:
        if name.endswith("_") and not name.startswith("_") and hasattr(original, name):
            np.testing.assert_array_equal(
                getattr(loaded, name), getattr(original, name), name, strict=True
            )


def test_every_estimator_can_be_loaded():
    public = [getattr(lw, name) for name in lw.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert kinds == set(CLASSES)


@pytest.mark.parametrize("rows", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize("kind", CLASSES)
def test_a_loaded_estimator_is_the_same(kind, rows, reloaded, tmp_path):
    original = kind().fit(rows, y)
    loaded = reloaded(original)
    assert_same(loaded, original, rows)
    assert loaded.get_params() == original.get_params()
    if hasattr(original, "summary"):
        assert str(loaded.summary()) == str(original.summary())
    assert_same(reloaded(loaded), original, rows)
    assert str(y[7]) not in (tmp_path / "model.json").read_text("utf-8")


@pytest.mark.parametrize(
    ("estimator", "rows", "targets"),
    [
        (lw.LinearRegression(), X + np.array([1e12, 0, 0, 0]), y),
        (lw.LinearRegression(fit_intercept=False), np.c_[X, X[:, 0]], Y),
        (lw.LinearRegression(positive=True, half_life=np.inf), X, Y[:, :1]),
        (lw.Ridge(np.array([1.0, 9.0])), X, Y),
        (lw.Ridge(np.arange(300.0)), X, np.tile(Y, 150)),
        (lw.Ridge(), X.T + 1e9, Y[:4]),
        (lw.Lasso(0.1), X, Y),
        (lw.RidgeCV(alpha_per_target=True, store_cv_results=True), X, Y),
        (lw.ElasticNetCV(l1_ratio=[0.3, 1], alphas=4), X, y),
        (lw.GradientDescentRegressor(0.01, 20, record_path=True), X, y),
        (lw.MeanRegressor(), X, Y),
        (lw.FixedRegressor([[1, 2, 3, 4], [0, 0, 1, 0]], (1, 2)), X, Y),
        (lw.StandardScaler(with_std=False), np.where([[1, 0, 0, 0]] | (X > 3), np.nan, X), y),
        (lw.TableRegressor("log(y) ~ a * d", cov="HC1"), FRAME, np.exp(y)),
    ],
)
def test_other_shapes_and_options(estimator, rows, targets, reloaded):
    assert_same(reloaded(estimator.fit(rows, targets)), estimator, rows)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize(
    "estimator",
    [
        lw.LinearRegression(),
        lw.Ridge(half_life=20),
        lw.Lasso(0.1),
        lw.StandardScaler(),
        lw.SGDRegressor(record_path=True),
        lw.SGDRegressor("huber"),
        lw.SGDRegressor(penalty="elasticnet", alpha=0.01, average=15),
        lw.SGDRegressor(eta0=0.01, penalty="elasticnet", average=True),
    ],
    ids=repr,
)
def test_a_stream_goes_on_to_the_bit(estimator, size, reloaded):
    original = clone(estimator).partial_fit(X[:size], y[:size])
    loaded = reloaded(original)
    for start in range(size, 120 if size > 1 else 40, size):
        for each in (original, loaded):
            each.partial_fit(X[start : start + size], y[start : start + size], 1 + start % 3)
        if start % 10 == 0:
            assert_same(loaded := reloaded(loaded), original, X)
    for ours, theirs in zip(*(getattr(e, "_fits", ()) for e in (loaded, original)), strict=True):
        assert (ours.moments.exact_scatter.parts == theirs.moments.exact_scatter.parts).all()


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"eta0": 0.01}])
def test_descent_goes_on_after_fit_and_after_changes(options, reloaded):
    original = lw.SGDRegressor(**options).fit(X[:60], y[:60])
    for change in ({}, {"average": 5}, {"eta0": 0.002}):
        loaded = reloaded(original.set_params(**change))
        assert_same(loaded.partial_fit(X, y), original.partial_fit(X, y), X)
    original.coef_ = original.coef_ * 2
    assert_same(reloaded(original).partial_fit(X, y), original.partial_fit(X, y), X)


def test_sparse_descent_goes_on(reloaded):
    rows = sparse.random_array((120, 600), density=0.02, format="csr", rng=0)
    original = lw.SGDRegressor().partial_fit(rows[:5], y[:5]).partial_fit(rows[5:9], y[5:9])
    loaded = reloaded(original).partial_fit(rows[9:14], y[9:14])
    assert_same(loaded, original.partial_fit(rows[9:14], y[9:14]), rows)


def test_merging_and_intervals(reloaded):
    first, second = (lw.LinearRegression().fit(FRAME[s], y[s]) for s in (np.s_[:50], np.s_[50:]))
    merged = reloaded(first).merge(reloaded(second))
    assert_same(merged, first.merge(second), FRAME)
    np.testing.assert_array_equal(merged.predict_interval(FRAME), first.predict_interval(FRAME))
    assert str(merged.summary(FRAME, y, cov="HC3")) == str(first.summary(FRAME, y, cov="HC3"))


def test_an_assigned_line_is_kept_or_refused(reloaded):
    model = lw.Ridge().fit(X, y)
    model.coef_ = model.coef_.round(1)
    assert_same(reloaded(model), model, X)
    for coef in (np.full(4, np.nan), np.ones(3)):
        model.coef_ = coef
        with pytest.raises(InputError, match=r"This Ridge cannot be saved: .*coefficient"):
            reloaded(model)


def test_the_order_of_columns_is_still_checked(reloaded):
    numbered = pd.DataFrame(X)
    with pytest.raises(ValueError, match="same order"):
        reloaded(lw.Ridge().fit(numbered, y)).predict(numbered[[1, 0, 2, 3]])
    dated = pd.DataFrame(X, columns=pd.date_range("2020", periods=4))
    assert_same(reloaded(model := lw.Ridge().fit(dated, y)), model, dated)


def test_a_model_too_wide_for_a_summary(reloaded, tmp_path):
    wide = rng.normal(size=(10, 1200))
    loaded = reloaded(model := lw.Ridge().fit(wide, y[:10]))
    assert (loaded.predict(wide) == model.predict(wide)).all()
    assert (tmp_path / "model.json").stat().st_size < wide.nbytes
    with pytest.raises(InputError, match="too many columns"):
        loaded.partial_fit(wide, y[:10])


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=np.random.RandomState(1)),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=0),
        model_selection.PredefinedSplit(np.arange(120) % 2),
        [(np.arange(60), range(60, 120))],
    ],
)
def test_splitters_are_made_again(cv, reloaded):
    original = lw.LassoCV(cv=copy.deepcopy(cv), alphas=3).fit(X, y)
    loaded = reloaded(original)
    assert type(loaded.cv) is type(cv)
    assert (loaded.fit(X, y).mse_path_ == original.fit(X, y).mse_path_).all()


def test_a_random_state_goes_on(reloaded):
    (state := np.random.RandomState(3)).normal()
    loaded = reloaded(lw.SGDRegressor(random_state=state).fit(X, y))
    assert (loaded.random_state.normal(size=3) == state.normal(size=3)).all()


def test_code_is_refused_by_name(reloaded, tmp_path):
    class Ridge(lw.Ridge):
        pass

    class KFold(model_selection.KFold):
        pass

    for estimator, message in [
        (lw.RidgeCV(scoring=lambda *_: 0.0), r"function in scoring.*set_params\(scoring=None\)"),
        (lw.RidgeCV(cv=model_selection.KFold().split(X)), "generator in cv"),
        (lw.RidgeCV(cv=KFold()), "KFold in cv"),
        (lw.Ridge(random_state=np.random.default_rng()), "Generator in random_state"),
        (Ridge(), "not one of leastwise's own classes"),
    ]:
        with pytest.raises(InputError, match=message):
            reloaded(estimator.fit(X, y))
    with pytest.raises(NotFittedError):
        reloaded(lw.Ridge())
    assert not [*tmp_path.iterdir()]


def test_a_scaler_keeps_its_kind_of_output(reloaded):
    scaler = lw.StandardScaler().set_output(transform="pandas").fit(FRAME)
    pd.testing.assert_frame_equal(reloaded(scaler).transform(FRAME), scaler.transform(FRAME))


def test_a_fixed_line_needs_no_fit(reloaded):
    assert reloaded(lw.FixedRegressor(2, 1)).predict([[3]]) == 7


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.json")), ids=lambda p: p.stem)
def test_released_files_still_open(path):
    """These files must never be written again."""
    rows = pd.read_csv(path.with_name("rows.csv"), engine="pyarrow")
    expected = json.loads(path.with_name("answers").read_bytes())[path.stem]
    estimator, features = lw.load(path), rows[["a", "b"]]
    assert answers(estimator, features[:3]).ravel() == pytest.approx(expected[0], rel=1e-12)
    if hasattr(estimator, "partial_fit"):
        estimator.partial_fit(features, rows["y"])
    assert answers(estimator, features[:3]).ravel() == pytest.approx(expected[1], rel=1e-9)
