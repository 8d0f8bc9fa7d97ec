"""Stray spellings are one level, and levels that the data tells apart are not."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def rows(effects, shares=None, count=600, seed=0):
    rng = np.random.default_rng(seed)
    which, x = rng.choice(len(effects), count, p=shares), rng.normal(size=count)
    y = np.array([*effects.values()])[which] + 20 * x + rng.normal(size=count)
    return pl.DataFrame({"g": [[*effects][i] for i in which], "x": x, "y": y})


@pytest.fixture(params=["csv", "parquet"])
def saved(request, tmp_path):
    def saved(frame, name="table"):
        getattr(frame, f"write_{request.param}")(tmp_path / name)
        return tmp_path / name

    return saved


def at_zero(model, levels):
    return model.predict({"g": list(levels), "x": [0.0] * len(levels)})


@pytest.mark.parametrize(
    ("effects", "shares"),
    [
        ({"AA": 0, "Aa": 0, "aa": 2, "--x": 5}, [0.6, 0.3, 0.04, 0.06]),
        ({"250": 1, "250.0": 2, "250.00": 3, "401.9": 4}, None),
        ({"mg": 0, "Mg": 1, "kg": 0}, None),
        ({"NA": 1, "ZA": 2, None: 3}, None),
        ({"+": 1, "-": 2, None: 3}, None),
    ],
)
def test_the_target_tells_levels_apart(saved, tmp_path, effects, shares):
    lw.fit(saved(rows(effects, shares)), target="y", categories="g").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert len(model.coefficients) == len(effects)
    assert at_zero(model, effects) == pytest.approx([*effects.values()], abs=0.5)
    assert model.to_dict()["merged_spellings"] == {}


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["250", "250.0", "V10"]])
def test_the_column_tells_levels_apart_that_have_no_effect(saved, levels):
    model = lw.fit(saved(rows(dict.fromkeys(levels, 0))), "y ~ x + C(g)")
    assert len(model.coefficients) == 3


@pytest.mark.parametrize("seed", range(5))
def test_stray_spellings_merge_and_are_listed(saved, seed):
    effects = {"Bay": 0, "bay": 0, " BAY ": 0, "Hill": 4, "Hill.": 4, "N/A": 9, None: 9}
    frame = rows(effects, [0.3, 0.1, 0.01, 0.3, 0.09, 0.1, 0.1], seed=seed)
    clean = frame.with_columns(
        pl.col("g").str.strip_chars(" .").str.to_titlecase().replace("N/A", None)
    )
    model = lw.fit(saved(frame), target="y")
    assert model.coefficients == pytest.approx(lw.fit(clean, target="y").coefficients)
    merged = model.to_dict()["merged_spellings"]
    assert merged["g=Bay"] == ["Bay", "bay", " BAY "]
    assert set(merged) == {"g=Bay", "g=Hill", "g (missing)"}
    assert any("g=Hill for 'Hill' and 'Hill.'" in note for note in model.notes)


def test_a_later_file_in_capitals_is_no_new_level_though_its_prices_rose(saved):
    files = [
        saved(rows({"Bay": 0, "Hill": 4}), "a"),
        saved(rows({"BAY": 3, "HILL": 7}, seed=1), "b"),
    ]
    assert len(lw.fit(files, target="y").coefficients) == 2
    assert len(lw.fit(files[0], target="y").update(files[1]).coefficients) == 2


def test_an_update_can_tell_levels_apart(saved):
    old, new = rows({"AA": 0, "B": 1}), rows({"AA": 0, "aa": 5, "B": 1}, seed=1)
    model = lw.fit(saved(old, "a"), target="y").update(saved(new, "b"))
    assert model.coefficients == pytest.approx(
        lw.fit(pl.concat([old, new]), target="y").coefficients
    )


def test_a_frame_is_believed():
    model = lw.fit(rows({"Bay": 0, "bay": 0, "Bay ": 0, "NA": 0, None: 0}), target="y")
    assert len(model.coefficients) == 5


def test_with_a_formula_na_is_a_level_where_gaps_are_written_otherwise(saved, tmp_path):
    frame = rows({"NA": 1, "ZA": 2, None: 3})
    model = lw.fit(saved(frame), "y ~ x + g")
    assert model.results.rows.used == frame["g"].count()
    assert model.coefficients["g=ZA"] == pytest.approx(1, abs=0.3)
    rows({"DE": 1, "ZA": 2, None: 3}).write_csv(tmp_path / "r.csv", null_value="NA")
    assert lw.fit(tmp_path / "r.csv", "y ~ x + g").results.rows.used == frame["g"].count()


def test_spare_spaces_do_not_split_the_count_of_the_spelling_that_is_shown(tmp_path):
    towns = ["Bay"] * 2 + ["Bay "] * 2 + ["bay"] * 3 + ["Hill"] * 9
    lines = (f"{town},{row % 3}\n" for row, town in enumerate(towns))
    (tmp_path / "towns.csv").write_text("town,y\n" + "".join(lines))
    assert list(lw.fit(tmp_path / "towns.csv", target="y").coefficients) == ["town=Bay"]
