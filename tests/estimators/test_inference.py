import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.stats.outliers_influence import variance_inflation_factor

import leastwise as lw
from tests.oracle import NIST_CEILINGS, digits, exact_robust_errors, in_chunks, nist_problem


def problem(n=80, p=4, weighted=False):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 2
    y = X @ rng.normal(size=p) / p + 1 + rng.normal(size=n) * (1 + np.abs(X[:, 0]))
    return X, y, rng.uniform(0.2, 5, n) if weighted else None


def peer(X, y, w, intercept=True, **options):
    design = sm.add_constant(X) if intercept else X
    return sm.WLS(y, design, weights=1.0 if w is None else w).fit(use_t=True, **options)


@pytest.mark.parametrize("chunk", [1000, 7, 1])
@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_certified_statistics(reference_data, name, chunk):
    X, y, certified = nist_problem(reference_data, name)
    model = lw.LinearRegression(fit_intercept=certified["intercept"])
    summary = (model.fit(X, y) if chunk > len(y) else in_chunks(model, X, y, chunk)).summary()
    wanted = 7 if name == "Filip" else 12
    assert digits(summary.r2, certified["r2"]) >= wanted
    if float(certified["residual_sd"]) == 0:
        assert summary.residual_sd <= 1e-13 * y.std()
        assert (summary.stderr <= 1e-10 * np.abs(summary.coef)).all()
        assert summary.f_statistic > 1e25
    else:
        for statistic in ("stderr", "residual_sd", "f_statistic"):
            assert digits(getattr(summary, statistic), certified[statistic]) >= wanted, statistic


def test_errors_with_a_column_in_tiny_units(reference_data):
    case = json.loads((reference_data / "hard-cases" / "stderr_tiny_units.json").read_text())
    summary = lw.LinearRegression().fit(case["X"], case["y"]).summary()
    assert_allclose(summary.stderr[1:], case["right"]["stderr"], rtol=1e-13)


@pytest.mark.parametrize("cov", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(80, 4), (2000, 70)])
def test_agrees_with_statsmodels(shape, weighted, intercept, cov):
    X, y, w = problem(*shape, weighted)
    ours = lw.LinearRegression(fit_intercept=intercept).fit(X, y, w).summary(X, y, w, cov=cov)
    theirs = peer(X, y, w, intercept, cov_type=cov)
    for mine, expected in [
        (ours.coef, theirs.params), (ours.stderr, theirs.bse), (ours.t, theirs.tvalues),
        (ours.p_value, theirs.pvalues), (ours.conf_int(0.9), theirs.conf_int(0.1)),
        (ours.r2, theirs.rsquared), (ours.adjusted_r2, theirs.rsquared_adj),
        (ours.f_statistic, theirs.fvalue), (ours.f_p_value, theirs.f_pvalue),
        (ours.aic, theirs.aic), (ours.bic, theirs.bic), (ours.residual_sd**2, theirs.scale),
    ]:  # fmt: skip
        assert_allclose(mine, expected, rtol=1e-9)


def test_variance_inflation():
    X, y, _ = problem()
    expected = [variance_inflation_factor(sm.add_constant(X), j + 1) for j in range(4)]
    assert_allclose(lw.LinearRegression().fit(X, y).summary().vif[1:], expected, rtol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_prediction_intervals_agree_with_statsmodels(container):
    X, y, w = problem(weighted=True)
    model, new = lw.LinearRegression().fit(X, y, w), container(X[:9] * 2)
    expected = peer(X, y, w).get_prediction(sm.add_constant(X[:9] * 2), weights=w[:9])
    observation = model.predict_interval(new, 0.8, sample_weight=w[:9])
    assert_allclose(np.transpose(observation), expected.conf_int(obs=True, alpha=0.2), rtol=1e-9)
    mean = model.predict_interval(new, kind="mean")
    assert_allclose(np.transpose(mean), expected.conf_int(), rtol=1e-9)


def test_a_new_observation_has_the_mean_weight_by_default():
    X, y, w = problem(weighted=True)
    model = lw.LinearRegression().fit(X, y, w)
    expected = model.predict_interval(X, sample_weight=w.mean())
    assert_allclose(model.predict_interval(X), expected)
    assert_allclose(lw.LinearRegression().fit(X, y, 1e-6 * w).predict_interval(X), expected)


def test_intervals_cover_95_percent():
    rng, truth, trials = np.random.default_rng(0), np.array([1.0, 2.0, -1.0]), 1500
    covered = np.zeros(4)
    for _ in range(trials):
        X = rng.normal(size=(9, 2))
        y = truth[0] + X @ truth[1:] + rng.normal(size=9)
        model = lw.LinearRegression().fit(X[1:], y[1:])
        lower, upper = np.c_[model.summary().conf_int().T, model.predict_interval(X[:1])]
        covered += (lower <= np.r_[truth, y[0]]) & (np.r_[truth, y[0]] <= upper)
    assert_allclose(covered / trials, 0.95, atol=3 * np.sqrt(0.95 * 0.05 / trials))


def test_a_zero_weight_is_a_dropped_row():
    X, y, w = problem(weighted=True)
    w[::3] = 0
    kept = w > 0
    ours = lw.LinearRegression().fit(X, y, w).summary(X, y, w, cov="HC1")
    theirs = peer(X[kept], y[kept], w[kept], cov_type="HC1")
    assert_allclose([*ours.stderr, ours.aic], [*theirs.bse, theirs.aic], rtol=1e-9)


@pytest.mark.parametrize("offset", [0.0, 32.0])
def test_unidentified_terms_are_marked_and_the_rest_keep_their_errors(offset):
    X, y, _ = problem()
    model = lw.LinearRegression().fit(np.c_[X, 1.8 * X[:, 0] + offset], y)
    summary, expected = model.summary(), peer(X, y, None)
    assert summary.identified.tolist() == [offset == 0, False, True, True, True, False]
    assert np.isnan(summary.p_value[~summary.identified]).all()
    known = summary.identified[:5]
    assert_allclose(summary.stderr[:5][known], expected.bse[known], rtol=1e-9)
    assert "x0 †" in repr(summary)

    consistent = np.c_[X, 1.8 * X[:, 0] + offset][:3]
    interval = expected.get_prediction(sm.add_constant(X)[:3]).conf_int(obs=True)
    assert_allclose(np.transpose(model.predict_interval(consistent)), interval, rtol=1e-9)
    consistent[1, 0] += 1e-3
    with pytest.raises(ValueError, match=r"Row 1 .* \['x0', 'x4'\]"):
        model.predict_interval(consistent)


def test_a_term_that_rests_on_one_row_has_no_robust_error():
    X, y, _ = problem()
    marked = np.c_[X, np.arange(len(X)) == 0]
    summary = lw.LinearRegression().fit(marked, y).summary(marked, y, cov="HC3")
    assert np.isnan(summary.stderr[-1])
    assert_allclose(summary.stderr[:-1], peer(X[1:], y[1:], None, cov_type="HC3").bse, rtol=1e-9)


@pytest.mark.parametrize("model", [lw.Ridge(3.0), lw.LinearRegression(positive=True)], ids=repr)
def test_models_without_valid_inference_say_why(model):
    X, y, _ = problem()
    summary = model.fit(X, y).summary()
    assert_allclose(summary.coef[1:], model.coef_)
    assert summary.r2 == pytest.approx(model.score(X, y))
    assert np.isnan(summary.p_value).all()
    assert "invalid" in repr(summary)
    with pytest.raises(ValueError, match="invalid"):
        model.predict_interval(X)


def test_no_spare_rows_means_no_errors():
    X, y, _ = problem(5, 4)
    model = lw.LinearRegression().fit(X, y)
    assert np.isnan(model.summary().stderr).all()
    assert "no more rows than terms" in repr(model.summary())
    with pytest.raises(ValueError, match="as many terms as rows"):
        model.predict_interval(X)


def test_only_constant_columns():
    summary = lw.LinearRegression().fit(np.zeros((4, 1)), [1.0, 2, 3, 6]).summary()
    assert summary.stderr[0] == pytest.approx(np.std([1, 2, 3, 6], ddof=1) / 2)
    assert summary.r2 == 0


def test_robust_errors_refuse_other_rows():
    X, y, _ = problem()
    model = lw.LinearRegression().fit(X, y)
    for rows in [(X[1:], y[1:]), (X, y[::-1]), (X, y, np.full(80, 2.0))]:
        with pytest.raises(ValueError, match="very rows"):
            model.summary(*rows, cov="HC3")


def test_several_targets():
    X, y, _ = problem()
    model = lw.LinearRegression().fit(X, np.c_[y, y**2])
    assert_allclose(model.summary(target=1).stderr, peer(X, y**2, None).bse, rtol=1e-9)
    assert model.predict_interval(X)[0].shape == (80, 2)
    with pytest.raises(ValueError, match="2 targets"):
        model.summary()


def test_display_fits_a_terminal_and_keeps_names_as_text():
    X, y, _ = problem()
    names = ["<script>", "a long name " * 4, "c", "d"]
    summary = lw.LinearRegression().fit(pd.DataFrame(X, columns=names), y).summary()
    assert max(map(len, repr(summary).splitlines())) <= 80
    assert "&lt;script&gt;" in summary._repr_html_()
    assert summary.to_frame().loc["c", "stderr"] == summary.stderr[3]


def test_a_perfect_fit_has_no_p_values():
    X = np.random.default_rng(0).integers(0, 9, (50, 3))
    summary = lw.LinearRegression().fit(X, X @ [1, 0, 2]).summary()
    assert np.isnan(summary.p_value).all()
    assert "perfect" in repr(summary)


def test_an_outlier_keeps_the_robust_errors():
    X, y, _ = problem()
    X[0, 0] = 999_999
    summary = lw.LinearRegression().fit(X, y).summary(X, y, cov="HC1")
    assert_allclose(summary.stderr, peer(X, y, None, cov_type="HC1").bse, rtol=1e-6)


@pytest.mark.parametrize("cov", ["HC0", "HC2", "HC3"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e8, 1e10])
@pytest.mark.parametrize("places", [[(0, 0)], [(0, 0), (0, 1)], [(0, 0), (5, 2)]], ids=str)
def test_robust_errors_where_leverage_is_nearly_one(places, outlier, weighted, cov):
    X, y, w = problem(25, 3, weighted)
    for place in places:
        X[place] = outlier
    summary = lw.LinearRegression().fit(X, y, w).summary(X, y, w, cov=cov)
    assert_allclose(summary.stderr, exact_robust_errors(X, y, w, cov), rtol=1e-4)


def test_many_lone_rows_leave_the_other_robust_errors():
    X, y, _ = problem(3000, 4)
    marked = np.c_[X, np.eye(3000, 70)]
    summary = lw.LinearRegression().fit(marked, y).summary(marked, y, cov="HC3")
    assert np.isnan(summary.stderr[5:]).all()
    assert_allclose(summary.stderr[:5], peer(X[70:], y[70:], None, cov_type="HC3").bse, rtol=1e-9)


@pytest.mark.parametrize("cov", ["nonrobust", "HC1"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("levels", [1, 3])
def test_columns_that_span_a_constant_count_as_an_intercept(levels, weighted, cov):
    X, y, w = problem(weighted=weighted)
    indicators = np.eye(levels)[np.arange(len(X)) % levels]
    own, usual = np.c_[X, 5 * indicators], np.c_[X, indicators[:, 1:]]
    ours = lw.LinearRegression(fit_intercept=False).fit(own, y, w).summary(own, y, w, cov=cov)
    expected = lw.LinearRegression().fit(usual, y, w).summary(usual, y, w, cov=cov)
    for name in ("r2", "adjusted_r2", "f_statistic", "f_p_value", "df_model", "aic"):
        assert getattr(ours, name) == pytest.approx(getattr(expected, name), rel=1e-9), name
    assert_allclose(ours.vif[:4], expected.vif[1:5], rtol=1e-9)
    assert not (ours.vif < 1).any()
    assert "about zero" not in repr(ours)
    ridge = lw.Ridge(fit_intercept=False).fit(own, y, w)
    assert ridge.summary().r2 == pytest.approx(ridge.score(own, y, w))


@pytest.mark.parametrize("model", [lw.LinearRegression, lw.Ridge])
def test_the_table_says_when_the_fit_is_measured_about_zero(model):
    X, y, _ = problem()
    X[:, 0] += 1e6  # nearly constant, but not so
    assert "about zero" in repr(model(fit_intercept=False).fit(X, y).summary())


def test_a_significance_level_is_refused_with_a_hint():
    X, y, _ = problem()
    model = lw.LinearRegression().fit(X, y)
    for call in (model.summary().conf_int, lambda level: model.predict_interval(X, level)):
        with pytest.raises(ValueError, match=r"give 0\.95"):
            call(0.05)
    with pytest.raises(ValueError, match=r"give 0\.9\."):
        model.summary(level=0.1)
