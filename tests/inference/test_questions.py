"""Tests of hypotheses, influence, and models side by side."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.cli.app import app
from leastwise.errors import InputError
from tests.panels import panel


def test_the_numbers_that_r_gives(reference_data):
    folder = reference_data / "published"
    right = json.loads((folder / "expected.json").read_text())["tests"]
    small, large = (lw.fit(folder / right["data"], right[k]) for k in ("smaller", "larger"))
    for name, test in (("nested", lw.anova(small, large)), ("region", large.anova()["region"])):
        assert test.f_statistic == pytest.approx(right[f"{name}_f"], rel=1e-7)
        assert test.p_value == pytest.approx(right[f"{name}_p"], rel=1e-7, abs=0)
    influence = large.influence(folder / right["data"])
    assert influence["line"][0] == 2
    for name in ("leverage", "cooks_distance", "studentised"):
        assert_allclose(influence[name][:3], right[f"first_{name}"], rtol=1e-7)


@pytest.mark.parametrize("cov", ["nonrobust", "HC3"])
def test_restrictions_and_terms_agree_with_statsmodels(cov):
    table = panel()
    ours = lw.fit(table, "y ~ x * kind + z + year + I(year^2)", cov=cov, weight="w")
    theirs = smf.wls("y ~ x * kind + z + year + I((year - 2014)**2)", table, weights=table.w)
    theirs = theirs.fit(cov_type=cov, use_t=True)
    test = ours.test("x = z, (kind=b + 2*`x:kind=c`) / 2 = -0.5; z = x")
    right = theirs.f_test("x = z, 0.5 * kind[T.b] + x:kind[T.c] = -0.5")
    assert (test.f_statistic, test.p_value, test.df) == pytest.approx(
        (right.fvalue, right.pvalue, 2)
    )
    tests, right = ours.anova(), sm.stats.anova_lm(theirs, typ=2)
    assert [*tests] == ["x", "kind", "z", "year", "year^2", "x:kind"]
    for name in ("x", "kind", "z", "x:kind"):
        assert tests[name].f_statistic == pytest.approx(right.F[name])
    assert tests["year"].f_statistic == pytest.approx(ours.summary()["year"].t ** 2)
    smaller = lw.fit(table, "y ~ x + kind + z + year + I(year^2)", weight="w")
    assert lw.anova(ours, smaller).f_statistic == pytest.approx(tests["x:kind"].f_statistic)
    assert tests.to_frame().df["kind"] == 2


def test_nearly_parallel_restrictions_keep_their_digits():
    table = panel().assign(t=lambda t: 1e5 + t.v)
    far, near = (lw.fit(table, f"y ~ x + poly({name}, 3)") for name in "tv")
    right = near.test("v = v^2 = v^3 = 0").f_statistic
    assert far.test("t, t^2, t^3").f_statistic == pytest.approx(right, rel=1e-7)


def test_what_cannot_be_tested():
    table = panel().assign(twin=lambda t: t.x, one=lambda t: t.kind == "a")
    model = lw.fit(table, "y ~ x + twin + kind + one")
    plain = lw.fit(table, "y ~ x + kind")
    assert model.test("x + twin = 2").f_statistic == pytest.approx(plain.test("x = 2").f_statistic)
    assert [test.df for test in model.anova().values()] == [0, 0, 1, 0]
    for text, message in [
        ("x = 0", "cannot identify"),
        ("xx = 0", "cannot be read at 'xx = 0'"),
        ("x * twin = 1", "linear"),
        ("x = 1, 2 * x = 1", "contradict"),
        ("x = x", "must restrict"),
        ("x =", "at its end"),
    ]:
        with pytest.raises(InputError, match=message):
            model.test(text)
    with pytest.raises(KeyError, match="Did you mean 'twin'"):
        model.summary()["twine"]
    with pytest.raises(InputError, match="penalty"):
        lw.fit(table, "y ~ x", ridge=1).test("x = 0")
    assert np.isnan(lw.fit(table, "y ~ x + z + v", cov="cluster:kind").test("x, z, v").p_value)


def test_only_nested_models_of_the_same_rows_are_compared():
    table = panel()
    small = lw.fit(table, "y ~ x + year")
    for formula in ("y ~ bs(x, df=4) + year", "y ~ x + C(year)", "y ~ x | year + firm"):
        large = lw.fit(table[::-1], formula)
        ratio = (small.summary().rmse / large.summary().rmse) ** 2 - 1
        test = lw.anova(small, large)
        assert test.f_statistic == pytest.approx(ratio * test.df_residual / test.df)
    for rows, formula, options, message in [
        (table[1:], "y ~ x + year + z", {}, "different rows"),
        (table.assign(x=table.x + table.v), "y ~ x + year + z", {}, "different rows"),
        (table.assign(y=table.y.to_numpy()[::-1]), "y ~ x + year + z", {}, "different rows"),
        (table.assign(y=table.y + 1), "y ~ x + year + z", {}, "different rows"),
        (table, "y ~ x + year + z", {"weight": "w"}, "different rows or weights"),
        (table, "w ~ x + year + z", {}, "different things"),
        (table, "y ~ v + year + z", {}, "not nested: the larger one lacks x"),
        (table, "y ~ year + x", {}, "as many parameters"),
    ]:
        with pytest.raises(InputError, match=message):
            lw.anova(small, lw.fit(rows, formula, **options))
    with pytest.raises(InputError, match="not nested"):
        lw.anova(*(lw.fit(table, f"y ~ cr(x, df={df})") for df in (4, 5)))
    far = table.assign(y=table.y + 1e9, x=table.x + 1e9)
    assert lw.anova(lw.fit(far, "y ~ x"), lw.fit(far.sample(frac=1, random_state=0), "y ~ x + z"))


def test_influence_is_row_for_row():
    table = panel().sample(frac=1, random_state=0)
    table.loc[5, "x"] = np.nan
    ours, kept = lw.fit(table, "y ~ x", weight="w").influence(table), table.dropna()
    root = np.sqrt(kept.w.to_numpy())
    right = sm.OLS(kept.y * root, np.c_[root, root * kept.x]).fit().get_influence()
    assert ours.index.equals(table.index)
    assert ours.loc[5].isna().all()
    columns = right.resid / root, right.hat_matrix_diag, right.resid_studentized_external
    assert_allclose(ours.dropna(), np.c_[*columns, right.cooks_distance[0]], rtol=1e-9)
    assert isinstance(lw.fit(table, "y ~ x").influence(pl.from_pandas(table)), pl.DataFrame)


def test_the_furthest_row_has_its_influence():
    table = panel().assign(own=lambda t: 1.0 * (t.index == 7))
    table.loc[3, "x"] = 999_999_999
    ours = lw.fit(table, "y ~ x + own").influence(table)
    others = smf.ols("y ~ x + own", table.drop(3)).fit()
    row = np.array([1, table.x[3], 0])
    right = (table.y[3] - row @ others.params) / np.sqrt(row @ others.cov_params() @ row)
    assert ours.studentised[3] == pytest.approx(right, rel=1e-6)
    assert ours.cooks_distance.idxmax() == 3
    assert np.isnan(ours.cooks_distance[7])


def test_the_checks_name_the_errors_to_use():
    table = panel(firms=100).assign(y=lambda t: (t.y + 9 * np.sin(t.firm)) * np.exp(t.z / 3))
    warnings = " ".join(lw.fit(table, "y ~ x + z").warnings)
    assert all(f"cov='{kind}'" in warnings for kind in ("HC3", "HAC:6", "cluster:COLUMN"))
    assert "cov=" not in " ".join(lw.fit(table, "y ~ x + z", cov="cluster:firm").warnings)
    X = table[["x", "z"]]
    assert (
        "cov='HC3'"
        in lw.diagnose(lw.LinearRegression().fit(X, table.y), X, table.y)["unequal_variance"].advice
    )


def test_models_side_by_side(tmp_path):
    table = panel()
    models = {
        "pooled": lw.fit(table, "y ~ x + p"),
        "within": lw.fit(table, "y ~ x | firm | p ~ z", cov="cluster:firm"),
        "ridge": lw.Ridge().fit(table[["x"]], table.y),
    }
    frame = lw.compare(models).to_frame()
    assert frame.loc["p (stderr)", "within"] == models["within"].summary()["p"].stderr
    assert frame.loc["Absorbed: firm"].tolist() == ["no", "yes", "no"]
    assert frame.loc["Errors"].tolist() == ["classical", "by firm", "none"]
    assert frame.loc["Rows"].tolist() == [len(table)] * 3
    assert max(map(len, repr(lw.compare(*[*models.values()] * 3)).splitlines())) <= 80
    for name in ("pooled", "within"):
        models[name].save(tmp_path / f"{name}.json")
    paths = [str(tmp_path / f"{name}.json") for name in ("pooled", "within")]
    printed = CliRunner().invoke(app, ["compare", *paths, "--format", "latex"]).stdout
    del models["ridge"]
    assert printed.strip() == lw.compare(models).to_latex()


def test_names_stay_text_in_every_form():
    name = "<b>a|b</b> $x_1$ \\input{f} 5% & *y* [z](u)"
    table = panel().assign(kind=lambda t: t.kind.replace("b", name + "\n"))
    table = lw.compare(lw.fit(table, "y ~ C(kind, base='a')"), names=[name])
    assert "<b>" not in table._repr_html_()
    latex = table.to_latex()
    assert latex.count(r"\$x\_1\$ \textbackslash{}input\{f\} 5\% \& {*}y{*} {[}z{]}(u)") == 2
    from markdown_it import MarkdownIt

    page = MarkdownIt("commonmark").enable("table").render(table.to_markdown())
    assert page.count(name.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")) == 2


def test_latex_spells_what_pdflatex_cannot_read():
    model = lw.fit(panel().rename(columns={"x": "ΔCO₂ ≥ β"}), "y ~ `ΔCO₂ ≥ β`")
    assert r"$\Delta$CO$_2$ $\geq$ $\beta$" in lw.compare(model).to_latex()


def test_influence_is_of_the_rows_that_were_learned():
    table = panel()
    model = lw.fit(table, target="y", features=["x"])
    assert model.influence(table[::-1]).leverage.sum() == pytest.approx(2)
    for other in (table[:50], table.assign(y=table.y + table.z), table.iloc[[0, *table.index]]):
        with pytest.raises(InputError, match="the very rows"):
            model.influence(other)
