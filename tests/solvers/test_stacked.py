"""A stack of summaries is solved as each would be alone."""

import numpy as np
import pytest

from leastwise.fitting.fit import Fit
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.jit import kernel
from leastwise.moments.moments import Moments
from leastwise.moments.stacks import sweep
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.stacked import StackSolution
from leastwise.solvers.method import Method
from tests.oracle import exact_terms

CHANGES = {
    "plain": lambda X: X,
    "epoch": lambda X: X * [1000, 1, 1] + [1.7e9, 0, 0],
    "units": lambda X: X * [1e-40, 1, 1e40],
    "nearly collinear": lambda X: np.c_[X[:, :2], X[:, 0] + 1e-7 * X[:, 2]],
    "a rounded sum": lambda X: np.c_[X[:, :2], 0.1 * X[:, 0] + 0.7 * X[:, 1]],
    "a rounded copy": lambda X: np.c_[X[:, :2], 1.8 * X[:, 0] + 32],
    "constant": lambda X: X * [1, 0, 1] + [0, 0.3, 0],
    "zeros": lambda X: X * [0, 1, 1],
    "as many rows as terms": lambda X: X[:4],
    "two rows": lambda X: X[:2],
    "one row": lambda X: X[:1],
}


def stack_of(summaries):
    size = summaries[0].n_features + 2
    square = np.empty((2, size, size, len(summaries)))
    for k, each in enumerate(summaries):
        square[:, 0, 0, k], square[:, 1:, 0, k] = each.exact_weight.parts, each.exact_mean.parts
        square[:, 1:, 1:, k] = each.exact_scatter.parts
    return MomentStack(
        DoubleDouble(square)[np.tril_indices(size)],
        np.array([each.count for each in summaries]),
        np.column_stack([each.resolution for each in summaries]),
    )


@pytest.fixture(scope="module")
def problems():
    rng = np.random.default_rng(0)
    tables = [change(rng.normal(size=(12, 3))) for change in CHANGES.values()]
    return [(X, rng.normal(size=len(X)), rng.uniform(0.5, 2, len(X))) for X in tables]


@pytest.fixture(scope="module")
def summaries(problems):
    return [summarize(*problem) for problem in problems]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_is_as_its_own_fit(summaries, fit_intercept):
    method = Method(fit_intercept=fit_intercept)
    solved = StackSolution(stack_of(summaries), method)
    values, errors = solved.estimates(errors=True)
    for k, moments in enumerate(summaries):
        alone = Fit(method, moments).summary(["a", "b", "c"])
        expected = np.where(alone.identified, alone.coef, np.nan)
        np.testing.assert_allclose(values[:, k], expected, rtol=1e-13)
        np.testing.assert_allclose(errors[:, k], alone.stderr, rtol=1e-12)
        np.testing.assert_allclose(solved.residual_sd[k], alone.residual_sd, rtol=1e-13)
        assert solved.df_residual[k] == alone.df_residual
        if fit_intercept and moments.count > 1:
            assert solved.r2[k] == pytest.approx(alone.r2, rel=1e-13)


def test_against_exact_fractions(problems, summaries):
    stack = stack_of(summaries)
    plain = StackSolution(stack, Method()).estimates().values
    ridge = StackSolution(stack, Method(penalty="ridge", alpha=0.5)).estimates().values
    for k, problem in enumerate(problems[:4]):
        np.testing.assert_allclose(plain[:, k], exact_terms(*problem), rtol=1e-13)
        np.testing.assert_allclose(ridge[:, k], exact_terms(*problem, alpha=0.5), rtol=1e-14)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardised_ridge(summaries, fit_intercept):
    method = Method(penalty="ridge", alpha=2.0, standardise=True, fit_intercept=fit_intercept)
    solved = StackSolution(stack_of(summaries), method)
    values = solved.estimates().values
    for k, moments in enumerate(summaries):
        alone = Fit(method, moments).solution
        line = np.r_[alone.intercept[:fit_intercept], alone.coef[0]]
        np.testing.assert_allclose(values[:, k], line, rtol=1e-12)
        error = moments.squared_error(alone.coef, alone.intercept)[0]
        assert solved.squared_error[k] == pytest.approx(error, rel=1e-9)


def test_a_combination_may_be_known_where_its_terms_are_not(summaries):
    rows = DoubleDouble.of([[0, 1, 0, 0.1], [0, 0, 1, 0], [1, 0, 0.3, 0], [0, 0, 0, 1]])
    solved = StackSolution(stack_of(summaries), Method(), combinations=rows)
    values, errors = solved.estimates(errors=True)
    for k, moments in enumerate(summaries):
        alone = Uncertainty(moments)
        norms = np.linalg.norm(alone.sensitivity(rows), axis=1)
        np.testing.assert_array_equal(np.isnan(values[:, k]), np.isnan(norms))
        np.testing.assert_allclose(errors[:, k], norms * alone.residual_sd, rtol=1e-12)


def test_only_rows_that_obey_the_dependencies_are_predicted(problems, summaries):
    solved = StackSolution(stack_of(summaries), Method())
    seen = np.column_stack([X[0] for X, _, _ in problems])
    lines = [Fit(Method(), moments).solution for moments in summaries]
    expected = [line.coef[0] @ x + line.intercept[0] for line, x in zip(lines, seen.T, strict=True)]
    np.testing.assert_allclose(solved.predict(seen), expected, rtol=1e-7)
    backwards = np.arange(len(summaries))[::-1]
    moved = solved.predict(seen[:, backwards] * 1.001 + 1e-50, backwards)[backwards]
    assert [*np.array([*CHANGES])[np.isnan(moved)]] == [
        "a rounded copy", "constant", "zeros", "two rows", "one row"
    ]  # fmt: skip


def test_an_empty_summary_is_all_gaps(summaries):
    solved = StackSolution(stack_of([Moments.empty(3), summaries[0]]), Method())
    results = [*solved.estimates().values, solved.r2, solved.predict(np.ones((3, 2)))]
    assert np.isnan(results).tolist() == [[True, False]] * 6


def test_the_kernels_give_what_numpy_does(summaries, monkeypatch):
    stack, results = stack_of(summaries)[np.arange(600) % len(summaries)], []
    functions = {name: getattr(sweep, name).__wrapped__ for name in ("_sweep", "_sweep_quickly")}
    for form in (lambda function: function, kernel):
        for name, function in functions.items():
            monkeypatch.setattr(sweep, name, form(function))
        results.append(StackSolution(stack, Method()).estimates(errors=True))
    np.testing.assert_array_equal(*results)


def test_float64_is_used_only_where_it_keeps_ten_digits():
    """Conditions, noise and effects range from harmless to hopeless."""
    rng, summaries = np.random.default_rng(1), []
    for _ in range(400):
        X = rng.normal(size=(9, 3)) * 10 ** rng.uniform(-3, 0) + rng.normal(size=(9, 1))
        X += 10 ** rng.uniform(-1, 4)
        design = np.c_[np.ones(9), X]
        noise = np.linalg.qr(design, mode="complete").Q[:, -1] * 10 ** rng.uniform(-4, 0)
        summaries.append(summarize(X, design @ 10 ** rng.uniform(-5, 1, 4) + noise))
    stack = stack_of(summaries)
    quick, precise = (
        np.vstack([*solved.estimates(errors=True), solved.r2])
        for rows in (None, DoubleDouble.of(np.eye(4)))
        for solved in [StackSolution(stack, Method(), combinations=rows)]
    )
    np.testing.assert_allclose(quick, precise, rtol=1e-10)
    assert (quick[:4] != precise[:4]).any(axis=0).sum() > 10
