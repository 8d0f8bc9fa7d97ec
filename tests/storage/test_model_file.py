import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.errors import InputError
from leastwise.fitting.tables.updating import updated
from leastwise.sources.opening import Files, open_tables
from leastwise.sources.read_options import ReadOptions
from leastwise.storage.model_file import checksum, replace_model, write
from tests.houses import expected, houses
from tests.storage.mangling import mangled

FRAME = houses(300)
FIXTURES = Path(__file__).with_name("version_1")


@pytest.fixture
def saved(tmp_path):
    """A model of the first 100 rows, beside files of the other two hundreds."""
    for part in range(3):
        FRAME[100 * part : 100 * part + 100].write_csv(tmp_path / f"{part}.csv")
    lw.fit_file(tmp_path / "0.csv", "price").save(tmp_path / "model.json")
    return tmp_path / "model.json"


def update_file(model, paths, options):
    with open_tables(Files(paths, options)) as tables:
        return lw.Model(replace_model(model, lambda old: updated(old, tables)))


def update(model, *names):
    return update_file(model, [model.with_name(name) for name in names], ReadOptions())


def test_a_loaded_model_is_the_same(tmp_path):
    FRAME.write_csv(tmp_path / "a.csv")
    model = lw.fit_file(tmp_path / "a.csv", "price", interact="area:town", poly={"rate": 2}, cv=3)
    model.save(tmp_path / "model.json")
    reindented = json.dumps(json.loads((tmp_path / "model.json").read_bytes()), indent=1)
    (tmp_path / "model.json").write_text(reindented)
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict()
    assert loaded.predict(FRAME.to_pandas()).tolist() == model.predict(FRAME).tolist()


@pytest.mark.parametrize("cov", ["HC1", "cluster:g"])
def test_errors_that_could_not_be_measured_are_not_loaded_as_zero(tmp_path, cov):
    rows = {"x": [1, 2, 4], "z": [3, 1, 2], "g": ["a", "b", "c"], "y": [5, 7, 12]}
    model = lw.fit(rows, "y ~ x + z", cov=cov, test_size=0)
    model.save(tmp_path / "model.json")
    lw.load(tmp_path / "model.json").save(tmp_path / "again.json")
    assert str(lw.load(tmp_path / "again.json").summary()) == str(model.summary())


@pytest.mark.parametrize(
    "options", [{}, {"ridge": 5}, {"interact": "rate:town", "poly": {"rate": 2}}]
)
def test_update_gives_the_fit_of_all_rows(tmp_path, options):
    """The commonest level changes, a level and gaps appear, and a constant starts to vary."""
    old = FRAME[:100].filter(pl.col("town") != "Bay").with_columns(floor=1)
    gaps = pl.when(pl.int_range(pl.len()) % 6 > 0).then("rate").alias("rate")
    new = FRAME[100:].filter(pl.col("town") != "Évry").with_columns(gaps, floor=pl.col("area") % 17)
    old.write_csv(tmp_path / "old.csv")
    new.write_parquet(tmp_path / "new.parquet")
    before = lw.fit_file(tmp_path / "old.csv", "price", **options)
    before.save(tmp_path / "model.json")
    whole = lw.fit_file([tmp_path / "old.csv", tmp_path / "new.parquet"], "price", **options)
    (tmp_path / "old.csv").unlink()
    update(tmp_path / "model.json", "new.parquet")
    after = lw.load(tmp_path / "model.json")
    assert {"floor", "town=Bay", "town=Évry", "rate (missing)"} <= set(after.coefficients)
    assert after.coefficients == pytest.approx(whole.coefficients, rel=1e-10)
    assert after.results.train.mse == pytest.approx(whole.results.train.mse, rel=1e-12)
    assert after.results.train.r2 == pytest.approx(whole.results.train.r2, rel=1e-12)
    assert after.results.train.mae is None
    with pytest.warns(UserWarning, match="Averages stand in|outside"):
        misses = before.predict(new, "average") - new["price"].to_numpy()
    assert after.results.test.mse == pytest.approx(np.mean(misses**2))


def test_rows_never_count_twice(saved):
    FRAME[:100].reverse().write_parquet(saved.with_name("resaved"))
    FRAME[:150].write_csv(saved.with_name("longer"), separator=";", decimal_comma=True)
    FRAME[100:].write_csv(saved.with_name("rest"))
    saved.with_name("bad").write_text(FRAME[200:].write_csv() + "1,Bay,oops,2\n", "utf-8")
    before = saved.read_bytes()
    for names, message in [
        (["0.csv"], "same rows as 0.csv, which was already learned"),
        (["1.csv", "resaved"], "same rows as 0.csv"),
        (["longer"], "begins with the 100 rows of 0.csv"),
        (["1.csv", "1.csv"], "which is given too"),
        (["rest", "1.csv"], "rest begins with the 100 rows of 1.csv"),
        (["1.csv", "bad"], "line 102"),
    ]:
        with pytest.raises(InputError, match=message):
            update(saved, *names)
        assert saved.read_bytes() == before


def test_two_updates_at_once_lose_no_rows(saved):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: update(saved, name), ["1.csv", "2.csv"]))
    assert lw.load(saved).coefficients == pytest.approx(expected(FRAME))


def test_a_model_never_replaces_data(saved):
    with pytest.raises(InputError, match="is not a model, so it is not replaced"):
        lw.load(saved).save(saved.with_name("1.csv"))


def test_what_would_never_open_is_not_written(saved):
    before = saved.read_bytes()
    for body in ({"intercept": float("nan")}, {"name": "\ud800"}):
        with pytest.raises(InputError, match="cannot be saved"):
            write(body, saved)
    assert saved.read_bytes() == before


def test_a_first_stage_with_no_rows_to_spare_can_be_saved(tmp_path):
    rows = {"a": [1, 2], "b": [0.3, 0.7], "z": [5, 3], "y": [1, 4]}
    model = lw.fit(rows, "y ~ b | a ~ z", cov="HC1")
    model.save(path := tmp_path / "model.json")
    assert lw.load(path).coefficients == model.coefficients


def test_newer_damaged_and_foreign_files(saved):
    text = saved.read_text("utf-8")
    for content, message in [
        (text.replace('"version": 3', '"version": 4'), "newer leastwise.*Upgrade"),
        (text.replace('"intercept": ', '"intercept": 1').replace("1-", "1"), "damaged.*checksum"),
        (text[:900], "is damaged"),
        ("a,b\n1,2\n", "not a leastwise model"),
        ('{"format": "leastwise-model", "a": ' + "[" * 100_000, "is damaged"),
    ]:
        saved.write_text(content, "utf-8")
        with pytest.raises(InputError, match=message):
            lw.load(saved)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [1, 2])
def test_a_mangled_model_with_a_good_checksum_works_or_is_refused(tmp_path, version):
    whole = FIXTURES / "model.json"
    if version == 2:
        formula = "log(price) ~ poly(area, 2) + town * garden + bs(rate, df=4) + month(sold)"
        lw.fit(FIXTURES / "old.csv", formula, weight="w", na=-999).save(whole := tmp_path / "whole")
    rng, outcomes = random.Random(0), set()
    rows = pl.read_csv(FIXTURES / "new.csv")[:3]
    for _ in range(250):
        (tmp_path / "model").write_text(mangled(whole.read_bytes(), rng, ["schema"] * 3))
        try:
            model = lw.load(tmp_path / "model")
            outcomes.add(len(model.predict(rows)) == 3 and bool(str(model)))
            json.dumps(model.to_dict(), allow_nan=False)
        except InputError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_version_1_still_opens(tmp_path):
    """The files in version_1/ must never be written again."""
    path = tmp_path / "model.json"
    path.write_bytes((FIXTURES / "model.json").read_bytes())
    new = pl.read_csv(FIXTURES / "new.csv")
    answers = json.loads((FIXTURES / "answers.json").read_bytes())
    assert lw.load(path).predict(new) == pytest.approx(answers["predictions"], rel=1e-12)
    with pytest.raises(InputError, match="already learned"):
        update_file(path, FIXTURES / "old.csv", ReadOptions())
    both = update_file(path, FIXTURES / "new.csv", ReadOptions())
    assert both.coefficients == pytest.approx(answers["coefficients_of_both"], rel=1e-9)


def test_a_formula_in_a_model_file_is_never_run(tmp_path):
    path, mark = tmp_path / "model.json", tmp_path / "ran"
    lw.fit(FRAME, "price ~ sqrt(area)").save(path)
    body = json.loads(path.read_bytes())
    head = {key: body.pop(key) for key in ("format", "version", "checksum")}
    code = f"open({str(mark)!r}, 'w')"
    body["schema"]["formula"] = f"price ~ {code}"
    path.write_text(json.dumps({**head, "checksum": checksum(body), **body}))
    assert np.isfinite(lw.load(path).predict(FRAME)).all()
    body["schema"]["features"][0]["expression"]["function"] = code
    path.write_text(json.dumps({**head, "checksum": checksum(body), **body}))
    with pytest.raises(InputError, match=r"damaged.*no function"):
        lw.load(path)
    assert not mark.exists()
