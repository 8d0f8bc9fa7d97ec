"""Durations, times of day and dates, in both of Excel's calendars."""

import datetime

import numpy as np
import pytest
import xlsxwriter

import leastwise as lw
from leastwise.sources.files.paths import File
from leastwise.sources.files.workbooks.sheets import open_workbook
from leastwise.sources.read_options import ReadOptions

pytestmark = pytest.mark.parametrize("date_1904", [False, True])


def write(path, date_1904, columns):
    """Each cell is a value, or a value and its format."""
    with xlsxwriter.Workbook(path, {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write(1, 1, "Shifts")
        for position, (name, cells) in enumerate(columns.items(), 1):
            for row, cell in enumerate([name, *cells], 3):
                value, style = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.write(row, position, value, book.add_format({"num_format": style}))
    return path


@pytest.mark.parametrize("style", ["[h]:mm:ss", "[mm]:ss.000", "[hh]:mm", "[s]"])
@pytest.mark.parametrize(("least", "most"), [(0, 8e4), (-1e5, 1e7)])
@pytest.mark.parametrize("gap", [None, "n/a"])
def test_durations_are_seconds(tmp_path, date_1904, style, least, most, gap):
    seconds = np.random.default_rng(0).uniform(least, most, 30).round(3)
    took = [gap, *((value / 86_400, style) for value in seconds)]
    path = write(tmp_path / "a.xlsx", date_1904, {"took": took, "y": [1, *(5 + 2 * seconds)]})
    model = lw.fit_file(path, "y", missing="drop", test_size=0)
    assert model.coefficients == pytest.approx({"took": 2}, rel=1e-12)
    assert model.intercept == pytest.approx(5, abs=1e-6)


def test_times_of_day_and_early_dates_are_told_from_durations(tmp_path, date_1904):
    born = [datetime.date(1904, 1, 2), datetime.date(1910, 5, 6), datetime.date(1950, 1, 1)]
    columns = {
        "time": [(0, "hh:mm"), (0.25, "hh:mm"), (0.5, "hh:mm")],
        "born": [(day, "yyyy-mm-dd") for day in born],
        "typed": [(0.5, "h:mm"), (0.25, "h:mm"), (1.5, "[h]:mm:ss")],
        "sparse": [None, (2, "[h]:mm"), None],
    }
    path = write(tmp_path / "a.xlsx", date_1904, columns)
    table = open_workbook(File(path, "a.xlsx", 0), ReadOptions(), ["time"])
    cells = next(table.batches(table.names)).cells
    assert cells["time"].to_list() == ["00:00:00", "06:00:00", "12:00:00"]
    assert cells["born"].to_list() == [day.isoformat() for day in born]
    assert cells["typed"].dt.total_hours().to_list() == [12, 6, 36]
    assert cells["sparse"].dt.total_hours().to_list() == [None, 48, None]
