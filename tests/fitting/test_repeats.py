"""`update` refuses rows that were learned before, and no others."""

import os
import sys

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.kernels.hashing import mix
from tests.houses import houses

FRAME = houses(4000)


@pytest.mark.parametrize(
    "new", [FRAME[1:1000], FRAME[700:1700], FRAME[100:].sample(fraction=1, shuffle=True, seed=0)]
)
def test_a_partial_overlap_is_refused(new, tmp_path):
    lw.fit(FRAME[:1000], target="price").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    new.write_csv(tmp_path / "new.csv")
    for table in (new, tmp_path / "new.csv"):
        with pytest.raises(
            ValueError, match=r"About [\d,]+ rows of .* already in the model.*allow_repeats=True"
        ):
            model.update(table)
    assert model.update(new, allow_repeats=True).results.rows.used == 1000 + len(new)


def test_rows_from_an_earlier_update_are_known_too():
    model = lw.fit(FRAME[:1000], "price ~ area + town").update(FRAME[1000:2000])
    with pytest.raises(ValueError, match="already in the model"):
        model.update(FRAME[1500:2500])


def test_rows_that_repeat_by_nature_are_learned():
    rng = np.random.default_rng(0)
    counts = pl.DataFrame(
        {
            "rooms": rng.poisson(2, 3000),
            "kind": rng.choice([*"abc"], 3000),
            "y": rng.poisson(3, 3000),
        }
    )
    model = lw.fit(counts[:1000], target="y").update(counts[1000:2900]).update(counts[2900:])
    assert model.coefficients == pytest.approx(lw.fit(counts, target="y").coefficients)


def sketch(rows):
    return Sketch.of(mix(rows.astype(np.uint64)))


@pytest.mark.parametrize(
    "sizes", [(30, 30), (1000, 1000), (100_000, 50), (200, 50_000), (50_000, 50_000)]
)
def test_chance_is_never_taken_for_an_overlap(sizes):
    rng = np.random.default_rng(0)
    for kinds in np.geomspace(3, 1e9, 25):
        for skew in (1, 4, 12):
            old, new = (sketch(kinds * rng.random(size) ** skew + kinds * 1e3) for size in sizes)
            assert old.overlap(new) == 0, (kinds, skew)


@pytest.mark.parametrize(
    ("old", "new", "shared"),
    [
        (40, 40, 20),
        (1000, 1000, 150),
        (50_000, 1000, 900),
        (1000, 50_000, 900),
        (10**6, 10**6, 3 * 10**5),
    ],
)
def test_the_size_of_an_overlap_is_estimated(old, new, shared):
    found = sketch(np.arange(old)).overlap(sketch(np.arange(new) + old - shared))
    assert found == pytest.approx(shared, rel=0.3)


def test_a_much_repeated_row_does_not_hide_an_overlap():
    rows = np.concatenate([np.arange(1, 801), np.zeros(200)])
    assert sketch(rows).overlap(sketch(rows[1:])) > 700


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_not_utf_8_is_remembered(tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.csv")).write_text(FRAME[:50].write_csv())
    lw.fit_file(path, "price").save(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"caf\?\.csv"):
        lw.load(tmp_path / "model.json").update(path)
