"""A formula means what it means in R."""

import json
import random
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.fitting.tables.reading import knots
from leastwise.sources.tables.row_ids import uniform


def table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "x": rng.normal(size=rows), "z": rng.uniform(20, 30, rows), "k": rng.integers(8, 12, rows),
        "a": rng.choice(["p", "q", "r"], rows), "b": rng.choice(["no", "yes"], rows),
        "w": rng.uniform(0.5, 2, rows),
    })  # fmt: skip
    return frame.assign(
        y=frame.x**2 + np.sin(frame.z) + (frame.a == "q") + 9 + rng.normal(size=rows)
    )


DATA = table()


@pytest.mark.parametrize("case", range(10))
@pytest.mark.parametrize("door", ["file", "frame"])
def test_the_numbers_that_r_gives(reference_data, case, door):
    folder = reference_data / "published"
    case = json.loads((folder / "expected.json").read_bytes())["formulas"][case]
    frame = pd.read_csv(folder / case["data"], na_values="?")
    model = lw.fit(
        frame if door == "frame" else folder / case["data"], case["formula"], **case["options"]
    )
    summary = model.summary()
    assert (summary.n_rows, summary.df_residual) == (case["rows"], case["df"])
    assert summary.r2 == pytest.approx(case["r2"], rel=1e-9)
    for key in ("coef", "stderr"):
        found = dict(zip(summary.terms, getattr(summary, key), strict=True))
        assert {term: found[term] for term in case[key]} == pytest.approx(case[key], rel=1e-9)
    assert_allclose(model.predict(frame[:3]), case["first_fitted"], rtol=1e-9)
    assert summary.identified.all()


FACTORS = [  # as we write it, and as formulaic does
    *((name, name) for name in ("x", "z", "a", "b", "C(k)", "I(x * z)", "I(z**2)")),
    ("log(z)", "np.log(z)"),
    ("np.sqrt(w)", "np.sqrt(w)"),
    ("poly(z, 3)", "poly(z, 3, raw=True)"),
    ("bs(w, df=4)", "bs(w, df=4)"),
    ("hinge(x, 0.5)", "np.maximum(x - 0.5, 0)"),
]


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_fit_as_formulaic_and_statsmodels_do(seed):
    rng = random.Random(seed)
    parts = []
    for _ in range(rng.randint(1, 3)):
        factors, joint = rng.sample(FACTORS, rng.randint(1, 2)), rng.choice(":*/")
        parts.append([joint.join(side) for side in zip(*factors, strict=True)])
    start = rng.choice(["", "", "0 + "])
    ours, theirs = (f"y ~ {start}{' + '.join(side)}" for side in zip(*parts, strict=True))
    y, X = (np.asarray(side, float) for side in model_matrix(theirs, DATA, context={"np": np}))
    basis, values, _ = np.linalg.svd(X / np.linalg.norm(X, axis=0), full_matrices=False)
    basis = basis[:, values > 1e-14]  # statsmodels would lose digits on the raw powers
    if values[values > 1e-14].min() < 1e-9:
        pytest.skip("too near collinear for a float64 oracle")
    peer = sm.WLS(y[:, 0], basis, DATA.w).fit()
    model = lw.fit(DATA, ours, weight="w")
    assert_allclose(model.predict(DATA), peer.fittedvalues, rtol=1e-6, atol=1e-6, err_msg=ours)
    assert model.summary().df_residual == peer.df_resid


@pytest.mark.parametrize(
    "right",
    ["poly(z, 3)", "z * a", "a / z", "0 + a + poly(z, 2)", "0 + a / z", "z * k",
     "z * a * b", "a:b + z:a:b", "z:a", "I(z^2)", "z + z:k", "b + z:a + poly(z, 2)"],
)  # fmt: skip
def test_coefficients_and_errors_are_those_of_the_terms_as_named(right):
    model = lw.fit(DATA, f"y ~ {right}")
    summary = model.summary()

    def values(factor):
        if factor == "intercept":
            return np.ones(len(DATA))
        name, is_level, level = factor.partition("=")
        name, _, power = name.partition("^")
        return DATA[name] == level if is_level else DATA[name] ** int(power or 1)

    X = np.column_stack(
        [np.prod([*map(values, t.split(":"))], axis=0) for t in summary.terms]
    ).astype(float)
    plain = lw.LinearRegression(fit_intercept=False).fit(X, DATA.y).summary()
    assert_allclose(summary.coef, plain.coef, rtol=1e-8)
    assert_allclose(summary.stderr, plain.stderr, rtol=1e-8)
    assert_allclose(
        [*model.coefficients.values()], summary.coef[-len(model.coefficients) :], rtol=1e-13
    )
    if summary.terms[0] == "intercept":
        assert_allclose(
            summary.vif[1:],
            lw.LinearRegression().fit(X[:, 1:], DATA.y).summary().vif[1:],
            rtol=1e-7,
        )
    ridge = lw.fit(DATA, f"y ~ {right}", ridge=3)
    X, centred = X[:, -len(ridge.coefficients) :], summary.terms[0] == "intercept"
    scale = X.std(axis=0) if centred else np.sqrt((X**2).mean(axis=0))
    peer = lw.Ridge(3, fit_intercept=centred).fit(X / scale, DATA.y)
    assert_allclose([*ridge.coefficients.values()], peer.coef_ / scale, rtol=1e-7)
    assert_allclose(ridge.predict(DATA), peer.predict(X / scale), rtol=1e-8)


def test_a_gap_drops_its_own_row_and_no_other():
    frame = DATA.copy()
    frame.loc[[3, 9], "z"], frame.loc[5, "a"], frame.loc[7, "y"], frame.loc[11, "w"] = (
        np.nan,
        None,
        np.nan,
        np.nan,
    )
    formula = "y ~ bs(z, df=5) * a + poly(x, 2)"
    model = lw.fit(frame, formula)
    assert model.coefficients == pytest.approx(
        lw.fit(DATA.drop([3, 5, 7, 9]), formula).coefficients, rel=1e-9
    )
    assert model.to_dict()["rows"]["missing"] == {"z": 2, "a": 1}
    assert model.to_dict()["test"] is None
    with pytest.warns(UserWarning, match="such rows were left out"):
        assert np.flatnonzero(np.isnan(model.predict(frame))).tolist() == [3, 5, 9]
    filled = lw.fit(frame, formula, missing="fill")
    assert {"z (missing)", "a (missing)"} <= set(filled.coefficients)
    assert np.isfinite(filled.predict(frame)).all()


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("spline", ["bs(z, df=6)", "cr(z, df=5)"])
def test_knots_come_from_the_training_rows_and_are_kept(spline, tmp_path):
    held = uniform(np.arange(len(DATA)), 42) > 0.75
    model, trained = (
        lw.fit(DATA, f"y ~ {spline}", test_size=0.25),
        lw.fit(DATA[~held], f"y ~ {spline}"),
    )
    assert model.results.test.mse == pytest.approx(
        np.mean((trained.predict(DATA[held]) - DATA.y[held]) ** 2)
    )
    peer = sm.OLS(*map(np.asarray, model_matrix(f"y ~ {spline}", DATA[~held]))).fit()
    assert_allclose(trained.predict(DATA[~held]), peer.fittedvalues, rtol=1e-9)
    model.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").predict(DATA[:1]) == model.predict(DATA)[:1]


def test_the_knots_of_a_long_table_come_from_a_sample(monkeypatch):
    exact = lw.fit(DATA, "y ~ bs(z, df=6)")
    monkeypatch.setattr(knots, "_SAMPLED_ROWS", 100)
    assert lw.fit(DATA, "y ~ bs(z, df=6)").summary().r2 == pytest.approx(
        exact.summary().r2, rel=0.05
    )


def terms(frame, right):
    return list(lw.fit(frame, f"y ~ {right}").coefficients)


def test_the_base_level():
    assert terms(DATA, "C(k)") == ["k=9", "k=10", "k=11"]
    assert terms(DATA.astype({"k": float}), "factor(k, base=10)") == ["k=8", "k=9", "k=11"]
    assert terms(DATA, "C(a, base='q')") == ["a=p", "a=r"]
    ordered = DATA.assign(a=pd.Categorical(DATA.a, ["unused", "r", "q", "p"]))
    assert terms(ordered, "a") == ["a=q", "a=p"]
    assert terms(DATA, "I(x > 0) + I(a == 'p')") == ["I(x > 0)=true", 'I(a == "p")=true']
    with pytest.raises(ValueError, match=r"no level 's' to be its base.*'p', 'q' and 'r'"):
        terms(DATA, "C(a, base='s')")


def test_parts_of_a_date_are_those_of_its_own_zone():
    when = pd.date_range("2023-01-01", periods=3000, freq="7h", tz="America/New_York")
    y = (
        (when.hour == 9) * 5.0
        + (when.day_of_week == 6) * 3.0
        + (when.month == 2)
        + 2 * (when.year - 2023)
    )
    model = lw.fit(
        pd.DataFrame({"when": when, "y": y}),
        "y ~ hour(when) + weekday(when) + month(when) + year(when)",
    )
    found = {
        term: round(value, 9) for term, value in model.coefficients.items() if abs(value) > 1e-9
    }
    assert found == {"hour(when)=9": 5, "weekday(when)=7": 3, "month(when)=2": 1, "year(when)": 2}


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"features": ["x"], "poly": {"z": 3}}, "y ~ x + z + I(z^2) + I(z^3)"),
        ({"features": ["x"], "log": ["y", "z"]}, "log(y) ~ x + log(z)"),
        ({"features": ["x"], "interact": "z:a", "categories": "k"}, None),
        ({"interact": "a:b:x", "weight": "w"}, None),
    ],
)
def test_the_options_build_what_their_formula_does(options, formula):
    chosen = lw.fit(DATA, target="y", **options)
    assert chosen.formula == (formula or chosen.formula)
    again = lw.fit(DATA, chosen.formula, weight=options.get("weight"))
    assert again.coefficients == pytest.approx(chosen.coefficients, rel=1e-10)
    assert_allclose(again.predict(DATA), chosen.predict(DATA), rtol=1e-10)


def test_only_an_intercept_and_a_constant_that_was_asked_for():
    assert lw.fit(DATA, "y ~ 1").predict(DATA[:2]) == pytest.approx([DATA.y.mean()] * 2)
    model = lw.fit(DATA.assign(one=1), "y ~ 0 + one + x")
    assert model.coefficients["one"] == pytest.approx(lw.fit(DATA, "y ~ x").intercept)
    assert "(intercept)" not in str(model)


def test_update_gives_the_fit_of_all_rows():
    formula = "log(y) ~ a * poly(z, 2) + bs(w, knots=[1], Boundary.knots=[0.5, 2]) + C(k)"
    old = (DATA.a != "p") & (DATA.index < 250)
    before = lw.fit(DATA[old], formula)
    coefficients, after = before.coefficients, before.update(pl.from_pandas(DATA[~old]))
    assert after.coefficients == pytest.approx(lw.fit(DATA, formula).coefficients, rel=1e-8)
    assert before.coefficients == coefficients


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(x)", {}, r"row 1, column 'x': '-0\.13\d+' has no logarithm"),
        ("y ~ I(z / (k - k))", {}, r"row 0: I\(z / \(k - k\)\) has no finite value"),
        ("y ~ zz", {}, r"Did you mean 'z'"),
        ("y ~ __import__('os')", {}, r"function"),
        ("y ~ x", {"target": "y"}, "Give either target= or formula="),
        ("y ~ x", {"poly": {"x": 2}}, "takes no poly="),
        ("y ~ a", {"missing": "none"}, "missing= takes"),
    ],
)
def test_mistakes(formula, options, message):
    with pytest.raises(ValueError, match=message):
        lw.fit(DATA, formula, **options)


@pytest.mark.parametrize("door", ["file", "frame"])
@pytest.mark.parametrize(
    "inside", ["f * x", "f + g", "f & x > 0", "!f", "f | g", "f == TRUE", "f != 0", "f == g"]
)
def test_a_flag_is_0_or_1_in_arithmetic(tmp_path, inside, door):
    frame = DATA.assign(f=(DATA.b == "yes").astype("boolean").mask(DATA.w < 0.6), g=DATA.z > 24)
    frame.to_csv(tmp_path / "flags.csv", index=False)
    formula = f"y ~ I({inside}) + f:z + bs(w, df=4)"
    model = lw.fit(frame if door == "frame" else tmp_path / "flags.csv", formula)
    numbers = frame.assign(f=frame.f.astype(float), g=frame.g.astype(float))
    expected = lw.fit(numbers, formula.replace("f:z", "C(f):z"))
    assert "z:f=false" in map(str.lower, model.coefficients)
    assert_allclose(model.predict(frame.dropna()), expected.predict(numbers.dropna()))
    model.save(tmp_path / "model.json")
    lw.cross_validate(lw.load(tmp_path / "model.json"), frame.dropna(), cv=2)


@pytest.mark.parametrize("missing", ["drop", "fill"])
@pytest.mark.parametrize(
    "right", ["cr(d, df=4)", "year(d) + month(d)", "0 + weekday(d)", 'hinge(d, "2020-09-01")']
)
def test_a_date_inside_a_function_holds_out_the_latest_rows(tmp_path, right, missing):
    days = pd.to_timedelta(np.random.default_rng(0).permutation(len(DATA)) * 3, "D")
    frame = DATA.assign(d=pd.Timestamp("2020-01-01") + days)
    is_late, formula = frame.d.rank() > 320, f"y ~ x + {right}"
    frame.loc[frame.d.idxmin(), "d"] = None
    frame.loc[frame.d.idxmin(), "d"] = None
    model = lw.fit(frame, formula, test_size=0.2, missing=missing)
    earlier = lw.fit(frame[~is_late], formula, missing=missing)
    assert "the latest 80 rows (d after 2022-08-15" in model.notes[0]
    assert model.notes[1:] == lw.fit(frame, formula, missing=missing).notes
    with warnings.catch_warnings(action="ignore"):
        assert model.results.test.r2 == pytest.approx(earlier.score(frame[is_late]))
    assert list(model.coefficients) == list(earlier.coefficients)
    model.save(tmp_path / "model.json")
    later = frame.dropna().assign(d=lambda rows: rows.d + pd.Timedelta(days=7))
    assert_allclose(lw.load(tmp_path / "model.json").predict(later), model.predict(later))
    assert model.update(later).results.rows.used == model.results.rows.used + len(later)


def test_a_later_year_is_no_stretch_for_the_months():
    frame = DATA.assign(d=pd.date_range("2020-01-01", periods=len(DATA), freq="3D"))
    model = lw.fit(frame, "y ~ month(d)", test_size=0.2)
    assert model.predict({"d": ["2040-05-01"]}) == model.predict({"d": ["2020-05-01"]})


@pytest.mark.parametrize("level", ["a", "a ", "x  y", "e\u0301"])
def test_a_string_matches_a_frames_level_exactly(level):
    frame = DATA.assign(g=np.resize(["a", "a ", "x  y", "x y", "e\u0301", "\u00e9"], len(DATA)))
    inside, outside = frame.y[frame.g == level].mean(), frame.y[frame.g != level].mean()
    [effect] = lw.fit(frame, f'y ~ I(g == "{level}")').coefficients.values()
    assert effect == pytest.approx(inside - outside)
    assert lw.fit(frame, f'y ~ C(g, base="{level}")').intercept == pytest.approx(inside)


@pytest.mark.parametrize("comparison", ["v == 0.9", "v > 0.8", "0.9 <= v"])
def test_float32_is_compared_at_its_own_precision(comparison):
    wide, formula = DATA.assign(v=DATA.k / 10), f"y ~ I({comparison})"
    model, wanted = lw.fit(wide.astype({"v": "float32"}), formula), lw.fit(wide, formula)
    assert model.coefficients == pytest.approx(wanted.coefficients)
    assert_allclose(model.predict(wide), wanted.predict(wide))


@pytest.mark.parametrize("gap", ["", "NA"])
@pytest.mark.parametrize("right", ['I(g == "AA")', 'I(g != "aa") + g:x', 'I(g == "-") + x'])
def test_a_comparison_in_a_file_is_as_in_a_frame(tmp_path, right, gap):
    frame = DATA.assign(g=DATA.a.map({"p": "AA", "q": "-" if "-" in right else "Aa", "r": "aa"}))
    frame = frame.assign(y=frame.y + 9 * (frame.g == "AA") * frame.x, g=frame.g.mask(frame.w < 0.6))
    frame.to_csv(tmp_path / "genes.csv", index=False, na_rep=gap)
    model, wanted = lw.fit(tmp_path / "genes.csv", f"y ~ {right}"), lw.fit(frame, f"y ~ {right}")
    assert model.coefficients == pytest.approx(wanted.coefficients)
    assert_allclose(model.predict(frame.dropna()), wanted.predict(frame.dropna()))


HOURS = pd.Timestamp("2024-03-01") + pd.to_timedelta((DATA.k - 8) * 12, "h")


@pytest.mark.parametrize(
    ("values", "computed"),
    [
        (HOURS, "year(v)"),
        (HOURS.dt.tz_localize("Europe/Paris"), "year(v)"),
        ((DATA.k / 10).astype("float32"), "v"),
        (DATA.k + 2**60, "v"),
    ],
)
def test_levels_keep_their_names_when_the_column_is_also_computed_with(values, computed):
    frame = DATA.assign(v=values.mask(DATA.w < 0.6) if values.dtype != int else values)
    alone = [name.partition("=")[2] for name in terms(frame, "C(v)")]
    beside = terms(frame, f"C(v) + x:{computed}")[:-1]
    assert [name.partition("=")[2] for name in beside] == alone


@pytest.mark.parametrize(("unit", "base"), [(1e16, "9e16"), (2.0**-20, repr(9 * 2.0**-20))])
def test_a_base_is_found_by_its_value(unit, base):
    model = lw.fit(DATA.assign(v=DATA.k * unit), f"y ~ C(v, base={base})")
    assert model.intercept == pytest.approx(DATA.y[DATA.k == 9].mean())


def test_a_chosen_models_formula_can_have_the_missing_level_as_its_base():
    frame = DATA.assign(a=DATA.a.mask(DATA.w > 1))
    chosen = lw.fit(frame, target="y")
    again = lw.fit(frame, chosen.formula, missing="fill")
    assert 'C(a, base="")' in chosen.formula
    assert again.coefficients == pytest.approx(chosen.coefficients)


def test_a_flag_that_is_neither_true_nor_false_has_no_rule():
    model = lw.fit(DATA.assign(f=DATA.b == "yes"), "y ~ I(f * x)")
    with pytest.warns(UserWarning, match="No prediction for 1 row"):
        assert np.isnan(model.predict({"f": [0, 1, 2], "x": 1})).tolist() == [False, False, True]
