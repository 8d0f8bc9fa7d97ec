"""`lw.report`, `lw.diagnose` and `lw.plots`, short of a browser."""

import base64
import gzip
import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import leastwise as lw


@pytest.fixture
def model(diabetes):
    return lw.LinearRegression().fit(*diabetes)


def payload(report):
    return json.loads(re.search(r'id="data">(.*?)</script>', report.html)[1])


def test_saving_leaves_the_model_as_it_was(model, diabetes, tmp_path):
    before = pickle.dumps(model)
    report = lw.report(model, *diabetes)
    assert report.save(tmp_path / "page.html").read_text("utf-8") == report.html
    assert report.html == lw.report(model, *diabetes).html
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("shape", [(300_000, 3), (3000, 300), (300, 1100)])
def test_the_page_stays_small_and_says_what_it_holds(shape):
    rng = np.random.default_rng(0)
    X, y = -1.7e9 + rng.normal(size=shape), rng.normal(size=shape[0])
    names = [f"a column with a fairly long name, number {j}" for j in range(shape[1])]
    model = lw.FixedRegressor(rng.normal(size=shape[1])).fit(X, y)
    report = lw.report(model, X, y, feature_names=names)
    assert len(report.html.encode()) < 6_000_000
    held = len(payload(report)["playground"]["y"]["counts"])
    assert held <= 500
    assert f"{held} rows with their" in report.html


def test_given_test_rows_are_scored_by_the_model_itself(diabetes):
    X, X_test, y, y_test = lw.train_test_split(*diabetes, random_state=1)
    model = lw.Ridge(alpha=0.1).fit(X, y)
    data = lw.report(model, X, y, X_test=X_test, y_test=y_test).data
    scores = lw.evaluate(model, X_test, y_test, baseline=y.mean())
    for key in ("mae", "mse", "rmse", "r2", "baseline_rmse"):
        assert getattr(data.evidence.test, key) == pytest.approx(getattr(scores, key))
    assert data.intervals is None
    assert data.method == "Ridge, α = 0.1"


def test_other_rows_are_not_called_training_rows(diabetes):
    X, X_test, y, y_test = lw.train_test_split(*diabetes, random_state=1)
    model = lw.LinearRegression().fit(X, y)
    report = lw.report(model, X_test, y_test)
    assert "On the 89 given rows" in report.html
    assert report.data.evidence.train.r2 == pytest.approx(model.score(X_test, y_test))
    np.testing.assert_allclose(report.data.intervals, lw.report(model, X, y).data.intervals)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_intervals_and_ridge_path(diabetes, fit_intercept):
    X, y = diabetes[0].to_numpy() + 0.1, diabetes[1].to_numpy()
    w = np.arange(442) % 4.0
    model = lw.LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    data = lw.report(model, X, y, sample_weight=w).data
    design = sm.add_constant(X) if fit_intercept else X
    expected = sm.WLS(y[w > 0], design[w > 0], w[w > 0]).fit().conf_int()[-10:]
    np.testing.assert_allclose(data.intervals, expected, rtol=1e-8)
    assert data.ridge.rmse[0] == pytest.approx(data.evidence.train.rmse)
    assert data.rows_skipped == 111
    assert w[[int(label.removeprefix("row ")) for label in data.drawn.labels]].all()


def test_the_ridge_path_gives_the_textbook_figures(reference_data):
    X = pd.read_csv(reference_data / "tutorial" / "houses100.csv")
    y = X.pop("price")
    path = lw.report(lw.LinearRegression().fit(X, y), X, y).data.ridge
    at = [0, list(path.alpha).index(1)]
    assert path.rmse[at] == pytest.approx([20.96, 21.04], abs=0.005)
    assert path.norm[at] == pytest.approx([123.25, 120.39], abs=0.005)


@pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, lambda X: pl.DataFrame(X.to_dict("list"))]
)
@pytest.mark.parametrize("estimator", [lw.LinearRegression, linear_model.Ridge])
def test_every_kind_of_table(diabetes, convert, estimator):
    X, y = diabetes

    def values(X):
        found = lw.diagnose(estimator().fit(X, y), X, y)
        return [finding.value or 0 for finding in found]

    assert values(convert(X)) == pytest.approx(values(X), rel=1e-3)


@pytest.mark.parametrize("scaler", [lw.StandardScaler, preprocessing.StandardScaler])
def test_a_scaler_is_undone(model, diabetes, scaler):
    X, y = diabetes[0] + 3, diabetes[1]
    data = lw.report(make_pipeline(scaler(), lw.LinearRegression()).fit(X, y), X, y).data
    assert data.evidence.terms == list(X)
    np.testing.assert_allclose(data.evidence.coef, model.coef_, rtol=1e-9)
    np.testing.assert_allclose(
        data.intervals, lw.report(model, *diabetes).data.intervals, rtol=1e-9
    )


def test_columns_that_a_pipeline_drops_stay_out_of_the_page(diabetes):
    X = diabetes[0].assign(secret_salary=987654.0 + np.arange(442), town=["north", "south"] * 221)
    encode = make_column_transformer(
        ("passthrough", ["bmi"]), (preprocessing.OneHotEncoder(drop="first"), ["town"]),
        verbose_feature_names_out=False,
    )  # fmt: skip
    pipeline = make_pipeline(encode, lw.LinearRegression()).fit(X, diabetes[1])
    report = lw.report(pipeline, X, diabetes[1])
    assert report.data.evidence.terms == ["bmi", "town_south"]
    assert [feature["label"] for feature in payload(report)["playground"]["features"]] == ["bmi"]
    assert "secret_salary" not in report.html


def test_a_refit_that_fails_is_explained():
    X, y = np.arange(40)[:, None], np.arange(40.0)
    pipeline = make_pipeline(preprocessing.OneHotEncoder(), lw.Ridge()).fit(X, y)
    assert "could not be scored on held-out rows" in lw.report(pipeline, X, y).html


def test_a_very_wide_model_needs_few_coefficients():
    X = np.random.default_rng(0).normal(size=(30, 2500))
    coef = np.zeros(2500)
    coef[[7, 2400]] = 1
    y = X @ coef
    assert lw.report(lw.FixedRegressor(coef).fit(X), X, y).data.evidence.terms == ["x7", "x2400"]
    with pytest.raises(ValueError, match="1 to 2,000 features"):
        lw.report(lw.FixedRegressor(1.0).fit(X), X, y)


def test_mistakes_are_named(model, diabetes):
    X, y = diabetes
    with pytest.raises(NotFittedError):
        lw.report(lw.LinearRegression(), X, y)
    with pytest.raises(TypeError, match="has no coef_"):
        lw.report(DecisionTreeRegressor().fit(X, y), X, y)
    with pytest.raises(TypeError, match="not a linear regression"):
        lw.report(linear_model.PoissonRegressor().fit(X, y), X, y)
    for arguments, options, message in [
        ((X, np.column_stack([y, y])), {}, "cover one target"),
        ((X, y[:5]), {}, "inconsistent numbers"),
        ((X, y.where(y > 30)), {}, "contains NaN"),
        ((X, y), {"X_test": X}, "both X_test and y_test"),
        ((X, y), {"feature_names": ["a"]}, "1 feature names for 10"),
        ((X, y), {"test_size": 20}, "test_size must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            lw.diagnose(model, *arguments, **options)
    with pytest.raises(ValueError, match="has no loss curve"):
        lw.plots.loss_curve(model)


def test_diagnose_finds_the_interaction_in_the_insurance_data(reference_data):
    X = pd.get_dummies(pd.read_csv(reference_data / "tables" / "insurance.csv"), drop_first=True)
    y = X.pop("charges")
    found = lw.diagnose(lw.LinearRegression().fit(X, y), X, y)
    assert found["interaction"].terms == ("bmi", "smoker_yes")


def test_plots_are_the_figures_of_the_page(model, diabetes):
    def every(traces, axis):
        return sorted(value for trace in traces for value in trace[axis])

    on_page = payload(lw.report(model, *diabetes))["figures"]
    for name, figure in {
        "predicted": lw.plots.predicted_vs_actual(model, *diabetes),
        "residuals": lw.plots.residuals(model, *diabetes),
        "quantiles": lw.plots.normal_quantiles(model, *diabetes),
        "standardised": lw.plots.coefficients(model, *diabetes),
        "units": lw.plots.coefficients(model, *diabetes, standardised=False),
        "tradeOff": lw.plots.ridge_trade_off(model, *diabetes),
    }.items():
        assert every(figure.data, "x") == every(on_page[name]["data"], "x")
    X, y = diabetes
    for name in ("residuals", "quantiles"):
        found = every(on_page[name]["data"][:-1], "y")
        np.testing.assert_allclose(found, np.sort(y - model.predict(X)))
    assert sorted(on_page["standardised"]["data"][0]["x"]) == pytest.approx(
        sorted(model.coef_ * X.std(ddof=0))
    )


def test_a_long_loss_curve_is_thinned(diabetes):
    model = lw.GradientDescentRegressor(learning_rate=0.001, max_iter=20_000, tol=None)
    model.fit([[-1], [1]], [3, 5])
    (trace,) = lw.plots.loss_curve(model).data
    assert len(trace.x) <= 800
    assert (trace.y[0], trace.y[-1]) == (model.loss_curve_[0], model.loss_curve_[-1])


def test_names_of_many_bytes_leave_the_page_small():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1000)), rng.normal(size=100)
    model = lw.FixedRegressor(rng.normal(size=1000)).fit(X, y)
    names = [f"{j}{'&' * 100}" for j in range(1000)]
    page = lw.report(model, X, y, feature_names=names, test_size=0).html
    assert len(page.encode()) < 6_000_000
    assert re.search(r"The \d+ strongest as a table", page)


def test_a_file_name_of_many_bytes_leaves_the_page_small(tmp_path):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(1300, 2)), ["x", "y"])
    table.write_csv(path := tmp_path / f"{'店' * 80}.csv")
    assert len(lw.fit(path, "y ~ x").report().html.encode()) < 6_000_000


def test_a_constant_column_stays_out_of_the_page(diabetes):
    X, y = diabetes
    report = lw.fit(X.assign(y=y, clinic=7654321, doctor="Okonkwo"), target="y").report()
    html = report.html
    for packed in payload(report)["packed"].values():
        html += gzip.decompress(base64.b64decode(packed)).decode()
    assert not re.search(r"clinic|doctor|Okonkwo|[\[,:]7654321[\],]", html)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_row_of_no_weight_does_not_stretch_an_effect(convert):
    X, y, weights = np.c_[[1.0, 2, 4, 5, 7, 999]], np.arange(6.0), np.r_[np.ones(5), 0]
    model = lw.LinearRegression().fit(X, y, sample_weight=weights)
    axis = lw.report(model, convert(X), y, sample_weight=weights).data.by_column.axes["x0"]
    assert (axis.low, axis.high) == (1, 7)
