"""Groups from every kind of source, and through updates, pickles and model files."""

import json
import pickle

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import leastwise as lw
from leastwise.storage.model_file import checksum
from tests.stores import assert_as_fresh, table

FORMULA = "y ~ x * z + c"


def numbers(groups, errors=True):
    return pl.DataFrame(groups.to_frame(errors)).drop("reason").to_numpy().astype(float)


def test_every_source_gives_the_same(tmp_path):
    rows = table().sort_values(["c", "g"], ascending=False, ignore_index=True)
    rows[:70].to_csv(tmp_path / "a.csv", index=False)
    rows[70:].to_parquet(tmp_path / "b.parquet")
    rows.to_csv(tmp_path / "semicolons.csv", index=False, sep=";", decimal=",")
    arrow, options = pa.Table.from_pandas(rows), {"by": "g", "weight": "w", "cov": "HC2"}
    right = numbers(lw.fit_groups(rows, FORMULA, **options))
    sources = [
        ([tmp_path / "a.csv", tmp_path / "b.parquet"], {}),
        (tmp_path / "semicolons.csv", {"separator": ";", "decimal": ","}),
        (pl.from_pandas(rows).lazy(), {}),
        (arrow.to_reader(50), {}),
        (duckdb.from_arrow(arrow), {}),
        (dd.from_pandas(rows, npartitions=4), {}),
    ]
    for source, reading in sources:
        found = numbers(lw.fit_groups(source, FORMULA, **options, **reading))
        np.testing.assert_allclose(found, right, rtol=1e-9)


def test_the_rows_are_read_once():
    passes = set()
    lw.fit_groups(
        table(), "y ~ log(w) + c + z", by="g", progress=lambda label, *_: passes.add(label)
    )
    assert passes == {"Fitting"}


def test_spellings_of_a_level_are_one(tmp_path):
    rows = table()
    stray = rows.assign(c=rows.c.mask(rows.index % 7 == 0, rows.c.str.upper()))
    stray.to_csv(tmp_path / "t.csv", index=False)
    assert_as_fresh(lw.fit_groups(tmp_path / "t.csv", FORMULA, by="g"), rows, FORMULA)


@pytest.mark.parametrize("options", [{}, {"ridge": 1.0, "weight": "w"}])
def test_an_update_is_a_fit_to_all_the_rows(options, tmp_path):
    rows = table(200, 3).assign(x=lambda t: t.x + 1e4 * t.g)
    is_early = (rows.g < 2) & (rows.c != "a") & (rows.index < 150)
    early = lw.fit_groups(rows[is_early], FORMULA, by="g", **options)
    before = numbers(early, False)
    early.save(tmp_path / "m.json")
    for groups in (early, lw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(early))):
        np.testing.assert_array_equal(numbers(groups, False), before)
        updated = groups.update(rows[~is_early])
    assert_as_fresh(updated, rows, FORMULA, errors=not options, **options)
    np.testing.assert_array_equal(numbers(early, False), before)


def test_repeats_are_refused_unless_they_are_another_groups():
    rows = table()
    groups = lw.fit_groups(rows, "y ~ x", by="g")
    with pytest.raises(ValueError, match="already learned"):
        groups.update(rows)
    assert groups.update(rows, allow_repeats=True).to_frame().rows.sum() == 320
    assert len(groups.update(rows.assign(g=rows.g + 10))) == 8


def test_an_update_keeps_the_robust_errors_of_the_groups_that_it_leaves_alone(tmp_path):
    old = lw.fit_groups(table(), FORMULA, by="g", cov="HC1")
    old.update(table(40, 2, seed=1).assign(g=lambda t: 4 * t.g, c="d")).save(tmp_path / "m.json")
    new = lw.load(tmp_path / "m.json")
    errors = new.to_frame().x_stderr
    np.testing.assert_allclose(errors[1:4], old.to_frame().x_stderr[1:], rtol=1e-12)
    assert errors[[0, 4]].isna().all()
    assert new.to_frame().reason[0] == "updated, so robust errors need a new fit"
    np.testing.assert_allclose(new[1].summary().stderr, old[1].summary().stderr, rtol=1e-12)
    assert np.isnan(new[0].summary().stderr).all()


def test_one_groups_model_does_what_any_model_does(tmp_path):
    rows = table()
    own, more = rows[rows.g == 1].drop(columns="g"), table(30, 1, seed=2).drop(columns="g")
    options = {"weight": "w", "missing": "fill"}
    lw.fit_groups(rows, FORMULA, by="g", **options)[1].save(tmp_path / "m.json")
    kept, fresh = lw.load(tmp_path / "m.json"), lw.fit(own, FORMULA, **options)
    assert "Least squares for y" in repr(kept)
    assert kept.score(more) == pytest.approx(fresh.score(more))
    np.testing.assert_allclose(
        kept.predict_interval(more), fresh.predict_interval(more, method="classical")
    )
    assert kept.update(more).coefficients == pytest.approx(fresh.update(more).coefficients)


def test_score():
    rows = table()
    groups = lw.fit_groups(rows, FORMULA, by="g")
    right = lw.metrics.r2_score(rows.y, groups.predict(rows))
    with pytest.warns(UserWarning, match="Not scored: 1 row"):
        assert groups.score(pd.concat([rows, rows[:1].assign(g=9)])) == pytest.approx(right)


DAMAGE = [
    lambda body: body["groups"]["terms"].pop(),
    lambda body: body["groups"]["terms"].reverse() or body["groups"]["terms"][0][0].clear(),
    lambda body: body["groups"]["ids"]["g"]["values"].pop(),
    lambda body: body["groups"]["ids"]["g"].update(values=[1, 1, 2, 3]),
    lambda body: body["groups"]["tallied"].update(triangles="AAAA"),
    lambda body: body["groups"]["tallied"]["tallies"].pop(),
    lambda body: body["groups"]["tallied"]["resolution"].pop(),
    lambda body: body["groups"]["offsets"].clear(),
    lambda body: body["groups"]["types"].update(g="Object"),
    lambda body: body["census"].update(rows=3),
    lambda body: body["method"].update(cov="HC1"),
    lambda body: body["method"].update(penalty="lasso"),
]


def test_a_file_that_contradicts_itself_is_refused(tmp_path):
    lw.fit_groups(table(), FORMULA, by="g").save(path := tmp_path / "m.json")
    text = path.read_text()
    for damage in DAMAGE:
        body = json.loads(text)
        head = {key: body.pop(key) for key in ("format", "version", "checksum")}
        damage(body)
        path.write_text(json.dumps(head | body | {"checksum": checksum(body)}))
        with pytest.raises(ValueError, match="is damaged"):
            lw.load(path)
