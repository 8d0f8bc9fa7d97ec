"""A table of groups, and what it takes for their fits to be right."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw


def table(rows=160, groups=4, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    g, c = rng.integers(groups, size=rows), rng.choice(["a", "b", "c"], rows, p=[0.7, 0.15, 0.15])
    y = 9 + g * x / 3 - z + (c == "b") + noise / 2
    return pd.DataFrame({"g": g, "x": x, "z": z, "c": c, "w": rng.uniform(1, 3, rows), "y": y})


def line_of(model, intercept=True):
    return ({"intercept": model.intercept} if intercept else {}) | model.coefficients


def assert_as_fresh(groups, rows, *formula, errors=False, **options):
    frame = pl.DataFrame(groups.to_frame(errors)).to_pandas().set_index("g")
    predicted = groups.predict(rows)
    assert [*groups] == [*frame.index] == sorted(set(rows.g))
    for key, own in rows.groupby("g"):
        fresh = lw.fit(own.drop(columns="g"), *formula, test_size=0, **options)
        summary, row, kept = fresh.summary(), frame.loc[key], groups[key]
        line = line_of(fresh, "intercept" in frame)
        assert row[[*line]].tolist() == pytest.approx([*line.values()], rel=1e-9)
        assert line_of(kept) == pytest.approx(line_of(fresh), rel=1e-9)
        assert (row.rows, row.r2) == pytest.approx((summary.n_rows, summary.r2), rel=1e-9)
        np.testing.assert_allclose(predicted[rows.g == key], fresh.predict(own), rtol=1e-8)
        np.testing.assert_allclose(kept.predict(own), fresh.predict(own), rtol=1e-8)
        if errors:
            assert row.residual_sd == pytest.approx(summary.residual_sd, rel=1e-9)
            for suffix, values in (("stderr", summary.stderr), ("p", summary.p_value)):
                found = row[[f"{term}_{suffix}" for term in line]].astype(float)
                np.testing.assert_allclose(found, values, rtol=1e-8)
            np.testing.assert_allclose(kept.summary().stderr, summary.stderr, rtol=1e-8)
            assert kept.summary().aic == pytest.approx(summary.aic, rel=1e-9)
