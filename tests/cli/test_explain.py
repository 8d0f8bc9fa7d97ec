import numpy as np
import polars as pl


def test_predict_adds_the_contributions(run):
    result = run("predict", "model.json", "houses.csv", "--explain", "--interval", "0.9")
    rows = pl.read_csv(result.stdout.encode())
    parts = ["average", "area_contribution", "town_contribution", "rate_contribution"]
    assert rows.columns[4:] == ["prediction", "lower", "upper", *parts]
    np.testing.assert_allclose(rows[parts].sum_horizontal(), rows["prediction"], rtol=1e-12)


def test_groups_are_refused(run):
    run("fit", "houses.csv", "--formula", "price ~ area", "--by", "town", "--save", "by.json")
    result = run("predict", "by.json", "houses.csv", "--explain", status=1)
    assert "[key].explain(rows)" in result.stderr
