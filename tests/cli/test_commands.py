import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from tests.houses import expected, houses

FIT = ("fit", "houses.csv", "--target", "price")


def words(result):
    return " ".join(result.stderr.split())


def rows_of(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def test_json_has_the_fixed_keys_and_show_repeats_it(run):
    output = json.loads(run(*FIT, "--json").stdout)
    assert output["coefficients"] == pytest.approx(expected(houses()))
    assert [output["rows"][key] for key in ("read", "used", "skipped")] == [120, 120, 0]
    for part in ("train", "test"):
        assert all(output[part][key] > 0 for key in ("mae", "mse", "rmse", "r2", "baseline_rmse"))
    assert json.loads(run("show", "model.json", "--json").stdout) == output
    assert run("show", "model.json").stdout == run(*FIT).stdout


def test_standard_input_can_be_gzipped(run):
    piped = gzip.compress(Path("houses.csv").read_bytes())
    assert run("fit", "-", "--target", "price", stdin=piped).stdout == run(*FIT).stdout


def test_options_reach_the_fit(run):
    houses().write_csv("semi.csv", separator=";", decimal_comma=True)
    options = "--interact rate:town --poly area=2 --log area --ridge 2 --cv 3 --seed 1 --split last"
    reading = "--separator ; --decimal comma --encoding utf-8 --na -1 --test-size 0.3 --json"
    output = run("fit", "semi.csv", "--target", "price", *options.split(), *reading.split())
    model = lw.fit_file(
        "semi.csv", "price", interact="rate:town", poly={"area": 2}, log="area", ridge=2, cv=3,
        seed=1, split="last", test_size=0.3,
    )  # fmt: skip
    assert json.loads(output.stdout) == json.loads(json.dumps(model.to_dict()))


def test_output_fits_80_columns_and_cannot_steer_the_terminal(run):
    frame = houses().rename({"area": "area " * 30, "rate": "\x1b[31mrate"})
    frame.with_columns(pl.col("price") * 1e7).write_csv("houses.csv")
    result = run(*FIT)
    assert max(map(len, result.output.splitlines())) <= 80
    assert "\x1b" not in result.output
    assert "\\x1b[31mrate" in result.stdout


def test_predict_keeps_every_row_and_cell(run):
    rows = [
        ["note", "Rate", "town", "area", "prediction"],
        ["007", "-1.50", " bay ", "1,200", "old"],
        ['a "b"\nc', "2", "Atlantis", "1200", ""],
        ["=HYPERLINK(A1)", "", "Bay", "1200", ""],
        ["", "n.k.", "Bay", "1200", ""],
        ["", "2", "Bay", "90000", ""],
    ]
    with Path("new.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    result = run("predict", "model.json", "new.csv")
    output = rows_of(result)
    rows[3][0] = "'=HYPERLINK(A1)"
    assert [row[:-1] for row in output] == rows
    assert output[0][-1] == "prediction (2)"
    assert [bool(row[-1]) for row in output[1:]] == [True, False, False, False, True]
    right = lw.load("model.json").predict({"area": [1200], "town": ["Bay"], "rate": [-1.5]})
    assert float(output[1][-1]) == right[0]
    for explanation in (
        "'town' has a level not seen in training (new.csv, line 3)",
        "'rate' is missing, as it never was in training (new.csv, line 5)",
        "'rate' is not a number (new.csv, line 6: 'n.k.')",
        "'area' is well outside its training range",
        "Predicted 2 of 5 rows",
    ):
        assert explanation in words(result)


def test_predict_writes_parquet_with_its_types_and_bounds(run):
    frame = houses().with_columns(tags=pl.lit(["a"]), note=pl.lit("=1"))
    frame.write_parquet("new.parquet")
    run("predict", "model.json", "new.parquet", "--output", "out.parquet", "--interval", "0.9")
    output, model = pl.read_parquet("out.parquet"), lw.load("model.json")
    assert output.drop("prediction", "lower", "upper").equals(frame)
    assert output["prediction"].to_list() == model.predict(frame).tolist()
    assert output["upper"].to_numpy() == pytest.approx(model.predict_interval(frame, 0.9)[1])
    run("predict", "model.json", "new.parquet", "houses.csv", "-o", "both.tsv.gz")
    both = pl.read_csv("both.tsv.gz", separator="\t")
    assert both["note"].to_list() == ["'=1"] * 120 + [None] * 120
    assert both["prediction"].to_list() == output["prediction"].to_list() * 2


def test_predict_on_one_column_and_on_no_rows(run):
    houses().rename({"area": "floor area"}).write_csv("houses.csv")
    run(*FIT, "--feature", "floor area", "--save", "model.json")
    output = rows_of(run("predict", "model.json", "-", stdin="floor area\n1000\n\n2000\n"))
    assert [bool(row[1]) for row in output] == [True, True, False, True]
    assert (
        run("predict", "model.json", "-", stdin="id,floor area\n").stdout
        == "id,floor area,prediction\n"
    )


def test_score_covers_the_rows_that_predict_answers(run):
    new = houses(50, seed=1)
    new[3, "town"] = "Atlantis"
    new.write_csv("new.csv")
    predicted = pl.read_csv(run("predict", "model.json", "new.csv").stdout_bytes)
    output = json.loads(run("score", "model.json", "new.csv", "--json").stdout)
    misses = (predicted["prediction"] - new["price"]).drop_nulls().to_numpy()
    assert (output["rows"]["used"], output["rows"]["skipped"]) == (49, 1)
    assert output["test"]["mae"] == pytest.approx(np.abs(misses).mean())
    assert "flatters" in words(run("score", "model.json", "houses.csv"))


def test_update(run):
    houses(50, seed=1).write_csv("new.csv")
    output = json.loads(run("update", "model.json", "new.csv", "--json").stdout)
    assert output["coefficients"] == pytest.approx(expected(houses().vstack(houses(50, seed=1))))
    assert (output["rows"]["used"], output["test"]["rows"]) == (170, 50)
    assert "already learned" in words(run("update", "model.json", "new.csv", status=1))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((*FIT, "--save", "houses.csv"), 1, "would replace houses.csv"),
        ((*FIT, "--report", "link.csv"), 1, "would replace houses.csv"),
        ((*FIT, "--report", "model.json"), 1, "is not a page"),
        ((*FIT, "--save", "x", "--report", "x"), 1, "would replace x"),
        ((*FIT, "--save", "no/model.json"), 1, "no folder"),
        (("predict", "model.json", "*.csv", "-o", "houses.csv"), 1, "would replace"),
        (("predict", "model.json", "houses.csv", "-o", "model.json"), 1, "would replace"),
        (("predict", "model.json", "houses.csv", "-o", "out.xlsx"), 1, ".csv or .parquet"),
        (("predict", "model.json", "houses.csv", "--interval", "95"), 1, "between 0 and 1"),
        (("predict", "houses.csv", "model.json"), 1, "not a leastwise model"),
        (("fit", "nothing.csv", "--target", "price"), 1, "There is no file nothing.csv"),
        (("predict", "model.json", "houses.csv", "-o", "out.feather"), 1, ".csv or .parquet"),
        (("predict", "model.json", "houses.csv", "-o", "out.parquet.gz"), 1, ".csv or .parquet"),
        (("export", "model.json", "--onnx", "-"), 1, "standard output"),
        (("fit", "houses.csv", "--target", "price", "--save", "-"), 1, "standard output"),
        (("fit", ".", "--target", "price"), 1, "is a folder"),
        (("show", "nothing.json"), 1, "no model file"),
        ((*FIT, "--poly", "area"), 2, "COL=3"),
        ((*FIT, "--ridge", "much"), 2, "a number or auto"),
        (("fit", "houses.csv"), 2, "--target"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(run, arguments, status, message):
    Path("link.csv").hardlink_to("houses.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments, status=status)
    assert message in words(result)
    assert not result.stdout
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["demo", "fit", "predict", "score", "update", "show"])
def test_help_has_an_example(run, command):
    text = run(command, "--help").stdout
    assert f"    leastwise {command}" in text
    assert max(map(len, text.splitlines())) <= 80


def test_report_shows_the_printed_scores_and_no_unused_column(run):
    houses().with_columns(landlord=pl.format("Owner {}", pl.int_range(120))).write_csv("houses.csv")
    printed = run(*FIT, "--report", "page.html").stdout
    held_out_rmse = next(
        line for line in printed.splitlines() if line.startswith("Held out ")
    ).split()[4]
    page = Path("page.html").read_text("utf-8")
    assert held_out_rmse in page
    assert "Owner 1" not in page
    assert "landlord" not in page


def test_demo(run):
    output = json.loads(run("demo", "--json").stdout)
    assert output["train"]["r2"] == pytest.approx(0.51775, abs=1e-5)
    assert output["coefficients"]["bmi"] == pytest.approx(5.60296, abs=1e-5)
    assert "progression" in Path("leastwise-demo.html").read_text("utf-8")


def test_a_short_file_follows_the_first_files_marks_unless_it_hints_otherwise(run):
    plain = run("predict", "model.json", "-", stdin="area,town,rate\n1200,Bay,2\n,,\n")
    marked = run("predict", "model.json", "-", stdin='area,town,rate\n"1,200",Bay,2\n')
    assert rows_of(marked)[1][-1] == rows_of(plain)[1][-1]
    assert rows_of(plain)[2] == [""] * 4
    assert "1 row: the row is empty" in words(plain)
    unclear = run("predict", "model.json", "-", stdin="area;town;rate\n1.200;Bay;2\n", status=1)
    assert "--decimal point or --decimal comma" in words(unclear)
    told = run("predict", "model.json", "-", stdin="area;town;rate;x\n1.200;Bay;2;0,5\n")
    assert rows_of(told)[1][-1] == rows_of(plain)[1][-1]


def test_predict_does_not_need_a_column_that_was_constant(run):
    houses().with_columns(floors=2, land=pl.lit("UK")).write_csv("more.csv")
    run("fit", "more.csv", "--target", "price", "--save", "more.json")
    assert (
        run("predict", "more.json", "houses.csv").stdout
        == run("predict", "model.json", "houses.csv").stdout
    )


def test_update_refuses_a_longer_export_with_the_newest_rows_first(run):
    pl.concat([houses(30, seed=1), houses()]).write_csv("export.csv")
    refusal = run("update", "model.json", "export.csv", status=1).stderr
    assert "export.csv ends with the 120 rows of houses.csv" in refusal


def test_update_points_out_a_change_of_unit(run):
    houses(seed=1).with_columns(pl.col("area") / 1000).write_csv("new.csv")
    assert "may be in other units: area" in run("update", "model.json", "new.csv").stderr
    houses(200, seed=2).write_csv("more.csv")
    assert "other units" not in run("update", "model.json", "more.csv").stderr


def test_a_formula_and_rows_with_no_rule(run):
    result = run(
        "fit", "houses.csv", "--formula", "price ~ area * town", "--save", "f.json", "--json"
    )
    shown = json.loads(result.stdout)
    assert (shown["formula"], shown["test"]) == ("price ~ area * town", None)
    assert list(shown["coefficients"])[:3] == ["area", "town=Old Town", "town=Évry"]
    Path("new.csv").write_text("town,area,price\nBay,900,1\nNowhere,900,2\nBay,,3\n")
    blank = run("predict", "f.json", "new.csv")
    assert pl.read_csv(blank.stdout.encode())["prediction"].null_count() == 2
    assert "--unknown average" in " ".join(blank.stderr.split())
    averaged = run("predict", "f.json", "new.csv", "--unknown", "average")
    assert pl.read_csv(averaged.stdout.encode())["prediction"].null_count() == 0
    assert (
        "(new.csv, line"
        in run("predict", "f.json", "new.csv", "--unknown", "error", status=1).stderr
    )
    scored = run("score", "f.json", "new.csv", "--unknown", "average", "--json")
    assert json.loads(scored.stdout)["test"]["rows"] == 3


def test_a_mistake_in_a_formula_is_pointed_at(run):
    *_, formula, mark = run(
        "fit", "houses.csv", "--formula", "price ~ area + twon", status=1
    ).stderr.splitlines()
    assert formula[mark.index("^") :] == "twon"
    assert "--formula" in run("fit", "houses.csv", status=2).stderr


def test_a_note_names_an_option_as_its_reader_types_it(run):
    houses().with_columns(id=pl.int_range(pl.len())).write_csv("ids.csv")
    run("fit", "ids.csv", "--target", "price", "--save", "ids.json")
    assert "--category adds one" in " ".join(run("show", "ids.json").stdout.split())
    assert any("categories= adds one" in note for note in lw.load("ids.json").notes)


def test_predict_keeps_the_types_of_a_parquet_categoricals_values(run):
    rows = pl.DataFrame({"code": [10, 20] * 5, "dose": [0.5] * 5 + [1.0] * 5})
    rows = rows.with_columns(y=pl.col("code") + pl.col("dose"))
    rows.to_pandas().astype({"code": "category", "dose": "category"}).to_parquet("coded.parquet")
    run("fit", "coded.parquet", "--formula", "y ~ code + dose", "--save", "coded.json")
    run("predict", "coded.json", "coded.parquet", "--output", "out.parquet")
    written = pl.read_parquet("out.parquet")
    assert written.drop("prediction").schema == rows.schema
    assert written["prediction"].to_list() == pytest.approx(rows["y"].to_list())
