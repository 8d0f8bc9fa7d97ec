"""``fit --by``, and the commands on its model file."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from tests.stores import table

FIT = "fit", "stores.csv", "--formula", "y ~ x + c", "--by", "g"


@pytest.fixture
def rows(run):
    rows = table().assign(g=lambda t: np.array(["=cmd()", "Bay", "007", ""])[t.g])
    rows.to_csv("stores.csv", index=False)
    return rows


def test_the_overview_and_the_table(run, rows):
    shown = run(*FIT, "--output", "out.csv", "--errors", "--save", "g.json").stdout
    assert shown.startswith("Least squares for y, by g: 4 groups, 160 of 160 rows used")
    assert max(map(len, shown.splitlines())) <= 80
    assert run("show", "g.json").stdout == shown
    written, right = pl.read_csv("out.csv"), lw.fit_groups(rows, "y ~ x + c", by="g").to_frame(True)
    assert written["g"].to_list() == ["007", "'=cmd()", "Bay", None]
    assert written.columns == [*right]
    np.testing.assert_allclose(written[:, 1:-1], right.iloc[:, 1:-1], rtol=1e-9)
    assert run("show", "g.json", "-o", "-", "--errors").stdout == Path("out.csv").read_text()
    overview = json.loads(run(*FIT, "--json").stdout)
    assert (overview["by"], overview["groups"], overview["rows"]["used"]) == (["g"], 4, 160)
    assert overview["coefficients"]["x"]["median"] == pytest.approx(right.x.median())


def test_predict_score_and_update(run, rows):
    run(*FIT, "--save", "g.json")
    groups = lw.load("g.json")
    new = table(50, seed=1).assign(g=lambda t: np.array(["New", "Bay", "007", ""])[t.g])
    new.to_csv("new.csv", index=False)
    result = run("predict", "g.json", "new.csv")
    assert "not seen in training" in " ".join(result.stderr.split())
    assert "average" not in result.stderr
    with pytest.warns(UserWarning, match="No prediction"):
        np.testing.assert_allclose(
            pl.read_csv(io.StringIO(result.stdout))["prediction"], groups.predict(new)
        )
    scored = json.loads(run("score", "g.json", "stores.csv", "--json").stdout)
    assert scored["test"]["r2"] == pytest.approx(groups.score(rows))
    assert "1 new group" in run("update", "g.json", "new.csv").stdout
    assert "already learned" in run("update", "g.json", "new.csv", status=1).stderr
    assert len(lw.load("g.json")) == 5


def test_what_does_not_combine_is_refused(run, rows):
    run(*FIT, "--save", "g.json")
    for arguments, message in [
        ((*FIT, "--loss", "huber"), "--loss does not go with --by"),
        ((*FIT, "--cv", "5"), "--cv does not go with --by"),
        ((*FIT, "--absorb", "c"), "--absorb does not go with --by"),
        ((*FIT, "--report", "both.csv", "-o", "both.csv"), "would replace both.csv"),
        ((*FIT, "--errors"), "needs --output"),
        ((*FIT, "--ridge", "1", "--errors", "-o", "out.csv"), "Leave out --ridge"),
        ((*FIT, "-o", "stores.csv"), "would replace"),
        (("predict", "g.json", "stores.csv", "--interval", "0.9"), "gives no --interval"),
        (("predict", "g.json", "stores.csv", "--unknown", "average"), "takes blank or error"),
        (("show", "model.json", "-o", "out.csv"), "without --by"),
        (("compare", "g.json"), "for each group"),
    ]:
        assert message in " ".join(run(*arguments, status=1).stderr.split())
    assert "needs --by" in run(*FIT[:4], "-o", "out.csv", status=2).stderr
