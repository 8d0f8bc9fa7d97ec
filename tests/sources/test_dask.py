"""Dask collections on a real cluster of worker processes, on loopback."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import leastwise as lw
from tests.oracle import NIST_CEILINGS, digits, nist_problem, terms

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)) + np.array([0, 5, 1e6, 0])
Y, W = X @ [1, 2, 3, 0] + RNG.normal(size=300), RNG.random(300)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y, w=W)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def unknown(values, chunks):
    """A Dask array that does not know the lengths of its chunks."""
    array = da.from_array(values, (chunks, *values.shape[1:]))
    return array[da.ones(len(values), dtype=bool, chunks=(chunks,))]


def from_frame():
    frame = dd.from_pandas(FRAME, npartitions=11)
    return frame[list("abcd")], frame.y, frame.w


LAYOUTS = {
    "alike": lambda: (da.from_array(X, (70, 4)), da.from_array(Y, 70), da.from_array(W, 70)),
    "unlike": lambda: (da.from_array(X, (70, 3)), da.from_array(Y, 45), da.from_array(W, 300)),
    "in memory": lambda: (da.from_array(X, (70, 4)), Y, list(W)),
    "unknown": lambda: (unknown(X, 70), unknown(Y, 70), W),
    "unknown and unlike": lambda: (unknown(X, 100), unknown(Y, 120), unknown(W, 100)),
    "empty partitions": lambda: (da.from_array(X, ((0, 299, 0, 1, 0), 4)), unknown(Y, 150), W),
    "frame": from_frame,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_model_and_scores_of_one_machine(layout):
    rows = LAYOUTS[layout]()
    model, expected = lw.LinearRegression().fit(*rows), lw.LinearRegression().fit(X, Y, W)
    assert_allclose(terms(model), terms(expected), rtol=1e-13)
    assert model.summary().aic == pytest.approx(expected.summary().aic)
    ours, theirs = lw.evaluate(model, *rows), lw.evaluate(expected, X, Y, W)
    assert (ours.r2, ours.mae, ours.baseline.mae) == pytest.approx(
        (theirs.r2, theirs.mae, theirs.baseline.mae)
    )


@pytest.mark.parametrize("layout", ["unlike", "frame"])
@pytest.mark.parametrize(
    "name",
    ["Ridge", "Lasso", "ElasticNetCV", "RidgeCV", "GradientDescentRegressor", "MeanRegressor"],
)
def test_every_estimator_that_works_from_a_summary(name, layout):
    model = lw.RidgeCV(cv=3) if name == "RidgeCV" else getattr(lw, name)()
    rows = LAYOUTS[layout]()
    predictions = clone(model).fit(*rows).predict(rows[0])
    assert isinstance(predictions, da.Array)
    assert_allclose(predictions.compute(), model.fit(X, Y, W).predict(X), rtol=1e-11)


def test_cross_validate():
    features, y, _ = from_frame()
    ours, expected = (
        lw.cross_validate(lw.Ridge(), *rows, cv=3) for rows in [(features, y), (X, Y)]
    )
    assert_allclose(ours["test_score"], expected["test_score"])


@pytest.mark.parametrize("layout", ["empty partitions", "frame"])
def test_a_pipeline_stays_lazy(layout):
    features, y, _ = LAYOUTS[layout]()
    ours, expected = (make_pipeline(lw.StandardScaler(), lw.Ridge()) for _ in range(2))
    assert ours.fit(features, y).score(features, y) == pytest.approx(expected.fit(X, Y).score(X, Y))
    scaled = ours[0].transform(features)
    assert isinstance(scaled, da.Array)
    assert_allclose(ours[0].inverse_transform(scaled).compute(), X)


def test_several_targets_and_partial_fit():
    targets, model = np.c_[Y, W], lw.LinearRegression()
    model.partial_fit(da.from_array(X[:99], 40), da.from_array(targets[:99], 30))
    model.partial_fit(X[99:], targets[99:])
    assert_allclose(model.coef_, lw.LinearRegression().fit(X, targets).coef_, rtol=1e-13)
    assert model.predict(da.from_array(X, 40)).compute().shape == (300, 2)


@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist(reference_data, name):
    features, y, certified = nist_problem(reference_data, name)
    model = lw.LinearRegression(fit_intercept=certified["intercept"])
    model.fit(da.from_array(features, (5, -1)), da.from_array(y, 7))
    assert digits(terms(model), certified["coef"]) >= NIST_CEILINGS[name] - 0.5


def logged_frame(folder, die_at=None):
    def load(i):
        log = folder / f"read-{i}"
        first_time = not log.exists()
        with log.open("a") as file:
            file.write("x")
        if i == die_at and first_time:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows.iloc[30 * i : 30 * i + 30]

    rows = FRAME
    return dd.from_map(load, range(10), meta=FRAME.iloc[:0])


def test_each_partition_is_read_once(tmp_path):
    frame = logged_frame(tmp_path)
    model = lw.Ridge().fit(frame[list("abcd")], frame.y, frame.w)
    model.predict(frame[list("abcd")])
    assert [log.read_text() for log in tmp_path.iterdir()] == ["x"] * 10
    assert model.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize("model", [lambda: lw.SGDRegressor(), lambda: lw.RidgeCV()])
def test_methods_that_need_rows_refuse_without_reading_any(tmp_path, model):
    frame = logged_frame(tmp_path)
    with pytest.raises(TypeError, match="will not collect a Dask collection"):
        model().fit(frame[list("abcd")], frame.y)
    assert not list(tmp_path.iterdir())


def test_each_block_of_an_array_is_made_once(tmp_path):
    def load(block_id=None):
        with (tmp_path / str(block_id[0])).open("a") as file:
            file.write("x")
        return rows[100 * block_id[0] :][:100]

    rows = np.c_[X, Y]
    table = da.map_blocks(load, chunks=((100,) * 3, (5,)), meta=np.empty((0, 0)))
    lw.Ridge().fit(table[:, :4] * 2, table[:, 4])
    assert [log.read_text() for log in tmp_path.iterdir()] == ["x"] * 3


def test_bad_rows_are_located():
    frame = dd.from_pandas(FRAME.assign(b=FRAME.b.mask(FRAME.index == 205)), npartitions=3)
    with pytest.raises(ValueError, match=r"partition 2: .* NaN in column 'b', row 5"):
        lw.Ridge().fit(frame[list("abcd")], frame.y)
    with pytest.raises(ValueError, match="X has 300, y has 299"):
        lw.Ridge().fit(unknown(X, 100), unknown(Y[1:], 100))
    with pytest.raises(ValueError, match="no rows"):
        lw.Ridge().partial_fit(da.from_array(X), Y, 0 * W)


def test_columns_are_matched_by_name():
    def load(i):
        return rows.iloc[150 * i : 150 * i + 150, :: 1 - 2 * i]

    rows = FRAME[list("abcd")]
    frame = dd.from_map(load, [0, 1], meta=rows.iloc[:0], enforce_metadata=False)
    model = lw.Ridge().fit(frame, Y)
    assert_allclose(terms(model), terms(lw.Ridge().fit(X, Y)), rtol=1e-13)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("dcba")])


def test_the_threaded_scheduler_needs_no_cluster():
    with dask.config.set(scheduler="threads"):
        model = lw.Ridge().fit(*LAYOUTS["unlike"]())
    assert_allclose(terms(model), terms(lw.Ridge().fit(X, Y, W)), rtol=1e-13)


def test_a_killed_worker_changes_nothing(tmp_path):
    frame = logged_frame(tmp_path, die_at=6)
    model = lw.LinearRegression().fit(frame[list("abcd")], frame.y)
    assert (tmp_path / "read-6").read_text() == "xx"
    assert_allclose(terms(model), terms(lw.LinearRegression().fit(X, Y)), rtol=1e-13)


def test_rows_that_the_cluster_has_lost_are_said_to_be_so(client):
    scattered = client.scatter(X, hash=False)
    rows = da.from_delayed(scattered, X.shape, float)
    scattered.cancel()
    with pytest.raises(ValueError, match="cannot be made again"):
        lw.LinearRegression().fit(rows, Y)


SHUFFLES = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "on disk": lambda frame: frame.shuffle("key", shuffle_method="disk"),
    "sort": lambda frame: frame.sort_values("key"),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(7)}), npartitions=5), on="key", broadcast=False
    ),
}


def shuffled(how):
    return SHUFFLES[how](dd.from_pandas(FRAME.assign(key=np.arange(300) % 7), npartitions=5))


@pytest.mark.parametrize("how", SHUFFLES)
def test_after_a_shuffle_rows_are_paired_rightly_or_refused(how):
    frame, columns = shuffled(how), list("abcd")
    model = lw.RidgeCV([1.0], cv=4).fit(frame[columns], frame.y, 2.0)
    assert_allclose(terms(model), terms(lw.Ridge(0.5).fit(X, Y)), rtol=1e-12)
    assert model.score(frame[columns], frame.y) == pytest.approx(model.score(FRAME[columns], Y))
    for call in (
        lambda: lw.Ridge().fit(frame[columns].values, frame.y.values),
        lambda: lw.Ridge().fit(frame[columns], Y),
        lambda: lw.Ridge().fit(frame[columns], frame.y, frame.w.values),
        lambda: model.score(frame[columns], frame.y.values),
    ):
        with pytest.raises(ValueError, match=r"different orders.*persist"):
            call()
    frame = frame.persist()
    model = lw.Ridge().fit(frame[columns].values, frame.y.values)
    assert_allclose(terms(model), terms(lw.Ridge().fit(X, Y)), rtol=1e-12)


def test_folds_partition_rows_whose_order_changes_with_every_run():
    rows = FRAME
    frame = dd.from_map(lambda _: rows.sample(frac=1), [0], meta=FRAME.iloc[:0])
    model = lw.RidgeCV([1.0], cv=5).fit(frame[list("abcd")], frame.y)
    assert_allclose(terms(model), terms(lw.Ridge().fit(X, Y)), rtol=1e-12)


def test_categories_and_reordered_partitions_are_refused():
    frame = dd.from_pandas(FRAME.assign(a=pd.Categorical(np.arange(300) % 3)), npartitions=2)
    with pytest.raises(ValueError, match="'a' of X is categorical"):
        lw.Ridge().fit(frame[list("abcd")], frame.y)
    with pytest.raises(ValueError, match="another order"):
        lw.Ridge().fit(frame[["b"]], frame.y.map_partitions(lambda part: part[::-1]))
