import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import leastwise as lw
from leastwise.estimators.restoring import CLASSES

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y = X @ [1, 2, 3] + rng.normal(size=60)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": ["Bay", "Hill"] * 30})
REGRESSORS = [kind for kind in CLASSES if kind not in (lw.TableRegressor, lw.StandardScaler)]


def test_a_models_state_is_plain_text():
    """skops cannot hold the dicts, keyed by tuples, of which a model is made."""
    model, again = lw.TableRegressor().fit(TABLE, y).model_, lw.Model.__new__(lw.Model)
    assert {type(value) for value in model.__getstate__().values()} == {str}
    again.__setstate__(model.__getstate__())
    assert again.to_dict() == model.to_dict()


def test_the_documented_examples_run(tmp_path, monkeypatch, tool):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow, *_ = map(tool, ("mlflow", "shap", "skl2onnx", "skops"))
    page = (Path(__file__).parents[2] / "docs/reference/deployment.md").read_text("utf-8")
    sections = page[page.index("## Saving an estimator") :]
    names = {}
    for example in re.findall(r"^```py(?:thon)?\n(.*?)^```", sections, re.MULTILINE | re.DOTALL):
        exec(example, names)
    expected = names["ridge"].predict(names["X"])
    assert (mlflow.pyfunc.load_model("ridge").predict(names["X"]) == expected).all()


@pytest.mark.parametrize("kind", CLASSES)
def test_skops(kind, tool):
    skops = tool("skops.io")
    rows = TABLE if kind is lw.TableRegressor else X
    saved = skops.dumps(original := kind().fit(rows, y))
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    method = "transform" if kind is lw.StandardScaler else "predict"
    assert (getattr(loaded, method)(rows) == getattr(original, method)(rows)).all()


@pytest.mark.parametrize("kind", REGRESSORS)
def test_shap(kind, tool):
    shap, model = tool("shap"), kind().fit(X, y)
    explainer = shap.Explainer(model, X)
    assert isinstance(explainer, shap.LinearExplainer)
    parts = explainer(X)
    assert parts.values.sum(axis=1) + parts.base_values.ravel() == pytest.approx(model.predict(X))


@pytest.fixture
def through_onnx(tool):
    def through_onnx(model, rows):
        graph = tool("skl2onnx").to_onnx(model, rows[:1])
        session = tool("onnxruntime").InferenceSession(graph.SerializeToString())
        inputs = (
            {"X": rows} if type(rows) is np.ndarray else {n: rows[[n]].to_numpy() for n in rows}
        )
        return session.run(None, inputs)[0]

    return through_onnx


@pytest.mark.parametrize("kind", REGRESSORS)
def test_skl2onnx(kind, through_onnx):
    model = make_pipeline(lw.StandardScaler(), kind()).fit(X, y)
    assert through_onnx(model, X)[:, 0] == pytest.approx(model.predict(X), rel=1e-12)
    single = through_onnx(model, X.astype(np.float32))
    assert single.dtype == np.float32
    assert single[:, 0] == pytest.approx(model.predict(X), abs=1e-5)


def test_skl2onnx_far_from_zero_and_on_frames(through_onnx):
    far = (X * 100).round().astype(np.int64) + 10**13
    model = lw.LinearRegression().fit(far, np.c_[y, -y])
    assert through_onnx(model, far.astype(float)) == pytest.approx(model.predict(far), rel=1e-12)
    assert through_onnx(model, far) == pytest.approx(model.predict(far), rel=1e-6)
    scaled = make_column_transformer((lw.StandardScaler(), ["b", "a"]))
    frame = TABLE[["a", "b"]]
    for model in (make_pipeline(scaled, lw.Ridge(fit_intercept=False)), lw.Ridge()):
        expected = model.fit(frame, y).predict(frame)
        assert through_onnx(model, frame)[:, 0] == pytest.approx(expected)
    with pytest.raises(TypeError, match="to_onnx"):
        through_onnx(lw.TableRegressor().fit(X, y), X)
