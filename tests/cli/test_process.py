"""What only a real process shows: signals, pipes, a full disk, a terminal and imports."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.houses import houses

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full, pty and rlimits")

COMMANDS = {
    "fit": ["fit", "new.csv", "--target", "price"],
    "predict": ["predict", "model.json", "new.csv"],
    "score": ["score", "model.json", "new.csv"],
    "update": ["update", "model.json", "new.csv"],
    "show": ["show", "model.json"],
    "roll": ["roll", "new.csv", "--formula", "price ~ area", "--window", "9"],
}


@pytest.fixture(autouse=True)
def new_rows(run):
    houses(seed=1).write_csv("new.csv")


def start(arguments, prelude="", **streams):
    script = f"{prelude}\nfrom leastwise.cli import main\nmain()"
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen([sys.executable, "-c", script, *arguments], env=environment, **streams)


def finish(process):
    errors = process.communicate(timeout=60)[1].decode()
    assert "Traceback" not in errors
    assert "Exception ignored" not in errors
    return process.returncode, errors


def folder():
    return {path: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}


@pytest.mark.parametrize("command", COMMANDS)
def test_closed_pipe(command):
    reading, writing = os.pipe()
    os.close(reading)
    process = start(COMMANDS[command], stdout=writing)
    os.close(writing)
    assert finish(process)[0] == 141


@pytest.mark.parametrize("command", ["predict", "show"])
def test_full_standard_output(command):
    with Path("/dev/full").open("wb") as full:
        status, errors = finish(start(COMMANDS[command], stdout=full))
    assert (status, errors) == (1, "Error: No space left on device.\n")


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("fit", ["--save", "model.json"]),
        ("update", []),
        ("predict", ["-o", "houses.csv"]),
        ("predict", ["-o", "out.parquet"]),
    ],
)
def test_a_full_disk_leaves_the_old_file(command, options):
    before = folder()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    status, errors = finish(start(COMMANDS[command] + options, limit))
    assert status == 1
    assert "File too large" in errors
    assert folder() == before


@pytest.mark.parametrize(
    ("command", "options", "number"),
    [
        ("fit", ["--save", "model.json"], signal.SIGINT),
        ("predict", ["-o", "houses.csv"], signal.SIGINT),
        ("update", [], signal.SIGTERM),
        ("update", [], signal.SIGHUP),
    ],
)
def test_a_signal_while_writing_leaves_the_old_file(command, options, number):
    before = folder()
    stall = "import os, time; os.fsync = lambda _: (print(flush=True), time.sleep(60))"
    stall += "; import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"  # even under nohup
    process = start(COMMANDS[command] + options, stall, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(number)
    assert finish(process)[0] == 128 + number
    assert folder() == before


def test_progress_shows_on_a_terminal():
    import pty

    ours, theirs = pty.openpty()
    prelude = (
        "import os, leastwise.cli.console as c; c._QUIET_SECONDS = 0; os.environ['TERM'] = 'xterm'"
    )
    process = start(COMMANDS["fit"], prelude, stderr=theirs)
    assert process.wait(60) == 0
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "120 rows" in shown
    assert "left" in shown


def test_a_small_fit_imports_nothing_heavy_and_draws_nothing_in_a_pipe():
    prelude = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    status, errors = finish(start([*COMMANDS["fit"], "--save", "model.json"], prelude))
    assert status == 0
    assert not {"sklearn", "scipy", "numba", "plotly", "pandas", "pyarrow", "rich"} & set(
        errors.split()
    )
    assert "\x1b" not in errors


def test_predictions_are_not_appended_to_their_own_input():
    before = folder()
    with Path("new.csv").open("ab") as same:
        assert finish(start(COMMANDS["predict"], stdout=same))[0] == 1
    assert folder() == before


def test_help_on_a_full_disk():
    with Path("/dev/full").open("wb") as full:
        assert finish(start(["--help"], stdout=full)) == (1, "Error: No space left on device.\n")


def test_closed_standard_streams():
    closed = "import sys; sys.stdin = sys.stdout = None"
    status, errors = finish(start(["fit", "-", "--target", "price"], closed))
    assert (status, errors) == (1, "Error: standard input is empty.\n")


def test_a_page_that_cannot_be_finished_leaves_the_old_one():
    Path("page.html").write_text("old")
    before = folder()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))"
    status, errors = finish(start([*COMMANDS["fit"], "--report", "page.html"], limit))
    assert (status, errors) == (1, "Error: page.html: File too large.\n")
    assert folder() == before
