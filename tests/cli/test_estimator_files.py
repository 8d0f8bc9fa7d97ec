import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw

rng = np.random.default_rng(0)
X = pl.DataFrame(
    {"when": 1e12 + rng.integers(0, 99, 40), "b c": rng.normal(size=40), "on": rng.random(40) < 0.5}
)
y = (X.to_numpy() - np.array([1e12, 0, 0])) @ [1, 1, 3] + rng.normal(size=40)


def predicted(run, estimator, *options, rows=X, status=0):
    estimator.save("e.json")
    rows.select(pl.lit("kept").alias("note"), *reversed(rows.columns)).write_csv("rows.csv")
    result = run("predict", "e.json", "rows.csv", *options, status=status)
    return result if status else pl.read_csv(io.StringIO(result.stdout))


def test_predict_gives_the_estimators_answers(run):
    for estimator in (lw.LinearRegression(), lw.MeanRegressor(), lw.TableRegressor()):
        answers = predicted(run, estimator.fit(X, y))
        assert answers.columns == ["note", "on", "b c", "when", "prediction"]
        assert answers["prediction"].to_numpy() == pytest.approx(estimator.predict(X), rel=1e-13)


def test_several_targets_with_intervals(run):
    model = lw.LinearRegression().fit(X, pl.DataFrame({"u": y, "v": -y}))
    answers = predicted(run, model, "--interval", "0.9", "--kind", "mean")
    lower, _ = model.predict_interval(X, 0.9, kind="mean")
    assert answers["u_lower", "v_lower"].to_numpy() == pytest.approx(lower)
    assert answers["v_prediction"].to_numpy() == pytest.approx(model.predict(X)[:, 1])
    assert [*json.loads(run("show", "e.json", "--json").stdout)["targets"]] == ["u", "v"]


def test_gaps_follow_unknown(run):
    model = lw.Ridge().fit(X, y)
    rows = X[:3].with_columns(pl.Series("b c", [None, "oops", "1"]))
    assert predicted(run, model, rows=rows)["prediction"].is_null().to_list() == [True, True, False]
    filled = X[:3].with_columns(pl.Series("b c", [X["b c"].mean()] * 2 + [1.0]))
    averaged = predicted(run, model, "--unknown", "average", rows=rows)["prediction"]
    assert averaged.to_numpy() == pytest.approx(model.predict(filled))
    assert "line 3" in predicted(run, model, "--unknown", "error", rows=rows, status=1).stderr


def test_what_predict_refuses(run):
    for estimator, options, message in [
        (lw.Ridge().fit(X.to_numpy(), y), [], "without names"),
        (lw.Ridge().fit(X.rename({"on": "off"}), y), [], "no column 'off'"),
        (lw.Ridge().fit(X, y), ["--interval", "0.9"], "penalty"),
        (lw.Ridge().fit(X, y), ["--explain"], "--explain needs"),
        (lw.MeanRegressor().fit(X, y), ["--unknown", "average"], "keeps no means"),
        (lw.MeanRegressor().fit(X, y), ["--interval", "0.9"], "gives no --interval"),
        (lw.StandardScaler().fit(X), [], "makes no predictions"),
        (lw.FixedRegressor(), [], "knows no columns"),
    ]:
        assert message in predicted(run, estimator, *options, status=1).stderr


def test_show(run):
    (model := lw.LinearRegression().fit(X, y)).save("e.json")
    assert str(model.summary()) in run("show", "e.json").stdout
    shown = json.loads(run("show", "e.json", "--json").stdout)
    assert (shown["estimator"], shown["intercept"]) == ("LinearRegression", model.intercept_)
    assert shown["coefficients"] == dict(zip(X.columns, model.coef_, strict=True))
    for estimator, words in [
        (lw.RidgeCV(np.array([2.0])).fit(X, y), "chose alpha 2.0"),
        (lw.StandardScaler().fit(X), "variance"),
        (lw.MeanRegressor().fit(X.to_numpy(), y), "x2"),
        (lw.FixedRegressor(2), "coef=2"),
    ]:
        estimator.save("e.json")
        assert words in run("show", "e.json").stdout
        assert json.loads(run("show", "e.json", "--json").stdout)["parameters"] is not None


def test_other_commands_refuse_it(run):
    lw.Ridge().fit(X, y).save("e.json")
    lw.TableRegressor(target="price").fit("houses.csv").save("table.json")
    before = Path("table.json").read_bytes()
    for arguments in [
        ("score", "e.json", "houses.csv"),
        ("update", "e.json", "houses.csv"),
        ("update", "table.json", "houses.csv"),
        ("compare", "model.json", "e.json"),
        ("show", "e.json", "-o", "groups.csv"),
    ]:
        assert "holds the estimator" in run(*arguments, status=1).stderr
    assert Path("table.json").read_bytes() == before
    run("score", "table.json", "houses.csv")


def test_the_commands_start_quickly(run):
    predicted(run, lw.LinearRegression().fit(X, y))
    code = (
        "import sys; from leastwise.cli.app import app\n"
        "for line in ('show e.json', 'predict e.json rows.csv --interval 0.9'):\n"
        "    app(line.split(), standalone_mode=False)\n"
        "sys.exit(str({'sklearn', 'numba', 'scipy'} & set(sys.modules) or '') or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
