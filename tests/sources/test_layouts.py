"""Where a table lies in its file, as publishers lay it out and as the options say."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import leastwise as lw
from leastwise.sources.files.text import delimited
from leastwise.storage.model_file import checksum

_rng = np.random.default_rng(0)
COUNT = 40
X, Z = _rng.normal(10, 3, COUNT).round(2), _rng.normal(50, 9, COUNT).round(1)
Y = (1 + 2 * X - 0.5 * Z).round(2)
MONTHS = [f"{2020 + i // 12}{i % 12 + 1:02}" for i in range(COUNT)]
DAYS = [f"{month[:4]}-{month[4:]}-28" for month in MONTHS]


def rows(pattern="{x},{z},{y}", start=0, stop=COUNT):
    return "".join(
        pattern.format(x=X[i], z=Z[i], y=Y[i], month=MONTHS[i], day=DAYS[i], i=i, year=1950 + i)
        + "\n"
        for i in range(start, stop)
    )


PLAIN = "x,z,y\n" + rows()
ANNUAL = "2020,9,1,500\n2021,8,3,-400\n2022,7,2,900\n"
MONTHLY = "Made with care, and by hand\n\n,x,z,y\n" + rows("{month},  {x},  {z},  {y}")
SPACED = "{x:8} {z:8} {y:8}"
PROSE = "These y values were measured at the top of a hill, in the years shown here\n"
LAYOUTS = {
    "a second table": f"{MONTHLY}\n Annual: January-December\n,x,z,y\n{ANNUAL}\nCopyright us\n",
    "a second table, padded": f"{MONTHLY},,,\nAnnual,,,\n,x,z,y\n{ANNUAL}",
    "a second table with no header": f"{MONTHLY}\nAnnual\n{ANNUAL}",
    "a second table with no title": f"{MONTHLY}\n,x,z,y\n{ANNUAL}",
    "a second table of other columns": f"{PLAIN}\nfirm,staff,sites,rent\n{ANNUAL}",
    "a second table in spaces": "Made by hand\n\n          x   z   y\n"
    + rows("{month}  " + SPACED)
    + f"\n Annual Factors: January-December\n          x   z   y\n{ANNUAL.replace(',', '  ')}",
    "a second table of quarters": f"when,x,z,y\n{rows('{year},{x},{z},{y}')}"
    + "1950 Q1,9,1,500\n1950 Q2,8,3,-400\n1950 JAN,7,2,900\n",
    "a second table below comments": f"# monthly\n# site x z y\n{rows('Bay' + SPACED)}"
    + "# annual\n# site x z y\nBay 9 1 500\n",
    "a second table below comments, in commas": f"# monthly\n# x,z,y\n{rows()}"
    + "# annual\n# x,z,y\n9,1,500\n",
    "a second table below a comment of digits": f"{PLAIN}# 2024\nx,z,y\n9,1,500\n",
    "a second table with other names in a comment": f"day x z y\n{rows('{i}' + SPACED)}"
    + "\n% year x z y\n1 9 1 500\n",
    "a second table of other columns, in comments": f"{PLAIN}# firms\n# staff,sites,rent\n9,1,5\n",
    "a second table with no name in common": f"# x z y\n{rows(SPACED)}\n# a b c\n9 1 500\n",
    "joined files with comments": f"# a, b, c, d\n# x,z,y\n{rows(stop=20)}"
    + f"# a, b, c, d\n# x,z,y\n{rows(start=20)}",
    "comments among spaces": f"x z y\n{rows(SPACED, stop=9)}\n# x was reset\n% by our team\n"
    + rows(SPACED, 9),
    "a unit that is a number": "site,x,z,w,v,y\nUnits,m,1,K,Pa,kg\n[0],a,b,c,d,e\n"
    + rows("Bay,{x},{z},1,2,{y}"),
    "joined files": f"Sales\nx,z,y\n{rows(stop=20)}\nSales\nx,z,y\n{rows(start=20)}",
    "a heading among the rows": f"g,x,z,y\n{rows('a,{x},{z},{y}', stop=20)}\nNorth side\n"
    + rows("a,{x},{z},{y}", start=20),
    "pages and a foot": f"{PROSE}\n{'AnnMean':>30}\nYear x z y\n"
    + rows("{year}" + SPACED, stop=20)
    + "\nYear x z y\n"
    + rows("{year}" + SPACED, start=20)
    + "Year x z y\n\nDivide by 100 to get changes in degrees.\nchange : 0.40 deg-C or 0.72 deg-F\n",
    "many comments": '# a, "b, y\n' * 300 + PLAIN,
    "a long preamble": PROSE * 90 + "x;z;y\n" + rows("{x};{z};{y}"),
    "a header in a comment": f"# Our y data\n#\n# x z y\n{rows(SPACED)}",
    "savetxt": f"# x,z,y\n{rows()}",
    "units in a comment": f"#x z y\n#m kg s\n{rows(SPACED)}",
    "percent comments": f"% Our data, with y\n%\n% x z y\n{rows(SPACED)}",
    "a comment among spaces": f"x z y\n{rows(SPACED, stop=9)}# checked here\n{rows(SPACED, 9)}",
    "fewer units than columns": f"{PROSE}yyyy x z y\n degC mm\n{rows('{year}' + SPACED)}",
    "codes of width": "# Survey\n#\nagency\tx\tz\ty\n5s\t15s\t14n\t10s\n"
    + rows("GS\t{x}\t{z}\t{y}"),
    "codes of numbers": "date,x,z,y\nfactors,1,0,1\nTransform:,5,2,1\n" + rows("{day},{x},{z},{y}"),
    "facts on each series": "Table 1,,,\nTitle,x,z,y\nFrequency,Monthly,Monthly,Monthly\n,,,\n"
    + "Published,2024-01-05,2024-01-05,2024-01-05\nNo. Obs,40,40,40\nSeries ID,A1,A2,A3\n"
    + rows("{day},{x},{z},{y}"),
    "numbered columns": f"x,z,y\n(1),(2),(3)\n{rows()}",
    "tabs that align": "x\tz\ty\n" + rows("{x}\t{z}\t{y}", stop=30) + rows("{x}\t\t{z}\t{y}", 30),
    "trailing tabs": "x\tz\ty\tsite name\n"
    + rows("{x}\t{z}\t{y}\ta", stop=30)
    + rows("{x}\t{z}\t{y}\ta\t", 30),
    "spaces and a tab": "x   z   y\tname\n" + rows('{x}   {z}   {y}\t"car no {i}"'),
    "row names without quotes": "x,z,y\n" + rows("Plot {i},{x},{z},{y}"),
    "words after the last column": f"x z y\n{rows(SPACED + '#', stop=35)}"
    + rows(SPACED + "*  Provisional", 35)
    + "Site Closed\n",
    "a code above the footnotes": f"x z y\n{rows(SPACED)} -99.99\n NINA34\n 5N-5S 170W-120W\n",
    "footnotes": PLAIN + ",z is an estimate,y is too\n\n1,See the notes on methods\n",
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def assert_right(model, count=COUNT, names=("x", "z")):
    assert model.coefficients == pytest.approx(dict(zip(names, [2, -0.5], strict=True)))
    assert model.results.rows.used == count


def workbook(path, cells):
    with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
        book.add_worksheet("About").write(0, 0, "Made up")
        sheet = book.add_worksheet()
        for index, row in enumerate(cells):
            sheet.write_row(index, 0, [cell.strip() or None for cell in row])
    return path


def grid(text):
    return [line.split(",") for line in text.splitlines()]


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(write, name):
    path = write(LAYOUTS[name])
    model = lw.fit_file(path, "y", features=["x", "z"])
    assert_right(model)
    assert ("second table" in " ".join(model.warnings)) == ("second table" in name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predicted = model.predict(path)
    assert predicted[~np.isnan(predicted)] == pytest.approx(Y)
    assert any("second table" in str(each.message) for each in caught) == ("second table" in name)


def test_the_warning_names_the_options_that_read_the_rest(write, tmp_path):
    text = LAYOUTS["a second table"]
    for path in (write(text), workbook(tmp_path / "book", grid(text))):
        options = {"target": "y", "features": "x", "test_size": 0}
        first = lw.fit_file(path, **options)
        assert first.results.rows.used == COUNT
        assert " 45 starts a second table, which was left out. rows='45:'" in first.warnings[0]
        assert lw.fit_file(path, rows="45:", **options).results.rows.used == 3
        assert lw.fit_file(path, rows="47:49", **options).results.rows.used == 3
        assert lw.fit_file(path, header=46, **options).results.rows.used == 3
        assert lw.fit_file(path, rows=":", **options).results.rows.used == COUNT + 3


@pytest.mark.parametrize(
    ("between", "line"),
    [(",,,\nSouth,,,", 23), (",South,,", 22), ("\nThe south", 23), ("# south", 22), ("Bay,,,", 0)],
)
def test_rows_below_a_heading_are_read_with_a_warning(write, tmp_path, between, line):
    row = "Bay,{x},{z},{y}"
    text = f"town,x,z,y\n{rows(row, stop=20)}{between}\n{rows(row, 20)}\nThe end\n"
    for path in (write(text), workbook(tmp_path / "book", grid(text))):
        assert_right(model := lw.fit_file(path, "y", features=["x", "z"]))
        found = [f"rows=':{line - 1}'" in w for w in model.warnings if "a heading" in w]
        assert found == [True] * bool(line)
    assert "a heading" not in str(lw.fit_file(path, "y", features=["x", "z"], rows=":").warnings)


@pytest.mark.parametrize("block_bytes", [200, 201, 202])
def test_a_block_may_start_within_a_character(write, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    path = write("x,z,y,text\n" + rows("{x},{z},{y}," + "日本語" * 20))
    assert_right(lw.fit_file(path, "y", features=["x", "z"], encoding="utf-8"))


@pytest.mark.parametrize("block_bytes", [4000, 1 << 20])
def test_thousands_that_begin_late_are_read_alike_by_fit_and_predict(
    write, monkeypatch, block_bytes
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    small = "".join(f"{x}\t{x}\n" for x in [*range(100, 700)] * 2)
    model = lw.fit_file(path := write(f"x\ty\n{small}1.250\t1250\n"), formula="y ~ x")
    assert (model.coefficients["x"], model.predict(path)[-1]) == pytest.approx((1, 1250))


@pytest.mark.parametrize("cell", [".", "n.a.", "2.125"])
def test_a_point_that_proves_nothing_leaves_late_thousands_alone(write, monkeypatch, cell):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    small = "".join(f"{x}\t{x % 7}\t{x}\n" for x in [*range(100, 700)] * 2)
    path = write(f"x\tz\ty\n100\t{cell}\t100\n{small}1.250\t3\t1250\n")
    assert lw.fit_file(path, formula="y ~ x + z").coefficients["x"] == pytest.approx(1)


@pytest.mark.parametrize("spelling", ["0{}", "{}.50"])
def test_a_number_that_is_also_an_id_is_one_id_in_every_batch(write, monkeypatch, spelling):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    ids = [spelling.format(i % 7) for i in range(400)]
    y = np.random.default_rng(0).integers(0, 99, 400)
    path = write("z,y\n" + "".join(f"{z},{value}\n" for z, value in zip(ids, y, strict=True)))
    model = lw.fit_file(path, formula="y ~ z", cov="cluster:z")
    expected = lw.fit({"z": [*map(float, ids)], "y": y}, "y ~ z", cov="cluster:z")
    assert model.summary().stderr == pytest.approx(expected.summary().stderr)


@pytest.mark.parametrize("block_bytes", range(200, 260, 7))
def test_a_second_table_deep_in_a_file_stops_the_command(write, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    path = write(f"{PLAIN}\nOther sites\n{PLAIN}")
    with pytest.raises(ValueError, match=r"line 43 starts a second table.*rows=':42'"):
        lw.fit_file(path, "y")
    assert_right(lw.fit_file(path, "y", rows=":42"))


@pytest.mark.parametrize(
    "text",
    [
        "?,1,?\n" + rows(),
        ",,\n1948 2023\n" + rows(),
        "#   mean  wind  sea\n# decimal date level\n" + rows(SPACED),
        PROSE + rows(SPACED),
        "Title\n7,,\n" + rows(),
    ],
)
def test_no_header(write, text):
    model = lw.fit_file(write(text), "column 3")
    assert_right(model, names=["column 1", "column 2"])
    assert any("has no header" in note for note in model.notes)


def test_a_comment_that_only_seems_to_line_up_is_no_header(write):
    with pytest.raises(ValueError, match=r"no column 'y'.*'column 1'.*header=.*transpose=True"):
        lw.fit_file(write(f"# Data\n# y value\n{rows(SPACED)}"), "y")


def test_a_full_last_row_with_a_remark_is_no_footnote(write):
    path = write("town,y\n" + rows("Bay,{y}", stop=20) + rows("Hill,{y}", 20) + "Bay,not known\n")
    with pytest.raises(ValueError, match="line 42, column 'y'"):
        lw.fit_file(path, "y")


@pytest.mark.parametrize("line_end", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "odd",
    [
        "Bay,1,2,Ask for price\nBay,Ask for size,2,Ask for price\n",
        "Bay,ND,BDL,\nBay,BDL,ND,ND\n",
        "Bay,,,\nBay,withheld,withheld,withheld\n",
    ],
)
def test_rows_of_odd_cells_start_no_second_table(write, odd, line_end):
    odd = odd if line_end == "\n" else odd.replace("BDL,\n", "BDL,ND\n")
    text = "town,x,z,y\n" + rows("Bay,{x},{z},{y}", stop=35) + odd + rows("Bay,{x},{z},{y}", 35)
    path = write(text.replace("\n", line_end))
    with pytest.raises(ValueError, match="unreadable='missing'"):
        lw.fit_file(path, "y")
    assert_right(lw.fit_file(path, "y", unreadable="missing"))


def test_numbers_that_could_be_years_are_no_header(write):
    odd = "Aruba,,,\nNiue,1900,1850,1876\n"
    path = write("land,2018,2019,2020\n" + odd.join([rows("a,{x},{z},{y}")] * 2))
    assert lw.fit_file(path, "2020").results.rows.used == 2 * COUNT + 1


@pytest.mark.parametrize("label", ["Day 1{i}", "{year} Ford Focus"])
def test_a_word_above_labels_that_are_no_dates_is_a_row(write, label):
    path = write("name,x,z,y\nBaseline,1,2,2\n" + rows(label + ",{x},{z},{y}"))
    assert_right(lw.fit_file(path, "y", features=["x", "z"]), COUNT + 1)


def test_a_last_row_with_words_and_numbers_is_no_footnote(write):
    path = write("a,b,c,x,z,y\n" + rows("1,2,3,{x},{z},{y}") + "five,or more,many,1,2,2\n")
    with pytest.raises(ValueError, match="line 42, column 'a'"):
        lw.fit_file(path, "y")


def test_a_header_with_its_columns_moved_names_the_rows_to_read(write):
    path = write(PLAIN + "z,x,y\n" + rows("{z},{x},{y}"))
    with pytest.raises(ValueError, match=r"line 42 is another header.*rows=':41' or rows='42:'"):
        lw.fit_file(path, "y")
    assert_right(lw.fit_file(path, "y", rows="42:"), names=["x", "z"])


def test_a_last_column_of_text_keeps_its_words(write):
    with pytest.raises(ValueError, match="line 42 has 4 fields"):
        lw.fit_file(write("x y town\n" + rows("{x} {y} York") + "1 2 New York\n"), "y")


def test_a_number_that_a_comma_splits_is_no_row_name(write):
    with pytest.raises(ValueError, match=r"4 fields instead of 3.*needs quotes"):
        lw.fit_file(write("name,x,y\n" + rows("Plot {i},1,{i:03},{y}")), "y")


WRAPPED = "Our data,,,Real\n,Price,Real,Total\n,Index,Price,Excess\nDate,x,Price,Price\n" + rows(
    "{day},{x},{z},{y}"
)


def test_a_wrapped_header(write, tmp_path):
    for path in (write(WRAPPED), workbook(tmp_path / "book", grid(WRAPPED))):
        with pytest.raises(ValueError, match=r"'Price' heads 3 different.*header=, from 1 to 4"):
            lw.fit_file(path, "Price")
        target = "Real Total Excess Price"
        model = lw.fit_file(path, target, drop="Date")
        assert_right(model, names=["x", "Real Price"])
        assert model.predict(path) == pytest.approx(Y)
        model = lw.fit_file(path, "Total Excess Price", header="2-4", drop="Date")
        assert_right(model, names=["Price Index x", "Real Price"])
        assert_right(lw.fit_file(path, "Price (2)", header=4, drop="Date"), names=["x", "Price"])


def test_a_name_is_never_one_that_would_be_refused_later(write):
    path = write("Dividend,Real,\nD,Dividend,y\n" + rows())
    model = lw.fit_file(path, "y")
    assert_right(model, names=["D", "Real Dividend"])
    assert model.predict(path) == pytest.approx(Y)


def test_months_in_a_file_with_no_header_are_no_row_counter(write):
    path = write("".join(f"{X[i]},{i % 12 + 1},{Y[i]}\n" for i in range(COUNT)))
    assert "column 2" in lw.fit_file(path, "column 3").coefficients


def test_years_in_a_file_with_no_header_are_no_row_counter(write):
    assert "column 1" in lw.fit_file(write(rows("{year},{x},{y}")), "column 3").coefficients


def test_months_alone_are_used_and_may_be_numbers(write, tmp_path):
    assert "column 1" in lw.fit_file(write(",y\n" + rows("{month},{y}")), "y").coefficients
    path = write("month,day,y\n" + rows("{month},{day},{y}"))
    model = saved(lw.fit_file(path, "y", dates="none"), tmp_path)
    line = np.polyfit(codes := np.array(MONTHS, float), Y, 1)
    assert model.coefficients == pytest.approx({"month": line[0]})
    assert model.predict(path) == pytest.approx(np.polyval(line, codes))


def test_names_for_groups_of_columns(write):
    model = lw.fit_file(
        write("Men,,Women,\nx,z,x,y\n" + rows("{x},{z},1,{y}")), "y", drop="Women x"
    )
    assert_right(model, names=["Men x", "z"])


def test_rows_of_every_format(write, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
    long = "x,z,y\n" + "1,2,3\n" * 299 + rows() + "4,5,6\n" * 9
    pl.read_csv(write(long), infer_schema_length=None).write_parquet(tmp_path / "a")
    assert_right(lw.fit_file(write(long), "y", rows="301:340"))
    assert_right(lw.fit_file(workbook(tmp_path / "book", grid(long)), "y", rows="301:340"))
    assert_right(lw.fit_file(tmp_path / "a", "y", rows="300:339", cv=3))
    with pytest.raises(ValueError, match="names its own columns, so it takes no header="):
        lw.fit_file(tmp_path / "a", "y", header=2)


def test_options_overrule_what_would_be_found(write):
    path = write("a,b,c\n1,2,3\n" + rows())
    assert_right(lw.fit_file(path, "3", header=2), names=["1", "2"])
    model = lw.fit_file(path, "column 3", header="none", rows="3:")
    assert_right(model, names=["column 1", "column 2"])
    with pytest.raises(ValueError, match="line 2, column 'y'"):
        lw.fit_file(write("x,z,y\nm,kg,s\n" + rows()), "y", rows="2:")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "header= takes a line"),
        ({"header": "3-2"}, "header= takes a line"),
        ({"rows": "5"}, "rows= takes a first and a last"),
        ({"rows": "9:5"}, "rows= takes a first and a last"),
        ({"header": 9, "rows": ":5"}, "no line below the header"),
        ({"header": 99}, "empty from line 99"),
        ({"rows": "500:"}, "no rows"),
    ],
)
def test_bad_options(write, options, message):
    with pytest.raises(ValueError, match=message):
        lw.fit_file(write(PLAIN), "y", **options)


ACROSS = "Prices by month\nUpdated,2024-01-01\n\n" + "".join(
    f"{name},{code},{','.join(map(str, values))}\n"
    for name, code, values in [
        ("Series", "Code", DAYS),
        ("x", "A1", X),
        ("Costs", "", [""] * COUNT),
        ("z", "A2", Z),
        ("y", "A3", Y),
    ]
)


def test_series_that_run_across(write, tmp_path):
    text = ACROSS + "\nSource:,our own survey\n"
    for path in (write(text), workbook(tmp_path / "book", grid(text))):
        with pytest.raises(ValueError, match=r" 8: 'y' is the label of a row.*transpose=True"):
            lw.fit_file(path, "y")
        assert_right(lw.fit_file(path, "y", transpose=True, drop="Series"))
        assert_right(lw.fit_file(path, "A3", transpose=True, drop="Code"), names=["A1", "A2"])
    pl.read_csv(write(ACROSS), skip_lines=3).write_parquet(tmp_path / "a")
    assert_right(lw.fit_file(tmp_path / "a", "y", transpose=True, drop="Series"))


def saved(model, tmp_path):
    model.save(tmp_path / "model.json")
    return lw.load(tmp_path / "model.json")


def test_a_model_reads_later_files_as_it_read_the_first(write, tmp_path):
    text = ACROSS.replace("x,", "面积,")
    first = write(text, encoding="gbk")
    with pytest.raises(ValueError, match=r"it may be encoding='gb"):
        lw.fit_file(write("面积,楼层,月租\n" + rows(), "b.csv", "gbk"), "月租")
    model = lw.fit_file(first, "y", transpose=True, encoding="gbk", drop="Series")
    model = saved(model, tmp_path)
    assert model.predict(first) == pytest.approx(Y)
    assert lw.evaluate(model, first).r2 == pytest.approx(1)
    for encoding in ("gbk", "utf-8"):  # a file in which that finds no columns is read as any other
        assert model.predict(write("面积,z\n1,2\n", "c.csv", encoding)) == pytest.approx([2])


def test_a_last_line_holds_for_its_own_file_alone(write, tmp_path):
    path, longer = write(PLAIN), write(PLAIN + "1,2,2\n", "longer.csv")
    model = saved(lw.fit_file(path, "y", rows="5:30"), tmp_path)
    with pytest.warns(UserWarning, match="Read only rows='5:30' of .*rows=':' reads all"):
        assert len(model.predict(path)) == 26
    assert len(model.predict(longer)) == COUNT + 1
    with pytest.warns(UserWarning, match="Read only rows='5:'"):
        assert len(lw.fit_file(path, "y", rows="5:").predict(longer)) == COUNT - 2


def test_an_older_model_pools_the_tables_as_it_did(write, tmp_path):
    path = write(LAYOUTS["a second table"])
    lw.fit_file(path, "y", features=["x", "z"]).save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_bytes())
    body = {k: v for k, v in document.items() if k not in ("format", "version", "checksum")}
    del body["schema"]["read_defaults"]
    (tmp_path / "model.json").write_text(json.dumps(document | {"checksum": checksum(body)}))
    with pytest.warns(UserWarning, match="Left out|No prediction|stretch"):
        assert np.isfinite(lw.load(tmp_path / "model.json").predict(path)).sum() == COUNT + 3
