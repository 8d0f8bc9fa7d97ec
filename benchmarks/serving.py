"""Predicting from frames and single rows, beside a scikit-learn pipeline that does the same.

The Ames table comes from the folder in LEASTWISE_REFERENCE_DATA.
"""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import leastwise as lw
from benchmarks.harness import Case
from benchmarks.tables import LEVELS, NUMBERS, mixed


def pipeline(frame: Any, target: str, numbers: list[str], categories: list[str]) -> Any:
    """It fills gaps only if there are any."""
    has_gaps = frame[numbers].isna().any(axis=None)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categories),
        (SimpleImputer(add_indicator=True) if has_gaps else "passthrough", numbers),
    )
    return make_pipeline(encoder, LinearRegression(tol=1e-12)).fit(frame, frame[target])


def one_row() -> Iterator[Case]:
    folder = Path(os.environ.get("LEASTWISE_REFERENCE_DATA", "../shared/data")) / "tables"
    for name, target in [("AmesHousing", "SalePrice"), ("insurance", "charges")]:
        frame = pd.read_csv(folder / f"{name}.csv").drop(columns=["Order", "PID"], errors="ignore")
        model, numbers = lw.fit(frame, target=target), [*frame.select_dtypes("number")]
        text = [column for column in frame if column not in numbers]
        peer = pipeline(frame, target, [column for column in numbers if column != target], text)
        row = frame[:1].copy()
        peers = {"scikit-learn": partial(peer.predict, row)}
        record = json.loads(row.to_json(orient="records"))[0]
        yield Case(f"{name}, predict_one", partial(model.predict_one, record), peers, None)
        yield Case(f"{name}, pandas", partial(model.predict, row), peers, None)
        yield Case(f"{name}, Polars", partial(model.predict, pl.from_pandas(row)), peers, None)


def million_rows() -> Iterator[Case]:
    frame = pd.DataFrame(mixed(1_000_000))
    model, peer = lw.fit(frame[:20_000], "y ~ ."), pipeline(frame[:20_000], "y", NUMBERS, [*LEVELS])
    for kind in ("str", "object", "category"):
        own = frame.astype(dict.fromkeys(LEVELS, kind))
        peers = {"scikit-learn": partial(peer.predict, own)}
        yield Case(f"pandas, {kind}", partial(model.predict, own), peers)
    own = pl.from_pandas(frame)
    peers = {"scikit-learn, on Polars": partial(peer.predict, own)}
    yield Case("Polars", partial(model.predict, own), peers)
    yield Case("Arrow", partial(model.predict, pa.table(frame)), peers)


TABLES = {"Predicting one row": one_row, "Predicting 1,000,000 rows": million_rows}
