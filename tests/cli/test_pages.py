"""The pages that the commands write. tests/reporting reads them in a browser."""

from pathlib import Path

import numpy as np
import polars as pl


def test_the_advice_is_spelled_for_the_command_line(run):
    x = np.linspace(-3, 3, 200)
    y = x**2 + np.random.default_rng(0).normal(size=200)
    pl.DataFrame({"x": x, "y": y}).write_csv("bend.csv")
    run("fit", "bend.csv", "--formula", "y ~ x", "--report", "page.html")
    assert "<code>--formula &#39;y ~ x + " in Path("page.html").read_text("utf-8")
