"""Intervals hold their share of new rows, overall and in each fifth of the predictions."""

import numpy as np
import pandas as pd
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NOISES = {
    "skewed": lambda rng, mean: rng.lognormal(size=len(mean)),
    "heavy": lambda rng, mean: rng.standard_t(2, len(mean)),
    "growing": lambda rng, mean: np.exp(mean / 2) * (rng.exponential(1, len(mean)) - 1),
    "turning": lambda rng, mean: np.tanh(mean) * (rng.exponential(1, len(mean)) - 1),
    "curved": lambda rng, mean: mean**2 / 2 + rng.normal(size=len(mean)),
    "normal": lambda rng, mean: rng.normal(size=len(mean)),
}


def table(noise, rows, seed=0, columns=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    mean = X[:, :3] @ [1, 0.7, -0.5]
    return pd.DataFrame(X).add_prefix("x").assign(y=mean + NOISES[noise](rng, mean))


def covered(model, new, level=0.9, target="y", **options):
    lower, upper = model.predict_interval(new, level, **options)
    return np.where(np.isnan(lower), np.nan, (lower <= new[target]) & (new[target] <= upper))


def assert_holds(hits, predictions):
    hits, predictions = hits[~np.isnan(hits)], predictions[~np.isnan(hits)]
    assert hits.mean() == pytest.approx(0.9, abs=0.02)
    fifths = [part.mean() for part in np.array_split(hits[predictions.argsort()], 5)]
    assert fifths == pytest.approx([0.9] * 5, abs=0.05)


@pytest.mark.parametrize("noise", ["skewed", "heavy", "growing", "turning", "curved"])
def test_errors_that_are_not_classical(noise):
    model, new = lw.fit(table(noise, 4000), target="y"), table(noise, 10_000, 1)
    assert model.results.intervals.method == "calibrated"
    assert_holds(covered(model, new), model.predict(new))
    for level in (0.5, 0.8, 0.93, 0.99):
        deviation = (level * (1 - level) / 4000) ** 0.5
        assert covered(model, new, level).mean() == pytest.approx(level, abs=3.5 * deviation)


@pytest.mark.parametrize(
    ("file", "target", "drop"),
    [("insurance", "charges", []), ("AmesHousing", "SalePrice", ["Order", "PID"])],
)
def test_real_tables(reference_data, file, target, drop):
    rows = pd.read_csv(reference_data / "tables" / f"{file}.csv").drop(columns=drop)
    fold = np.random.default_rng(0).permutation(len(rows)) % 2
    hits, predictions = np.empty((2, len(rows)))
    for k in range(2):
        model, new = lw.fit(rows[fold != k], target=target), rows[fold == k]
        hits[fold == k] = covered(model, new, target=target)
        predictions[fold == k] = model.predict(new)
    assert_holds(hits, predictions)


def test_well_behaved_errors_keep_classical_intervals_and_calibrate_to_their_width():
    model, new = lw.fit(rows := table("normal", 3000), target="y"), table("normal", 100, 1)
    classical = lw.fit(rows, "y ~ .").predict_interval(new, 0.9)
    np.testing.assert_allclose(model.predict_interval(new, 0.9), classical)
    widths = np.diff(model.predict_interval(new, 0.9, method="calibrated"), axis=0)
    assert widths == pytest.approx(np.diff(classical, axis=0), rel=0.05)


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [(40, 3, {}), (70, 35, {}), (45, 60, {"ridge": 30}), (45, 60, {"lasso": 0.15})],
)
def test_few_rows_for_the_terms(rows, columns, options):
    new = table("normal", 500, 99, columns)
    models = (
        lw.fit(table("normal", rows, seed, columns), target="y", test_size=0, **options)
        for seed in range(12)
    )
    shares = [covered(model, new, method="calibrated").mean() for model in models]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.03)


def test_a_search_is_not_flattered_by_the_rows_that_chose_its_terms():
    new = table("curved", 1000, 99, 10)
    models = (lw.fit(table("curved", 200, seed, 10), target="y", auto=True) for seed in range(12))
    assert np.mean([covered(model, new).mean() for model in models]) > 0.88


def test_a_logged_target():
    rows, new = (table("growing", 3000, s).eval("y = exp(y / 10)") for s in range(2))
    model = lw.fit(rows, target="y", log="y")
    assert_holds(covered(model, new), model.predict(new))


def test_the_size_can_follow_a_category_or_a_gap_that_the_prediction_ignores():
    rng, rows = np.random.default_rng(0), table("normal", 9000)
    rows["shop"] = rng.choice(["calm", "wild", "usual"], len(rows))
    rows["y"] += 4 * (rows.shop == "wild") * rng.normal(size=len(rows))
    rows.loc[::4, "x0"] = np.nan
    new = rows[4000:]
    hits = pd.Series(covered(lw.fit(rows[:4000], target="y"), new), new.index)
    for groups in (new.shop, new.x0.isna()):
        assert hits.groupby(groups).mean().to_numpy() == pytest.approx(0.9, abs=0.035)


def test_rows_with_equal_predictions_are_not_told_apart_by_their_own_errors():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, 6000)
    rows = pd.DataFrame({"g": np.array([*"abc"])[level], "y": level + rng.exponential(1, 6000)})
    hits = covered(lw.fit(rows[:2000], target="y"), rows[2000:])
    assert np.bincount(level[2000:], hits) / np.bincount(level[2000:]) == pytest.approx(
        0.9, abs=0.04
    )


@pytest.mark.parametrize("power", [-0.5, 0])
def test_weights_narrow_an_interval_only_if_they_are_precisions(power):
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=9000), rng.lognormal(size=9000)
    rows = pd.DataFrame({"x": x, "w": w, "y": x + w**power * rng.normal(size=9000)})
    model, new = lw.fit(rows[:4000], target="y", weight="w"), rows[4000:]
    assert model.results.intervals.method == ("classical" if power else "calibrated")
    assert_holds(covered(model, new, method="calibrated"), new.w.to_numpy())
    unknown = covered(model, new.drop(columns="w"), method="calibrated")
    assert unknown.mean() == pytest.approx(0.9, abs=0.02)


def test_errors_that_drift_are_calibrated_on_forecasts():
    calibrated, classical = [], []
    for seed in range(15):
        x, noise, steps = np.random.default_rng(seed).normal(size=(3, 1200))
        days = pd.date_range("2020-01-01", periods=1200)
        rows = pd.DataFrame({"day": days, "x": x, "y": 3 * x + noise + steps.cumsum() / 10})
        model = lw.fit(rows[:1000], target="y")
        calibrated.append(covered(model, rows[1000:]))
        classical.append(covered(model, rows[1000:], method="classical"))
    assert np.mean(classical) < 0.85 < 0.87 < np.mean(calibrated) < 0.95


@pytest.mark.parametrize("options", [{}, {"ridge": 1}, {"lasso": 0.01}])
def test_far_rows_get_wider_intervals(options):
    model = lw.fit(table("skewed", 300), target="y", **options)
    far = pd.DataFrame({"x0": [0, 30, -30, 300], "x1": 0.0, "x2": 0.0})
    widths = np.diff(model.predict_interval(far, 0.9), axis=0)[0]
    assert (widths[1:] > widths[0] * np.array([1.5, 1.5, 10])).all()


def test_past_a_clip_the_interval_reaches_to_where_the_curve_was_heading():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 2, (2, 600))
    model = lw.fit(
        {"a": a, "b": b, "y": 9 * (a - 1.5) * b + rng.normal(0, 0.1, 600)}, target="y", auto=True
    )
    assert "clip" in model.formula
    lower, upper = model.predict_interval({"a": [1.7, 4.0], "b": [2.0, 2.0]})
    assert upper[0] - lower[0] < 1
    assert lower[1] < 44 < upper[1]


def test_with_too_many_terms_for_a_summary_the_held_out_rows_calibrate(monkeypatch):
    monkeypatch.setattr("leastwise.solvers.choose.AUTO_EXACT_TERMS", 10)
    rows, new = table("skewed", 4000, columns=12), table("skewed", 4000, 1, 12)
    model = lw.fit(rows, target="y")
    assert model._fitted.fit.moments is None
    assert covered(model, new).mean() == pytest.approx(0.9, abs=0.03)
    assert model.results.intervals.coverage.rows == model.results.test.rows // 2
    with pytest.raises(ValueError, match="takes 19 held-out rows"):
        lw.fit(rows, target="y", test_size=0).predict_interval(new)


@pytest.mark.parametrize("rates", [(0.02, 0.02, 0.02), (0.03, 0.5, 3)])
def test_a_bound_holds_the_common_value_that_it_sits_on(rates):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        level = rng.integers(0, 3, 3000)
        rows = pd.DataFrame(
            {"g": np.array([*"abc"])[level], "y": rng.poisson(np.take(rates, level))}
        )
        assert covered(lw.fit(rows[:600], target="y"), rows[600:]).mean() > 0.87


def test_an_update_does_not_make_far_rows_look_near():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 12)) * rng.lognormal(0, 0.5, (9000, 1))
    noise = (X**2).mean(axis=1) * rng.normal(size=9000)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + noise)
    model = lw.fit(rows[:2000], target="y").update(rows[2000:3900]).update(rows[3900:5800])
    assert model._fitted.calibration.rows == 2000
    assert covered(model, rows[5800:]).mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"quantile": 0.8}])
def test_robust_fits_with_many_terms_for_their_rows(options):
    new = table("skewed", 1000, 99, 25)
    models = (
        lw.fit(table("skewed", 150, seed, 25), target="y", test_size=0, **options)
        for seed in range(8)
    )
    assert np.mean([covered(model, new) for model in models]) == pytest.approx(0.9, abs=0.03)


def test_far_rows_are_covered_although_the_noise_is_skewed():
    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        X = rng.normal(size=(300, 6)) * np.repeat([1, 30], 150)[:, None]
        rows = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + rng.exponential(1, 300))
        shares.append(covered(lw.fit(rows[:150], "y ~ ."), rows[150:], method="calibrated").mean())
    assert 0.88 < np.mean(shares) < 0.98


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (1, {}),
        (3, {"ridge": 1e6}),
        (40, {"ridge": 1e6}),
        (20, {"solver": "gd", "steps": 1, "learning_rate": 1e-4}),
    ],
)
def test_predictions_that_hardly_vary(columns, options):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(1200, columns)), rng.exponential(1, 1200)
        if not options:  # a slope of next to nothing
            y -= X[:, 0] * (np.polyfit(X[:200, 0], y[:200], 1)[0] - 1e-4)
        rows = pd.DataFrame(X).add_prefix("x").assign(y=y)
        model = lw.fit(rows[:200], target="y", test_size=0, **options)
        assert covered(model, rows[200:]).mean() > 0.8


def test_an_outlier_that_drags_the_mean_far_from_all_other_rows():
    y = np.random.default_rng(0).normal(size=1000)
    model = lw.fit({"y": np.append(y[:99], 1e7)}, "y ~ 1")
    assert covered(model, pd.DataFrame({"y": y}), method="calibrated").mean() > 0.9
