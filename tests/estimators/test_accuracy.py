"""The exact estimators against certified values and exact fractions."""

import functools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import leastwise as lw
from tests.oracle import NIST_CEILINGS, digits, exact_terms, in_chunks, nist_problem, terms

HARD_CASES = [
    "dummy_trap", "epoch_milliseconds", "mixed_units", "near_collinear", "raw_cubic",
    "ridge_sparse_weighted", "shifted_duplicate", "sparse_scaled", "zero_weights",
]  # fmt: skip


def merged(make, X, y, parts, weights=None):
    runs = np.array_split(np.arange(len(y)), min(parts, len(y)))
    models = [make().fit(X[r], y[r], None if weights is None else weights[r]) for r in runs]
    return functools.reduce(lambda a, b: b.merge(a), models)


WAYS = {
    "fit": lambda make, X, y: make().fit(X, y),
    "sparse": lambda make, X, y: make().fit(sparse.csc_array(X), y),
    "row by row": lambda make, X, y: in_chunks(make(), X, y, 1),
    "chunks": lambda make, X, y: in_chunks(make(), X, y, max(2, len(y) // 5)),
    "merge": lambda make, X, y: merged(make, X, y, 3),
}


@pytest.mark.usefixtures("either_form")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist(reference_data, name, way):
    X, y, certified = nist_problem(reference_data, name)
    make = functools.partial(lw.LinearRegression, fit_intercept=certified["intercept"])
    assert digits(terms(WAYS[way](make, X, y)), certified["coef"]) >= NIST_CEILINGS[name] - 0.5


@pytest.mark.parametrize("repeats", [2000, 40_000])
@pytest.mark.parametrize("way", ["fit", "chunks"])
@pytest.mark.parametrize("name", NIST_CEILINGS)
def test_nist_repeated_and_shuffled(reference_data, name, way, repeats):
    X, y, certified = nist_problem(reference_data, name)
    rows = np.random.default_rng(0).permutation(len(y) * repeats) % len(y)
    make = functools.partial(lw.LinearRegression, fit_intercept=certified["intercept"])
    model = WAYS[way](make, X[rows], y[rows])
    assert digits(terms(model), certified["coef"]) >= min(10, NIST_CEILINGS[name] - 0.5)


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases(reference_data, name, container, repeats, either_form):
    case = json.loads((reference_data / "hard-cases" / f"{name}.json").read_text())
    repeats = min(repeats, (200_000 if either_form == "compiled" else 12_000) // len(case["y"]))
    X, y = container(np.tile(case["X"], (repeats, 1))), np.tile(case["y"], repeats)
    options, right = case["options"], case["right"]
    w = np.tile(options["sample_weight"], repeats) if "sample_weight" in options else None
    model = lw.Ridge(options["alpha"] * repeats) if "alpha" in options else lw.LinearRegression()
    model.fit(X, y, w)
    assert_allclose(terms(model), [right["intercept"], *right["coef"]], rtol=1e-10)
    assert model.rank_ == right["rank"]
    assert model.score(X, y, w) == pytest.approx(right["r2"], abs=1e-8)


@pytest.mark.usefixtures("either_form")
@pytest.mark.parametrize("noise", [1, 1e-2, 1e-8])
@pytest.mark.parametrize("kind", ["correlated", "offset", "heavy-tailed", "weighted"])
def test_many_rows_of_few_columns_have_ten_digits(kind, noise):
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((40, 2)) if kind == "heavy-tailed" else rng.normal(size=(40, 2))
    X += {"correlated": 15 * rng.normal(size=(40, 1)), "offset": 100}.get(kind, 0)
    y = 1 + X @ [2, 3] + noise * rng.normal(size=40)
    w, rows = rng.lognormal(0, 3 * (kind == "weighted"), 40), rng.integers(0, 40, 20_011)
    model = lw.LinearRegression().fit(X[rows], y[rows], w[rows] if kind == "weighted" else None)
    assert digits(terms(model), exact_terms(X, y, w * np.bincount(rows))) >= 10


@st.composite
def problems(draw):
    """Columns in any units and at any offset, with weights of any size."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(8, 40)), draw(st.integers(1, 5))
    Z = rng.normal(size=(n, p)) + draw(st.sampled_from([0, 1e3])) * rng.normal(size=(n, 1))
    offsets = rng.choice([0, 1, 1e4, 1e9], p) * rng.choice([-1, 1], p)
    X = (Z + offsets) * 10.0 ** rng.integers(-40, 40, p)
    y = (Z @ rng.normal(size=p) + rng.normal(size=n)) * 10.0 ** rng.integers(-40, 40)
    weights = rng.uniform(0.01, 10, n) * 10.0 ** rng.integers(-20, 20)
    return X, y, draw(st.sampled_from([None, weights])), rng


@given(problems(), st.integers(1, 40), st.integers(1, 6))
def test_any_order_chunking_or_merge_gives_the_exact_model(problem, size, parts):
    X, y, w, rng = problem
    expected = exact_terms(X, y, w)
    order = np.argsort(X[:, 0]) if size % 2 else rng.permutation(len(y))
    X, y, w = X[order], y[order], None if w is None else w[order]
    for model in (
        lw.LinearRegression().fit(X, y, w),
        lw.LinearRegression().fit(sparse.csr_array(X), y, w),
        in_chunks(lw.LinearRegression(), X, y, size, w),
        merged(lw.LinearRegression, X, y, parts, w),
    ):
        assert_allclose(terms(model), expected, rtol=1e-12)


@given(problems(), st.floats(-30, 30))
def test_ridge_is_exact(problem, log_alpha):
    X, y, w, _ = problem
    model = lw.Ridge(10**log_alpha).fit(X, y, w)
    assert_allclose(terms(model), exact_terms(X, y, w, 10**log_alpha), rtol=1e-11)


@given(st.integers(0, 2**32), st.sampled_from([30, 60_000]))
def test_rescaling_or_shifting_a_column_changes_no_prediction(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1000, 1000, (n, 9)).astype(float)
    y = X @ rng.normal(size=9) + 100 * rng.normal(size=n)
    moved = (X + rng.choice([0, 1e3, 1e8], 9)) * 10.0 ** rng.integers(-100, 100, 9)
    before, after = (lw.LinearRegression().fit(Z, y).predict(Z) for Z in (X, moved))
    assert_allclose(after, before, atol=1e-9 * y.std())


@given(st.integers(0, 2**32), st.booleans())
def test_redundant_columns_give_the_minimum_norm_answer(seed, intercept):
    rng = np.random.default_rng(seed)
    n, rank, p = rng.integers(3, 12), rng.integers(1, 5), rng.integers(2, 8)
    X = (
        rng.integers(-5, 6, (n, rank))
        @ rng.integers(-2, 3, (rank, p))
        * 2.0 ** rng.integers(-9, 9, p)
    )
    y = rng.normal(size=n)
    model = lw.LinearRegression(fit_intercept=intercept).fit(X, y)
    expected = exact_terms(X, y, alpha=1e-60, fit_intercept=intercept)
    assert_allclose(terms(model), expected, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("n", [50, 300_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_rounded_copy_is_redundant_even_beside_a_column_in_tiny_units(dtype, n):
    rng = np.random.default_rng(0)
    celsius, tiny = rng.normal(20, 5, n).astype(dtype), rng.normal(0, 1e-12, n).astype(dtype)
    X = np.c_[celsius, celsius * 1.8 + 32, tiny]
    model = lw.LinearRegression().fit(X, 2.0 * X[:, 0].astype(float) + 1e12 * tiny.astype(float))
    assert (model.rank_, model.redundant_features_) == (2, ["x0", "x1"])
    assert_allclose(model.coef_, [2 / 4.24, 3.6 / 4.24, 1e12], rtol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("unit", "y_unit"), [(1, 1e99), (1e60, 1), (1e90, 1e99)])
def test_a_copy_in_vastly_other_units_does_not_overflow(unit, y_unit):
    for seed in range(4):
        x, noise = np.random.default_rng(seed).normal(size=(2, 8))
        slope, y = np.polyfit(x, x + noise, 1)[0], (x + noise) * y_unit
        model = lw.LinearRegression().fit(np.c_[x * 1e-121, x * unit], y)
        assert model.coef_[1] == pytest.approx(slope * y_unit / unit, rel=1e-12, abs=0)


@pytest.mark.filterwarnings("error")
def test_an_r2_too_far_below_zero_for_a_float_is_infinite():
    assert lw.metrics.r2_score([0, 1e-100], [1e99, 0]) == -np.inf


def test_a_float32_total_of_many_columns_is_redundant():
    parts = np.random.default_rng(0).normal(size=(500, 40)).astype(np.float32)
    X = np.c_[parts, parts.sum(axis=1, dtype=float).astype(np.float32)]
    assert lw.LinearRegression().fit(X, parts[:, 0]).rank_ == 40


@pytest.mark.parametrize("n", [40, 1_000_000])
def test_a_small_spread_on_a_vast_mean_is_real(n):
    steps = np.arange(n) % 20
    model = lw.LinearRegression().fit(np.c_[1e15 + steps, np.full(n, 0.1)], 3.0 * steps)
    assert_allclose(model.coef_, [3, 0], rtol=1e-13)
    assert model.redundant_features_ == ["x1"]


@pytest.mark.parametrize("noise", [1.0, 1e-5, 1e-9])
@pytest.mark.parametrize("p", [20, 90])
def test_a_near_perfect_fit_keeps_its_residual(p, noise):
    rng = np.random.default_rng(0)
    X, errors, w = rng.normal(size=(30_000, p)), rng.normal(size=30_000), rng.random(30_000)
    y = X @ rng.normal(size=p) + noise * errors
    expected = noise * lw.LinearRegression().fit(X, errors, w).summary().residual_sd
    for model in lw.LinearRegression().fit(X, y, w), merged(lw.LinearRegression, X, y, 2, w):
        assert model.summary().residual_sd == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("n", [60, 900_000])
def test_values_that_the_shift_sample_missed(n):
    """An outlier in a narrow column, and absurd values in rows of no weight."""
    rng = np.random.default_rng(0)
    X, y, w = 1e9 + rng.normal(size=(60, 2)), rng.normal(size=60), np.ones(60)
    X[1, 0], X[::2], w[::2] = 0.1, 1e300, 0
    rows = np.r_[np.arange(60), np.tile(np.arange(2, 60), n // 58)][:n]
    model = lw.LinearRegression().fit(X[rows], y[rows], w[rows])
    assert_allclose(terms(model), exact_terms(X, y, w * np.bincount(rows)), rtol=1e-10)


def test_each_target_has_its_own_alpha():
    rng = np.random.default_rng(0)
    X, Y, alphas = rng.normal(size=(20, 3)), rng.normal(size=(20, 3)), [5.0, 0.0, 0.1]
    model = lw.Ridge(alphas).fit(X, Y)
    expected = [exact_terms(X, y, alpha=alpha) for y, alpha in zip(Y.T, alphas, strict=True)]
    assert_allclose(np.c_[model.intercept_, model.coef_], expected, rtol=1e-14)


@pytest.mark.parametrize("shape", [(40, 8), (6, 12), (900, 80)])
def test_positive_is_optimal_in_any_units(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X[:, 0] = 7
    scaled = X * 10.0 ** rng.integers(-8, 8, shape[1])
    model = lw.LinearRegression(positive=True).fit(scaled, y)
    best = optimize.nnls((X - X.mean(axis=0))[:, 1:], y - y.mean())[1]
    assert (model.coef_ >= 0).all()
    assert np.linalg.norm(y - model.predict(scaled)) == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("p", [40, 90])
@pytest.mark.parametrize("turn", ["none", "collinear", "perfect"])
def test_a_stream_whose_later_chunks_are_unlike_the_first(p, turn):
    """Fast chunks lean on the conditioning of earlier ones, but only as far as it reaches."""
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(15_000, p)), rng.normal(size=15_000), np.ones(15_000)
    if turn == "collinear":
        X[3000:, :2] += 1e7 * rng.normal(size=(12_000, 1))
    elif turn == "perfect":
        X[3000:] *= 1e7
        y += X.sum(axis=1)
    streamed = in_chunks(lw.LinearRegression(), X, y, 3000, w).summary()
    precise = in_chunks(lw.LinearRegression(), X, y, 400, w).summary()
    assert_allclose(streamed.coef / precise.stderr, precise.t, atol=1e-5)
    assert_allclose(streamed.stderr, precise.stderr, rtol=1e-9)


def test_ridge_on_wide_float32_in_mixed_units():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(6, 10)) * 10.0 ** np.arange(3, 13)).astype(np.float32)
    y = rng.normal(size=6)
    assert_allclose(terms(lw.Ridge().fit(X, y)), exact_terms(X, y, alpha=1), rtol=1e-6)


def test_a_sparse_column_that_only_weightless_rows_use():
    X = sparse.eye_array(400, 200, format="csr")
    model = lw.LinearRegression().fit(X, np.arange(400.0), np.arange(400) > 0)
    assert model.redundant_features_ == ["x0"]


@pytest.mark.parametrize(
    ("dtype", "offset"), [("f2", 2020), ("f4", 1e7), ("i8", 10**15), ("f8", 1e15)]
)
def test_steps_as_fine_as_the_dtype_allows_are_real(dtype, offset):
    steps = np.arange(200) % 3
    model = lw.LinearRegression().fit((offset + steps).astype(dtype)[:, None], 5 * steps)
    assert model.coef_ == pytest.approx([5])


def test_values_one_rounding_apart_are_constant():
    X = np.c_[[0.1 + 0.2, 0.3] * 10, np.arange(20)]
    assert lw.LinearRegression().fit(X, np.arange(20) ** 2).redundant_features_ == ["x0"]


@pytest.mark.parametrize("giant", [1e7, 1e12])
def test_small_effects_keep_their_digits_beside_a_giant_one(giant):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400_000, 5)) * [giant, 1, 1, 1, 1]
    y = X.sum(axis=1) + rng.normal(size=len(X))
    precise = in_chunks(lw.LinearRegression(), X, y, 20_000)
    assert_allclose(lw.LinearRegression().fit(X, y).coef_, precise.coef_, rtol=1e-10)


@pytest.mark.parametrize(("heavy", "distinct"), [(1, 1), (2, 2), (3, 3), (4, 4), (8, 1), (8, 2)])
def test_vast_weights_are_right_or_refused(heavy, distinct):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    X[:heavy], y[:heavy] = X[np.arange(heavy) % distinct], y[np.arange(heavy) % distinct]

    def coef(weight):
        return lw.LinearRegression().fit(X, y, np.where(np.arange(60) < heavy, weight, 1.0)).coef_

    limit = coef(1e16)
    for weight in (1e22, 1e33, 1e60):
        if weight == 1e22 or heavy in (1, 4):
            np.testing.assert_allclose(coef(weight), limit, atol=1e-8)
        else:
            with pytest.raises(ValueError, match="Lower their weights"):
                coef(weight)
