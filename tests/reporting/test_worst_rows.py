"""The largest misses of all the rows are drawn and listed, by file and line."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import leastwise as lw
from tests.reporting.reader import assert_sensible, number

FIGURES = ["predicted", "residuals", "quantiles"]


def listed(page):
    return page.locator("#misses tbody th span").all_text_contents()


def drawn(page, figure):
    return page.locator(f"[data-figure={figure}]").evaluate(
        "({data}) => data.flatMap(({customdata = []}) => customdata.map((row) => row[1]))"
    )


def assert_drawn(page, labels):
    """In every figure, which all draw the same rows."""
    first, *others = (sorted(drawn(page, figure)) for figure in FIGURES)
    assert set(labels) <= set(first)
    assert others == [first, first]


def long_table(rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    return table.assign(y=3 * table.x + table.z + rng.normal(size=rows))


def test_the_twelve_worst_houses(ames_page, ames, reference_data):
    houses = pd.read_csv(reference_data / "tables" / "AmesHousing.csv", keep_default_na=False)
    misses = houses.SalePrice - ames.predict(reference_data / "tables" / "AmesHousing.csv")
    worst = misses.abs().nlargest(12).index
    labels = [f"AmesHousing.csv, line {row + 2}" for row in worst]
    assert listed(ames_page)[:12] == labels
    shown = ames_page.locator("#misses tbody b").all_text_contents()[:12]
    assert [*map(number, shown)] == pytest.approx(misses[worst].tolist(), abs=0.51)
    flagged = lw.diagnose(ames)["influence"].labels
    assert flagged
    assert set(flagged) <= set(listed(ames_page))
    assert_drawn(ames_page, [*labels, *flagged])


def test_a_mistyped_charge_in_the_second_file(visit, reference_data, tmp_path):
    table = pd.read_csv(reference_data / "tables" / "insurance.csv")
    table.loc[1300, "charges"] *= 100
    table[:600].to_csv(tmp_path / "a.csv", index=False)
    table[600:].to_csv(tmp_path / "b.csv", index=False)
    model = lw.fit([tmp_path / "a.csv", tmp_path / "b.csv"], target="charges")
    page = visit(model.report().html, width=360)
    assert listed(page)[0] == "b.csv, line 702"
    assert "b.csv, line 702" in page.inner_text(".warnings")
    assert_drawn(page, ["b.csv, line 702"])
    assert_sensible(page)

    plot = page.locator("[data-figure=residuals]")
    plot.scroll_into_view_if_needed()
    dots = [dot.bounding_box() for dot in plot.locator(".trace").nth(1).locator(".point").all()]
    top = min(dots, key=lambda box: box["y"])
    page.mouse.move(top["x"] + top["width"] / 2, top["y"] + top["height"] / 2)
    miss = table.charges[1300] - model.predict(table[1300:1301])[0]
    assert f"b.csv, line 702Missed by {miss:,.0f}" in plot.locator(".hovertext").text_content()


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"quantile": 0.5}, {"cov": "HC1"}])
def test_a_long_file_loses_none_of_its_worst_rows(tmp_path, options):
    table = long_table(120_000)
    table.loc[[77, 61_234, 119_999], "y"] += [900, -5000, 300]
    table.to_csv(tmp_path / "long.csv", index=False)
    model = lw.fit(tmp_path / "long.csv", "y ~ x + z", **options)
    rows = model.report_data().drawn
    worst = (table.y - model.predict(table)).abs().nlargest(12).index
    assert [rows.labels[i] for i in rows.largest] == [f"long.csv, line {i + 2}" for i in worst]
    if not options:
        assert "long.csv, line 61236" in " ".join(model.warnings)


def test_an_estimator_searches_all_its_rows():
    X = long_table(120_000)
    y = X.pop("y")
    model = lw.LinearRegression().fit(X, y)
    rows = lw.report(model, X, y).data.drawn
    worst = (y - model.predict(X)).abs().nlargest(12).index
    assert [rows.labels[i] for i in rows.largest] == [f"row {i}" for i in worst]


def test_a_stream_says_when_its_worst_rows_are_those_of_a_sample():
    table = long_table(120_000)

    def page(**options):
        chunks = pa.Table.from_pandas(table).to_reader(10_000)
        return lw.fit(chunks, "y ~ x + z", **options).report().html

    assert "Of all 120,000 rows" in page(for_report=True)
    assert "Of a sample of" in page()


def test_a_few_huge_misses_are_not_blamed_on_the_features():
    X = long_table(1000)
    y = X.pop("y")
    model = lw.LinearRegression().fit(X[:800], y[:800])
    X.loc[900, "x"] = 500
    found = lw.diagnose(model, X[:800], y[:800], X_test=X[800:], y_test=y[800:])["baseline"]
    assert found.status == "warning"
    assert found.advice.startswith("A few huge misses")


@pytest.mark.parametrize("change", [None, "sorted", "edited"])
def test_a_file_is_searched_later_only_if_its_rows_are_where_they_were(tmp_path, change):
    (table := long_table(120_000)).to_parquet(path := tmp_path / "long.parquet")
    model = lw.fit(path, "y ~ x + z")
    misses = (table.y - model.predict(table)).to_numpy()
    if change:
        (table.sort_values("x") if change == "sorted" else table.assign(z=0.0)).to_parquet(path)
    rows = model.report_data().drawn
    assert rows.has_extremes == (change is None)
    np.testing.assert_allclose(rows.miss, misses[rows.row - 1], atol=1e-9)


def test_a_lazy_frame_that_fails_later_still_gets_a_page():
    failures = []

    def passed(batch):
        return batch[failures] if failures else batch

    table = pytest.importorskip("dask.dataframe").from_pandas(long_table(120_000), npartitions=2)
    table = table.map_partitions(passed)
    model = lw.fit(table, "y ~ x + z")
    failures.append("gone")
    assert "Of a sample of" in model.report().html
