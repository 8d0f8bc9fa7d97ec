"""The functions that keep a term defined and bounded."""

import numpy as np
import pandas as pd
import pytest

import leastwise as lw

X = np.array([1.0, 2, np.nan, 4, 5, 6, 9])
TOWN = ["a", "b", "a", None, "b", "a", "a"]
DAY = pd.Timestamp("2024-01-01") + pd.to_timedelta(X, "D")


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("fill(x, 3)", [1, 2, 3, 4, 5, 6, 9]),
        ("clip(fill(x, value=0), low=2, high=5)", [2, 2, 2, 4, 5, 5, 5]),
        ("missing(x)", [0, 0, 1, 0, 0, 0, 0]),
        ("missing(town)", [0, 0, 0, 1, 0, 0, 0]),
        ("missing(day)", [0, 0, 1, 0, 0, 0, 0]),
        ("is(x < 5)", [1, 1, 0, 1, 0, 0, 0]),
        ('is(town != "a")', [0, 1, 0, 0, 1, 0, 0]),
        ("hinge(4, fill(x, 3))", [3, 2, 1, 0, 0, 0, 0]),
        (
            'I(clip(fill(day, "2024-01-04"), "2024-01-03", "2024-01-07") - "2024-01-01")',
            [2, 2, 3, 4, 5, 6, 6],
        ),
    ],
)
def test_values_survive_a_model_file(term, values, tmp_path):
    table = pd.DataFrame({"x": X, "town": TOWN, "day": DAY, "y": np.array(values, float)})
    lw.fit(table, f"y ~ {term}").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert [model.intercept, *model.coefficients.values()] == pytest.approx([0, 1], abs=1e-9)
    assert model.predict(table) == pytest.approx(values, abs=1e-9)


def test_a_category_can_keep_its_gaps_while_other_gaps_drop_their_rows():
    table = {"x": X, "town": TOWN, "y": np.cos(np.arange(7))}
    model = lw.fit(table, 'y ~ x + C(town, missing="fill")')
    assert [*model.coefficients] == ["x", "town (missing)", "town=b"]
    assert model.results.rows.used == 6


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("is(x)", "takes a comparison"),
        ("clip(x, 1)", "argument is missing"),
        ("clip(day, 1, 2)", "dates"),
        ('clip(day, "2024-01-01", "soon")', "not a date"),
        ('fill(town, "a")', "is a category"),
        ("C(town, missing=1)", 'missing="fill"'),
    ],
)
def test_mistakes(term, message):
    with pytest.raises(ValueError, match=message):
        lw.fit(pd.DataFrame({"x": X, "town": TOWN, "day": DAY, "y": np.arange(7.0)}), f"y ~ {term}")
