import json
import pickle
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from sklearn import linear_model
from sklearn.metrics import mean_pinball_loss

import leastwise as lw
from leastwise.errors import InputError
from leastwise.fitting.tables.reading import passes as table_passes
from leastwise.solvers.robust.quantile import passes


def deliveries(n=400, seed=0):
    rng = np.random.default_rng(seed)
    km, town = rng.uniform(1, 30, n), rng.choice(["Bay", "Hill", "Vale"], n)
    minutes = 10 + 2 * km + 5 * (town == "Hill") + km * rng.exponential(0.5, n)
    return pl.DataFrame({"km": km, "town": town, "minutes": minutes, "w": rng.integers(1, 4, n)})


def arrays(table):
    X = np.c_[table["km"], table["town"] == "Hill", table["town"] == "Vale"]
    return X, table["minutes"].to_numpy()


def test_the_least_losses_are_those_of_quantreg(reference_data):
    folder = reference_data / "published"
    for case in json.loads((folder / "expected.json").read_text())["quantiles"]:
        model = lw.fit_file(folder / case["data"], formula=case["formula"], **case["options"])
        train = model.results.train
        assert train.pinball.loss * train.rows == pytest.approx(case["loss"], rel=1e-12)
        found = {"intercept": model.intercept} | model.coefficients
        assert found == pytest.approx(case["coef"], rel=1e-12)


def test_the_penalty_is_scikit_learns():
    X, y = arrays(table := deliveries())
    ours, theirs = (
        kind(quantile=0.8, alpha=0.03).fit(X, y, table["w"].to_numpy())
        for kind in (lw.QuantileRegressor, linear_model.QuantileRegressor)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9)
    assert ours.coef_[2] == 0


@pytest.mark.parametrize("target", ["minutes", "log(minutes)"])
def test_scores_are_pinball_losses_beside_the_plain_quantile(target):
    table = deliveries()
    y, weights = table["minutes"].to_numpy(), table["w"].to_numpy()
    model = lw.fit(table, f"{target} ~ km + town", quantile=0.9, weight="w")
    plain = np.full(len(y), np.quantile(y, 0.9, method="inverted_cdf", weights=weights))
    for scores in (model.results.train.pinball, lw.evaluate(model, table).pinball):
        for loss, guess in [(scores.loss, model.predict(table)), (scores.baseline_loss, plain)]:
            settings = {"alpha": 0.9, "sample_weight": weights}
            assert loss == pytest.approx(mean_pinball_loss(y, guess, **settings))
            assert loss == pytest.approx(lw.metrics.mean_pinball_loss(y, guess, **settings))
        assert scores.share_below <= 0.9 <= scores.share_below + scores.share_on_line < 0.93


def test_text_json_and_page_speak_of_the_quantile():
    model = lw.fit(deliveries(), target="minutes", drop="w", quantile=0.9, cv=3)
    assert "less pinball loss than guessing the plain 0.9 quantile" in repr(model)
    for text in map(repr, (model, model.summary(), lw.compare(model))):
        assert "RMSE" not in text
    assert "Pinball loss" in repr(lw.compare(model))
    shown = model.to_dict()
    assert 0.75 < shown["test"]["pinball"]["share_below"] < 1
    assert shown["cv"]["overall"]["pinball"]["loss"] > 0
    for check in ("baseline", "overfitting"):
        assert shown["diagnostics"][check]["status"] == "ok"
        assert "pinball loss" in shown["diagnostics"][check]["message"]
    X, y = arrays(deliveries())
    for report in (model.report(), lw.report(lw.QuantileRegressor(quantile=0.9).fit(X, y), X, y)):
        assert "Guessing the plain 0.9 quantile" in report.html
        assert "Guessing the mean" not in report.html.partition('id="hand"')[0]
        assert "than the mean" not in report.html
        assert "A funnel is no fault" in report.html


def test_a_quantile_of_noise_is_no_better_than_the_plain_one():
    table = deliveries(2000).with_columns(pl.col("minutes").shuffle(1))
    check = lw.fit(table, "minutes ~ km", quantile=0.9).results.checks["baseline"]
    assert check.status == "warning"


def test_a_bend_is_judged_at_the_quantile_and_uneven_noise_is_no_fault():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2000)
    noise = rng.normal(size=2000) - NormalDist().inv_cdf(0.9)
    table = {"x": x, "y": x + noise * (0.2 + x * x)}  # only the 0.9 quantile is straight
    assert not lw.fit(table, "y ~ x", quantile=0.9).warnings
    assert lw.fit(table, "y ~ x", quantile=0.25).results.checks["curvature"].status == "warning"
    table["y"] += x * x
    assert lw.fit(table, "y ~ x", quantile=0.9).results.checks["curvature"].status == "warning"


def test_a_quantile_beyond_the_rows_is_pointed_out():
    for quantile, count in [(0.999, 1), (0.9, 0)]:
        model = lw.fit(deliveries(), "minutes ~ km", quantile=quantile)
        assert sum("outermost rows" in warning for warning in model.warnings) == count


def test_evaluate_takes_the_quantile_from_an_estimator():
    X, y = arrays(deliveries())
    model = lw.QuantileRegressor().fit(X, y)
    result = lw.evaluate(model, X, y)
    assert result.baseline.mae == pytest.approx(np.abs(y - np.median(y)).mean())
    assert result.improvement == pytest.approx(result.baseline.mae / result.mae)
    assert result.verdict.endswith("less pinball loss than guessing the median")
    assert "below the line" in repr(result)
    assert lw.evaluate(model, X, y, baseline=0).pinball.baseline_loss == pytest.approx(y.mean() / 2)


def test_a_saved_model_keeps_its_scores_and_its_rival(tmp_path):
    model, path = lw.fit(deliveries(), target="minutes", quantile=0.25), tmp_path / "model.json"
    model.save(path)
    for copy in (lw.load(path), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert copy._fitted.equation.plain == model._fitted.equation.plain
    path.write_text(json.dumps(json.loads(path.read_text()) | {"plain_quantile": None}))
    with pytest.raises(InputError):
        lw.load(path)


def test_files_and_dask_give_the_line_of_memory(tmp_path, monkeypatch):
    da = pytest.importorskip("dask.array")
    table = deliveries(110_000).sort("minutes")
    X, y = arrays(table)
    expected = lw.QuantileRegressor(quantile=0.9).fit(X, y)
    monkeypatch.setattr(passes, "_KEPT_VALUES", 24_000)
    monkeypatch.setattr(table_passes, "_KEPT_VALUES", 0)
    table.write_parquet(path := tmp_path / "deliveries.parquet", row_group_size=9000)
    model = lw.fit_file(path, formula="minutes ~ km + town", quantile=0.9)
    assert 1 < model._fitted.fit.solution.passes <= 5
    np.testing.assert_allclose([*model.coefficients.values()], expected.coef_, rtol=1e-13)
    assert model._fitted.equation.plain.value == np.quantile(y, 0.9, method="inverted_cdf")
    blocks = da.from_array(X, chunks=(40_000, 3)), da.from_array(y, chunks=40_000)
    on_dask = lw.QuantileRegressor(quantile=0.9).fit(*blocks)
    np.testing.assert_allclose(on_dask.coef_, expected.coef_, rtol=1e-13)
    assert lw.evaluate(on_dask, *blocks).improvement == pytest.approx(
        lw.evaluate(expected, X, y).improvement
    )


@pytest.mark.parametrize(("quantile", "clustered"), [(0.9, False), (0.75, True)])
def test_intervals_cover_uneven_or_clustered_noise(quantile, clustered):
    rng, ids, held = np.random.default_rng(0), np.arange(600) // 10, []
    for _ in range(150):
        X, noise = rng.normal(size=(600, 3)), rng.normal(size=600)
        if clustered:
            X[:, 0], noise = X[ids, 0], (noise + rng.normal(size=60)[ids]) / np.sqrt(2)
        y = (noise - NormalDist().inv_cdf(quantile)) * np.exp(X[:, 0] / 2)
        how = {"cov": "cluster", "groups": ids} if clustered else {}
        summary = lw.QuantileRegressor(quantile=quantile).fit(X, y).summary(X, y, **how)
        held.append(summary.p_value[1] > 0.05)
    assert 0.9 <= np.mean(held) < 1


def test_errors_are_near_their_limit_in_any_units_and_through_every_door():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 20_000))
    summary = lw.QuantileRegressor().fit(x[:, None], y).summary()
    np.testing.assert_allclose(summary.stderr, np.sqrt(np.pi / 2 / len(y)), rtol=0.15)
    assert "20,000 rows. Quantile 0.5." in repr(summary)
    moved = lw.fit({"x": x + 1e6, "y": 1e3 * y + 1e8}, "y ~ x", quantile=0.5).summary()
    assert moved.stderr[1] == pytest.approx(1e3 * summary.stderr[1], rel=1e-6)


def test_a_line_through_most_rows_takes_no_errors_from_the_others():
    X, y = arrays(deliveries())
    y = np.where(np.arange(len(y)) % 4, X[:, 0], 1e6 * y)
    summary = lw.QuantileRegressor().fit(X, y).summary()
    assert np.isnan(summary.stderr).all()
    assert "lie exactly on the fit" in repr(summary)
    assert np.isfinite(lw.QuantileRegressor().fit(X[:48:4], y[:48:4]).summary().stderr[1])


@pytest.mark.parametrize("settings", [{"quantile": 0}, {"quantile": 90}, {"alpha": -1}])
def test_bad_parameters_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        lw.QuantileRegressor(**settings).fit([[1], [2]], [1, 2])


def test_a_drift_that_spoils_the_quantile_is_a_warning():
    table = deliveries(2000).drop("w")
    options = {"target": "minutes", "quantile": 0.9, "split": "last"}
    assert not lw.fit(table, **options).warnings
    later = table.with_columns(pl.col("minutes") + 15 * (pl.int_range(2000) >= 1600))
    model = lw.fit(later, **options)
    assert "are below the line, and not 90.0%" in " ".join(model.warnings)
    assert "Prediction intervals are too narrow" in model.report().html
