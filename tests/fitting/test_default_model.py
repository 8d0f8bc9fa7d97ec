"""What `target=` makes of names, rare levels and respondents' numbers."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.opening import open_tables
from leastwise.sources.roles.judging import judge_columns
from tests.houses import expected, houses

HOUSES = houses(300)
RNG = np.random.default_rng(0)
# Three common chips, and fifty that have two rows or one.
CHIPS = RNG.permutation([*"ABC" * 70, *(f"rare {n % 50}" for n in range(90))])


@pytest.fixture(params=["frame", "file"])
def table(request, tmp_path):
    def table(frame=HOUSES, **columns):
        frame = frame.with_columns(pl.Series(name, values) for name, values in columns.items())
        frame.write_csv(tmp_path / "data.csv")
        return frame if request.param == "frame" else tmp_path / "data.csv"

    return table


def test_a_column_of_names_is_set_aside(table):
    named = table(name=[f"Model {n}" for n in RNG.integers(0, 130, 300)])
    model = lw.fit(named, target="price")
    assert model.results.set_aside == {"name": "mostly rare levels"}
    assert model.coefficients == pytest.approx(expected(HOUSES))
    assert len(lw.fit(named, target="price", categories="name").coefficients) > 100


def test_rare_levels_are_pooled(table, tmp_path):
    model = lw.fit(table(chip=CHIPS), target="price")
    pooled = np.where(np.char.startswith(CHIPS, "rare"), "x", CHIPS)
    by_hand = lw.fit(table(chip=pooled), "price ~ area + C(town, base='Évry') + rate + chip")
    named = {k.replace("=x", "=(other)"): v for k, v in by_hand.coefficients.items()}
    assert model.coefficients == pytest.approx(named)
    assert any("pooled as (other)" in note and "chip (90 rows)" in note for note in model.notes)
    assert not model.to_dict()["merged_spellings"]
    model.save(tmp_path / "model.json")
    new = lw.load(tmp_path / "model.json").predict(table(HOUSES[:2], chip=["rare 1", "unheard of"]))
    assert new == pytest.approx(by_hand.predict(table(HOUSES[:2], chip=["x", "x"])))
    assert len(lw.fit(table(chip=CHIPS), target="price", categories="chip").coefficients) == 56


def test_an_update_gives_a_level_that_became_common_its_own_term(table):
    more = houses(30, seed=1).with_columns(chip=pl.lit("rare 7"))
    updated = lw.fit(table(chip=CHIPS), target="price").update(table(more))
    whole = lw.fit(table(pl.concat([HOUSES.with_columns(chip=CHIPS), more])), target="price")
    assert "chip=rare 7" in updated.coefficients
    assert updated.coefficients == pytest.approx(whole.coefficients)


@pytest.mark.parametrize("firms", [np.arange(300) % 100, RNG.integers(0, 40, 300)])
def test_levels_that_recur_stay(table, firms):
    model = lw.fit(table(firm=[f"F{n}" for n in firms]), target="price")
    assert len(model.coefficients) == 4 + len(set(firms)) - 1


@pytest.mark.parametrize(
    ("levels", "why"), [(9_000, "over 1,000 levels"), (10**6, "near-unique text")]
)
def test_a_long_table_is_judged_by_how_often_levels_will_recur(levels, why):

    firms = pl.Series(RNG.integers(0, levels, 200_000)).cast(pl.String)
    with open_tables(pl.DataFrame({"firm": "firm " + firms})) as tables:
        assert judge_columns(tables, ["firm"])["firm"].unusable == why


@pytest.mark.parametrize(
    ("name", "start", "steps", "is_id"),
    [
        ("SEQN", 100, (20, 90), True),
        ("who", 1, (1, 4), True),
        ("who", 730_000, (2, 30), True),
        ("mileage", 100, (20, 900), False),
        ("day", 1, (1, 4), False),
        ("stamp", 1_700_000_000, (1, 4), False),
    ],
)
def test_a_rising_number_is_an_id_unless_it_may_be_measured(table, name, start, steps, is_id):
    model = lw.fit(table(**{name: start + RNG.integers(*steps, 300).cumsum()}), target="price")
    assert model.results.set_aside == ({name: "a rising id"} if is_id else {})


@pytest.mark.parametrize("slope", [0.01, 1000])
def test_a_rising_number_that_predicts_the_target_is_used(table, slope):
    rng = np.random.default_rng(1)
    rising, z = rng.integers(1, 4, 300).cumsum(), rng.normal(0, 50, 300)
    frame = pl.DataFrame({"z": z, "y": slope * rising + z + rng.normal(size=300)})
    model = lw.fit(table(frame, girth=rising), target="y")
    assert model.coefficients == pytest.approx({"z": 1, "girth": slope}, rel=0.1)
    assert [*lw.fit(table(frame, SEQN=rising), target="y").results.set_aside] == ["SEQN"]
    by_target = frame.with_columns(y=np.sort(z))
    assert [*lw.fit(table(by_target, who=rising), target="y").results.set_aside] == ["who"]
