import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.errors import InputError
from tests.panels import by_formula, panel


def projected(X, Z, w):
    return Z @ np.linalg.solve(Z.T * w @ Z, Z.T * w @ X)


@pytest.mark.parametrize("cov", ["nonrobust", "HC1", "HC3", "cluster:firm", "HAC:2:firm"])
@pytest.mark.parametrize("intercept", [1, 0])
def test_two_stages_as_the_textbook_has_them(cov, intercept, tmp_path):
    table = panel()
    ones, w = np.ones((len(table), intercept)), table.w.to_numpy()
    X, Z = np.c_[ones, table[["x", "p"]]], np.c_[ones, table[["x", "z", "v"]]]
    second = projected(X, Z, w)
    coef = np.linalg.solve(second.T * w @ X, second.T * w @ table.y)
    residuals = table.y.to_numpy() - X @ coef
    model = lw.fit(table, f"y ~ {intercept} + x | p ~ z + v", weight="w", cov=cov)
    model.save(tmp_path / "model.json")
    first = lw.fit(table, f"p ~ {intercept} + x + z + v", weight="w", cov=cov).summary()
    strength = first.coef[-2:] @ np.linalg.solve(first.covariance[-2:, -2:], first.coef[-2:]) / 2
    for each in (model, lw.load(tmp_path / "model.json")):
        summary = each.summary()
        assert_allclose(summary.coef, coef, rtol=1e-10)
        assert_allclose(summary.covariance, by_formula(cov, second, table, w, residuals), rtol=1e-9)
        assert summary.first_stages[0].f_statistic == pytest.approx(strength, rel=1e-9)
        assert_allclose(each.predict(table[["x", "p"]].assign(z=np.nan)), X @ coef, rtol=1e-9)
        assert each.results.train.r2 == pytest.approx(each.score(table.drop(columns="z")))


def test_strength_is_conditional_on_the_other_endogenous_terms():
    table = panel()
    table["q"] = table.p + np.random.default_rng(1).normal(size=len(table))  # moved as p is
    model = lw.fit(table, "y ~ x | p + q ~ z + v")
    assert [stage.is_weak for stage in model.summary().first_stages] == [True, True]
    assert sum("are weak" in warning for warning in model.warnings) == 2
    other = lw.fit(table, "p ~ x | q ~ z + v")
    table["rest"] = table.p - other.predict(table)
    small, large = (lw.fit(table, f"rest ~ x{more}").summary() for more in ("", " + z + v"))
    right = (small.rmse**2 / large.rmse**2 - 1) * large.df_residual
    assert model.summary().first_stages[0].f_statistic == pytest.approx(right, rel=1e-8)


def test_instruments_count_by_rank():
    table = panel().assign(twice=lambda t: 2 * t.z + t.x, q=lambda t: t.p * t.v)
    one, both = (lw.fit(table, f"y ~ x | p ~ {z}").summary() for z in ("z", "z + twice"))
    assert_allclose(both.stderr, one.stderr)
    assert both.first_stages[0].df == 1
    assert both.first_stages[0].f_statistic == pytest.approx(one.first_stages[0].f_statistic)
    for formula, message in [
        ("y ~ x | p + q ~ z + twice", "too few instruments: 1 for 2"),
        ("y ~ x | p ~ x", "too few instruments: 0 for 1"),
        ("y ~ x + p | p ~ z", "cannot also"),
        ("y ~ x | p ~ z | firm", "After | come"),
    ]:
        with pytest.raises(InputError, match=message):
            lw.fit(table, formula)


def test_levels_origins_and_updates():
    table = panel()
    formula = "y ~ year + I(year^2) | p + p:kind ~ z * kind + v"
    near = lw.fit(table.assign(year=table.year - 2014), formula)
    far = lw.fit(table[:150], formula).update(table[150:])
    assert_allclose(
        far.predict(table), near.predict(table.assign(year=table.year - 2014)), rtol=1e-9
    )
    assert_allclose(far.summary().stderr[2:], near.summary().stderr[2:], rtol=1e-9)
    assert pd.DataFrame(far.summary().first_stages).f_statistic.tolist() == pytest.approx(
        [stage.f_statistic for stage in near.summary().first_stages]
    )
