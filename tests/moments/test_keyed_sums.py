"""The three ways to add rows to their groups' sums agree."""

import numpy as np
import pytest

from leastwise.moments.stacks import keyed_sums


@pytest.mark.parametrize("columns", [1, 2, 9])
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_each_form_gives_the_same_sums(columns, order, monkeypatch, request):
    """Tiles fill up with groups before they do with rows, and one group's run spans several."""
    rng = np.random.default_rng(columns)
    codes = np.r_[rng.integers(90, size=900), [3] * 701].astype(np.int32)
    codes = np.sort(codes) if order == "sorted" else rng.permutation(codes)
    values = rng.normal(1e6, 1, (columns, len(codes)))
    values[:, ::17], weights = np.nan, rng.uniform(0.5, 2, len(codes))
    monkeypatch.setattr(keyed_sums, "_TILE_VALUES", 0)
    monkeypatch.setattr(keyed_sums, "_FEWEST_TILE_ROWS", 600)

    def summed(shortest_run):
        monkeypatch.setattr(keyed_sums, "_SHORTEST_RUN", shortest_run)
        sums = keyed_sums.KeyedSums(columns)
        sums.add(codes, 91, [*values], weights)
        return sums.take(np.arange(91), np.zeros(columns))

    compiled = summed(0), summed(np.inf)
    request.getfixturevalue("uncompiled")
    expected, *ranges = summed(0)
    np.testing.assert_array_equal(expected.count, np.bincount(codes, minlength=91))
    for stack, *own_ranges in compiled:
        np.testing.assert_array_equal(own_ranges, ranges)
        np.testing.assert_array_equal(stack.count, expected.count)
        assert np.abs((stack.triangles - expected.triangles).hi).max() < 1e-14  # of 1e15
