import io
import json

import numpy as np
import polars as pl
import pytest

import leastwise as lw


@pytest.fixture
def skewed(run):
    """The rows that skewed.json has not seen, which are also in later.csv."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 600)
    rows = pl.DataFrame({"x": x, "y": 5 * x + x * rng.exponential(1, 600)})
    rows[:400].write_csv("earlier.csv")
    rows[400:].write_csv("later.csv")
    fitted = run("fit", "earlier.csv", "--target", "y", "--save", "skewed.json")
    assert "intervals are calibrated, since the errors are uneven in size" in fitted.stdout
    return rows[400:]


def test_predict_takes_a_method_and_a_kind(run, skewed):
    model = lw.fit_file("earlier.csv", target="y")
    for options in ({}, {"method": "classical"}, {"method": "calibrated"}, {"kind": "mean"}):
        flags = [f"--{name}={value}" for name, value in options.items()]
        result = run("predict", "skewed.json", "later.csv", "--interval", "0.9", *flags)
        bounds = pl.read_csv(io.StringIO(result.stdout))["lower", "upper"].to_numpy().T
        np.testing.assert_allclose(bounds, model.predict_interval(skewed, 0.9, **options))
    alone = run("predict", "skewed.json", "later.csv", "--method", "classical", status=2)
    assert "--method needs --interval" in alone.stderr
    high = run("predict", "skewed.json", "later.csv", "--interval", "0.999", status=1)
    assert "--method classical" in " ".join(high.stderr.split())


def test_score_counts_the_rows_that_were_covered(run, skewed):
    lower, upper = lw.load("skewed.json").predict_interval(skewed, 0.9)
    inside = int(((lower <= skewed["y"].to_numpy()) & (skewed["y"].to_numpy() <= upper)).sum())
    found = json.loads(run("score", "skewed.json", "later.csv", "--json").stdout)["intervals"]
    assert found["method"] == "calibrated"
    assert found["coverage"] == {"level": 0.9, "rows": 200, "covered": inside}
    text = " ".join(run("score", "skewed.json", "later.csv").stdout.split())
    assert f"covered {inside} of 200 rows" in text
