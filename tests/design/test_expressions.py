"""Expressions have the right values, gaps stay gaps, and unsound trees are refused."""

import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.design.expressions import check, evaluate
from leastwise.design.labels import Labels
from leastwise.design.rows import Rows
from leastwise.design.schema import Column
from leastwise.design.variables import Expression, Spline
from tests.design.formulas import KINDS, expression_of

nan, inf = np.nan, np.inf
MICROSECOND = 1 / 86_400e6
ROWS = Rows(
    np.arange(4),
    {
        "x": np.array([-1, 0, 4, nan]),
        "day": np.array([-MICROSECOND, 0, 1.5, nan]),
        "start": np.array([1.0, 1, 1, 1]),
    },
    {"a": Labels(np.arange(4), ["yes", "no", "", "yes"]), "b": Labels(np.zeros(4, int), ["no"])},
)
COLUMNS = {name: Column(name, kind) for name, kind in KINDS.items()} | {
    "day": Column("day", "date", origin=19723),  # Monday 1 January 2024
    "start": Column("start", "date", origin=19722),
}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("log(x)", [nan, -inf, np.log(4), nan]),
        ("1 / x", [-1, inf, 0.25, nan]),
        ("-x^2 + 2^3^2 - 8 / 4 / 2", [510, 511, 495, nan]),
        ("x^0", [1, 1, 1, nan]),
        ("sqrt(abs(x))", [1, 0, 2, nan]),
        ("hinge(x, -0.5)", [0, 0.5, 4.5, nan]),
        ("x >= 0 & !x > 1 | FALSE", [0, 1, 0, nan]),
        ("x > 0 | TRUE", [1, 1, 1, nan]),
        ("(x > -1) + (x > 0)", [0, 1, 2, nan]),
        ("a == ' yes'", [1, 0, nan, 1]),
        ("'maybe' != a", [1, 1, nan, 1]),
        ("a == b", [0, 1, nan, 0]),
        ("day >= '2024-01-01'", [0, 1, 1, nan]),
        ("day == '2024-01-02T13:00+01:00'", [0, 0, 1, nan]),
        ("hinge(day, '2024-01-02')", [0, 0, 0.5, nan]),
        ("day - start", [-MICROSECOND, 0, 1.5, nan]),
        ("year(day)", [2023, 2024, 2024, nan]),
        ("month(day - 1)", [12, 12, 1, nan]),
        ("weekday(day)", [7, 1, 2, nan]),
        ("hour(day)", [23, 0, 12, nan]),
        ("year(1e300 + day)", [nan] * 4),
    ],
)
def test_values(text, values):
    expression = expression_of(text)
    assert_allclose(evaluate(expression, ROWS, COLUMNS), values, rtol=1e-14)
    assert evaluate(expression, ROWS[:0], COLUMNS).shape == (0,)


def test_a_plain_column_is_not_copied():
    assert evaluate(expression_of("x"), ROWS, COLUMNS) is ROWS.numbers["x"]


@pytest.mark.parametrize("zone", [None, "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize(("span", "less"), [(100, 0), (20, 1), (500, 0)])
def test_calendar_parts_at_exact_hours_and_just_before(zone, span, less):
    halves = np.random.default_rng(0).integers(-span * 17520, min(span, 60) * 17520, 3000)
    microseconds = halves * 1_800_000_000 - less
    first = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    local = [
        (first + datetime.timedelta(microseconds=int(m))).astimezone(ZoneInfo(zone or "UTC"))
        for m in microseconds
    ]
    rows = Rows(halves, {"day": microseconds * MICROSECOND}, {})
    columns = {"day": Column("day", "date", origin=19723, zone=zone)}
    expected = np.array([(t.year, t.month, t.isoweekday(), t.hour) for t in local])
    for part, values in zip(["year", "month", "weekday", "hour"], expected.T, strict=True):
        assert_array_equal(evaluate(expression_of(f"{part}(day)"), rows, columns), values)
    for row, moment in enumerate(local[:30]):
        same = expression_of(f"day == '{moment.replace(tzinfo=None)}'")
        assert evaluate(same, rows, columns)[row] == 1


X, A = Expression("column", value="x"), Expression("column", value="a")
CUBIC = Spline("bs", 3, 0)


def nested(depth):
    expression = X
    for _ in range(depth):
        expression = Expression("log", (expression,))
    return expression


@pytest.mark.parametrize(
    "tree",
    [
        Expression("eval", (X,)),
        Expression("log"),
        Expression("log", (X, X)),
        Expression("log", (A,)),
        Expression("log", (X,), spline=CUBIC),
        Expression("month", (X,)),
        Expression("column", value="absent"),
        Expression("column", (X,), "x"),
        Expression("number", value=1.0),
        Expression("+", (X, Expression("number", value="1"))),
        Expression("+", (X, Expression("number", value=nan))),
        Expression("bs", (X,), 1.0),
        Expression("bs", (X,), 4.0, CUBIC),
        Expression("bs", (X,), 1.5, CUBIC),
        Expression("cr", (X,), 1.0, CUBIC),
        Expression("log", (Expression("bs", (X,), 1.0, CUBIC),)),
        Expression("bs", (X,), 1.0, Spline("bs", 99, 0)),
        Expression("bs", (X,), 1.0, Spline("bs", 3, 10**9)),
        Expression("bs", (X,), 1.0, Spline("bs", 3, 2, (1.0,))),
        Expression("bs", (X,), 1.0, Spline("bs", 3, 1, (nan,))),
        Expression("bs", (X,), 1.0, Spline("bs", 3, 1, (5.0,), (0.0, 1.0))),
        Expression("bs", (X,), 1.0, Spline("bs", 3, 0, (), (0.0, inf))),
        nested(5000),
    ],
)
def test_unsound_trees_are_refused(tree):
    with pytest.raises(ValueError, match=r"\.$"):
        check(tree, KINDS)
