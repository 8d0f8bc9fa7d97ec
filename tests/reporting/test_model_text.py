"""The table of coefficients shows rounding as 0, and folds in a terminal."""

import sys

import numpy as np
import pytest

import leastwise as lw
from leastwise.cli.fit import print_model

X, Z = np.random.default_rng(0).uniform(0, 9, (2, 50)).round(1)


def row(model, name):
    return next(line.split()[1:] for line in str(model).splitlines() if line.startswith(f"{name} "))


def test_a_perfect_fit_shows_no_rounding():
    model = lw.fit({"x": X, "z": Z, "y": (0.3 * X).round(2)}, target="y")
    assert model.coefficients["z"] != 0
    assert row(model, "z") == row(model, "(intercept)") == ["0", "0", "0", "0", "–"]
    assert row(model, "x")[:4] == ["0.3", "0", "0.3", "0.3"]
    assert "e-1" not in str(model)


def test_a_slope_that_is_zero_by_symmetry():
    model = lw.fit({"x": [0.1, 0.2, 0.3, 0.4, 0.5], "y": [0.4, 0.1, 0, 0.1, 0.4]}, "y ~ x")
    assert row(model, "x")[0] == "0"
    assert "-0.0000" not in str(model)


@pytest.mark.parametrize(
    ("x", "y", "slope"),
    [
        (X * 1e20, X, "1e-20"),
        ((10 * X).round(), 1e15 + (10 * X).round(), "1"),
        (X, X / 1e30, "1e-30"),
    ],
)
def test_a_small_effect_is_not_rounding(x, y, slope):
    assert row(lw.fit({"x": x, "y": y}, "y ~ x"), "x")[0] == slope


def test_a_terminal_gets_the_strongest_levels(capsys, monkeypatch):
    shop, x = np.arange(600) % 60, np.resize(X, 600)
    table = {"shop": [f"s{n:02}" for n in shop], "x": x, "y": shop + np.sin(np.arange(600))}
    model = lw.fit(table, "y ~ shop + x")
    print_model(model, False)
    assert capsys.readouterr().out.count("\nshop=") == 59
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_model(model, False)
    lines = capsys.readouterr().out.splitlines()
    names = [line.split()[0] for line in lines[3:25]]
    assert names == ["(intercept)", *(f"shop=s{n}" for n in range(40, 60)), "x"]
    assert lines[26].startswith("Not shown: 39 weaker levels of shop (39). To see all")


@pytest.mark.parametrize(
    ("offset", "options"),
    [
        (1.7e12, {}),
        (1.7e12, {"ridge": 1e-12}),
        (1e20 * (np.arange(600) == 5), {"loss": "huber", "ridge": 1e-12}),
    ],
)
def test_a_small_effect_beside_timestamps_or_an_outlier_is_no_rounding(offset, options):
    x, z, noise = np.random.default_rng(0).normal(size=(3, 600))
    y = offset + 1e3 * x + 3e-3 * z + 1e-5 * noise
    model = lw.fit({"x": x, "z": z, "y": y}, "y ~ x + z", **options)
    [printed] = (line.split()[1] for line in str(model).splitlines() if line.startswith("z "))
    assert float(printed) == pytest.approx(3e-3, rel=0.01)


@pytest.mark.parametrize("offset", [1e6, 1e9])
def test_a_penalised_fit_far_from_zero_shows_no_rounding(offset):
    model = lw.fit({"x": X, "z": Z, "y": offset + 2e-3 * X}, "y ~ x + z", ridge=1e-12)
    assert model.coefficients["z"] != 0
    assert [row(model, "x")[0], row(model, "z")[0]] == ["0.002", "0"]
