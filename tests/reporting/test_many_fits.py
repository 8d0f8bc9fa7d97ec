"""The pages of groups and of windows."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app
from leastwise.errors import InputError
from leastwise.fitting.windows import passes
from leastwise.fitting.windows.outline import Outline, Points
from tests.reporting.reader import HOSTILE, assert_sensible, number


def panel(groups, days):
    rng, n = np.random.default_rng(0), groups * days
    table = pd.DataFrame({"shop": np.tile(np.arange(groups), days), "x": rng.normal(size=n)})
    table["day"] = pd.date_range("2024-01-01", periods=days, freq="h").repeat(groups)
    return table.assign(y=5 + (table.shop % 7 - 2) * table.x + rng.normal(size=n))


def traces(page, figure):
    return page.locator(f'[data-figure="{figure}"]').evaluate("plot => plot.data")


def lede(page):
    return [*map(number, page.locator(".lede b").all_text_contents()[:2])]


@pytest.fixture
def run():
    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return run


def test_a_few_groups_have_their_own_intervals_and_names_stay_text(visit):
    table = panel(5, 12)
    table["shop"] = np.take(HOSTILE, table.shop)
    table.loc[len(table)] = [None, 1.0, table.day[0], 2.0]
    models = lw.fit_groups(table, "y ~ x", by="shop", cov="HC1")
    page = visit(lw.report(models).html, width=360)
    (dots,) = traces(page, 0)
    names = page.locator('[data-figure="0"]').evaluate("plot => plot.data[0].hovertext")
    assert len(names) == 5
    for shop, value, reach in zip(HOSTILE[::-1], dots["x"], dots["error_x"]["array"], strict=True):
        row = lw.fit(table[table.shop == shop], "y ~ x", cov="HC1").summary()["x"]
        assert [value, value + reach] == pytest.approx([row.coef, row.upper])
    listed = page.locator("#group-table tbody th").all_text_contents()
    assert listed == [*sorted(HOSTILE), "(missing) too few rows"]
    assert not page.locator("main img, main a, .plot [style*=bold]").count()
    assert_sensible(page)


def test_many_groups_are_counted_and_the_extremes_are_listed(run, visit, tmp_path):
    table = panel(3000, 6)
    table.loc[table.shop == 2345, "y"] = 9000 * table.x
    table.to_csv(tmp_path / "sales.csv", index=False)
    options = ["--formula", "y ~ x", "--by", "shop", "--report", tmp_path / "page.html"]
    run("fit", tmp_path / "sales.csv", *options)
    page = visit((tmp_path / "page.html").read_text("utf-8"), width=360)
    slopes = lw.fit_groups(table, "y ~ x", by="shop").to_frame().x
    assert f"above zero in {(slopes > 0).sum():,} groups" in page.inner_text(".lede")
    assert sum(traces(page, 0)[0]["y"]) == 2999
    assert "to 9,000 (2345). The figure leaves out 1 far group." in page.inner_text("#across")
    assert page.locator("#group-table tbody tr").count() == 1000
    page.get_by_role("button", name="x", exact=True).click()
    assert page.locator("#group-table tbody th").first.text_content() == "2345"
    assert_sensible(page)


def test_groups_take_no_rows():
    models = lw.fit_groups(table := panel(3, 9), "y ~ x", by="shop", ridge=1.0)
    assert "A penalty leaves no valid" in models.report().html
    with pytest.raises(TypeError, match=r"models\[key\]"):
        lw.report(models, table)


def test_a_series_is_drawn_in_time_order_with_its_band(visit, tmp_path):
    table = panel(1, 200).sample(frac=1, random_state=0)
    fits = lw.fit_rolling(
        table, "y ~ x", "24h", order="day", min_rows=10, errors=True, report=tmp_path / "page.html"
    ).sort_index()
    page, table = visit((tmp_path / "page.html").read_text("utf-8"), width=360), table.sort_index()
    band, line = traces(page, 0)
    assert list(pd.to_datetime(line["x"], unit="ms")) == list(table.day)
    np.testing.assert_allclose(np.array(line["y"], float), fits.x, atol=1e-3)
    np.testing.assert_allclose(band["y"][:191], (fits.x - 2 * fits.x_stderr)[9:], atol=1e-3)
    misses = (table.y - fits.prediction).dropna()
    expected = [np.sqrt((misses**2).mean()), table.y[misses.index].std(ddof=0)]
    assert lede(page) == pytest.approx(expected, rel=1e-3)
    assert "Windows of 1 day" in page.inner_text(".eyebrow")
    assert_sensible(page)


def test_the_command_scores_every_block_of_a_stream(run, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_BLOCK_VALUES", 1)
    table = panel(40, 1500)
    for i in range(6):
        table[10_000 * i : 10_000 * (i + 1)].to_parquet(tmp_path / f"part{i}.parquet")
    options = ["--formula", "y ~ x", "--window", "50", "--by", "shop", "--order", "day"]
    files = ["-o", tmp_path / "fits.parquet", "--report", tmp_path / "page.html"]
    run("roll", tmp_path / "part*.parquet", *options, *files)
    fits = lw.fit_rolling(table, "y ~ x", 50, by="shop", order="day")
    page = visit((tmp_path / "page.html").read_text("utf-8"))
    assert f"On {fits.prediction.count():,} rows" in page.inner_text(".lede")
    rmse = np.sqrt(((table.y - fits.prediction) ** 2).mean())
    assert lede(page)[0] == pytest.approx(rmse, rel=1e-3)
    latest = page.locator("#group-table tbody td:nth-child(3)").all_text_contents()
    assert [*map(number, latest)] == pytest.approx(fits.x[-40:].tolist(), rel=1e-3)
    lines = traces(page, 0)
    assert len(lines) == page.locator(".key li").count() == 8
    for shop, line in enumerate(lines):
        assert np.nanmax(np.array(line["y"], float)) == pytest.approx(
            fits.x[table.shop == shop].max(), abs=1e-3
        )
    assert (tmp_path / "page.html").stat().st_size < 6e6
    assert_sensible(page)


@pytest.mark.parametrize(
    ("rows", "options", "phrase"),
    [
        (3, {"window": 10, "by": "shop"}, "No window has enough rows"),
        (2, {}, "No row could be predicted"),
        (50, {"half_life": 2.5}, "Weights that halve every 2.5 rows"),
    ],
)
def test_awkward_windows(visit, tmp_path, rows, options, phrase):
    lw.fit_rolling(panel(1, rows), "y ~ x", report=tmp_path / "page.html", **options)
    page = visit((tmp_path / "page.html").read_text("utf-8"), width=360)
    assert phrase in page.inner_text("main")
    assert_sensible(page)


def test_a_page_never_replaces_the_table(tmp_path):
    panel(1, 9).to_csv(path := tmp_path / "sales.csv")
    with pytest.raises(InputError, match="is not a page"):
        lw.fit_rolling(path, "y ~ x", 3, report=path)


def test_an_outline_does_not_depend_on_how_the_rows_come():
    rng = np.random.default_rng(0)
    points = Points(np.arange(9000.0), rng.integers(3, size=9000), *rng.normal(size=(2, 9000)))
    whole, pieces = Outline(50), Outline(50)
    whole.add(points)
    for part in np.array_split(rng.permutation(9000), 17):
        pieces.add(points.take(part))
    assert sorted(pieces.points.time) == sorted(whole.points.time)
    assert len(whole.points.time) <= 3 * (2 * 51 + 2)


def test_windows_of_a_logarithm_are_scored_in_the_original_units(tmp_path):
    table = panel(1, 60).eval("y = y + 20")
    fits = lw.fit_rolling(table, "log(y) ~ x", 20, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Predicting <em>y</em>" in page
    assert f">{np.sqrt(((table.y - fits.prediction) ** 2).mean()):.4g}</b>" in page
