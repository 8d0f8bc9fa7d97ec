"""Which intervals a model gives, and that they are the same through every door."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.fitting.intervals.unseen import left_out_errors
from leastwise.fitting.tables.reading.split import HELD_OUT
from leastwise.storage.model_file import checksum


def sales(rows=800, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(1, 9, rows), rng.choice(["Bay", "Hill", "Vale"], rows)
    spread = noise * area * np.where(town == "Hill", 3, 1)
    price = 20 * area + 30 * (town == "Bay") + spread * rng.exponential(1, rows)
    return pd.DataFrame({"area": area, "town": town, "price": price})


ROWS, NEW = sales(), sales(50, 1)


@pytest.fixture(scope="module")
def model():
    return lw.fit(ROWS, target="price")


def said(model):
    return " ".join(repr(model).split())


@pytest.mark.parametrize("ridge", [None, 5.0])
def test_each_error_is_that_of_a_fit_without_its_row(ridge):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(30, 3)), rng.normal(size=30), rng.uniform(1, 5, 30)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y, w=w)
    fitted = lw.fit(rows, target="y", weight="w", ridge=ridge)._fitted
    found = left_out_errors(fitted.leverage, fitted.sampled.sample, None)
    X = X / np.sqrt(np.diag(np.cov(X.T, aweights=w, ddof=0)))
    for i in range(0, 30, 7):
        rest = np.arange(30) != i
        other = lw.Ridge(ridge or 0).fit(X[rest], y[rest], w[rest])
        assert found.errors[i] == pytest.approx(y[i] - other.predict(X[[i]])[0])


def test_every_door_gives_the_same_intervals(model, tmp_path):
    expected = model.predict_interval(NEW)
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "model.json")
    for other in (
        lw.fit(pl.from_pandas(ROWS).lazy(), target="price"),
        lw.fit_file(tmp_path / "rows.csv", target="price"),
        lw.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(lw.fit(ROWS, target="price"))),
        lw.TableRegressor(target="price", test_size=0.2).fit(ROWS).model_,
    ):
        assert_allclose(other.predict_interval(NEW), expected, rtol=1e-9)
        assert other.results.intervals == model.results.intervals
    assert_allclose(np.hstack(model.predict_interval(NEW[7:8])), np.array(expected)[:, 7])


@pytest.mark.parametrize(("unit", "offset"), [(1e-90, 0), (1e90, 0), (1, 1e7)])
def test_units_and_offsets_do_not_matter(model, unit, offset):
    def moved(rows):
        return rows.assign(area=rows.area / unit + offset, price=rows.price * unit + offset)

    bounds = np.array(lw.fit(moved(ROWS), target="price").predict_interval(moved(NEW)))
    assert_allclose((bounds - offset) / unit, model.predict_interval(NEW), rtol=1e-6)


def test_higher_levels_hold_the_lower_ones(model):
    levels = (0.5, 0.6, 0.8, 0.9, 0.97, 0.99, 0.997)
    lower, upper = np.transpose([model.predict_interval(NEW, p) for p in levels], (1, 0, 2))
    assert (np.diff(np.vstack([lower[::-1], upper]), axis=0) >= 0).all()


def test_a_formula_keeps_classical_intervals_where_it_has_them(model):
    written = lw.fit(ROWS, "price ~ area + town")
    assert_allclose(written.predict_interval(NEW), model.predict_interval(NEW, method="classical"))
    assert "_calibrated" not in vars(written)  # which would only take time
    assert_allclose(written.predict_interval(NEW, method="calibrated"), model.predict_interval(NEW))
    assert "classical, but the errors are uneven in size: method='calibrated'" in said(written)
    assert lw.fit(ROWS, "price ~ area", ridge=1).results.intervals.method == "calibrated"


def test_the_mean_has_only_a_classical_interval(model):
    expected = lw.fit(ROWS, "price ~ area + town").predict_interval(NEW, kind="mean")
    assert_allclose(model.predict_interval(NEW, kind="mean"), expected)
    with pytest.raises(ValueError, match="are for a new observation"):
        model.predict_interval(NEW, kind="mean", method="calibrated")
    with pytest.raises(ValueError, match=r"no interval for the mean\. A penalty"):
        lw.fit(ROWS, target="price", ridge=1).predict_interval(NEW, kind="mean")
    with pytest.raises(ValueError, match="takes classical or calibrated, not 'conformal'"):
        model.predict_interval(NEW, method="conformal")


def test_a_level_that_the_rows_cannot_support_is_refused():
    model = lw.fit(ROWS[:199], target="price")
    assert np.isfinite(model.predict_interval(NEW, 0.99)).all()
    with pytest.raises(ValueError, match=r"199 rows.* 198 rows.* at most 0\.989\. Or use method="):
        lw.fit(ROWS[:198], target="price").predict_interval(NEW, 0.99)
    assert lw.fit(ROWS[:38], target="price").results.intervals.method == "classical"
    with pytest.raises(ValueError, match=r"no prediction interval\. Calibrating takes 19 rows"):
        lw.fit(ROWS[:18], target="price", ridge=1).predict_interval(NEW, 0.5)


@pytest.mark.parametrize("price", [lambda area: 3 * area + 1, lambda area: 0 * area + 7])
def test_an_exact_fit_has_intervals_of_no_width(price):
    model = lw.fit(ROWS.assign(price=price(ROWS.area)), target="price")
    assert model.results.intervals.method == "classical"
    assert_allclose(model.predict_interval(NEW, method="calibrated"), [price(NEW.area)] * 2)


def test_the_reported_coverage_is_that_of_a_model_that_never_saw_the_rows(model):
    sample, split = model._fitted.sampled[:2]
    held = split.groups(sample.rows, sample.ids) == HELD_OUT
    lower, upper = lw.fit(ROWS[~held], target="price").predict_interval(ROWS[held], 0.9)
    inside = int(ROWS.price[held].between(lower, upper).sum())
    assert model.to_dict()["intervals"]["coverage"] == {
        "level": 0.9,
        "rows": held.sum(),
        "covered": inside,
    }
    assert f"At 90%, they covered {inside} of {held.sum()} held-out rows" in said(model)


def test_an_update_keeps_the_calibration_unless_its_rows_can_replace_it(model, tmp_path):
    vale = sales(900, 2).query("town == 'Vale'")  # which becomes the base level
    kept = model.update(vale)
    assert kept._fitted.calibration == model._examined.calibration
    lower, upper = model.predict_interval(vale, 0.9)
    assert kept.results.intervals.coverage.covered == vale.price.between(lower, upper).sum()
    kept.save(tmp_path / "model.json")
    widths = np.diff(lw.load(tmp_path / "model.json").predict_interval(NEW), axis=0)
    assert widths == pytest.approx(np.diff(model.predict_interval(NEW), axis=0), rel=0.1)
    assert model.update(sales(900, 2))._fitted.calibration.rows == 900

    noisier, later = model.update(sales(500, 2, noise=4)), sales(2000, 3, noise=4)
    assert "clearly too few" in said(noisier)
    share = later.price.between(*noisier.predict_interval(later, 0.9)).mean()
    assert share == pytest.approx(0.9, abs=0.04)


def test_a_model_of_an_earlier_release_keeps_what_it_had(model):
    results = replace(model.results, intervals=None)
    old = lw.Model(replace(model._examined, results=results, calibration=None, sampled=None))
    for each in (old, old.update(sales(900, 2))):
        assert each.to_dict()["intervals"]["method"] == "classical"
        assert_allclose(each.predict_interval(NEW), each.predict_interval(NEW, method="classical"))
        with pytest.raises(ValueError, match="an earlier release has none"):
            each.predict_interval(NEW, method="calibrated")


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored["tails"]["lower"].pop(),
        lambda stored: stored["tails"]["shares"].reverse(),
        lambda stored: stored["scale"]["curves"].update(age={"knots": [0, 1], "values": [0, 1]}),
        lambda stored: stored["scale"]["levels"].update(shop={}),
        lambda stored: stored.update(rows=0),
    ],
)
def test_a_damaged_calibration_is_refused(model, tmp_path, damage):
    model.save(path := Path(tmp_path, "model.json"))
    body = json.loads(path.read_bytes())
    head = {key: body.pop(key) for key in ("format", "version", "checksum")}
    damage(body["calibration"])
    path.write_text(json.dumps({**head, "checksum": checksum(body), **body}))
    with pytest.raises(ValueError, match="is damaged"):
        lw.load(path)


def test_robust_errors_change_no_calibration_which_outlasts_them(model):
    robust = lw.fit(ROWS, target="price", cov="HC1")
    assert_allclose(robust.predict_interval(NEW), model.predict_interval(NEW))
    written = lw.fit(ROWS, "price ~ area + town", cov="HC1", test_size=0.2)
    assert written.results.intervals.method == "classical"
    assert written.results.intervals.coverage.rows == written.results.test.rows
    updated = written.update(sales(30, 2)).update(sales(30, 3))  # which cannot measure them
    assert updated.results.intervals.method == "calibrated"


@pytest.mark.parametrize("method", [None, "classical", "calibrated"])
def test_instruments_give_no_interval(method):
    rows = ROWS.assign(plot=ROWS.area + np.random.default_rng(0).normal(size=len(ROWS)))
    model = lw.fit(rows, "price ~ town | area ~ plot")
    assert model.to_dict()["intervals"]["method"] is None
    with pytest.raises(ValueError, match="fit the formula without them"):
        model.predict_interval(NEW, method=method)
