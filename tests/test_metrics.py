import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as peer

import leastwise as lw

NAMES = ["mean_absolute_error", "mean_squared_error", "root_mean_squared_error", "r2_score"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n", [5, 70_001])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("multioutput", [None, "uniform_average", "raw_values", [1, 0, 3]], ids=str)
def test_agrees_with_scikit_learn(name, n, weighted, multioutput):
    rng = np.random.default_rng(0)
    actual, predicted = rng.normal(size=(2, n, 3) if multioutput else (2, n)) + 5
    options = {"sample_weight": np.arange(n) // (n // 2) * 0.3 if weighted else None}
    options["multioutput"] = multioutput or "uniform_average"
    ours, theirs = (getattr(m, name)(actual, predicted, **options) for m in (lw.metrics, peer))
    assert_allclose(ours, theirs, rtol=1e-11)


def test_variance_weighted_r2():
    actual, predicted = np.random.default_rng(0).normal(size=(2, 9, 2)) * [1, 30]
    ours, theirs = (
        m.r2_score(actual, predicted, multioutput="variance_weighted") for m in (lw.metrics, peer)
    )
    assert ours == pytest.approx(theirs)


def test_the_halved_errors():
    assert lw.metrics.half_sum_of_squares([0, 0], [1, 3], sample_weight=[1, 2]) == 9.5
    assert lw.metrics.cost([0, 0], [1, 3]) == 2.5


def test_the_reported_constant_target(reference_data):
    case = json.loads((reference_data / "hard-cases" / "r2_constant_target.json").read_text())
    assert lw.metrics.r2_score(case["y"], case["X"]) == case["right"]["r2"]
    assert lw.metrics.mean_squared_error(case["y"], case["X"]) == pytest.approx(
        case["right"]["mse"]
    )


@pytest.mark.parametrize("n", [3, 100_003])
def test_a_constant_target_with_weights(n):
    actual, weights = np.r_[99.0, np.full(n, 0.1)], np.r_[0, np.linspace(0.1, 1, n)]
    assert lw.metrics.r2_score(actual, actual + 1e-9, sample_weight=weights) == 0
    assert lw.metrics.r2_score(actual, actual, sample_weight=weights) == 1


@pytest.mark.parametrize("repeats", [1, 50_000])
@pytest.mark.parametrize("unit", [1e-200, 1e-20, 1e200])
def test_any_units(unit, repeats):
    actual, predicted = np.tile([[1.0, 2, 3], [1, 2, 4]], repeats) * unit
    assert lw.metrics.r2_score(actual, predicted) == pytest.approx(0.5)
    rmse = lw.metrics.root_mean_squared_error(actual, predicted)
    assert rmse / unit == pytest.approx(3**-0.5)


@pytest.mark.parametrize("repeats", [1, 50_000])
def test_any_offset_or_dtype(repeats):
    actual, predicted = np.tile([[1, 2, 3], [1, 2, 4]], repeats)
    assert lw.metrics.r2_score(actual + 1e15, predicted + 1e15) == pytest.approx(0.5, rel=1e-10)
    small = (actual * 60).astype(np.uint8), (predicted * 60).astype(np.uint8)
    assert lw.metrics.mean_squared_error(*small) == pytest.approx(1200)


@pytest.mark.parametrize(
    ("actual", "predicted", "message"),
    [
        ([1, 2], [1, np.nan], "y_pred contains NaN in row 1"),
        ([1, 2], [1], "y_true has 2, y_pred has 1"),
        ([[1, 2]], [[1]], "2 targets"),
        ([], [], "at least one"),
        ([1e200], [0], "too large"),
    ],
)
def test_bad_input(actual, predicted, message):
    with pytest.raises(ValueError, match=message):
        lw.metrics.mean_squared_error(actual, predicted)


def test_evaluate_beside_the_mean(reference_data):
    table = np.loadtxt(reference_data / "tutorial" / "houses100.csv", delimiter=",", skiprows=1)
    X, y = table[:, :-1], table[:, -1]
    result = lw.evaluate(lw.LinearRegression().fit(X, y), X, y)
    scores = [result.rmse, result.mae, result.baseline.rmse, result.improvement]
    assert_allclose(scores, [20.96, 16.91, 104.07, 4.96], atol=0.005)
    assert "4.96 times less error than guessing the mean" in str(result)


def test_evaluate_against_a_given_baseline():
    result = lw.evaluate(lw.FixedRegressor(0, 7), [[0], [0]], [1, 1], baseline=4)
    assert result.verdict == "2.00 times more error than guessing the mean"


@pytest.mark.parametrize("baseline", [[1, 2, 3], np.nan, "mean"])
def test_a_baseline_that_is_no_guess_is_refused(baseline):
    with pytest.raises(ValueError, match="baseline must"):
        lw.evaluate(lw.FixedRegressor(), [[0], [0]], [1, 2], baseline=baseline)
