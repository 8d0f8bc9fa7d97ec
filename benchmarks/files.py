"""Files, beside the scripts that people write instead. A command is timed as a whole process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import Case, regression

ROWS = 3_000_000
_FOLDER = Path(tempfile.gettempdir(), "leastwise-benchmarks")  # kept, as the files take a while

_READERS = {
    "pandas": "import pandas as pd; frame = pd.read_{format}(path); y = frame.pop('y'); X = frame",
    "Polars": "import polars as pl; X = pl.read_{format}(path); y = X.drop_in_place('y')",
}
_MODELS = {
    "scikit-learn": "from sklearn.linear_model import LinearRegression",
    "intelex": "from sklearnex.linear_model import LinearRegression",
}
_FIT = "print(LinearRegression().fit(X, y).coef_[:2].tolist())"
_FEREG = """
import fereg, polars as pl
terms = [f'x{{i}}' for i in range(20)]
fit = fereg.feols('y ~ ' + ' + '.join(terms), pl.read_{format}(path))
print(fit.coef()[terms[:2]].tolist())
"""
_PREDICT = """
import pickle, pandas as pd
frame = pd.read_csv(path)
frame['prediction'] = pickle.load(open(path + '.pickle', 'rb')).predict(frame.drop(columns='y'))
frame.to_csv(path + '.out', index=False)
"""


def _numbers(rows: int) -> pl.DataFrame:
    X, y = regression(rows, 20)
    return pl.DataFrame(X.round(5), [f"x{i}" for i in range(20)]).with_columns(y=y.round(5))


def _categories(rows: int) -> pl.DataFrame:
    X, y = regression(rows, 2)
    frame = pl.DataFrame(X.round(5), ["x0", "x1"])
    rng = np.random.default_rng(0)
    for column in range(10):
        codes = rng.integers(50, size=rows)
        y = y + rng.standard_normal(50)[codes]
        frame = frame.with_columns(("level " + pl.Series(codes).cast(str)).alias(f"c{column}"))
    return frame.with_columns(y=y.round(5))


def _file(name: str) -> str:
    """``numbers-1000.csv`` and the like, made on first use."""
    path = _FOLDER / name
    if not path.exists():
        _FOLDER.mkdir(exist_ok=True)
        kind, rows = path.stem.split("-")
        frame = {"numbers": _numbers, "categories": _categories}[kind](int(rows))
        draft = path.with_suffix(".part")
        (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(draft)
        draft.rename(path)
    return str(path)


def _python(*arguments: str) -> str:
    # An installed program has its bytecode cached, as the peers do.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, env=environment).stdout.decode()


def _script(name: str, *lines: str) -> str:
    return _python("-c", "\n".join([f"path = {_file(name)!r}", *lines]))


def _fit_case(title: str, name: str, peers: list[tuple[str, str]], prepare: str = "") -> Case:
    def ours() -> list[float]:
        text = _python("-m", "leastwise", "fit", _file(name), "--target", "y", "--json")
        return [json.loads(text)["coefficients"][column] for column in ("x0", "x1")]

    def peer(reader: str, model: str) -> list[float]:
        suffix = name.rpartition(".")[2]
        if model == "fereg":
            return json.loads(_script(name, _FEREG.format(format=suffix)))
        read = _READERS[reader].format(format=suffix)
        return json.loads(_script(name, _MODELS[model], read, prepare, _FIT))

    return Case(title, ours, {" + ".join(p): lambda p=p: peer(*p) for p in peers})


def _predict_case(name: str) -> Case:
    def ours() -> None:
        path = _file(name)
        if not Path(path + ".json").exists():
            _python("-m", "leastwise", "fit", path, "--target", "y", "--save", path + ".json")
        _python("-m", "leastwise", "predict", path + ".json", path, "--output", path + ".out")

    def peer() -> None:
        if not Path(_file(name) + ".pickle").exists():
            dump = "pickle.dump(LinearRegression().fit(X, y), open(path + '.pickle', 'wb'))"
            read = _READERS["pandas"].format(format="csv")
            _script(name, "import pickle", _MODELS["scikit-learn"], read, dump)
        _script(name, _PREDICT)

    return Case("predict, 3,000,000 × 21 CSV", ours, {"pandas + scikit-learn": peer}, None)


def command_line() -> Iterator[Case]:
    usual, quick = ("pandas", "scikit-learn"), ("Polars", "scikit-learn")
    fastest = [("Polars", "intelex"), ("Polars", "fereg")]
    yield _fit_case("fit, 1,000 × 21 CSV", "numbers-1000.csv", [usual, fastest[1]])
    yield _fit_case("fit, 3,000,000 × 21 CSV", f"numbers-{ROWS}.csv", [usual, *fastest])
    yield _fit_case("fit, 3,000,000 × 21 Parquet", f"numbers-{ROWS}.parquet", [quick, *fastest])
    yield _fit_case(
        "fit, 200,000 rows of ten 50-level categories",
        "categories-200000.csv",
        [usual],
        "X = pd.get_dummies(X, drop_first=True)",
    )
    yield _predict_case(f"numbers-{ROWS}.csv")


def in_a_process() -> Iterator[Case]:
    """With nothing left to import. The peer trusts the file, and neither side holds rows out."""
    import fereg

    formula = "y ~ " + " + ".join(f"x{i}" for i in range(20))

    def ours(path: str) -> Any:
        return lw.fit_file(path, formula=formula).summary().stderr

    def peer(path: str) -> Any:
        read = pl.read_csv if path.endswith(".csv") else pl.read_parquet
        return fereg.feols(formula, read(path)).se()

    for rows in (1000, 100_000, ROWS):
        for title, suffix in (("CSV", "csv"), ("Parquet", "parquet")):
            path = _file(f"numbers-{rows}.{suffix}")
            peers = {"Polars + fereg": partial(peer, path)}
            yield Case(f"{rows:,} × 21 {title}", partial(ours, path), peers)


def cluster() -> Iterator[Case]:
    """The clusters are already running, as one with an address would be."""
    from distributed import Client

    from leastwise.sources.workers.cluster import local_cluster

    def fit(client: Client) -> list[float]:
        paths = [_file(f"numbers-{ROWS}.parquet")] * 4
        return list(lw.fit_file(paths, "y", cluster=client).coefficients.values())

    with local_cluster(2) as two, local_cluster(1) as one, Client(two) as a, Client(one) as b:
        title = "fit on two workers, 12,000,000 × 21 Parquet"
        yield Case(title, lambda: fit(a), {"one worker": lambda: fit(b)}, 1e-12)


TABLES = {
    "Files, from the command line": command_line,
    "Files, in a running process": in_a_process,
    "Files, on a cluster": cluster,
}
