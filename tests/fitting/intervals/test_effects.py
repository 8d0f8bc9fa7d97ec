"""Intervals of models that absorb effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.fitting.intervals.unseen import left_out_errors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def panel(rows, firms, seed):
    rng = np.random.default_rng(seed)
    firm, year = (firms * rng.random(rows) ** 2).astype(int), rng.integers(0, 8, rows)
    x, w = rng.normal(size=rows) + np.cos(firm), rng.uniform(1, 3, rows)
    y = x + 3 * np.sin(firm) + year / 4 + np.exp(x / 3) * rng.exponential(1, rows)
    return pd.DataFrame({"firm": firm, "year": year, "x": x, "w": w, "y": y})


@pytest.mark.parametrize("terms", ["x", "1"])
@pytest.mark.parametrize("options", [{"kind": "mean"}, {}, {"method": "calibrated"}])
def test_one_effect_gives_the_intervals_of_a_term_for_each_level(terms, options):
    rows, new = panel(150, 60, 0), panel(40, 60, 1)
    absorbing = lw.fit(rows, f"y ~ {terms} | firm", weight="w")
    found = absorbing.predict_interval(new.drop(columns="y"), **options)
    written = lw.fit(rows, f"y ~ {terms} + C(firm)", weight="w")
    if options.get("method"):  # which can also learn from a category, but not from an id
        ours, theirs = (
            left_out_errors(each._fitted.leverage, each._fitted.sampled.sample, None)
            for each in (absorbing, written)
        )
        assert_allclose(ours.errors, theirs.errors)
    else:
        assert_allclose(found, written.predict_interval(new, **options))


@pytest.mark.parametrize(
    ("formula", "ridge"),
    [("y ~ x | firm", None), ("y ~ x | firm", 9), ("y ~ x | firm + year", None)],
)
def test_levels_of_few_rows_and_of_many_are_covered_alike(formula, ridge, tmp_path):
    rows, new = panel(4000, 900, 0), panel(8000, 900, 1)
    model = lw.fit(rows, formula, ridge=ridge, test_size=0.2)
    lower, upper = bounds = model.predict_interval(new, 0.9, method="calibrated")
    sizes = new.firm.map(rows.firm.value_counts())
    hits = new.y.between(lower, upper).groupby(pd.cut(sizes, [0, 2, 5, 4000]), observed=True)
    assert hits.mean().to_numpy() == pytest.approx(0.9, abs=0.035)
    assert np.isnan(lower[sizes.isna()]).all()
    assert model.results.intervals.coverage.rows > 600
    model.save(tmp_path / "model.json")
    for other in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(other.predict_interval(new, 0.9, method="calibrated"), bounds)


def test_what_is_not_known_is_refused():
    rows = panel(300, 20, 0)
    several = lw.fit(rows, "y ~ x | firm + year")
    assert several.results.intervals.method == "calibrated"
    with pytest.raises(ValueError, match="sum of several absorbed effects"):
        several.predict_interval(rows, method="classical")
    with pytest.raises(ValueError, match="not of an absorbed effect"):
        lw.fit(rows, "y ~ x | firm", cov="HC1").predict_interval(rows, kind="mean")


def test_one_effect_can_be_updated():
    old, more, new = (panel(rows, 200, seed) for seed, rows in enumerate((600, 3000, 3000)))
    model = lw.fit(old, "y ~ x | firm").update(more)
    hits = new.y.between(*model.predict_interval(new, 0.9, method="calibrated"))
    assert hits.mean() == pytest.approx(0.9, abs=0.025)
