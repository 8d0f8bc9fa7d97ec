"""Models as each format's first release saved them, and its answers. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app

FOLDER = Path(__file__).with_name("version_1") / "shops"
MODELS = {1: FOLDER} | {v: Path(__file__).with_name(f"version_{v}") for v in (2, 3)}  # of its shops
ANSWERS = {
    (version, name): answers
    for version, folder in MODELS.items()
    for name, answers in json.loads((folder / "answers.json").read_bytes()).items()
}
NEW = pl.read_csv(FOLDER / "new.csv", infer_schema=False)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def update(tmp_path):
    def update(version, name, file):
        path = shutil.copy(MODELS[version] / f"{name}.json", tmp_path)
        return CliRunner().invoke(app, ["update", str(path), str(FOLDER / file)]), lw.load(path)

    return update


def assert_holds(found, released):
    """Later releases may add keys."""
    if isinstance(released, dict | list):
        assert isinstance(released, dict) or len(found) == len(released)
        for key in released if isinstance(released, dict) else range(len(released)):
            assert_holds(found[key], released[key])
    else:
        assert found == (pytest.approx(released, rel=1e-7) if type(released) is float else released)


@pytest.mark.parametrize(("version", "name"), ANSWERS)
def test_it_opens_whole_and_survives_saving(version, name, tmp_path):
    answers, released = ANSWERS[version, name], lw.load(MODELS[version] / f"{name}.json")
    released.save(tmp_path / "again.json")
    for model in (released, lw.load(tmp_path / "again.json")):
        assert_holds(json.loads(json.dumps(model.to_dict())), answers["shown"])
        np.testing.assert_allclose(
            model.predict(NEW), np.array(answers["predictions"], float), rtol=1e-11
        )
        if "table" in answers:
            assert_holds(model.to_frame().to_dict(as_series=False), answers["table"])
        if "lower" in answers:
            lower = model.predict_interval(NEW, 0.9)[0]
            np.testing.assert_allclose(lower, np.array(answers["lower"], float), rtol=1e-8)


@pytest.mark.parametrize(("version", "name"), [key for key in ANSWERS if "updated" in ANSWERS[key]])
def test_it_updates_as_it_did(version, name, update):
    assert "already learned" in " ".join(update(version, name, "old.csv")[0].output.split())
    result, model = update(version, name, "new.csv")
    assert result.exit_code == 0, result.output
    found = {"intercept": model.intercept, **model.coefficients}
    assert found == pytest.approx(ANSWERS[version, name]["updated"], rel=1e-7)


def test_without_a_summary_it_cannot_be_updated(update):
    assert "too many terms" in update(1, "no_summary", "new.csv")[0].output
