"""Each group's fit is that of its own rows."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.fitting.groups import collecting
from leastwise.moments.stacks import keyed_sums
from tests.oracle import exact_robust_errors, exact_terms
from tests.stores import assert_as_fresh, table

FORMULAS = ["y ~ x + z", "y ~ x * c", "y ~ 0 + c + x:z", "log(y) ~ poly(x, 3) + x:z + z", "y ~ 1"]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"weight": "w", "cov": "HC3"}, {"ridge": 2.0}])
def test_as_a_fresh_fit(formula, options):
    rows = table(120, 2).assign(z=lambda t: t.z + 100 * t.g, y=lambda t: t.y.abs())
    groups = lw.fit_groups(rows, formula, by="g", **options)
    assert_as_fresh(groups, rows, formula, errors="ridge" not in options, **options)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("options", [{"weight": "w", "cov": "HC3"}, {"ridge": 2.0}])
def test_a_small_job_needs_no_numba(options):
    rows, formula = table(300, 3), "y ~ poly(x, 2) + z * c"
    groups = lw.fit_groups(rows, formula, by="g", **options)
    assert_as_fresh(groups, rows, formula, errors="ridge" not in options, **options)


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"ridge": 1.0}])
def test_a_target_fills_gaps_with_the_groups_own_mean(options):
    rows = table(120, 2).assign(x=lambda t: (t.x + 5 * t.g).where(t.index % 5 > 0))
    options = {"target": "y", "weight": "w", "interact": "x:z", **options}
    groups = lw.fit_groups(rows, by="g", **options)
    assert_as_fresh(groups, rows, errors="cov" in options, **options)


@pytest.mark.parametrize(("formula", "kept"), [("x * c + z", ["z"]), ("0 + c + z", None)])
def test_a_penalty_measures_levels_from_a_base_that_the_group_has(formula, kept):
    rows = table(160, 2).query("g == 0 or c != 'a'")
    groups, own = lw.fit_groups(rows, f"y ~ {formula}", by="g", ridge=5), rows[rows.g == 1]
    fresh = lw.fit(own, f"y ~ {formula}", ridge=5)
    np.testing.assert_allclose(groups.predict(own), fresh.predict(own), rtol=1e-10)
    row = groups.to_frame().loc[1, "residual_sd":].dropna()
    right = {term: fresh.coefficients[term] for term in kept or fresh.coefficients}
    assert row[1:-1].to_dict() == pytest.approx(right, rel=1e-10)
    assert row.reason == "a level is absent"


def hard_table():
    """Each group is hard in a way of its own."""
    rows = table(96, 8).assign(g=np.arange(96) % 8)
    rows.loc[rows.g == 0, "x"] = 1.7e9 + 60 * rows.x
    rows.loc[rows.g == 1, "x"] *= 1e-9
    rows.loc[[2, 3], ["x", "y"]] = [[1e12, 1.0], [1.0, 1e12]]
    rows.loc[rows.g == 4, "z"] = rows.x + 1e-7 * rows.z
    rows.loc[rows.g == 5, "y"] = 3 + 2 * rows.x - rows.z + 1e-9 * rows.y
    rows.loc[6, ["x", "w"]] = 1e14, 1e-28
    rows.loc[rows.g == 7, "x"] = 1.7e15 + (10 * rows.x).round()
    return rows


@pytest.fixture(params=["NumPy", "few groups", "many groups"])
def _each_way(request, monkeypatch):
    if request.param == "NumPy":
        request.getfixturevalue("uncompiled")
    monkeypatch.setattr(keyed_sums, "_SHORTEST_RUN", 0 if request.param == "few groups" else np.inf)


@pytest.mark.usefixtures("_each_way")
def test_hard_groups_against_exact_fractions(monkeypatch):
    monkeypatch.setattr(collecting, "_RUN_ROWS", 19)
    rows = hard_table()
    frame = lw.fit_groups(rows, "y ~ x + z", by="g", weight="w").to_frame()
    for key, own in rows.groupby("g"):
        right = exact_terms(own[["x", "z"]], own.y, own.w)
        np.testing.assert_allclose(frame.loc[key, ["intercept", "x", "z"]].tolist(), right, 1e-10)


@pytest.mark.parametrize("cov", ["HC0", "HC2", "HC3"])
def test_robust_errors_against_exact_fractions(cov):
    rows = hard_table().query("g != 6")
    rows.loc[2, "x"] = 1e9
    frame = lw.fit_groups(rows, "y ~ x + z", by="g", cov=cov).to_frame().set_index("g")
    for key, own in rows.groupby("g"):
        found = frame.loc[key, ["intercept_stderr", "x_stderr", "z_stderr"]].tolist()
        right = exact_robust_errors(own[["x", "z"]], own.y, None, cov)
        np.testing.assert_allclose(found, right, 1e-9)


def test_powers_of_times_that_differ_by_group():
    rows = table(60, 3).assign(x=lambda t: (t.x * 20).round() + 1.7e9 * t.g)
    groups = lw.fit_groups(rows, "y ~ poly(x, 3)", by="g")
    assert_as_fresh(groups, rows, "y ~ poly(x, 3)", errors=True)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * c", "y ~ 0 + c + x"])
def test_epoch_times(formula):
    rows = table(120, 2).assign(x=lambda t: 0.003 * t.x + 1.7e9 * t.g)
    options = {"cov": "HC1", "weight": "w"}
    groups = lw.fit_groups(rows, formula, by="g", **options)
    assert_as_fresh(groups, rows, formula, errors=True, **options)


def test_dates():
    start = pd.Timestamp("2024-03-01")
    rows = table(60, 2).assign(
        d=lambda t: start + pd.to_timedelta((t.x * 9 + 400 * t.g).round(), "D")
    )
    for formula, options in [("y ~ d", {}), ("y ~ d * z", {}), ("y ~ d * z", {"ridge": 1})]:
        groups = lw.fit_groups(rows, formula, by="g", **options)
        assert_as_fresh(groups, rows, formula, errors=not options, **options)


def test_a_group_that_cannot_be_fitted_has_gaps_and_a_reason():
    rows = table(240, 8).assign(g=np.arange(240) % 8, c=np.resize(["a", "b", "b"], 240))
    rows.loc[rows.g == 1, "y"] = np.nan
    rows.loc[rows.g == 2, "x"] = 0.3
    rows.loc[rows.g == 3, "x"] = 0.1 * rows.z
    rows.loc[rows.g == 4, "c"] = "a"
    rows.loc[rows.g == 5, "y"] = 2.0
    rows = rows[(rows.g < 6) | (rows.index < np.where(rows.g == 6, 16, 32))]
    groups = lw.fit_groups(rows, "y ~ x + z + c", by="g")
    frame = groups.to_frame()
    gaps = frame[["intercept", "x", "z", "c=b", "r2", "residual_sd"]].isna().astype(int)
    found = zip(("".join(map(str, row)) for row in gaps.values), frame.reason, strict=True)
    assert [*found][1:] == [
        ("111111", "no usable rows"), ("110000", "a term is constant"),
        ("011000", "terms are collinear"), ("000100", "a level is absent"),
        ("000010", "the target is constant"), ("111101", "too few rows"),
        ("000001", "as many terms as rows"),
    ]  # fmt: skip
    assert pd.isna(frame.reason[0])
    assert (len(groups), 1 in groups, groups.get(1)) == (7, False, None)
    assert [*groups[4].coefficients] == ["x", "z"]
    new = {"g": [2, 2, 4, 4, 1, 99], "x": [0.3, 1, 1, 1, 1, 1], "z": 1, "c": [*"aaabaa"]}
    with pytest.warns(UserWarning, match="No prediction") as caught:
        assert np.isnan(groups.predict(new)).tolist() == [False, True, False, True, True, True]
    assert len(caught) == 3
    with pytest.raises(ValueError, match="unknown= blank goes on"):
        groups.predict(new, unknown="error")


def test_a_term_that_rests_on_one_row_has_no_robust_error():
    rows = table(60, 2).assign(c=lambda t: np.where(t.index < 9, "b", "a"))
    rows.loc[:8, "g"] = [0, *[1] * 8]
    groups = lw.fit_groups(rows, "y ~ x + c", by="g", cov="HC2")
    assert_as_fresh(groups, rows, "y ~ x + c", errors=True, cov="HC2")
    assert groups.to_frame()["c=b_stderr"].isna().tolist() == [True, False]


def test_a_group_of_one_row():
    groups = lw.fit_groups({"g": [7], "x": [1], "y": [3]}, "y ~ x", by="g")
    assert groups.predict({"g": 7, "x": 1}) == groups[7].predict({"x": 1}) == 3


def test_a_penalty_does_not_invent_a_level():
    rows = table().assign(c=lambda t: t.c.where((t.g > 0) | (t.c != "c"), "a"))
    groups = lw.fit_groups(rows, "y ~ x + c", by="g", ridge=1)
    assert groups.to_frame()["c=c"].isna().tolist() == [True, False, False, False]
    with pytest.warns(UserWarning, match="not seen in the row's group"):
        assert np.isnan(groups.predict({"g": 0, "x": 1, "c": "c"}))


@pytest.mark.usefixtures("_each_way")
def test_levels_and_gaps_may_first_appear_late(monkeypatch):
    monkeypatch.setattr(collecting, "_RUN_ROWS", 25)
    rows = table(200, 3).sort_values("c", ascending=False, ignore_index=True)
    rows.loc[185:, "x"] = np.nan
    options = {"target": "y", "drop": "w"}
    assert_as_fresh(lw.fit_groups(rows, by="g", **options), rows, errors=True, **options)


def test_long_runs_of_a_few_groups():
    rows = table(40_000, 3).assign(x=lambda t: t.x + 1e9 * t.g)
    groups = lw.fit_groups(rows, "y ~ x + z", by="g", weight="w")
    assert_as_fresh(groups, rows, "y ~ x + z", errors=True, weight="w")


def test_many_rows_on_all_threads(monkeypatch):
    monkeypatch.setattr(collecting, "_RUN_ROWS", 40_000)
    rows = table(170_000, 3000).drop(columns="c")
    frame = lw.fit_groups(rows, "y ~ x + z", by="g").to_frame()
    assert frame.rows.tolist() == np.bincount(rows.g).tolist()
    for key in (0, 1717, 2999):
        own = rows[rows.g == key]
        right = exact_terms(own[["x", "z"]], own.y)
        np.testing.assert_allclose(frame.loc[key, ["intercept", "x", "z"]].tolist(), right, 1e-10)


KEYS = [
    pl.Series([3, None, -1], dtype=pl.Int16),
    pl.Series([10.5, None, 2.0]),
    pl.Series([10.0, None, 2.0], dtype=pl.Float32),
    pl.Series([2**63 + 1, None, 9], dtype=pl.UInt64),
    pl.Series(["b", None, "B"]),
    pl.Series(["low", None, "high"], dtype=pl.Enum(["low", "mid", "high"])),
    pl.Series(["b", None, "a"], dtype=pl.Categorical),
    pl.Series([True, None, False]),
    pl.Series([datetime.date(2024, 5, 1), None, datetime.date(2023, 1, 1)]),
    pl.Series([5, None, 1], dtype=pl.Datetime("ms", "Europe/Paris")),
    pl.Series([datetime.time(9, 30), None, datetime.time(8)]),
    pl.Series([datetime.timedelta(hours=10), None, datetime.timedelta(hours=2)]),
]


@pytest.mark.parametrize("keys", KEYS, ids=[str(keys.dtype) for keys in KEYS])
def test_keys_keep_their_type_and_a_gap_is_a_group(keys, tmp_path):
    rows = pl.DataFrame({"g": keys.gather([0, 1, 2] * 2), "x": [0, 0, 0, 1, 1, 1], "y": range(6)})
    fitted = lw.fit_groups(rows, "y ~ x", by="g")
    fitted.save(tmp_path / "m.json")
    for groups in (fitted, lw.load(tmp_path / "m.json")):
        found = groups.to_frame()["g"]
        assert (found.dtype, found.to_list()) == (keys.dtype, keys.sort(nulls_last=True).to_list())
        assert [groups[key].intercept for key in keys] == [0, 1, 2]
        assert [*groups] == found.to_list()
        np.testing.assert_allclose(groups.predict(rows), range(6), atol=1e-14)


def test_several_keys_and_the_kind_of_frame():
    rows = table().assign(g=lambda t: pd.Categorical(t.g))
    groups = lw.fit_groups(rows, "y ~ x", by=["c", "g"])
    frame, sizes = groups.to_frame(), rows.groupby(["c", "g"], observed=True).size()
    assert [*frame] == ["c", "g", "rows", "r2", "residual_sd", "intercept", "x", "reason"]
    assert [*groups] == [*sizes.index]
    assert frame.rows.tolist() == sizes.tolist()
    assert groups["a", 2].coefficients["x"] == pytest.approx(frame.x[2])
    indexed = lw.fit_groups(rows.set_index("c"), "y ~ x", by=["c", "g"])
    assert indexed.to_frame().equals(frame)
    np.testing.assert_array_equal(indexed.predict(rows.set_index("g")), groups.predict(rows))
    assert not any(key in groups for key in ("a", ("a", [1]), ("a", object()), ("a", 1, 2)))
    for other in (pl.from_pandas(table()), pl.from_pandas(table()).to_arrow()):
        assert type(lw.fit_groups(other, "y ~ x", by="g").to_frame()) is type(other)


def test_keys_that_look_alike_stay_apart_with_a_warning():
    groups = lw.fit_groups({"g": ["Mill", "MILL.", "Bay"], "y": [1, 2, 3]}, "y ~ 1", by="g")
    assert len(groups) == 3
    assert groups.warnings[0].startswith("In 'g', 'MILL.' and 'Mill' are different groups.")


def test_a_term_keeps_its_name_when_one_of_ours_clashes():
    frame = lw.fit_groups(table().rename(columns={"x": "rows"}), "y ~ rows", by="g").to_frame()
    assert frame["rows (2)"].sum() == 160


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | c", {}, "after | do not go with by="),
        ("y ~ 1 | x ~ z", {}, "after | do not go with by="),
        ("y ~ x", {"loss": "huber"}, "loss= does not go"),
        ("y ~ x", {"quantile": 0.9}, "quantile= does not go"),
        (None, {"target": "y", "auto": True}, "auto=True does not go"),
        ("y ~ x", {"ridge": "auto"}, "takes a number"),
        ("y ~ x", {"ridge": 1, "cov": "HC1"}, "no standard errors"),
        ("y ~ x", {"cov": "cluster:c"}, "HC0 to HC3"),
        ("y ~ x", {"separator": ";"}, "for reading files"),
        ("y ~ x", {"by": []}, "at least one column"),
        ("y ~ x", {"by": np.arange(160)}, "takes columns' names"),
        ("y ~ x", {"by": "y"}, "is the target"),
        ("y ~ x", {"by": "stor"}, "stor"),
        ("y ~ poly(I(x * 1e100), 3)", {}, "too large"),
        ("y ~ I(x * 1e-160)", {}, "too small"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message.replace("|", r"\|")):
        lw.fit_groups(table(), formula, **{"by": "g", **options})


def test_a_penalised_groups_model_is_its_row():
    x, noise = np.random.default_rng(0).normal(size=(2, 180))
    levels = [*"aaaaab" * 10, *"aabbbc" * 10, *"bccccc" * 10]
    table = pl.DataFrame({"g": np.arange(180) // 60, "x": x, "c": levels, "y": x + noise})
    models = lw.fit_groups(table, target="y", by="g", ridge=10)
    for (key,), rows in table.group_by("g"):
        assert models[key].predict(rows) == pytest.approx(models.predict(rows))
