"""A Dask frame's rows stay on its workers, and give the model that they give in pandas."""

import datetime

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client

import leastwise as lw
from leastwise.sources.workers import cluster, partitions
from tests.houses import houses

FRAME = houses(900).to_pandas()
OPTIONS = {"formula": "log(price) ~ area + town", "test_size": 0.3, "cv": 3}


@pytest.fixture(autouse=True)
def few_first_rows(monkeypatch):
    monkeypatch.setattr(partitions, "_FIRST_ROWS", 250)


def assert_same(spread, frame, **options):
    ours, theirs = (lw.fit(table, **options or OPTIONS) for table in (spread, frame))
    assert ours.coefficients == pytest.approx(theirs.coefficients, rel=1e-9)
    assert str(ours) == str(theirs)
    return ours


def test_on_a_cluster():
    with cluster.local_cluster(2) as workers, Client(workers):
        model = assert_same(spread := dd.from_pandas(FRAME, npartitions=11), FRAME)
        np.testing.assert_allclose(model.predict(spread), model.predict(FRAME))
        assert_passes_agree(spread.shuffle("town", shuffle_method="p2p"))


def test_empty_partitions_and_unknown_categories():
    frame = FRAME.sort_values("town", ascending=False, ignore_index=True).assign(n=range(900))
    spread = dd.from_pandas(frame, npartitions=9).astype({"town": "category"})
    kept = "200 <= n < 500 or n >= 700"
    assert_same(spread.query(kept), frame.astype({"town": "category"}).query(kept))


def test_a_frame_without_rows():
    spread = dd.from_pandas(FRAME, npartitions=3).query("area < -1")
    assert lw.fit(FRAME, "price ~ area").predict(spread).shape == (0,)
    with pytest.raises(ValueError, match="no rows"):
        lw.fit(spread, "price ~ area")


def test_columns_that_start_late_or_never():
    frame = FRAME.assign(town=FRAME.town.mask(FRAME.index < 700), blank=np.nan)
    assert_same(dd.from_pandas(frame, npartitions=6), frame, target="price")


def test_columns_of_python_objects():
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(day % 97) for day in range(900)]
    frame = FRAME.assign(day=days, area=FRAME.area.astype(object))
    with dask.config.set({"dataframe.convert-string": False}):
        spread = dd.from_pandas(frame, npartitions=3)
        assert_same(spread, frame, formula="price ~ area + day + town")


def test_a_message_names_the_row_of_the_whole_frame():
    frame = FRAME.assign(area=FRAME.area.astype(float).mask(FRAME.index == 777, np.inf))
    with pytest.raises(ValueError, match="row 777, column 'area'"):
        lw.fit(dd.from_pandas(frame, npartitions=5), "price ~ area")


def test_partitions_are_counted_once_and_made_only_of_used_columns():
    made = []

    def make(start, columns=None):
        made.append((start, sorted(columns)))
        return FRAME[start : start + 300][columns]

    spread = dd.from_map(make, [0, 300, 600], meta=FRAME[:0])
    with dask.config.set(scheduler="synchronous"):
        lw.fit(spread, "log(price) ~ area")
    starts = [0, *[0, 300, 600] * 3]  # the first rows, the count, and two passes
    assert sorted(made) == [(start, ["area", "price"]) for start in sorted(starts)]


def test_a_frame_whose_rows_change_is_refused():
    lengths = iter(range(300, 900))
    spread = dd.from_map(lambda _: FRAME[: next(lengths)], [0], meta=FRAME[:0], label="changing")
    with pytest.raises(ValueError, match="persist"):
        lw.fit(spread, "price ~ area")


def assert_passes_agree(spread):
    """With a hold-out of other rows than were left out of the fit, the scores would differ."""
    seen = spread.map_partitions(reordered, meta=spread._meta)
    model = lw.fit(seen, "log(price) ~ area", test_size=0.3)
    rows = model.report_data().training
    rmse = np.sqrt(np.nanmean((rows.actual - rows.unseen) ** 2))
    assert model.results.test.rmse == pytest.approx(rmse, rel=1e-6)


def reordered(part):
    return part.sample(frac=1)


@pytest.mark.parametrize(
    "step",
    [
        lambda frame: frame.shuffle("town"),
        lambda frame: frame.sort_values("town"),
        lambda frame: frame.merge(frame[["area"]].drop_duplicates(), on="area", broadcast=False),
    ],
)
def test_passes_agree_after_a_shuffle(step):
    assert_passes_agree(step(dd.from_pandas(FRAME, npartitions=4)))


def test_descent_is_refused():
    with pytest.raises(ValueError, match=r"solver='exact', or call \.compute"):
        lw.fit(dd.from_pandas(FRAME, npartitions=2), "price ~ area", solver="sgd")
