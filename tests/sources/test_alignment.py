"""Labels that contradict the pairing of rows or columns, and categories that pass for numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

import leastwise as lw

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(30, 2))
X = pd.DataFrame(VALUES, columns=["a", "b"])
Y, W = X @ [1, 100] + RNG.normal(size=30), pd.Series(RNG.random(30))
REGRESSORS = [
    "LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV", "ElasticNetCV",
    "SGDRegressor", "GradientDescentRegressor", "MeanRegressor", "FixedRegressor",
]  # fmt: skip


def fitted():
    return lw.LinearRegression().fit(X, Y, W)


CALLS = {
    **{
        name: lambda y, w, n=name: getattr(lw, n)().fit(X, y, sample_weight=w)
        for name in REGRESSORS
    },
    "scaler": lambda y, w: lw.StandardScaler().fit(X, y, w),
    "partial_fit": lambda y, w: fitted().partial_fit(X, y, w),
    "SGD's partial_fit": lambda y, w: lw.SGDRegressor().partial_fit(X, y, w),
    "score": lambda y, w: fitted().score(X, y, w),
    "summary": lambda y, w: fitted().summary(X, y, w, cov="HC1"),
    "evaluate": lambda y, w: lw.evaluate(fitted(), X, y, w),
    "diagnose": lambda y, w: lw.diagnose(fitted(), X, y, sample_weight=w),
    "cross_validate": lambda y, w: lw.cross_validate(lw.Ridge(), X, y, sample_weight=w),
    "refits": lambda y, w: lw.cross_validate(lw.MeanRegressor(), X, y, sample_weight=w),
    "metric": lambda y, w: lw.metrics.r2_score(y, X.a, sample_weight=w),
    "split": lambda y, w: lw.train_test_split(X, y, w),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_same_index_in_another_order_is_refused(call):
    for y, w in [(Y.sort_values(), W), (Y, W.sort_values())]:
        with pytest.raises(ValueError, match=r"another order.*\.loc\[.*to_numpy"):
            CALLS[call](y, w)
    CALLS[call](Y.set_axis(range(5, 35)), W.set_axis(list(map(str, range(30)))))


def test_the_order_of_groups_of_interval_weights_and_of_weights_beside_an_array():
    groups = pd.Series(np.arange(30) % 3)[::-1]
    for call in (
        lambda: lw.RidgeCV(cv=GroupKFold(3)).fit(X, Y, groups=groups),
        lambda: fitted().predict_interval(X, sample_weight=W[::-1]),
        lambda: lw.Ridge().fit(VALUES, Y, W[::-1]),
        lambda: make_pipeline(lw.StandardScaler(), lw.Ridge()).fit(X, Y[::-1]),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()


INDEXES = {
    "dates": pd.date_range("2020", periods=30, tz="UTC"),
    "repeated": pd.Index(np.arange(30) // 2),
    "mixed": pd.Index([*range(28), "last", None]),
    "two levels": pd.MultiIndex.from_product([list("abc"), range(10)]),
    "categories": pd.CategoricalIndex(np.arange(30)),
    "intervals": pd.IntervalIndex.from_arrays(np.arange(30), np.arange(30) + 5),
    "gaps": pd.Index([*range(29), None], dtype="Int64"),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_every_kind_of_index(kind):
    features, y = X.set_axis(INDEXES[kind]), Y.set_axis(INDEXES[kind])
    with pytest.raises(ValueError, match="another order"):
        lw.Ridge().fit(features, y[::-1])
    expected = lw.Ridge().fit(X, Y).coef_
    assert_allclose(lw.Ridge().fit(features, y[::-1][::-1]).coef_, expected)
    for other in INDEXES.values():
        assert_allclose(lw.Ridge().fit(features, Y.set_axis(other)).coef_, expected)


@pytest.mark.parametrize("labels", [[2023, 2024], [("a", "min"), ("a", "max")], [0.5, 1.5]])
def test_labels_that_are_not_strings_keep_their_order(labels):
    frame = pd.DataFrame(VALUES, columns=pd.Index(labels))
    swapped, model = frame.iloc[:, ::-1], lw.LinearRegression().fit(frame, Y)
    for call in (
        lambda: model.predict(swapped),
        lambda: model.predict_interval(swapped),
        lambda: model.score(swapped, Y),
        lambda: model.partial_fit(VALUES, Y).partial_fit(swapped, Y),
        lambda: model.merge(lw.LinearRegression().fit(swapped, Y)),
        lambda: lw.Ridge().fit(VALUES, Y).partial_fit(frame, Y).predict(swapped),
        lambda: lw.SGDRegressor().partial_fit(frame, Y).partial_fit(swapped, Y),
        lambda: lw.StandardScaler().fit(frame).partial_fit(VALUES).transform(swapped),
        lambda: lw.StandardScaler().fit(frame).inverse_transform(swapped),
    ):
        with pytest.raises(ValueError, match=r"columns of X .* same order"):
            call()
    assert_allclose(model.predict(pd.DataFrame(VALUES)), model.predict(frame))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("later", ["vu", "vw"])
def test_targets_keep_their_places(frame, later):
    first, second = (frame(dict(zip(names, VALUES.T, strict=True))) for names in ("uv", later))
    model = lw.LinearRegression().fit(X, first)
    for call in (
        lambda: model.partial_fit(X, second),
        lambda: model.merge(lw.LinearRegression().fit(X, second)),
        lambda: model.score(X, second),
        lambda: model.summary(X, second, cov="HC0", target=0),
        lambda: lw.evaluate(make_pipeline(model), X, second),
        lambda: lw.metrics.mean_squared_error(first, second),
    ):
        with pytest.raises(ValueError, match=r"columns of y.* same order"):
            call()
    assert model.partial_fit(X, VALUES).summary(target=0).n_rows == 60


CODES = np.arange(30) % 3
CATEGORIES = {
    "pandas": X.assign(b=pd.Categorical(CODES)),
    "pandas, alone": pd.DataFrame({"b": pd.Categorical(CODES, ordered=True)}),
    "Polars": pl.DataFrame({"a": X.a, "b": pl.Series(CODES.astype(str), dtype=pl.Categorical)}),
    "enum": pl.DataFrame({"b": pl.Series(CODES.astype(str), dtype=pl.Enum(list("012")))}),
    "Arrow": pa.table({"a": X.a, "b": pa.array(CODES).dictionary_encode()}),
}
CATEGORIES["pandas on Arrow"] = CATEGORIES["Arrow"].to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("kind", CATEGORIES)
@pytest.mark.parametrize("name", ["LinearRegression", "SGDRegressor", "StandardScaler"])
def test_codes_of_a_category_get_no_slope(kind, name):
    with pytest.raises(ValueError, match=r"'b' of X is categorical.*leastwise\.fit.*astype"):
        getattr(lw, name)().fit(CATEGORIES[kind], Y)
