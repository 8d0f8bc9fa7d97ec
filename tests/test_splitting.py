import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import leastwise as lw

ROWS = np.arange(10)
COLUMN = ROWS[:, None]


@pytest.mark.parametrize(
    "table",
    [
        ROWS, ROWS.tolist(), np.c_[ROWS, ROWS][:, :1], sparse.csr_array(COLUMN),
        pd.DataFrame(COLUMN, index=ROWS[::-1]), pd.Series(ROWS, index=ROWS[::-1]),
        pl.DataFrame({"a": ROWS}), pl.Series(ROWS), pa.table({"a": ROWS}),
    ],
    ids=lambda table: type(table).__name__,
)  # fmt: skip
def test_every_kind_keeps_its_type_and_its_pairing(table):
    train, test, *rows = lw.train_test_split(table, ROWS, random_state=3)
    order = np.random.RandomState(3).permutation(10)
    for part, kept, expected in zip((train, test), rows, (order[:8], order[8:]), strict=True):
        assert type(part) is type(table)
        values = part.toarray() if sparse.issparse(part) else np.asarray(part)
        assert values.ravel().tolist() == kept.tolist() == expected.tolist()


@pytest.mark.parametrize(("size", "count"), [(0.07, 7), (0.071, 8), (np.float32(0.3), 30), (5, 5)])
def test_sizes(size, count):
    _, test = lw.train_test_split(range(100), test_size=size, shuffle=False)
    assert test == list(range(100 - count, 100))


@pytest.mark.parametrize("size", [0, 0.0, 1.0, 10, -1, 0.99, np.nan, "a fifth", True])
def test_a_size_that_leaves_a_side_empty_is_refused(size):
    with pytest.raises(ValueError, match="test_size"):
        lw.train_test_split(ROWS, test_size=size)


def test_arrays_must_line_up():
    with pytest.raises(ValueError, match="array 1 has 10, array 2 has 9"):
        lw.train_test_split(ROWS, ROWS[1:])
    with pytest.raises(TypeError, match="options by name"):
        lw.train_test_split(ROWS, 0.2)


def test_a_device_array_is_split_by_rows():
    xp = pytest.importorskip("array_api_strict")
    X = np.arange(30.0).reshape(10, 3)
    train, _, expected, _ = lw.train_test_split(xp.asarray(X), X, random_state=0)
    np.testing.assert_array_equal(np.from_dlpack(train), expected)


def test_shuffle_must_be_a_flag():
    with pytest.raises(ValueError, match="shuffle must be True or False"):
        lw.train_test_split([1, 2, 3], shuffle="no")
