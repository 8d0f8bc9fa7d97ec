"""A small file of each kind that people publish gives the result in layouts/cases.json."""

import json
from pathlib import Path

import pytest

import leastwise as lw

FOLDER = Path(__file__).with_name("layouts")
CASES = {case["file"]: case for case in json.loads((FOLDER / "cases.json").read_bytes())}
NEEDED = {"series-in-rows.csv": {"transpose": True}}  # which its message names


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_case(tmp_path, name):
    arguments, right = CASES[name]["args"], CASES[name]["right"]
    keywords = [flag[2:].replace("feature", "features") for flag in arguments[::2]]
    options = dict(zip(keywords, arguments[1::2], strict=True)) | NEEDED.get(name, {})
    model = lw.fit_file(FOLDER / name, **options)
    assert model.results.rows.used == right["rows_used"]
    assert model.results.train.r2 == pytest.approx(right["r2"], abs=1e-6)
    for term, value in right["coefficients"].items():
        assert model.coefficients[term] == pytest.approx(value, rel=1e-6)
    assert model.intercept == pytest.approx(right.get("intercept", model.intercept), rel=1e-6)
    model.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").score(FOLDER / name) == pytest.approx(
        right["r2"], abs=1e-6
    )
