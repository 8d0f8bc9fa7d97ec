import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.fitting.windows import passes, stream
from tests.fitting.test_windows import sample

FORMULA = ["--formula", "y ~ x * c"]


@pytest.mark.parametrize(
    "options",
    [
        {"window": 9, "order": "t", "by": "g", "min_rows": 5},
        {"window": "12d", "order": "t"},
        {"window": "expanding", "order": "t", "by": "g", "min_rows": 70},
        {"half_life": 6},
        {"half_life": "5d", "order": "t", "by": "g"},
    ],
)
def test_files_stream_through_to_the_results_of_the_whole(run, monkeypatch, options):
    table, held, add = sample(360), [], stream.WindowStream.add
    table.loc[[99, 100, 200], "y"], table.loc[150, "t"] = np.nan, pd.NaT
    table.loc[:130, "g"] = "early"
    for i in range(6):
        table[60 * i : 60 * i + 60].to_csv(f"part{i}.csv", index=False)
    monkeypatch.setattr(passes, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(
        stream.WindowStream, "add", lambda self, *a: held.append(self.held_rows) or add(self, *a)
    )
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    result = run("roll", "part*.csv", *FORMULA, *flags, "--errors", "--weight", "w")
    assert len(held) > 3
    assert max(held) < 60
    out = pd.read_csv(io.StringIO(result.stdout))
    expected = lw.fit_rolling(table, FORMULA[1], errors=True, weight="w", **options)
    assert list(out) == ["x (value)", *table.columns[1:], *expected]
    assert_allclose(out[list(expected)], expected, rtol=1e-9)
    assert_allclose(out["x (value)"], table.x)


def test_unsorted_rows_are_sorted_and_put_back(run, monkeypatch):
    monkeypatch.setattr(passes, "_BLOCK_VALUES", 1)
    table = sample()
    table[45:].to_parquet("a.parquet")
    table[:45].to_parquet("b.parquet")
    result = run("roll", "?.parquet", *FORMULA, "--window=20", "--order=t", "-o", "out.pq")
    assert "sorted in memory" in result.stderr
    expected = lw.fit_rolling(pd.concat([table[45:], table[:45]]), FORMULA[1], 20, order="t")
    assert_allclose(pd.read_parquet("out.pq")[list(expected)], expected, rtol=1e-12)


def test_lines_that_are_not_data_keep_their_places(run):
    text = "name,x,y\na,1,2\nb,2,4\n,,\nc,3,7\nd,4,8\nTotal,10,21\n"
    result = run("roll", "-", "--formula", "y ~ x", "--window", "2", stdin=text)
    out = pd.read_csv(io.StringIO(result.stdout))
    assert_allclose(out.x, [np.nan, 2, np.nan, 3, 1, np.nan])
    assert "totals" in result.stderr


def test_a_fault_in_the_last_row_writes_nothing(run):
    Path("bad.csv").write_text("x,y\n" + "1,2\n2,5\n" * 4000 + "3,oops\n")
    for output in ([], ["-o", "out.csv"]):
        result = run("roll", "bad.csv", "--formula", "y ~ x", "--window", "5", *output, status=1)
        assert "oops" in result.stderr
        assert not result.stdout
    assert not Path("out.csv").exists()
    assert "--window" in run("roll", "bad.csv", *FORMULA, status=2).stderr
    assert "--order" in run("roll", "bad.csv", "--formula=y~x", "--window=3d", status=1).stderr
