import datetime

import msgspec
import polars as pl
import pytest

from leastwise.design.keys import KeyIndex
from leastwise.storage.ids import live_ids, stored_ids
from leastwise.storage.version_3 import Ids


def test_ids_keep_their_types_and_codes():
    days = pl.Series([datetime.date(2024, 5, 1), None, datetime.date(1960, 1, 1)])
    keys = {
        "number": pl.Series([2**62, None, -1]),
        "text": pl.Series(["007", '"', None]),
        "flag": pl.Series([True, False, None]),
        "day": days,
        "time": days.cast(pl.Datetime("ns")).dt.replace_time_zone("Europe/Paris"),
    }
    stored = msgspec.json.encode(stored_ids(KeyIndex.of(keys)))
    index = live_ids(msgspec.json.decode(stored, type=dict[str, Ids]))
    assert pl.DataFrame(index.keys()).equals(pl.DataFrame(keys))
    assert pl.DataFrame(index.keys()).schema == pl.DataFrame(keys).schema


@pytest.mark.parametrize(
    "ids", [Ids("integer", [1, 1]), Ids("integer", ["a"]), Ids("text", [1]), Ids("date", [10**30])]
)
def test_damaged_ids_are_refused(ids):
    with pytest.raises(ValueError, match="its ids"):
        live_ids({"firm": ids})
