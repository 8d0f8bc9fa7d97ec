"""What Windows does differently, on any system."""

import errno
import gc
import io
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import click.core
import polars as pl
import psutil
import pytest

from leastwise import cli
from leastwise.cli import console
from leastwise.sources.files.readers import parquet
from leastwise.sources.files.text import delimited
from tests.houses import houses


def test_arguments_arrive_as_typed_and_files_expand_their_own(run, monkeypatch, capsys):
    frame = houses().with_columns(pl.col("area").cast(pl.String))
    frame[3, "area"] = "*"
    frame.rename({"price": "$HOME"}).write_csv("stars.csv")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(click.core.os) | {"name": "nt"}))
    for module, name in ((signal, "signal"), (gc, "set_threshold"), (cli.atexit, "register")):
        monkeypatch.setattr(module, name, lambda *_: None)
    arguments = "leastwise fit ~/sta*.csv --target $HOME --na * --save ~/stars.json"
    monkeypatch.setattr(sys, "argv", arguments.split())
    with pytest.raises(SystemExit, match=r"^0$"):
        cli.main()
    assert "area (missing)" in capsys.readouterr().out
    assert Path("stars.json").exists()


def test_a_name_may_start_with_a_tilde(run):
    houses().write_csv("./~old.csv")
    run("fit", "~old.csv", "--target", "price")


@pytest.mark.parametrize(
    ("platform", "name", "status"), [("win32", None, 141), ("win32", "a?", 1), ("linux", None, 1)]
)
def test_a_closed_pipe_is_an_invalid_argument(monkeypatch, capsys, platform, name, status):
    monkeypatch.setattr(console, "sys", SimpleNamespace(**vars(sys) | {"platform": platform}))
    with pytest.raises(SystemExit, match=f"^{status}$"), console.running():
        raise OSError(errno.EINVAL, "Invalid argument", name)
    assert bool(capsys.readouterr().err) == (status == 1)


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet])
@pytest.mark.parametrize(
    "command",
    ["fit - --target price --missing error", "score model.json -", "update model.json -"],
)
def test_the_copy_of_standard_input_is_closed_before_it_is_deleted(
    run, monkeypatch, write, command
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr(parquet, "rows_per_batch", lambda _: 100)
    still_open, delete = [], shutil.rmtree

    def watch(folder, **options):
        held = [Path(file.path) for file in psutil.Process().open_files()]
        still_open.append([path for path in held if path.parent.name == Path(folder).name])
        delete(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", watch)
    frame, stream = houses(5_000, seed=1), io.BytesIO()
    frame[300, "price"] = float("inf")
    write(frame, stream)
    run(*command.split(), stdin=stream.getvalue(), status=1)
    assert still_open
    assert not any(still_open)
