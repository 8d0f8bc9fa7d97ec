import datetime

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Lasso, Ridge

import leastwise as lw
from leastwise.fitting.tables.reading import sample
from leastwise.solvers import choose
from leastwise.sources.tables.row_ids import uniform
from tests.houses import design, expected, houses, least_squares

FRAME = houses(400)
HELD = pl.Series(uniform(np.arange(len(FRAME)), 42) > 0.8)


@pytest.fixture
def fit(tmp_path):
    def fit(frame, **options):
        frame.write_csv(tmp_path / "data.csv")
        return lw.fit_file(tmp_path / "data.csv", "price", **options)

    return fit


def blank(frame, name, every):
    return frame.with_columns(pl.when(pl.int_range(pl.len()) % every > 0).then(name).alias(name))


def matrix(frame):
    return np.column_stack(list(design(frame).values())).astype(float)


@pytest.mark.parametrize("options", [{}, {"log": "price"}, {"ridge": 30}, {"lasso": 500}])
def test_held_out_score_is_that_of_a_model_of_the_other_rows(fit, options):
    frame = blank(FRAME.with_columns(pl.col("price") + 1e5), "rate", 7)
    frame[int(HELD.arg_true()[0]), "town"] = "Nowhere"
    train, test = frame.filter(~HELD), frame.filter(HELD)
    with pytest.warns(UserWarning, match="Averages stand in for 1 row: 'town' has a level not"):
        misses = fit(train, **options).predict(test, "average") - test["price"].to_numpy()
    model = fit(frame, **options)
    scores = model.results.test
    assert scores.rows == len(test)
    assert "no rule for 1 of them" in model.notes[0]
    assert scores.mse == pytest.approx(np.mean(misses**2), rel=1e-8)
    assert scores.mae == pytest.approx(np.mean(np.abs(misses)), rel=1e-8)
    baseline = np.sqrt(((test["price"] - train["price"].mean()) ** 2).mean())
    assert scores.baseline_rmse == pytest.approx(baseline)


def test_one_pass_gives_both_scores(fit):
    labels = set()
    frame = blank(FRAME, "rate", 7)
    model = fit(frame, progress=lambda label, *_: labels.add(label))
    assert labels == {"Fitting"}
    misses = fit(frame.filter(~HELD)).predict(frame) - frame["price"].to_numpy()
    assert model.results.test.mse == pytest.approx(np.mean(misses[HELD.to_numpy()] ** 2))


@pytest.mark.filterwarnings("ignore:.*well outside")
def test_a_date_holds_out_the_latest_rows(fit):
    days = np.random.default_rng(0).permutation(400) // 4
    frame = FRAME.with_columns(
        sold=pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days=pl.Series(days)),
        price=pl.col("price") + 30.0 * days**2,
    )
    model, late = fit(frame), frame.filter(days >= 80)
    misses = fit(frame.filter(days < 80)).predict(late) - late["price"].to_numpy()
    assert (model.results.split, model.results.test.rows) == ("last", 80)
    assert model.results.test.mse == pytest.approx(np.mean(misses**2))
    assert "after 2020-03-20" in model.notes[0]
    assert fit(frame, split="random").results.test.rmse < model.results.test.rmse / 1.5


def test_split_last_without_a_date_and_no_split(fit):
    misses = fit(FRAME[:300]).predict(FRAME[300:]) - FRAME["price"][300:].to_numpy()
    assert fit(FRAME, split="last", test_size=0.25).results.test.mse == pytest.approx(
        np.mean(misses**2)
    )
    assert fit(FRAME, test_size=0).results.test is None
    assert fit(FRAME[:8]).results.test is None


def test_missing_values_take_the_mean_and_an_indicator(fit):
    frame = blank(blank(blank(FRAME, "rate", 5), "town", 9), "price", 11)
    used = frame.drop_nulls("price")
    rate, town = used["rate"].fill_null(used["rate"].mean()), used["town"].fill_null("")
    columns = design(used.with_columns(rate, town)) | {
        "rate (missing)": used["rate"].is_null(),
        "town (missing)": town == "",
        "rate^2": rate**2,
        "area:rate": rate * used["area"],
        "rate:town=Bay": rate * (town == "Bay"),
        "rate:town=Old Town": rate * (town == "Old Town"),
        "rate:town (missing)": rate * (town == ""),
    }
    coef, intercept = least_squares(columns, used["price"])
    model = fit(frame, poly={"rate": 2}, interact=["rate:town", "area:rate"])
    assert model.coefficients == pytest.approx(coef, rel=1e-8)
    fitted = intercept + sum(coef[name] * columns[name].cast(float) for name in coef)
    assert model.predict(used) == pytest.approx(fitted.to_numpy())
    dropped = fit(frame, missing="drop").results.rows
    assert dropped.reasons == {"no target": 37, "a missing number": used["rate"].null_count()}


def test_categories_interact_and_an_unseen_pair_has_no_rule(fit):
    frame = FRAME.with_columns(big=pl.col("area") > 3000).filter(
        (pl.col("town") != "Bay") | ~pl.col("big")
    )
    model = fit(frame, features=["town"], interact="town:big")
    means = frame.select(pl.col("price").mean().over("town", "big")).to_series()
    assert model.predict(frame) == pytest.approx(means.to_numpy())
    with pytest.warns(UserWarning, match="never met"):
        assert np.isnan(model.predict({"town": ["Bay"], "big": [True]})).all()


def test_errors_and_intervals_are_those_of_statsmodels(fit):
    frame = FRAME.with_columns(w=pl.Series(np.random.default_rng(0).integers(0, 5, 400)))
    model, used = fit(frame, weight="w"), frame.filter(pl.col("w") > 0)
    X, weights = sm.add_constant(matrix(used)), used["w"].to_numpy()
    theirs = sm.WLS(used["price"].to_numpy(), X, weights).fit()
    terms = model.to_dict()["inference"]["terms"]
    assert [term["stderr"] for term in terms] == pytest.approx(theirs.bse, rel=1e-9)
    assert [term["p_value"] for term in terms] == pytest.approx(theirs.pvalues, rel=1e-7)
    bounds = theirs.get_prediction(X, weights=weights).conf_int(obs=True, alpha=0.1)
    assert np.transpose(
        model.predict_interval(used.to_pandas(), 0.9, method="classical")
    ) == pytest.approx(bounds)


def test_logs_keep_scores_in_the_original_units(fit):
    frame = FRAME.with_columns(pl.col("price") + 1e5)
    model = fit(frame, features="area", log=["price", "area"])
    coef, intercept = least_squares({"log(area)": frame["area"].log()}, frame["price"].log())
    predicted = np.exp(intercept) * frame["area"].to_numpy() ** coef["log(area)"]
    assert model.coefficients == pytest.approx(coef)
    assert model.predict(frame) == pytest.approx(predicted)
    assert model.results.train.mae == pytest.approx((frame["price"] - predicted).abs().mean())
    lower, upper = model.predict_interval(frame, method="classical")
    assert np.sqrt(lower * upper) == pytest.approx(predicted)


@pytest.mark.parametrize(
    ("name", "peer"), [("ridge", Ridge(50)), ("lasso", Lasso(2500, tol=1e-13))]
)
def test_penalties_act_on_standardised_terms(fit, name, peer):
    X = matrix(FRAME)
    peer.fit(X / X.std(axis=0), FRAME["price"].to_numpy())
    model = fit(FRAME, **{name: peer.alpha})
    assert list(model.coefficients.values()) == pytest.approx(peer.coef_ / X.std(axis=0))
    assert model.to_dict()["inference"] is None
    with pytest.raises(ValueError, match="no classical interval"):
        model.predict_interval(FRAME, method="classical")


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_tuning_helps_and_never_sees_the_held_out_rows(fit, penalty):
    noise = pl.DataFrame(np.random.default_rng(1).normal(size=(100, 50)))
    frame = FRAME[:100].select("area", pl.col("price") + 3e5 * noise[:, 0]).hstack(noise[:, 1:])
    model = fit(frame, **{penalty: "auto"})
    assert model.results.test.mse < 0.9 * fit(frame).results.test.mse
    altered = frame.with_columns(
        pl.when(HELD[:100]).then(pl.all() * -9).otherwise(pl.all()).name.keep()
    )
    assert fit(altered, **{penalty: "auto"}).to_dict()["method"]["alpha"] == pytest.approx(
        model.to_dict()["method"]["alpha"]
    )


def test_cross_validation_scores_each_fold_by_the_others(fit):
    cv = fit(FRAME, cv=4, test_size=0).results.cv
    fold = (uniform(np.arange(400), 42) * 4).astype(int)
    for k, scores in enumerate(cv.folds):
        inside = FRAME.filter(fold == k)
        misses = fit(FRAME.filter(fold != k)).predict(inside) - inside["price"].to_numpy()
        assert scores.mse == pytest.approx(np.mean(misses**2))
    assert (len(cv.folds), cv.overall.rows) == (4, 400)


def test_giveaways_and_rare_levels_are_pointed_out(fit):
    assert not any("R² is 1" in warning for warning in fit(FRAME).warnings)
    leaky = FRAME.with_columns(tax=(pl.col("price") * 0.02).round())
    leaky[0, "town"] = "Hamlet"
    warnings = " ".join(fit(leaky).warnings)
    assert "worked out from 'tax'." in warnings
    assert "town=Hamlet (1)" in warnings


def test_mae_from_a_sample_is_labelled(fit, monkeypatch):
    exact = fit(FRAME).results.train
    monkeypatch.setattr(sample, "_MOST_ROWS", 200)
    model = fit(FRAME)
    assert (exact.mae_is_estimate, model.results.train.mae_is_estimate) == (False, True)
    assert model.results.train.mae == pytest.approx(exact.mae, rel=0.15)
    assert model.results.train.mse == exact.mse
    assert "MAE is an estimate" in str(model)


def test_many_levels(fit):
    frame = houses(3000).with_columns(street=pl.format("s{}", pl.int_range(3000) * 7 % 80))
    streets = {f"street=s{i}": frame["street"] == f"s{i}" for i in range(1, 80)}
    coef, _ = least_squares(design(frame) | streets, frame["price"])
    assert fit(frame).coefficients == pytest.approx(coef, rel=1e-7)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("options", [{}, {"ridge": 40}, {"weight": "w"}])
def test_descent_reaches_the_exact_answer(fit, solver, options):
    frame = FRAME.with_columns(w=pl.col("area") % 5 * 1e4) if "weight" in options else FRAME
    exact, model = fit(frame, **options), fit(frame, solver=solver, **options)
    assert model.coefficients == pytest.approx(exact.coefficients, rel=0.02)
    assert model.results.test.mse == pytest.approx(exact.results.test.mse, rel=0.01)
    assert model.report_data().loss_curve[-1] < model.report_data().loss_curve[0]
    assert not any("stopped" in warning for warning in model.warnings)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_descent_says_when_it_goes_wrong(fit, solver):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate="):
        fit(FRAME, solver=solver, learning_rate=5)
    slow = fit(FRAME, solver=solver, learning_rate=1e-4, steps=2)
    assert "stopped short of the optimum" in slow.warnings[0]


@pytest.mark.parametrize("options", [{"ridge": 1}, {"ridge": 300}, {"lasso": 300}])
def test_auto_turns_to_sgd_when_terms_are_too_many(fit, monkeypatch, tmp_path, options):
    frame = houses(2000).with_columns(street=pl.format("s{}", pl.int_range(2000) * 7 % 40))
    exact = fit(frame, **options)
    monkeypatch.setattr(choose, "AUTO_EXACT_TERMS", 20)
    model = fit(frame, **options)
    assert "Solver: sgd, since 45 terms are more than the 20" in str(model)
    assert model.results.train.mse == pytest.approx(exact.results.train.mse, rel=0.002)
    assert model.coefficients["area"] == pytest.approx(exact.coefficients["area"], rel=0.002)
    model.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").to_dict() == model.to_dict()
    assert fit(frame, solver="exact", **options).coefficients == exact.coefficients


def test_the_latest_of_several_dates_decides_the_hold_out(fit):
    days = pl.int_range(pl.len())
    frame = FRAME.with_columns(
        built=(days * 37 % 400).cast(pl.Date), sold=(days + 9000).cast(pl.Date)
    )
    assert "(sold after" in fit(frame).notes[0]


def test_three_columns_interact_as_in_a_formula(fit):
    frame = FRAME.with_columns(flat=pl.int_range(pl.len()) % 3 == 0)
    model = fit(frame, drop="rate", interact="area:town:flat")
    peer = sm.OLS.from_formula("price ~ area * town * flat", frame.to_pandas()).fit()
    assert model.predict(frame) == pytest.approx(peer.fittedvalues.to_numpy())


def test_a_wild_target_outside_the_sample_is_named(fit):
    frame = houses(30_000)
    frame[12_345, "price"] = 1e12
    assert "line 12347 (missed by" in fit(frame).results.checks["influence"].message


def test_a_page_does_not_replace_the_data(fit, tmp_path):
    with pytest.raises(FileExistsError, match="is not a page"):
        fit(FRAME).report().save(tmp_path / "data.csv")
    assert pl.read_csv(tmp_path / "data.csv").equals(FRAME)


def test_a_model_of_a_file_has_a_report_until_it_is_saved(fit, tmp_path):
    model = fit(FRAME)
    assert lw.report(model).html == model.report().html
    assert lw.diagnose(model)["baseline"].status == "ok"
    model.save(tmp_path / "model.json")
    with pytest.raises(TypeError, match=r"leastwise.report\(model, table"):
        lw.report(lw.load(tmp_path / "model.json"))


@pytest.mark.parametrize("solver", ["auto", "exact"])
def test_many_folds_leave_room_for_fewer_terms(fit, monkeypatch, solver):
    monkeypatch.setattr(choose, "MOST_SUMMARY_CELLS", 4 * 5**2)
    assert fit(FRAME, cv=3, solver=solver).coefficients == pytest.approx(expected(FRAME))
    with pytest.raises(ValueError, match=r"over 4 terms, the limit with 4 folds.*smaller cv="):
        fit(FRAME, cv=4, solver=solver)


@pytest.mark.parametrize("options", [{}, {"ridge": 5}, {"lasso": 0.05}])
def test_few_rows_of_too_many_terms_are_still_solved_exactly(monkeypatch, options):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 90)))
    exact = lw.fit(frame, target="column_0", **options)
    monkeypatch.setattr(choose, "AUTO_EXACT_TERMS", 20)
    model = lw.fit(frame, target="column_0", **options)
    assert "Solver: exact, from the rows" in str(model)
    assert model.coefficients == pytest.approx(exact.coefficients, abs=1e-7)
    assert model.results.test.mse == pytest.approx(exact.results.test.mse, rel=1e-6)


def test_options_may_be_numpy_scalars_or_none(tmp_path):
    plain = {"ridge": 2.5, "test_size": 0.25, "cv": 3, "seed": 7, "steps": 500, "na": -200}
    numpy = {name: np.array(value)[()] for name, value in plain.items()} | {"steps": 5e2}
    unset = dict.fromkeys(["drop", "categories", "log", "interact"])
    lw.fit(FRAME, target="price", solver="gd", **numpy, **unset).save(tmp_path / "model.json")
    wanted = lw.fit(FRAME, target="price", solver="gd", **plain)
    assert lw.load(tmp_path / "model.json").to_dict() == wanted.to_dict()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cv", 2.5), ("seed", None), ("test_size", "a fifth"), ("ridge", np.array([1.0, 2.0])),
        ("steps", 2.5), ("learning_rate", "fast"), ("poly", ["area"]), ("poly", {"area": 2.5}),
        ("weight", np.ones(len(FRAME))),
    ],
)  # fmt: skip
def test_an_option_of_the_wrong_type_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name}=.* take"):
        lw.fit(FRAME, target="price", solver="gd", **{name: value})
