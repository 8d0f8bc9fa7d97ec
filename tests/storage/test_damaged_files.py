"""Every kind of file, damaged. LEASTWISE_FUZZ_ROUNDS asks for a longer run."""

import contextlib
import os
import random
from functools import partial

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.model_selection import KFold

import leastwise as lw
from leastwise.cli.app import app
from leastwise.errors import InputError
from tests.storage.mangling import mangled

ROUNDS = int(os.environ.get("LEASTWISE_FUZZ_ROUNDS", 5))
rng = np.random.default_rng(0)
X = pl.DataFrame(rng.normal(size=(60, 2)), ["a", "b"])
y = X["a"].to_numpy() + rng.normal(size=60)
TOWNS = np.array([*"uvwx"] * 15)
TABLE = X.with_columns(y=y, z=X["a"] + rng.normal(size=60), firm=np.arange(60) % 6, town=TOWNS)
FOLDS = KFold(2, shuffle=True, random_state=np.random.RandomState(0))


def row_by_row():
    return lw.Ridge(half_life=9).fit(X, y).partial_fit(X[:1], y[:1])


KINDS = {
    "effects": partial(lw.fit, TABLE, "y ~ a + b | firm + town", cov="cluster:firm"),
    "instruments": partial(lw.fit, TABLE, "y ~ b | firm | a ~ z"),
    "quantile": partial(lw.fit, TABLE, target="y", quantile=0.7),
    "groups": partial(lw.fit_groups, TABLE, "y ~ a * b + town", by="firm", cov="HC1"),
    "table regressor": lambda: lw.TableRegressor(poly={"a": 2}).fit(X, y),
    "targets": lambda: lw.LinearRegression().fit(X, np.c_[y, -y]),
    "stream": row_by_row,
    "tuned": lambda: lw.LassoCV(alphas=2, cv=FOLDS).fit(X, y),
    "huber": lambda: lw.HuberRegressor().fit(X, y),
    "recursive": lambda: lw.SGDRegressor(record_path=True).partial_fit(X, y),
    "implicit": lambda: lw.SGDRegressor("huber").partial_fit(X[:9], y[:9]),
    "scheduled": lambda: lw.SGDRegressor(eta0=0.01).partial_fit(X, y),
    "scaler": lambda: lw.StandardScaler().fit(X),
}


def use(loaded):
    """An estimator may object to a parameter, as it would to one that was typed."""
    if not hasattr(loaded, "get_params"):
        loaded.predict(TABLE)
        loaded.to_dict()
        loaded.update(TABLE.with_columns(y=-y))
        return
    for method in ("predict", "transform", "summary", "partial_fit"):
        arguments = {"summary": (), "partial_fit": (X, y)}.get(method, (X,))
        with contextlib.suppress(ValueError):
            str(getattr(loaded, method, lambda *_: None)(*arguments))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_works_or_is_refused(kind, tmp_path):
    KINDS[kind]().save(path := tmp_path / "model.json")
    TABLE[:3].write_csv(rows := tmp_path / "rows.csv")
    text, chance = path.read_text("utf-8"), random.Random(0)
    for content, message in [
        (text.replace('"version": 3', '"version": 4'), "newer leastwise.*Upgrade"),
        (text.replace("true", "false", 1).replace("1", "2", 20), "damaged"),
        *((text[: chance.randrange(len(text) - 2)], "damaged") for _ in range(5)),
    ]:
        path.write_text(content, "utf-8")
        with pytest.raises(InputError, match=message):
            lw.load(path)
    for _ in range(ROUNDS):
        path.write_text(mangled(text, chance))
        with contextlib.suppress(InputError):
            use(lw.load(path))
        show, predict = ["show", path], ["predict", path, rows]
        for arguments in (
            show, [*show, "--json"], predict, [*predict, "--interval", 0.9],
            [*predict, "--explain", "--unknown", "average"], ["export", path, "--sql", "duckdb"],
        ):  # fmt: skip
            CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
