"""Absorbing equals indicators, through every door."""

import pickle
from dataclasses import astuple
from decimal import Decimal
from uuid import UUID

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.design import limits
from leastwise.errors import InputError
from leastwise.fitting.tables.reading import sample
from tests.panels import by_formula, panel


def both(table, terms, effects, rest="", **options):
    indicators = " + ".join(":".join(f"C({c})" for c in e.split(":")) for e in effects.split("+"))
    return (
        lw.fit(table, f"y ~ {terms} | {effects}{rest}", **options),
        lw.fit(table, f"y ~ {terms} + {indicators}{rest}", **options),
    )


def assert_same_terms(absorbed, full, errors=True):
    ours, theirs = absorbed.summary(), full.summary()
    for row in ours:
        assert row.coef == pytest.approx(theirs[row.term].coef, rel=1e-9)
        assert not errors or row.stderr == pytest.approx(theirs[row.term].stderr, rel=1e-9)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("cov", [None, "HC1", "HAC:2:firm"])
@pytest.mark.parametrize("effects", ["firm", "year+firm", "firm+year+kind", "year:kind"])
def test_absorbing_equals_indicators(effects, cov, weight):
    table = panel().assign(t=lambda t: 2000 + t.v)
    absorbed, full = both(table, "x * z + t + I(t^2)", effects, cov=cov, weight=weight)
    assert_same_terms(absorbed, full)
    assert_allclose(absorbed.predict(table), full.predict(table), atol=1e-9)
    for name in ("r2", "adjusted_r2", "df_residual", "aic", "residual_sd"):
        assert getattr(absorbed.summary(), name) == pytest.approx(getattr(full.summary(), name))
    assert vars(absorbed.results.train) == pytest.approx(vars(full.results.train))


@pytest.mark.parametrize("cov", ["HC2", "HC3"])
def test_one_effect_counts_in_the_leverage(cov):
    table = panel()
    absorbed, full = both(table, "x + kind", "firm", cov=cov, weight="w")
    assert_same_terms(absorbed, full)
    pd.testing.assert_frame_equal(absorbed.influence(table), full.influence(table), rtol=1e-8)


@pytest.mark.parametrize("effects", ["year+firm", "firm+year+kind", "firm+half:year", "firm+half"])
@pytest.mark.parametrize(("cov", "weight"), [("HC2", None), ("HC3", "w")])
def test_several_effects_count_in_the_leverage(effects, cov, weight):
    table = panel().assign(half=lambda t: t.firm % 2)
    absorbed, full = both(table, "x + z", effects, cov=cov, weight=weight)
    assert_same_terms(absorbed, full)
    singleton = pd.concat([table, table[:1].assign(firm=99)])
    assert_same_terms(lw.fit(singleton, f"y ~ x + z | {effects}", cov=cov, weight=weight), full)


def test_leverage_has_a_limit_of_levels(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.absorbing.leverage.MOST_LEVELS", 7)
    with pytest.raises(InputError, match=r"up to 7 levels .* are 8"):
        lw.fit(panel(), "y ~ x | firm + year", cov="HC3")


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_with_instruments(cov):
    absorbed, full = both(panel(), "x", "firm+year", " | p ~ z + v", cov=cov, weight="w")
    assert_same_terms(absorbed, full)
    ours, theirs = (model.summary().first_stages[0] for model in (absorbed, full))
    assert astuple(ours)[1:-1] == pytest.approx(astuple(theirs)[1:-1], rel=1e-8)


@pytest.mark.parametrize(
    ("effects", "cov", "nested"),
    [
        ("firm + year", "cluster:firm", 39),
        ("firm + year", "cluster:industry", 39),
        ("industry + year + firm", "cluster:firm", 39),
        ("firm + year", "cluster:kind", 0),
        ("firm + year", "cluster:firm,year", 46),
    ],
)
def test_nested_effects_cost_no_degrees_of_freedom(effects, cov, nested):
    table = panel().assign(industry=lambda t: t.firm // 4)
    dummies = pd.get_dummies(table[["firm", "year"]].astype(str), drop_first=True)
    X = np.c_[table[["x", "z"]], np.ones(len(table)), dummies].astype(float)
    summary = lw.fit(table, f"y ~ x + z | {effects}", cov=cov).summary()
    assert_allclose(summary.covariance, by_formula(cov, X, table, nested=nested)[:2, :2], rtol=1e-9)
    assert summary.parameters == X.shape[1]


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
def test_every_door_and_order_gives_one_model(effects, tmp_path):
    table, formula = panel(), f"y ~ x + kind | {effects}"
    options = {"cov": "cluster:firm", "weight": "w"}
    model = lw.fit(table, formula, **options)
    mixed = table.sample(frac=1, random_state=0)
    mixed[:100].to_csv(tmp_path / "a.csv", index=False)
    mixed[100:].assign(firm=mixed.firm[100:] * 1.0).to_parquet(tmp_path / "b.parquet")
    model.save(tmp_path / "model.json")
    for other in (
        lw.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        lw.fit(table, "y ~ x + kind", absorb=effects.split(" + "), **options),
        lw.fit([tmp_path / "a.csv", tmp_path / "b.parquet"], formula, **options),
        lw.fit(dd.from_pandas(mixed, npartitions=3), formula, **options),
        lw.fit(pa.table(mixed).to_reader(50), formula, **options),
        lw.fit(pl.from_pandas(mixed.astype({"firm": str})), formula, **options),
        lw.fit(mixed.astype({"firm": "category"}), formula, **options),
    ):
        assert other.formula == formula
        assert_allclose(other.summary().covariance, model.summary().covariance, rtol=1e-9)
        assert_allclose(other.predict(table), model.predict(table), atol=1e-10)
        assert other.effects("firm")[7] == pytest.approx(model.effects("firm")["7"])
        assert other.summary().within_r2 == pytest.approx(model.summary().within_r2)


def test_effects_add_up_to_the_predictions():
    table = panel().assign(t=lambda t: 1e6 + t.v)
    model = lw.fit(table, "y ~ x + t | firm + year:kind")
    total = table[["x", "t"]] @ [*model.coefficients.values()] + model.intercept
    total += table.firm.map(model.effects("firm"))
    total += [*map(model.effects("year:kind").get, zip(table.year, table.kind, strict=True))]
    assert_allclose(total, model.predict(table), atol=1e-8)
    with pytest.raises(InputError, match="absorbs firm and year:kind"):
        model.effects("year")


def test_rows_that_the_effects_say_nothing_of():
    table = panel().assign(region=lambda t: t.firm // 20 * 100 + t.year)  # two separate parts
    model = lw.fit(table, "y ~ x | firm + region")
    rows = pd.DataFrame({"x": 0.0, "firm": [0, 0, 99, None], "region": [2010, 2110, 2010, 2010]})
    with pytest.warns(match="not seen in training|connect these levels"):
        assert np.isnan(model.predict(rows)).tolist() == [False, True, True, True]
    with pytest.warns(match="Averages stand in"):
        assert np.isfinite(model.predict(rows, unknown="average")).all()


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
@pytest.mark.parametrize("target", ["y", "log(w)"])
def test_singletons_are_dropped_and_counted(effects, target):
    table = panel()
    # The second row is alone in its year, and then the third is alone in its firm.
    extra = table[:3].assign(firm=[100, 101, 101], year=[2010, 1999, 2011])
    count, formula = 1 if effects == "firm" else 3, f"{target} ~ x | {effects}"
    ours = lw.fit(pd.concat([extra, table]), formula, cov="cluster:firm", weight="w")
    right = lw.fit(pd.concat([extra[count:], table]), formula, cov="cluster:firm", weight="w")
    assert [*ours.results.rows.reasons.values()] == [count]
    assert ours.results.rows.used == ours.summary().n_rows == right.summary().n_rows
    assert_same_terms(ours, right)
    assert ours.summary().aic == pytest.approx(right.summary().aic)
    assert astuple(ours.results.train)[:5] == pytest.approx(astuple(right.results.train)[:5])
    with pytest.raises(InputError, match="level of its own"):
        lw.fit(table.assign(firm=table.index), formula)


@pytest.mark.parametrize("effects", ["firm + year", "year + firm", "year + kind + firm", "firm"])
def test_a_term_that_the_effects_span_is_marked(effects):
    table = panel()
    size = np.random.default_rng(0).normal(size=40)[table.firm]
    table["size"], table["age"] = size, 0.1 * size + 0.7 * table.year * ("year" in effects)
    table["near"] = table.z + 1e3 * size  # differs from z only between firms
    summary = lw.fit(table, f"y ~ size + x + age + z + near | {effects}", cov="HC1").summary()
    right = lw.fit(table, f"y ~ x + z | {effects}", cov="HC1").summary()
    assert summary.identified.tolist() == [False, True, False, False, False]
    assert summary["x"][1:3] == pytest.approx(right["x"][1:3], rel=1e-9)
    assert summary["size"].coef == 0
    assert "constant within an absorbed effect" in " ".join(summary.notes)


def test_an_update_is_exact_for_one_effect(tmp_path):
    table = panel().sample(frac=1, random_state=0).sort_values("kind")
    table.loc[table.index[-40::5], "z"] = np.nan
    options = {"target": "y", "features": ["x", "z", "kind"], "absorb": "firm", "test_size": 0}
    lw.fit(table[:110], weight="w", **options).save(tmp_path / "model.json")
    ours, right = (
        lw.load(tmp_path / "model.json").update(table[110:]),
        lw.fit(table, weight="w", **options),
    )
    assert_same_terms(ours, right)
    assert ours.results.rows == right.results.rows
    assert ours.effects("firm") == pytest.approx(right.effects("firm"))
    assert ours.results.train.r2 == pytest.approx(right.results.train.r2)
    with pytest.raises(InputError, match="cannot be updated"):
        lw.fit(table[:200], "y ~ x | firm + year").update(table[200:])


@pytest.mark.parametrize("effects", ["firm", "firm+year"])
def test_held_out_rows_and_folds_never_see_their_own_effects(effects):
    absorbed, full = both(panel(firms=10, years=30), "x", effects, test_size=0.2, cv=8)
    assert vars(absorbed.results.test) == pytest.approx(vars(full.results.test))
    assert absorbed.results.cv.overall.rmse == pytest.approx(full.results.cv.overall.rmse)


@pytest.mark.parametrize(("firms", "asked"), [(2100, False), (2100, True), (10_100, True)])
def test_a_crowded_category_is_absorbed_in_place_of_descent(firms, asked):
    table = panel(firms, years=5 if asked else 12).sample(frac=1, random_state=0)
    table = table[["x"]].assign(y=table.y + table.firm % 5, shop="s" + table.firm.astype(str))
    model = lw.fit(table, target="y", categories=["shop"] * asked)
    assert model.formula == "y ~ x | shop"
    assert_same_terms(model, lw.fit(table, "y ~ x | shop"))
    assert "Absorbed: shop" in str(model)


def shops(spread, first=0, weight=1.0):
    """Each has six rows and a size, and an effect of its own with this spread."""
    rng, shop = np.random.default_rng(first), np.arange(7200) % 1200
    (size, own), (x, noise) = rng.normal(size=(2, 1200))[:, shop], rng.normal(size=(2, 7200))
    names, y = [f"s{first + k}" for k in shop], x + 2 * size + spread * own + noise
    return pd.DataFrame({"shop": names, "x": x, "size": 1e6 + size, "w": weight, "y": y})


def test_a_column_is_absorbed_unasked_only_if_that_predicts_better():
    assert lw.fit(shops(1), target="y", weight="w").formula == "y ~ x + size | shop"
    stream = pa.Table.from_pandas(table := shops(0.1, weight=9.0)).to_reader(1000)
    model, right = (lw.fit(t, target="y", weight="w") for t in (stream, table.drop(columns="shop")))
    assert "do not help" in model.results.set_aside["shop"]
    assert_allclose(model.predict(table[["x", "size"]]), right.predict(table))


def test_levels_that_never_come_again_are_set_aside(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.choose.AUTO_EXACT_TERMS", 50)
    table = shops(1).sort_values("shop")[:600]
    model = lw.fit(table, target="y", split="last")
    assert "later rows do not share" in model.results.set_aside["shop"]
    assert lw.fit(table, target="y", split="last", categories="shop").effects("shop")


def test_a_new_level_gets_what_the_spanned_terms_predict(tmp_path):
    table, new = (shops(1, first).assign(twice=lambda t: 0.3 * t.x) for first in (0, 5000))
    lw.fit(table, "y ~ x + twice + size | shop").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    slope = lw.fit(table, "y ~ x | shop").coefficients["x"]
    between = lw.fit(table.assign(y=table.y - slope * table.x), "y ~ size")
    with pytest.warns(UserWarning, match="not seen in training"):
        ours = model.predict(pd.concat([table, new]), unknown="average")
    right = np.append(model.predict(table), slope * new.x + between.predict(new))
    assert_allclose(ours, right, atol=1e-7)


@pytest.mark.parametrize(
    "id_of",
    [
        lambda k: Decimal(10**17 + k),
        lambda k: 10**22 + k,
        lambda k: UUID(int=k),
        lambda k: pd.Period("2020-01") + k,
    ],
)
def test_python_objects_stay_apart_as_ids(id_of):
    table = panel()
    model = lw.fit(table.assign(firm=[*map(id_of, table.firm.tolist())]), "y ~ x | firm")
    right = lw.fit(table, "y ~ x | firm").effects("firm")
    assert {k: model.effects("firm")[id_of(k)] for k in right} == pytest.approx(right)


def test_newey_west_finds_the_units_among_the_effects():
    table = panel()
    right = lw.fit(table, "y ~ x | year + firm", cov="HAC:2:firm", order="year").summary()
    mixed = table.sample(frac=1, random_state=0)
    ours = lw.fit(mixed, "y ~ x | year + firm", cov="HAC:2", order="year").summary()
    assert (ours.cov, ours.stderr) == ("HAC:2:firm", pytest.approx(right.stderr))
    assert lw.fit(table, "y ~ x | firm", cov="HAC:2").summary().cov == "HAC:2:firm"
    with pytest.raises(InputError, match="across the units"):
        lw.fit(mixed, "y ~ x | firm", cov="HAC:2")


@pytest.mark.parametrize(
    "formula", ["y ~ x * year | firm", "y ~ 1 | firm", "y ~ x | firm + year | p ~ z"]
)
def test_the_other_tools_take_such_a_model(formula, tmp_path):
    table = panel()
    model = lw.fit(table, formula)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert str(loaded) == str(model)
    assert loaded.to_dict() == model.to_dict()
    assert loaded.score(table) == pytest.approx(model.results.train.r2)
    assert lw.diagnose(loaded, table).to_dict() == lw.diagnose(model).to_dict()
    model.report().save(tmp_path / "page.html")
    assert "less their absorbed effects" in (tmp_path / "page.html").read_text("utf-8")
    regressor = lw.TableRegressor(formula).fit(table.drop(columns="y"), table.y)
    assert_allclose(regressor.predict(table), model.predict(table))
    assert lw.cross_validate(model, table) is not None


def test_a_penalty_spares_the_effects():
    table = panel()
    within = table[["x", "z", "y"]] - table.groupby("firm")[["x", "z", "y"]].transform("mean")
    right = lw.fit(within, "y ~ x + z", ridge=50).coefficients
    assert lw.fit(table, "y ~ x + z | firm", ridge=50).coefficients == pytest.approx(right)
    model = lw.fit(table, "y ~ x * year | firm", ridge=1e-9)
    assert_allclose(
        model.predict(table), lw.fit(table, "y ~ x * year | firm").predict(table), atol=1e-7
    )


@pytest.mark.parametrize("strays", [0, 1])
def test_nesting_is_settled_by_all_the_rows_and_not_a_sample(strays, monkeypatch):
    table = panel(firms=200).assign(industry=lambda t: t.firm // 4)
    table.loc[: strays - 1, "industry"] = 7
    right = lw.fit(table, "y ~ x | firm", cov="cluster:industry").summary().stderr
    monkeypatch.setattr(sample, "_MOST_ROWS", 20)
    for rows in (table, dd.from_pandas(table, npartitions=2)):
        assert_allclose(
            lw.fit(rows, "y ~ x | firm", cov="cluster:industry").summary().stderr, right
        )


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
def test_weights_that_hide_the_other_rows_are_refused(effects):
    table = panel().assign(w=lambda t: np.where(t.index < 2, 1e33, 1.0))
    with pytest.raises(InputError, match="weights"):
        lw.fit(table, f"y ~ x + z | {effects}", weight="w")


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
def test_too_many_levels_for_the_terms_are_refused(effects, monkeypatch):
    monkeypatch.setattr(limits, "EFFECT_VALUES", 20)
    with pytest.raises(InputError, match=r"absorbed levels of 2 terms .* limit of 20 values"):
        lw.fit(panel(), f"y ~ x + z | {effects}")
