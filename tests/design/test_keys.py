import datetime
import pickle

import numpy as np
import polars as pl
import pytest

from leastwise.design.keys import KeyIndex, as_keys
from leastwise.kernels.numbering import Numbering
from leastwise.sources.cells.ids import parse_keys


@pytest.mark.parametrize("step", [1, 1024, 2**40 + 1])
def test_both_ways_of_numbering_follow_the_first_occurrences(step):
    rng, known = np.random.default_rng(0), {}
    hashed, sorting = Numbering(), Numbering()
    for _ in range(4):
        words = rng.integers(-3000, 3000, 2000) * step
        found = [known.get(word, -1) for word in words.tolist()]
        assert hashed.codes(words, adds=False).tolist() == found
        assert sorting._codes_by_sorting(words, False).tolist() == found
        right = [known.setdefault(word, len(known)) for word in words.tolist()]
        assert hashed.codes(words).tolist() == right
        assert sorting._codes_by_sorting(words, True).tolist() == right
    assert hashed.words.tolist() == sorting.words.tolist() == [*known]


@pytest.mark.parametrize("start", [-(2**63), -50, 2**63 - 10**6])
def test_numbering_follows_ids_out_of_their_range(start):
    numbering, known = Numbering(), {}
    rising, sparse = np.arange(20_000), np.arange(50) * 9973
    batches = [start + rising[:9], start + rising, start + sparse, start + rising[::-1] * 30]
    for words in [*batches, np.array([2**63 - 1, 0, -(2**63)]), start + rising]:
        found = [known.get(word, -1) for word in words.tolist()]
        assert numbering.codes(words, adds=False).tolist() == found
        right = [known.setdefault(word, len(known)) for word in words.tolist()]
        assert numbering.codes(words).tolist() == right
    assert numbering.words.tolist() == [*known]


SEVENS = [
    as_keys(pl.Series([7, None, 8], dtype=pl.UInt8)),
    as_keys(pl.Series([7.0, np.nan, 8.0])),
    as_keys(pl.Series(["7", "", "8"])),
    as_keys(pl.Series(["7", None, "8"], dtype=pl.Enum(["9", "8", "7"]))),
    as_keys(pl.Series(["7", None, "8"], dtype=pl.Categorical)),
    parse_keys(pl.Series([" 7.0", "N/A", "8 "]), True, ()),
    parse_keys(pl.Series([7, -9, 8]), False, ("-9",)),
]


def test_ids_that_look_the_same_are_one():
    composed, decomposed = "caf\u00e9", "cafe\u0301"
    keys = parse_keys(pl.Series([decomposed, composed, None, "cafe"]), True, ())
    assert keys.to_list() == [composed, composed, None, "cafe"]
    assert as_keys(pl.Series([-0.0, 0.0, 0.5, None])).to_list() == ["0", "0", "0.5", None]


@pytest.mark.parametrize("first", range(len(SEVENS)))
def test_an_id_is_the_same_in_every_type(first):
    for keys in SEVENS:
        index = KeyIndex.of({"id": SEVENS[first]})
        assert index.find({"id": keys[::-1]}).tolist() == [2, 1, 0]
        assert index.add({"id": keys[::-1]}).tolist() == [2, 1, 0]
        other = {"id": parse_keys(pl.Series(["007", "7.0"]), True, ())}
        assert index.find(other).tolist() == [-1, 0]
        assert index.add(other).tolist() == [3, 0]


def test_a_day_is_its_midnight():
    day = datetime.date(2024, 1, 31)
    index = KeyIndex.of({"d": pl.Series([day])})
    assert index.keys()["d"].to_list() == [day]
    for keys in (pl.Series([day]).cast(pl.Datetime("ns")), pl.Series(["2024-01-31"])):
        assert index.find({"d": keys}).tolist() == [0]


def test_combinations_survive_a_pickle():
    keys = {
        "a": pl.Series(["x", "y", "x", None, "x"]),
        "b": pl.Series([1, 1, 2, 1, 1]),
        "c": pl.Series([True, True, True, False, True]),
    }
    index = pickle.loads(pickle.dumps(KeyIndex.of(keys)))
    assert index.find(keys).tolist() == [0, 1, 2, 3, 0]
    assert pl.DataFrame(index.keys()).equals(pl.DataFrame(keys)[:4])
    assert index.find({**keys, "b": keys["b"] + 1}).tolist() == [2, -1, -1, -1, 2]


def test_texts_whose_hashes_collide_stay_apart(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda own, seed: real(own, seed) * min(seed, 1))
    index = KeyIndex.of({"id": pl.Series(["a"])})
    assert index.find({"id": pl.Series(["b", "a"])}).tolist() == [-1, 0]
    assert index.add({"id": pl.Series(["b", "a", None])}).tolist() == [1, 0, 2]
