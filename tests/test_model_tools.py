"""A `Model` in evaluate, diagnose, report, plots and cross_validate."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sales(rows=200, seed=0):
    """With gaps in a feature and in the target, and a town that only one row has."""
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(40, 200, rows), rng.uniform(1, 60, rows)
    town = rng.choice(["Bay", "Hill", "Old"], rows).astype(object)
    price = 90 + area + 0.02 * (age - 30) ** 2 * 3 + 30 * (town == "Bay") + rng.normal(0, 5, rows)
    town[11], age[[5, 77]], price[[3, 120]] = f"Rare {seed}", np.nan, np.nan
    shop, w = rng.integers(0, 9, rows), rng.uniform(0.5, 2, rows)
    return pd.DataFrame(
        {"area": area, "age": age, "town": town, "shop": shop, "w": w, "price": price}
    )


def scored(model, table, weighted=False):
    table = table.dropna(subset="price")
    predicted = model.predict(table, unknown="average")
    return {
        "y_true": table.price,
        "y_pred": predicted,
        "sample_weight": table.w if weighted else None,
    }


def reloaded(model, folder):
    model.save(folder / "model.json")
    return lw.load(folder / "model.json")


@pytest.mark.parametrize("left", ["price", "log(price)"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_evaluate_scores_every_row_with_a_target(left, weight):
    model, new = lw.fit(sales(), f"{left} ~ area + age + town", weight=weight), sales(seed=1)
    rows = scored(model, new, bool(weight))
    with pytest.warns(UserWarning, match="Scored with averages"):
        found = lw.evaluate(model, new)
    assert found.r2 == pytest.approx(metrics.r2_score(**rows))
    assert found.mae == pytest.approx(metrics.mean_absolute_error(**rows))
    mean = np.average(rows["y_true"], weights=rows["sample_weight"])
    for guess, result in [(mean, found), (150, lw.evaluate(model, new, baseline=150))]:
        rival = rows | {"y_pred": np.full(198, guess)}
        assert result.baseline.mae == pytest.approx(metrics.mean_absolute_error(**rival))


def test_a_given_target_and_weights_replace_the_tables(tmp_path):
    table = sales()
    model = lw.fit(table, "log(price) ~ area + town")
    expected = metrics.r2_score(**scored(model, table, weighted=True))
    table.assign(price=1.0).to_csv(tmp_path / "a.csv", index=False)
    for X in (table.drop(columns="price"), table.assign(price=1.0), tmp_path / "a.csv"):
        assert lw.evaluate(model, X, table.price, table.w).r2 == pytest.approx(expected)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        lw.evaluate(model, table, table.price[:9])


@pytest.mark.parametrize("tool", [lw.evaluate, lw.diagnose, lw.report, lw.cross_validate])
def test_a_reordered_index_is_refused(tool):
    table = sales().dropna()
    X = table[["area", "age"]]
    for model in (lw.fit(table, "price ~ area"), lw.LinearRegression().fit(X, table.price)):
        with pytest.raises(ValueError, match="another order"):
            tool(model, X, table.price[::-1])
        with pytest.raises(ValueError, match="another order"):
            tool(model, X, table.price, sample_weight=table.w[::-1])


def findings(found):
    return [(f.check, f.status, f.message, f.rows) for f in found]


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "price ~ area + age + town"},
        {"formula": "log(price) ~ 0 + area + bs(age, df=4) + town", "weight": "w"},
        {"target": "price", "ridge": 1.0},
    ],
)
def test_the_learned_rows_give_the_fresh_findings(options, tmp_path):
    table = sales()
    model = lw.fit(table, **options)
    for same in (model, reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert findings(lw.diagnose(same, table)) == findings(lw.diagnose(model))
        assert lw.report(same, table[::-1]).data.rows_label == "All rows"
    with pytest.raises(TypeError, match="holds no rows"):
        lw.diagnose(same)


@pytest.mark.parametrize("left", ["price", "log(price)"])
def test_an_updated_model_is_examined_on_all_its_rows(left):
    table, formula = sales(), f"{left} ~ area + age + town"
    ours = lw.diagnose(lw.fit(table[:90], formula).update(table[90:]), table)
    assert findings(ours)[2:] == findings(lw.diagnose(lw.fit(table, formula)))[2:]


def test_other_rows_are_called_so():
    table, new = sales(), sales(seed=1)
    model = lw.fit(table, "price ~ area + age + town")
    page = lw.report(model, new)
    assert page.data.rows_label == "Given rows"
    assert "not the ones that the model was fitted with" in page.html
    assert page.data.evidence.train.rmse == pytest.approx(lw.evaluate(model, new).rmse)
    held = lw.report(model, X_test=new).data
    assert held.evidence.test == page.data.evidence.train
    assert lw.report(model, table, test_size=0.3).data.evidence.test_rows > 40
    shifted = table.assign(price=table.price + 50)
    assert lw.report(model, shifted).data.rows_label == "Given rows"


@pytest.mark.parametrize("ridge", [None, 1.0])
def test_the_powers_of_a_date_are_compared_about_its_mean(ridge):
    table = sales().dropna()
    days = np.arange(len(table))
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    table["t"] = days - days.mean()
    dated, centred = (
        lw.fit(table, f"price ~ area + poly({x}, 3)", ridge=ridge) for x in ("day", "t")
    )
    ours, theirs = lw.report(dated).data, lw.report(centred).data
    assert ours.evidence.coef == pytest.approx([*dated.coefficients.values()])
    assert ours.standardised == pytest.approx(theirs.standardised)
    assert ours.ridge.rmse == pytest.approx(theirs.ridge.rmse)
    ours, theirs = (lw.plots.coefficients(model).data[0] for model in (dated, centred))
    assert ours.error_x.array == pytest.approx(theirs.error_x.array)


def test_nested_categories_are_not_called_harmless():
    table = sales().assign(region=lambda t: np.where(t.town == "Bay", "coast", "inland"))
    advice = lw.diagnose(lw.fit(table, "price ~ town + region"))["collinearity"].advice
    assert "a new mix of their levels gets no prediction" in advice


def test_the_tools_do_not_import_scikit_learn():
    script = """
import sys, leastwise as lw
table = {"x": [1, 2, 4, 5, 7, 9], "y": [2, 3, 9, 9, 15, 17]}
model = lw.fit(table, "y ~ x", solver="gd")
lw.evaluate(model, table), lw.diagnose(model), lw.report(model, table).html
for name in lw.plots.__all__:
    getattr(lw.plots, name)(model), getattr(lw.plots, name)(model, table)
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def by_hand(table, options, folds, score=metrics.r2_score):
    return [
        score(**scored(lw.fit(table.iloc[a], **options), table.iloc[b], "weight" in options))
        for a, b in folds
    ]


@pytest.mark.parametrize("cv", [KFold(3), ShuffleSplit(2, random_state=0), TimeSeriesSplit(2)])
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "price ~ area + age + town"},
        {"formula": "log(price) ~ . - shop - age + bs(age, df=5)", "weight": "w"},
        {"formula": "price ~ cr(area, df=4) + bs(age, knots=[30])", "test_size": 0.3},
        {"target": "price", "ridge": "auto", "seed": 3, "test_size": 0.4},
        {"target": "price", "lasso": 0.5, "poly": {"age": 2}, "categories": "shop"},
    ],
)
def test_cross_validation_equals_fitting_each_fold(options, cv, tmp_path):
    table = sales()
    model = reloaded(lw.fit(table, **options), tmp_path)
    found = lw.cross_validate(model, table, cv=cv)
    assert found.keys() == {"fit_time", "score_time", "test_score"}
    assert found["test_score"] == pytest.approx(by_hand(table, options, cv.split(table)), rel=1e-8)


@pytest.mark.parametrize("form", ["pandas", "polars", "csv", "parquet"])
def test_groups_and_scorers_on_any_table(form, tmp_path):
    table, options = sales(), {"formula": "price ~ area + age + town", "weight": "w"}
    table["shop"] = "s" + table.shop.astype(str)
    table.to_csv(tmp_path / "a.csv", index=False)
    table[:70].to_parquet(tmp_path / "a.parquet")
    table[70:].to_parquet(tmp_path / "b.parquet")
    given = {
        "pandas": table,
        "polars": pl.from_pandas(table),
        "csv": tmp_path / "a.csv",
        "parquet": str(tmp_path / "*.parquet"),
    }[form]
    model, folds = lw.fit(given, **options), list(GroupKFold(3).split(table, groups=table.shop))
    expected = by_hand(table, options, KFold(4).split(table))
    assert lw.cross_validate(model, given, cv=4)["test_score"] == pytest.approx(expected)
    found = lw.cross_validate(
        model, given, cv=GroupKFold(3), groups="shop", scoring=["r2", "explained_variance"],
        return_train_score=True, return_estimator=True, return_indices=True,
    )  # fmt: skip
    expected = by_hand(table, options, folds, metrics.explained_variance_score)
    assert found["test_explained_variance"] == pytest.approx(expected)
    assert found["train_r2"] == pytest.approx(by_hand(table, options, [(a, a) for a, _ in folds]))
    assert found["indices"]["test"][0].tolist() == folds[0][1].tolist()
    first = lw.fit(table.iloc[folds[0][0]], **options)
    assert found["estimator"][0].coefficients == pytest.approx(first.coefficients)


def lazily(table, form):
    if form == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    if form == "lazy":
        return pl.from_pandas(table).lazy()
    return pa.Table.from_pandas(table).to_reader(60)


@pytest.mark.parametrize("form", ["lazy", "stream", "dask"])
def test_lazy_tables_agree_with_a_frame(form):
    table = sales()
    model = lw.fit(table, "price ~ area + bs(age, df=4) + town")
    plain = lw.fit(table, "price ~ area + age + town")

    def answers(given):
        return [
            lw.evaluate(model, given()).baseline.mae,
            lw.evaluate(model, given(), table.price, table.w).r2,
            lw.diagnose(model, given())["unequal_variance"].value,
            *lw.cross_validate(model, given(), cv=2)["test_score"],
            *lw.cross_validate(model, given(), cv=GroupKFold(2), groups="shop")["test_score"],
            *lw.cross_validate(model, given(), cv=ShuffleSplit(1, random_state=0))["test_score"],
            *lw.cross_validate(plain, given(), cv=2, scoring="explained_variance")["test_score"],
            *lw.TableRegressor().fit(given(), table.price).coef_,
        ]

    assert answers(lambda: lazily(table, form)) == pytest.approx(answers(lambda: table))


def test_a_fold_that_cannot_be_fitted_scores_nan():
    model = lw.fit(table := sales(), "price ~ area + C(town, base='Rare 0')")
    with pytest.warns(FitFailedWarning):
        scores = lw.cross_validate(model, table, cv=3)["test_score"]
    assert np.isnan(scores).tolist() == [True, False, False]
    with pytest.raises(ValueError, match="no level"):
        lw.cross_validate(model, table, cv=3, error_score="raise")


def test_a_pickle_holds_the_findings_and_no_rows():
    table = sales(5000)
    regressor = lw.TableRegressor("price ~ area + age").fit(table)
    for model in (lw.fit(table, target="price"), regressor):
        data = pickle.dumps(model)
        assert sum(value.tobytes() in data for value in table.area.to_numpy()[:500]) < 4
    assert pickle.loads(data).model_.warnings == regressor.model_.warnings != []


def test_evaluate_refuses_a_negative_weight():
    table = {"x": [1, 2, 3, 5], "y": [2, 3, 5, 6], "w": [1, 1, 2, 1]}
    with pytest.raises(ValueError, match="row 1, column 'w': a weight cannot be negative"):
        lw.evaluate(lw.fit(table, "y ~ x", weight="w"), table | {"w": [1, -1, 2, 1]})
