import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import leastwise as lw
from tests.houses import houses

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def table():
    return houses().to_pandas()


@parametrize_with_checks([lw.TableRegressor()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    if "weight_equivalence" in check.func.__name__:  # it would put a splitter in any `cv`
        names = [name for name in estimator.get_params() if name != "cv"]
        monkeypatch.setattr(lw.TableRegressor, "_get_param_names", classmethod(lambda _: names))
    check(estimator)


def test_every_option_of_fit_is_a_parameter():
    options = {name: p.default for name, p in inspect.signature(lw.fit).parameters.items()}
    del options["table"], options["for_report"]
    assert lw.TableRegressor().get_params() == options | {"test_size": 0, "unknown": "average"}


@pytest.mark.parametrize("formula", ["price ~ .", "Price ~ .", "log(price) ~ .", "~ .", None])
def test_y_never_leaks(table, formula):
    written = formula if formula and formula[0] != "~" else "price ~ ."
    expected = lw.fit(table, written).predict(table)
    features = table.drop(columns="price")
    for X in (features, table, table.assign(price=table.price[::-1].to_numpy())):
        regressor = lw.TableRegressor(formula).fit(X, table.price)
        assert regressor.predict(features) == pytest.approx(expected)
        assert regressor.feature_names_in_.tolist() == list(X)
        assert regressor.model_.results.test is None


def test_an_unnamed_target_hides_no_column(table):
    X = table.drop(columns="price").rename(columns={"area": "y"})
    for formula in (None, "~ ."):
        regressor = lw.TableRegressor(formula).fit(X, table.price.to_numpy())
        assert "y" in regressor.model_.coefficients
        assert regressor.score(X, table.price) > 0.9


def test_without_y_the_target_comes_from_the_table(table):
    for regressor in (lw.TableRegressor("price ~ ."), lw.TableRegressor(target="price")):
        expected = lw.cross_validate(lw.fit(table, "price ~ ."), table)["test_score"]
        assert cross_val_score(regressor, table) == pytest.approx(expected)
    with pytest.raises(ValueError, match="requires y"):
        lw.TableRegressor("~ area").fit(table)
    with pytest.raises(ValueError, match="y cannot stand"):
        lw.TableRegressor("I(price - rate) ~ area").fit(table, table.price)


def test_a_grid_reaches_the_formula_and_folds_answer_new_levels(table):
    table.loc[0, "town"] = "Nowhere"
    grid = {"formula": ["~ rate + town", "~ area + town"], "ridge": [None, 1e4]}
    search = GridSearchCV(lw.TableRegressor(), grid, cv=3, scoring="r2", error_score="raise")
    search.fit(table.drop(columns="price"), table.price)
    assert search.best_params_ == {"formula": "~ area + town", "ridge": None}


def test_arrays_and_weights_agree_with_linear_regression(table):
    X, y, w = table[["area", "rate"]].to_numpy(), table.price, np.arange(120) % 4
    plain = lw.LinearRegression().fit(X, y, w)
    for given in (X, X.tolist(), pd.DataFrame(X)):
        ours = lw.TableRegressor("~ x0 + x1").fit(given, y, w)
        assert ours.coef_ == pytest.approx(plain.coef_)
        assert ours.score(X, y) == pytest.approx(plain.score(X, y))
        assert ours.score(X, y, w) == pytest.approx(plain.score(X, y, w))
    columns = {"x0": X[:, 0], "x1": X[:, 1], "price": y}
    assert ours.model_.score(columns) == pytest.approx(plain.score(X, y))
    assert np.allclose(ours.predict_interval(X), plain.predict_interval(X))
    assert np.allclose(ours.summary().conf_int(), plain.summary().conf_int())
    assert lw.report(ours, X, y, sample_weight=w).data.rows_label == "All rows"
    assert lw.report(ours, X, y).data.rows_label == "Given rows"
    with pytest.raises(ValueError, match="another order"):
        lw.TableRegressor().fit(table[["area"]], y[::-1])


def test_an_array_keeps_a_counter_and_its_gaps(table):
    X = np.column_stack([np.arange(120), table.rate])
    assert [*lw.TableRegressor().fit(X, table.price).model_.coefficients] == ["x0", "x1"]
    X = table[["rate", "town"]].to_numpy()
    X[:9, 1] = np.nan
    assert "x1 (missing)" in lw.TableRegressor().fit(X, table.price).model_.coefficients


def test_weighted_folds_need_no_y(table):
    regressor, w = lw.TableRegressor("price ~ area"), 1 + np.arange(120) % 3
    expected = lw.cross_validate(lw.fit(table, "price ~ area"), table, sample_weight=w)
    found = lw.cross_validate(regressor, table, sample_weight=w)
    assert found["test_score"] == pytest.approx(expected["test_score"])


def test_a_pipeline_is_evaluated_and_examined(table):
    X, y = table[["area", "rate"]], table.price
    pipeline = make_pipeline(StandardScaler(), lw.TableRegressor("~ x0 + x1")).fit(X, y)
    assert lw.evaluate(pipeline, X, y).r2 == pytest.approx(pipeline.score(X, y))
    assert lw.report(pipeline, X, y).data.rows_label == "All rows"
    assert lw.diagnose(pipeline[-1])["baseline"].status == "ok"


def test_a_left_side_that_is_not_on_the_scale_of_y_is_refused():
    with pytest.raises(ValueError, match=r"Predictions of sqrt\(y\) cannot be compared with y"):
        lw.TableRegressor("sqrt(y) ~ x").fit({"x": [1, 2, 3]}, [1, 4, 9])


@pytest.mark.parametrize("formula", [None, "~ ."])
def test_a_feature_whose_name_is_like_ys_stays(formula):
    t = np.random.default_rng(0).normal(size=30)
    X, y = pd.DataFrame({"t": t, "z": t**2}), pd.Series(3 * t, name="T")
    assert lw.TableRegressor(formula).fit(X, y).coef_ == pytest.approx([3, 0], abs=1e-9)
