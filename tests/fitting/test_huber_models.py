import json
import pickle

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn import linear_model

import leastwise as lw
from leastwise.cli.app import app
from leastwise.errors import InputError
from leastwise.fitting.tables.reading import passes, sample
from leastwise.fitting.tables.reading.split import HELD_OUT

TYPOS = [7, 90, 200]


def houses(n=400, typos=TYPOS, seed=0):
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(40, 200, n), rng.choice(["Bay", "Hill", "Vale"], n)
    price = 3 * area + 50 * (town == "Hill") + rng.normal(0, 20, n)
    price[typos] *= 100
    return pl.DataFrame({"area": area, "town": town, "price": price})


def arrays(table):
    X = np.c_[table["area"], table["town"] == "Hill", table["town"] == "Vale"]
    return X, table["price"].to_numpy()


def with_far_feature(table):
    return table.with_columns(area=table["area"].clone().scatter(5, 50_000.0))


def test_a_table_gets_the_estimators_line_and_errors():
    table = houses().with_columns(w=pl.int_range(400) % 3 + 1, street=pl.int_range(400) % 50)
    X, y = arrays(table)
    estimator = lw.HuberRegressor().fit(X, y, table["w"])
    for cov, groups in ((None, None), ("cluster:street", table["street"]), ("HAC:2", None)):
        model = lw.fit(table, "price ~ area + town", loss="huber", weight="w", cov=cov)
        expected = estimator.summary(X, y, table["w"], cov=cov or "HC1", groups=groups)
        np.testing.assert_allclose(model.summary().coef, expected.coef, rtol=1e-7)
        np.testing.assert_allclose(model.summary().stderr, expected.stderr, rtol=1e-6)
        assert model.anova()["area"].f_statistic == pytest.approx(expected["x0"].t ** 2, rel=1e-5)


def test_held_out_rows_are_scored_by_a_fit_of_the_same_loss_to_the_others():
    table = houses()
    model = lw.fit(table, target="price", loss="huber", cv=3)
    sampled = model._fitted.sampled
    groups, (X, y) = sampled.split.groups(sampled.sample.rows, sampled.sample.ids), arrays(table)

    def mae(learned, tested):
        line = lw.HuberRegressor().fit(X[learned], y[learned])
        return pytest.approx(np.abs(y - line.predict(X))[tested].mean())

    held = groups == HELD_OUT
    assert model.results.test.mae == mae(~held, held)
    assert model.results.cv.folds[0].mae == mae(~held & (groups != 0), groups == 0)


def test_files_too_large_to_keep_give_the_same_model(tmp_path, monkeypatch):
    table, paths = houses(3000, [7, 2000]), [tmp_path / "a.csv", tmp_path / "b.csv"]
    table[:1500].write_csv(paths[0])
    table[1500:].write_csv(paths[1])
    expected = lw.fit_file(paths, "price", loss="huber")
    monkeypatch.setattr(sample, "_MOST_ROWS", 500)
    for kept in (passes._KEPT_VALUES, 0):
        monkeypatch.setattr(passes, "_KEPT_VALUES", kept)
        model = lw.fit_file(paths, "price", loss="huber")
        assert model.coefficients == pytest.approx(expected.coefficients, rel=1e-8)
        assert model.results.test.rmse == pytest.approx(expected.results.test.rmse)
        np.testing.assert_allclose(model.summary().stderr, expected.summary().stderr, rtol=1e-7)
        assert model.results.discounted.rows == expected.results.discounted.rows
        assert model.results.discounted.farthest == expected.results.discounted.farthest


def test_the_discounted_rows_are_named_and_survive_saving(tmp_path):
    table = houses()
    model = lw.fit(table, target="price", loss="huber")
    model.save(tmp_path / "model.json")
    outliers = lw.HuberRegressor().fit(*arrays(table)).outliers_
    for each in (model, lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert sorted(each.results.discounted.farthest) == TYPOS
        assert each.results.discounted.rows == outliers.sum()
        assert "Only rows 90, 7 and 200 count for under a fifth." in " ".join(each.notes)
        assert str(each) == str(model)
        assert ((each.influence(table)["weight"] < 1).to_numpy() == outliers).all()
        np.testing.assert_allclose(each.summary().covariance, model.summary().covariance)
        with pytest.raises(InputError, match="cannot be updated"):
            each.update(houses(seed=1))
        with pytest.raises(InputError, match="no classical interval"):
            each.predict_interval(table, method="classical")


def test_a_ridge_means_what_it_does_in_least_squares_in_any_units():
    table = houses(typos=[])
    plain, huber = (lw.fit(table, "price ~ area", ridge=4, loss=s) for s in ("squared", "huber"))
    assert huber.coefficients == pytest.approx(plain.coefficients, rel=0.01)
    scaled = table.with_columns(pl.col("price") * 1e6, pl.col("area") * 1e-3)
    model = lw.fit(scaled, "price ~ area", ridge=4, loss="huber")
    assert model.coefficients["area"] == pytest.approx(1e9 * huber.coefficients["area"], rel=1e-6)
    exact = lw.fit({"x": [1, 2, 3, 4.0], "y": [2, 4, 6, 8.0]}, "y ~ x", ridge=1, loss="huber")
    assert 1 < exact.coefficients["x"] < 2
    assert not any("settled" in warning for warning in exact.warnings)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price ~ area | town", {}, "absorbed"),
        (None, {"auto": True}, "searches by least squares"),
        (None, {"quantile": 0.5}, "Choose one"),
        (None, {"lasso": 1}, "only penalty"),
        (None, {"ridge": "auto"}, "only penalty"),
        (None, {"solver": "sgd"}, "solver of its own"),
        (None, {"cov": "nonrobust"}, "only for least squares"),
        (None, {"loss": "absolute"}, "takes squared or huber"),
    ],
)
def test_options_that_do_not_combine_are_refused(formula, options, message):
    target = None if formula else "price"
    with pytest.raises(InputError, match=message):
        lw.fit(houses(), formula, target=target, **{"loss": "huber"} | options)


def test_far_targets_raise_no_false_alarm_and_hide_no_pattern():
    table = houses(typos=[*range(0, 400, 20)])
    model = lw.fit(table, target="price", loss="huber")
    assert model.warnings == []
    assert model.results.test.error == pytest.approx(13.5, rel=0.3)
    assert "median error" in str(model)
    page = model.report().html
    assert 'id="ridge"' not in page
    assert "Median error" in page
    assert not lw.diagnose(model, houses(seed=1)).warnings
    assert not lw.diagnose(model, table, X_test=houses(seed=1)).warnings
    X, y = arrays(table)
    for estimator in (lw.HuberRegressor(), linear_model.HuberRegressor()):
        assert not lw.diagnose(estimator.fit(X, y), X, y).warnings
    bent = table.with_columns(pl.col("price") + 0.02 * (pl.col("area") - 120) ** 2)
    assert lw.fit(bent, target="price", loss="huber").results.checks["curvature"].terms == ("area",)
    assert lw.fit(houses(typos=[]), target="price", loss="huber").results.test.medians is None


@pytest.mark.parametrize("loss", [{"loss": "huber"}, {"quantile": 0.9}])
def test_a_far_feature_still_steers_a_robust_loss(loss):
    check = lw.fit(with_far_feature(houses(typos=[])), target="price", **loss).results.checks
    assert "Row 5 " in check["influence"].message
    assert "not far features" in check["influence"].message


def test_the_influence_warning_names_huber_only_where_it_would_change_the_fit():
    def warning(table, **options):
        check = lw.fit(table, target="price", **options).results.checks["influence"]
        assert check.status == "warning"
        return check.message

    assert "--loss huber" in warning(houses())
    assert "--loss huber" in warning(houses().with_columns(w=pl.int_range(400) % 3 + 1), weight="w")
    streets = {"street": pl.format("s{}", pl.int_range(800) % 60)}
    assert "--loss huber" in warning(houses(800).with_columns(**streets))
    assert "huber" not in warning(with_far_feature(houses(800, []).with_columns(**streets)))
    assert "huber" not in warning(with_far_feature(houses(typos=[])))
    assert "huber" not in warning(houses(), lasso=0.1)  # which would refuse it
    for row in (11, 12_345):  # whether or not the checks' sample has it
        long = houses(20_000, [])
        assert "--loss huber" in warning(long.with_columns(long["price"].scatter(row, 1e8)))
    X, y = arrays(houses())
    found = lw.diagnose(lw.LinearRegression().fit(X, y), X, y)
    assert "HuberRegressor" in found["influence"].advice


def test_a_curve_along_a_date_has_a_page():
    table = houses().with_columns(day=pl.int_range(18_000, 18_400).cast(pl.Date))
    model = lw.fit(table, target="price", poly={"day": 2}, loss="huber")
    assert model.report_data().centred.evidence.robust


def test_the_command_line(tmp_path):
    houses().write_csv(path := tmp_path / "houses.csv")
    arguments = ["fit", str(path), "--target", "price"]
    assert "--loss huber" in " ".join(CliRunner().invoke(app, arguments).stderr.split())
    found = json.loads(CliRunner().invoke(app, [*arguments, "--loss", "huber", "--json"]).stdout)
    assert found["method"]["loss"] == "huber"
    assert sorted(found["discounted"]["farthest"]) == [row + 2 for row in TYPOS]
    assert (found["inference"]["cov"], found["inference"]["aic"]) == ("HC1", None)
