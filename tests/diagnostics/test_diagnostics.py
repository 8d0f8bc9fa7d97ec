import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.column_advice import advice_for_columns
from leastwise.diagnostics.evidence import Evidence, RowSample, sample_positions, sample_size
from leastwise.diagnostics.findings import beyond_chance
from leastwise.diagnostics.scores import Scores
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.least_squares import solve
from leastwise.wording import listed, rounded


def evidence_for(X, y, weights=None, *, held_out=None, alpha=0.0, fit_intercept=True):
    moments = summarize(X, y, weights)
    solution = solve(moments, alpha, fit_intercept=fit_intercept)
    coef, intercept = solution.coef[0], solution.intercept[0]

    def scores(X, y, weights=None):
        mse = np.average((y - X @ coef - intercept) ** 2, weights=weights)
        baseline = np.average((y - moments.mean[-1]) ** 2, weights=weights)
        r2 = 1 - mse / baseline if baseline else None
        return Scores(len(y), None, mse, mse**0.5, r2, baseline**0.5)

    rows = sample_positions(len(y), sample_size(X.shape[1]))
    return Evidence(
        terms=[f"x{j}" for j in range(X.shape[1])],
        target="y",
        coef=coef,
        intercept=intercept,
        moments=moments,
        sample=RowSample(X[rows], y[rows], rows, None if weights is None else weights[rows]),
        train=scores(X, y, weights),
        test=scores(*held_out) if held_out else None,
        fit_intercept=fit_intercept,
        least_squares=not alpha,
        penalised=bool(alpha),
    )


def check(*arguments, **options):
    return diagnose(evidence_for(*arguments, **options))


def warned(diagnostics):
    return {finding.check for finding in diagnostics.warnings}


def clean(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 * X.sum(axis=1), rng.normal(size=n)


def well_behaved(n, p, seed):
    """A true linear model, in turn with plain, skewed, categorical and weighted columns."""
    rng = np.random.default_rng([n, p, seed])
    total = n + max(n // 4, 2)
    X, weights = rng.normal(size=(total, p)), np.ones(total)
    if seed % 4 == 1:
        X = np.exp(X / 2)
    elif seed % 4 == 2:
        X[:, 1::2] = X[:, 1::2] > 0.3
    elif seed % 4 == 3:
        X, weights = X + 0.6 * rng.normal(size=(total, 1)), rng.uniform(0.2, 5, total)
    signal = X @ rng.uniform(0.5, 1.5, p)
    y = 7 + 3 * signal / signal.std() + rng.normal(size=total) / np.sqrt(weights)
    return evidence_for(X[:n], y[:n], weights[:n], held_out=(X[n:], y[n:], weights[n:]))


@pytest.mark.parametrize(
    ("n", "p", "runs"),
    [(8, 1, 200), (20, 2, 200), (50, 5, 200), (200, 10, 100), (2000, 30, 20), (200_000, 4, 8)],
)
def test_well_behaved_data_of_any_size_is_left_alone(n, p, runs):
    alarms = Counter(
        name for seed in range(runs) for name in warned(diagnose(well_behaved(n, p, seed)))
    )
    assert alarms.total() <= 0.02 * runs, alarms


def test_faults_too_slight_to_matter_are_quiet_however_many_rows_prove_them():
    X, signal, noise = clean(300_000)
    noise[1:] += 0.1 * noise[:-1]
    y = signal + 0.07 * X[:, 0] ** 2 + 0.1 * X[:, 1] * X[:, 2] + noise * np.exp(0.07 * X[:, 1])
    assert not check(X, y).warnings


@pytest.mark.parametrize("n", [150, 1000, 50_000])
class TestPlantedFaults:
    def test_curvature_names_the_feature(self, n):
        X, signal, noise = clean(n)
        evidence = evidence_for(X, signal + X[:, 1] ** 2 + noise)
        found = diagnose(evidence)
        assert (found["curvature"].status, found["curvature"].terms[0]) == ("warning", "x1")
        assert "the square of x1" in advice_for_columns(evidence, found)[0].action

    def test_interaction_names_the_pair(self, n):
        X, signal, noise = clean(n)
        found = check(X, signal + X[:, 0] * X[:, 2] + noise)["interaction"]
        assert (found.status, found.terms) == ("warning", ("x0", "x2"))

    def test_unequal_variance_is_not_taken_for_a_bend(self, n):
        X, signal, noise = clean(n)
        found = check(X, signal + noise * np.exp(0.7 * X[:, 2]))
        assert warned(found) - {"influence"} == {"unequal_variance"}
        assert "x2" in found["unequal_variance"].terms

    def test_errors_that_grow_at_both_ends(self, n):
        X, signal, noise = clean(n)
        found = check(X, signal + noise * X[:, 1])["unequal_variance"]
        assert "between the middle of x1 and its ends" in found.message

    def test_unequal_variance_between_two_groups(self, n):
        X, _, noise = clean(n)
        X[:, 0] = X[:, 0] > 0.5
        found = check(X, X @ [1, 5, 5] + noise * (1 + 3 * X[:, 0]))["unequal_variance"]
        assert found.terms == ("x0",)
        assert found.value == pytest.approx(4, rel=0.3)

    def test_serial_correlation(self, n):
        X, signal, noise = clean(n)
        found = check(X, signal + np.convolve(noise, 0.7 ** np.arange(30))[:n])
        assert warned(found) == {"serial_correlation"}
        assert found["serial_correlation"].value == pytest.approx(0.7, abs=0.15)

    def test_collinearity_names_only_the_overlapping_features(self, n):
        X, signal, noise = clean(n)
        X = np.column_stack([X, 1e6 + 1e3 * (X[:, 0] + 0.1 * clean(n, seed=1)[2])])
        found = check(X, signal + noise)
        assert warned(found) == {"collinearity"}
        assert set(found["collinearity"].terms) == {"x0", "x3"}

    def test_a_pair_that_overlaps_is_named_in_the_order_of_the_columns(self, n):
        for seed in range(8):
            X, signal, noise = clean(n, 2, seed)
            found = check(X @ [[1, 1], [0, 0.1]], signal + noise)
            assert found["collinearity"].terms == ("x0", "x1")

    def test_no_better_than_the_mean(self, n):
        X, _, noise = clean(n)
        X_new, _, y_new = clean(n, seed=1)
        assert warned(check(X, noise)) == {"baseline"}
        assert warned(check(X, noise, held_out=(X_new, y_new))) == {"baseline"}

    @pytest.mark.parametrize("column", ["x1", "y"])
    def test_one_wild_value_is_found_even_outside_the_sample(self, n, column):
        X, signal, noise = clean(n)
        y, sampled = signal + noise, sample_positions(n, sample_size(3))
        row = 7 if len(sampled) == n else np.setdiff1d(np.arange(n), sampled)[0]
        (y if column == "y" else X[:, 1])[row] = 1e5
        found = check(X, y)["influence"]
        assert found.status == "warning"
        assert found.rows == (7,) if len(sampled) == n else found.terms == (column,)


def test_measures_agree_with_statsmodels():
    import statsmodels.api as sm
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    X, signal, noise = clean(60)
    X[:, 1] += 5 * X[:, 0]
    design, found = sm.add_constant(X), check(X, signal + noise)
    inflation = max(variance_inflation_factor(design, j) for j in (1, 2, 3))
    dffits = sm.OLS(signal + noise, design).fit().get_influence().dffits[0]
    assert found["collinearity"].value == pytest.approx(inflation)
    assert found["influence"].value == pytest.approx(np.abs(dffits).max())


def test_overfitting():
    X, _, noise = clean(260, p=45)
    y = 10 * X[:, 0] + noise
    found = check(X[:60], y[:60], held_out=(X[60:], y[60:]))["overfitting"]
    assert found.status == "warning"
    assert check(X, y)["overfitting"].status == "skipped"


def test_a_small_clean_parabola_is_caught():
    x = np.linspace(0, 1, 12)
    assert check(x[:, None], x**2)["curvature"].status == "warning"


def test_the_right_terms_or_weights_silence_the_warning():
    X, signal, noise = clean(500)
    X[:, 0] += 20
    curved = evidence_for(np.column_stack([X, X[:, 0] ** 2]), signal + X[:, 0] ** 2 + noise)
    assert warned(diagnose(curved)) == {"collinearity"}
    assert not diagnose(replace(curved, derived=[3])).warnings
    scale = np.exp(0.7 * X[:, 2])
    assert not check(X, signal + noise * scale, scale**-2).warnings


def test_a_penalty_is_not_taken_for_a_pattern():
    X, signal, noise = clean(500)
    X = np.column_stack([X, X[:, 0] ** 2, X[:, 1]])
    assert not check(X, signal + 2 * X[:, 3] + noise, alpha=500.0).warnings


def test_rows_alone_in_their_category_are_not_influential():
    X, signal, noise = clean(200)
    assert not check(np.column_stack([X, np.eye(200, 10)]), signal + noise).warnings


def test_the_logarithm_is_advised_only_where_it_can_be_taken():
    X, signal, noise = clean(500)
    y = np.exp((signal + noise) / 4)
    cases = [evidence_for(X, y), evidence_for(X, y - 1)]
    advice = [str(advice_for_columns(case, diagnose(case))) for case in cases]
    assert ["logarithm of y" in text for text in advice] == [True, False]


def test_no_intercept():
    X, signal, noise = clean(300)
    assert not check(X, signal + noise, fit_intercept=False).warnings


@pytest.mark.parametrize("levels", [1, 3])
def test_columns_that_span_a_constant_are_judged_as_an_intercept_is(levels):
    X, signal, noise = clean(300)
    X, y, indicators = X + 50, signal + noise, np.eye(levels)[np.arange(300) % levels]
    own = check(np.hstack([indicators, X]), y, fit_intercept=False)["collinearity"]
    usual = check(np.hstack([indicators[:, 1:], X]), y)["collinearity"]
    assert (own.status, own.value) == ("ok", pytest.approx(usual.value, rel=0.05))
    copied = check(np.hstack([indicators, X, 1.8 * X[:, :1] + 32]), y, fit_intercept=False)
    assert len(copied["collinearity"].terms) == 2


@pytest.mark.parametrize(("slope", "status"), [(2.0, "ok"), (0.0, "warning")])
def test_start_and_end_times_overlap_only_if_their_difference_says_nothing(slope, status):
    rng = np.random.default_rng(0)
    start, duration = 1.7e15 + rng.integers(0, 10**13, 500), rng.integers(1, 6, 500)
    X, y = np.column_stack([start, start + duration]), slope * duration + rng.normal(0, 0.05, 500)
    evidence = evidence_for(X, y)
    assert evidence.parameters == 3
    assert diagnose(evidence)["collinearity"].status == status


def test_findings_do_not_depend_on_units():
    X, signal, noise = clean(400)
    y = signal + X[:, 0] ** 2 + noise * np.exp(X[:, 1] / 2)
    plain, rescaled = check(X, y), check(X * [1e-9, 1, 1e9] + [0, 1e7, 0], 1e-12 * y)
    assert [(f.status, f.terms) for f in plain] == [(f.status, f.terms) for f in rescaled]
    assert [f.value or 0 for f in plain] == pytest.approx(
        [f.value or 0 for f in rescaled], rel=1e-5
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_in_an_exact_fit_is_not_a_pattern(dtype):
    X = np.exp(clean(500)[0])
    y = (X @ [0.1, 0.7, 3.3]).astype(dtype).astype(float)
    found = check(X[:400], y[:400], held_out=(X[400:], y[400:]))
    assert not found.warnings
    assert found["curvature"].status == "skipped"


def test_degenerate_data():
    X, signal, noise = clean(50)
    assert warned(check(X, np.full(50, 0.1))) == {"baseline"}
    assert not check(X[:3, :1], signal[:3]).warnings
    assert warned(check(X[:3, :2], signal[:3])) == {"overfitting"}
    assert warned(check(X[:1], signal[:1])) == {"baseline", "overfitting"}
    assert warned(check(np.ones((50, 2)), noise)) == {"baseline"}
    assert "cannot settle" in check(*clean(5, p=9)[:2])["collinearity"].message
    twins = check(np.column_stack([X, 1.8 * X[:, 1] + 32]), signal + noise)["collinearity"]
    assert set(twins.terms) == {"x1", "x3"}


def test_findings_print_and_convert():
    X, signal, noise = clean(300)
    found = check(X, signal + X[:, 1] ** 2 + noise)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["curvature"]["terms"] == ["x1"]
    assert "warning  The data bends." in repr(found)
    assert max(map(len, repr(found).splitlines())) <= 80


@pytest.mark.parametrize(("used", "free"), [(1, 3), (2, 20), (30, 10), (5, 100_000)])
def test_the_bound_on_chance_is_safe_and_not_idle(used, free):
    from scipy.stats import beta

    share = beta(used / 2, free / 2).isf
    assert not beyond_chance(share(0.005), used, free)
    assert beyond_chance(share(0.0001), used, free)


def test_wording():
    assert [listed(range(n), 2) for n in (1, 2, 5)] == ["0", "0 and 1", "0, 1 and 3 more"]
    numbers = [12345.6, 999.99, 54.7712, 1.2e-9, -0.0, None, np.nan]
    assert list(map(rounded, numbers)) == ["12,346", "1,000", "54.77", "1.2e-09", "0", "–", "–"]


def test_importing_needs_only_numpy():
    code = (
        "import sys, leastwise.diagnostics.checks;"
        "print(*{'scipy', 'numba', 'sklearn'} & sys.modules.keys())"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


@pytest.mark.parametrize("code", [1e4, 99_999_999.0])
def test_one_vast_value_does_not_hide_the_trend_that_it_keeps_the_fit_from(code):
    X, signal, noise = clean(300)
    X[5, 0] = code
    assert "x0" in check(X, signal + noise)["curvature"].terms


@pytest.mark.parametrize("code", [1e6, 1e8, 1e9, 1e10])
def test_the_share_of_a_bend_is_right_beside_a_vast_value(code):
    """The powers then span the odd row, and the column's line through the other rows."""
    X, signal, noise = clean(300, 1)
    X[5], y = code, signal + noise
    x, rest = np.delete(X, 5), np.delete(y, 5)
    found = check(X, y)["curvature"]
    assert found.value == pytest.approx(np.corrcoef(x, rest)[0, 1] ** 2, rel=1e-3)


@pytest.mark.parametrize("code", [1e6, 1e8, 1e9])
def test_a_vast_value_does_not_hide_an_interaction(code):
    X, _, noise = clean(300, 2)
    X[:, 1] = X[:, 1] > 0
    y = 4 * X[:, 0] * X[:, 1] + noise
    X[5, 0] = 1e5
    mild = check(X, y)["interaction"].value
    X[5, 0] = code
    assert check(X, y)["interaction"].value == pytest.approx(mild, rel=0.01)


def test_an_indicator_has_no_middle():
    for seed in range(10):
        X, _, noise = clean(300, 2, seed)
        X[:, 0] = X[:, 0] > 0.5
        y = 0.01 * X[:, 0] + 5 * X[:, 1] + noise * (1 + 3 * X[:, 0])
        assert "one end of" in check(X, y)["unequal_variance"].message
