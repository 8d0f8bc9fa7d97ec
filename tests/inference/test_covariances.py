"""Each kind of errors against its textbook formula, and against R."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import leastwise as lw
from leastwise.errors import InputError
from leastwise.inference.covariance import scores
from tests.panels import by_formula, panel

KINDS = ["HC0", "HC1", "HC2", "HC3", "cluster:firm", "cluster:firm,year", "HAC:3", "HAC:12:firm"]


@pytest.fixture
def short_runs(monkeypatch):
    """As if the rows came in many batches."""

    def runs(_, rows):
        return (slice(i, min(i + 37, rows.stop)) for i in range(rows.start, rows.stop, 37))

    monkeypatch.setattr(scores, "computed_blocks", runs)


@pytest.mark.parametrize("kind", ["errors", "absorbed"])
def test_the_numbers_that_r_gives(reference_data, kind):
    folder = reference_data / "published"
    for case in json.loads((folder / "expected.json").read_text())[kind]:
        summary = lw.fit(folder / case["data"], case["formula"], **case["options"]).summary()
        assert summary.n_rows == case["rows"]
        assert summary.df_residual == case.get("df", summary.df_residual)
        assert {row.term: row.coef for row in summary} == pytest.approx(case["coef"], rel=1e-7)
        assert {row.term: row.stderr for row in summary} == pytest.approx(case["stderr"], rel=1e-7)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("cov", KINDS)
def test_every_door_gives_the_textbook_covariance(cov, weight, short_runs, tmp_path):
    table = panel()
    X, w = table[["x", "z"]], table[weight] if weight else None
    right = by_formula(cov, np.c_[np.ones(len(X)), X], table, w)
    model = lw.fit(table, "y ~ x + z", cov=cov, weight=weight)
    table.to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "model.json")
    groups = table[["firm", "year"]] if "firm" in cov else None
    estimator = lw.LinearRegression().fit(X.to_numpy(), table.y, w)
    with pytest.warns(match="few|under") if "year" in cov else np.errstate():
        summaries = [
            estimator.summary(rows, table.y, w, cov=cov, groups=groups)
            for rows in (X.to_numpy(), csr_array(X.to_numpy()))
        ]
    for other in (
        model,
        lw.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        lw.fit(tmp_path / "rows.csv", "y ~ x + z", cov=cov, weight=weight),
        lw.fit(dd.from_pandas(table, npartitions=3), "y ~ x + z", cov=cov, weight=weight),
    ):
        summaries.append(other.summary())
    for summary in summaries:
        assert summary.cov == cov
        assert_allclose(summary.covariance, right, rtol=1e-9)


@pytest.mark.parametrize("cov", [*KINDS[:-2], "HAC:2:firm", "HAC:0:firm"])
def test_order_and_units_change_nothing(cov, short_runs):
    table, order = panel(), "year" if "HAC" in cov else None
    right = lw.fit(table, "y ~ x * kind + z", cov=cov, order=order).summary()
    for rows in (table.sample(frac=1, random_state=0), table[::-1], table.sort_values("year")):
        rows = rows.assign(y=rows.y * 1e100, z=rows.z * 1e-80, firm="f" + rows.firm.astype(str))
        summary = lw.fit(rows, "y ~ x * kind + z", cov=cov, order=order).summary()
        assert_allclose(summary.t, right.t, rtol=1e-9)
        assert summary.f_statistic == pytest.approx(right.f_statistic, rel=1e-9, nan_ok=True)


def test_a_series_is_put_in_order_and_a_panel_must_name_its_units(short_runs):
    table = panel().assign(day=lambda rows: pd.date_range("2020-01-01", periods=len(rows)))
    right = lw.fit(table, "y ~ x", cov="HAC:5").summary().stderr
    mixed = table.sample(frac=1, random_state=1)
    assert_allclose(lw.fit(mixed, "y ~ x", cov="HAC:5", order="day").summary().stderr, right)
    line = lw.LinearRegression().fit(mixed[["x"]], mixed.y)
    assert_allclose(line.summary(mixed[["x"]], mixed.y, cov="HAC:5", order=mixed.day).stderr, right)
    with pytest.raises(InputError, match=r"same 'year'.*HAC:5:firm"):
        lw.fit(table, "y ~ x", cov="HAC:5", order="year")
    for ticks in (17 * 10**17 + mixed.index, pd.to_datetime(17 * 10**17 + mixed.index)):
        model = lw.fit(mixed.assign(tick=ticks), "y ~ x", cov="HAC:5", order="tick")
        assert_allclose(model.summary().stderr, right)
    with pytest.raises(InputError, match="only for Newey"):
        lw.fit(table, "y ~ x", order="day")
    with pytest.raises(ValueError, match="order goes with"):
        line.summary(mixed[["x"]], mixed.y, cov="HC1", order=mixed.day)


def test_a_cluster_may_have_any_name(tmp_path):
    table = panel().rename(columns={"firm": "town, state"})
    right = lw.fit(panel(), "y ~ x", cov="cluster:firm,year").summary().stderr
    lw.fit(table, "y ~ x", cov="cluster:`town, state`, `year`").save(tmp_path / "model.json")
    summary = lw.load(tmp_path / "model.json").summary()
    assert_allclose(summary.stderr, right)
    assert "by town, state (40 clusters)" in summary.method_notes[-1]
    assert lw.fit(table, "y ~ x", cov="cluster:year,Year").summary().clusters == {"year": 8}


def test_many_rows_and_levels_take_the_kernels():
    table = panel(firms=1500)
    table["town"] = "t" + (table.firm % 30).astype(str)
    X = np.c_[np.ones(len(table)), table[["x", "z"]], pd.get_dummies(table.town, drop_first=True)]
    for cov in ("HC1", "cluster:firm"):
        for formula, width in (("y ~ x + z", 3), ("y ~ x + z + town", None)):
            ours = lw.fit(table, formula, cov=cov).summary().stderr
            assert_allclose(
                ours,
                by_formula(cov, X[:, :width].astype(float), table).diagonal() ** 0.5,
                rtol=1e-9,
            )


def test_clustered_intervals_cover_what_classical_ones_miss():
    rng, firm, covered = np.random.default_rng(0), np.arange(60).repeat(8), np.zeros(2)
    for _ in range(400):
        x, noise = rng.normal(size=(2, 60))[:, firm] + 0.5 * rng.normal(size=(2, len(firm)))
        line = lw.LinearRegression().fit(X := x[:, None], y := x + noise)
        both = line.summary(X, y, cov="cluster", groups=firm), line.summary()
        covered += [row.lower < 1 < row.upper for row in (each["x0"] for each in both)]
    assert 0.92 < covered[0] / 400 < 0.975
    assert covered[1] / 400 < 0.7


def test_what_is_said_and_refused(tmp_path):
    table = panel()
    model = lw.fit(table, "y ~ x", cov="cluster:year")
    assert "clustered by year (8 clusters)" in " ".join(str(model).split())
    assert any("year has only 8" in warning for warning in model.warnings)
    assert model.score(table[["x", "y"]]) == pytest.approx(model.summary().r2)
    gaps = table.assign(firm=table.firm.where(table.index > 9))
    dropped = lw.fit(gaps, "y ~ x", cov="cluster:firm")
    assert dropped.results.rows.reasons == {"no firm": 10}
    assert_allclose(
        dropped.summary().stderr, lw.fit(table[10:], "y ~ x", cov="cluster:firm").summary().stderr
    )
    for options, message in [
        ({"cov": "HC4"}, "takes nonrobust"),
        ({"cov": "cluster"}, "Name the column"),
        ({"cov": "cluster:firm,year,kind"}, "one or two ways"),
        ({"cov": "cluster:frim"}, "firm"),
        ({"cov": "cluster:one"}, "one cluster"),
        ({"cov": "HAC:9999"}, "fewer than"),
        ({"cov": "HC1", "ridge": 1}, "no standard errors"),
    ]:
        with pytest.raises(InputError, match=message):
            lw.fit(table.assign(one=1), "y ~ x", **options)


def test_an_update_leaves_no_stale_errors(tmp_path):
    table = panel()
    model = lw.fit(table[:200], "y ~ x", cov="cluster:firm").update(table[200:])
    model.save(tmp_path / "model.json")
    for each in (model, lw.load(tmp_path / "model.json")):
        assert each.coefficients == pytest.approx(lw.fit(table, "y ~ x").coefficients)
        assert np.isnan(each.summary().covariance).all()
        assert np.isnan(each.summary().f_statistic)
        assert "need every row" in str(each)
        with pytest.raises(InputError, match="need every row"):
            each.predict_interval(table, method="classical")


@pytest.mark.parametrize("terms", ["x + z", "x + z + v + p + a + b + c + d + e", "x * z + kind"])
@pytest.mark.parametrize("cov", ["HC1", "cluster:firm"])
def test_the_kernel_takes_out_effects_as_it_reads(terms, cov, monkeypatch):
    table = panel()
    table[[*"abcde"]] = np.random.default_rng(0).normal(size=(len(table), 5)) + 1e3
    table.loc[0, "firm"] = 99  # a singleton
    options = {"formula": f"y ~ {terms} | firm + year", "cov": cov, "weight": "w"}
    right = lw.fit(table, **options).summary().covariance
    monkeypatch.setattr(scores, "_FEW_VALUES", 0)
    assert_allclose(lw.fit(table, **options).summary().covariance, right, rtol=1e-8)


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("lags", [1, 3, 40])
def test_a_lag_in_a_panel_is_a_period(lags):
    table, cov = panel(5, 60).sample(frac=0.7, random_state=0), f"HAC:{lags}:firm"
    table = table[table.year != 2020].assign(year=lambda t: t.year**2)  # which no unit has
    right = by_formula(cov, np.c_[np.ones(len(table)), table.x], table, periods=table.year)
    for rows in (table, table.sort_index(), table.sort_values("year")):
        assert_allclose(lw.fit(rows, "y ~ x", cov=cov, order="year").summary().covariance, right)
    X, how = table[["x"]], {"groups": table.firm, "order": table.year}
    summary = lw.LinearRegression().fit(X, table.y).summary(X, table.y, cov=cov, **how)
    assert_allclose(summary.covariance, right)


@pytest.mark.filterwarnings("ignore:Clustered errors")
@pytest.mark.parametrize("effects", ["", " | pair", " | firm + year"])
@pytest.mark.parametrize("other", ["", ",firm"])
def test_clusters_may_be_combinations(effects, other, tmp_path):
    table = panel().assign(pair=lambda t: t.kind + t.year.astype(str))
    right = lw.fit(table, f"y ~ x{effects}", cov=f"cluster:pair{other}").summary()
    lw.fit(table, f"y ~ x{effects}", cov=f"cluster:Kind:year{other}").save(tmp_path / "m.json")
    ours = lw.load(tmp_path / "m.json").summary()
    assert (ours.cov, ours.clusters["kind:year"]) == (f"cluster:kind:year{other}", 24)
    assert_allclose(ours.covariance, right.covariance)
    if not effects:
        line = lw.LinearRegression().fit(X := table[["x"]], table.y)
        assert_allclose(line.summary(X, table.y, cov=ours.cov, groups=table).stderr, right.stderr)


@pytest.mark.parametrize("cov", ["cluster:firm", "cluster:firm:kind", "HAC:2:firm"])
def test_a_clusters_number_is_no_quantity(cov):
    table = panel()[["firm", "kind", "x", "y"]].sample(frac=1, random_state=0)
    model = lw.fit(table, target="y", cov=cov)
    assert "firm" in model.results.set_aside
    assert model.coefficients == pytest.approx(lw.fit(table, target="y", drop="firm").coefficients)
    assert "firm" in lw.fit(table, target="y", cov=cov, features=["x", "firm"]).coefficients


@pytest.mark.parametrize("cov", ["HC0", "HC3", "HAC:2"])
def test_a_quiet_level_keeps_its_error_beside_noisy_ones(cov):
    table = panel().sort_values("kind", kind="stable").assign(all=1)
    table["y"] *= table.kind.map({"a": 1, "b": 1e-9, "c": 1e-4})
    models = [lw.fit(table, "y ~ 0 + kind", cov=cov)]
    if "HC" in cov:
        models.append(lw.fit_groups(table, "y ~ 0 + kind", by="all", cov=cov)[1])
    right = by_formula(cov, pd.get_dummies(table.kind).to_numpy(float), table).diagonal() ** 0.5
    for model in models:
        assert_allclose(model.summary().stderr, right, rtol=1e-5)
