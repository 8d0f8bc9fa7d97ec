"""A file's model answers the frame that pandas reads from the same file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


def houses(true_gaps):
    rng = np.random.default_rng(0)
    veneer, garage = rng.choice(["None", "Brick", "Stone"], (2, 200))
    area = rng.uniform(1, 9, 200) * (veneer != "None")
    price = area + 3 * (veneer == "Stone") + (garage == "None") + rng.normal(size=200)
    table = pd.DataFrame({"veneer": veneer, "garage": garage, "area": area, "price": price})
    table.loc[: true_gaps - 1, ["veneer", "area"]] = np.nan
    return table


@pytest.mark.parametrize("true_gaps", [0, 12])
def test_none_is_a_level_again(true_gaps, tmp_path):
    houses(true_gaps).to_csv(path := tmp_path / "houses.csv", index=False)
    model, frame = lw.fit(path, target="price"), pd.read_csv(path)
    assert frame["veneer"].isna().sum() > 50
    assert_allclose(model.predict(frame), model.predict(path), equal_nan=False)
    assert_allclose(model.predict_interval(frame), model.predict_interval(path), equal_nan=False)
    assert model.score(frame) == pytest.approx(model.score(path))


def test_a_files_empty_cell_is_not_none(tmp_path):
    houses(0).to_csv(path := tmp_path / "houses.csv", index=False)
    model = lw.fit(path, target="price")
    pd.read_csv(path).to_csv(path, index=False)
    with pytest.warns(UserWarning, match="is missing, as it never was"):
        assert np.isnan(model.predict(path)).sum() > 50


@pytest.mark.parametrize("rare", ["None", "Nash"])
def test_a_gap_is_pooled_only_if_none_was(rare, tmp_path):
    makers = [*["Ford", "Fiat"] * 90, rare, *(f"maker {i}" for i in range(19))]
    houses(0).assign(maker=makers)[["maker", "price"]].to_csv(
        path := tmp_path / "a.csv", index=False
    )
    model = lw.fit(path, target="price", test_size=0)
    assert "maker=(other)" in model.coefficients
    if rare == "None":
        assert model.predict_one({"maker": None}) == model.predict_one({"maker": "new"})
    else:
        with pytest.warns(UserWarning, match="is missing, as it never was"):
            assert np.isnan(model.predict_one({"maker": None}))
