"""Mistakes in a formula are pointed at, and what is written can be read back."""

import dataclasses
import random

import numpy as np
import pytest

from leastwise.design import splines
from leastwise.design.expressions import check
from leastwise.design.formula.functions import DEPTH, PARAMETERS, PRECEDENCE
from leastwise.design.formula.syntax import parse
from leastwise.design.formula.writing import literal, quote, write, write_factor
from leastwise.errors import InputError
from tests.design.formulas import KINDS, bound, expression_of


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("§y + x", "the target, then ~"),
        ("§~ x", "the target, then ~"),
        ("y ~ x +§", "missing at the end"),
        ("y ~ x §~ z", "has one ~"),
        ("y ~ x | §log(a)", "An effect to absorb is a column"),
        ("y ~ (1 §| a)", "only inside I()"),
        ("y ~ x + z §> 3", "inside I()"),
        ("y ~ §lgo(x)", "Did you mean log()?"),
        ("y ~ §ns(x, 3)", "Did you mean cr()?"),
        ("y ~ §__import__('os')", "There is no function '__import__'"),
        ("y ~ x + §strat", "The table has no column 'strat'. Did you mean 'start'?"),
        ("y ~ unit §price", "back-quotes"),
        ("y ~ §2020", "back-quotes"),
        ("y ~ x §− z", "Write - in place of −"),
        ("y ~ log§(x", "This ( is never closed"),
        ("y ~ §`x", "This ` is never closed"),
        ("y ~ x§)", "closes nothing"),
        ("y ~ §log(a)", "'a' is a category"),
        ("y ~ I(a §== 4)", "in quotes"),
        ("y ~ I(§a = 'p')", "Write == to compare"),
        ("y ~ I(1 < x §< 2)", "Join two comparisons"),
        ("y ~ I(day §> 2020-01-01)", "Write a date in quotes"),
        ("y ~ §hinge(day, 'May')", "'May' is not a date"),
        ("y ~ §month(x)", "takes a date"),
        ("y ~ §hinge(x)", "write hinge(x, knot)"),
        ("y ~ log(x, §2)", "takes only 1 argument"),
        ("y ~ poly(x, §11)", "from 1 to 10"),
        ("y ~ poly(x, 2, raw=§FALSE)", "always gives raw powers"),
        ("y ~ I(x^6):§I(x^5)", "to the power 11"),
        ("y ~ bs(x, §knot=[1])", "Did you mean knots=?"),
        ("y ~ bs(x, df=§2)", "from 3 to"),
        ("y ~ §bs(x, knots=c(1, 1))", "must all differ"),
        ("y ~ §cr(x)", "needs df= or knots="),
        ("y ~ log(§bs(x))", "cannot be inside a function"),
        ("y ~ C(a, base=§north)", "in quotes"),
        ("y ~ C(a, base='p') + C(a, base=§'q'):x", "another base"),
        ("y ~ x:§1", "only be added or subtracted"),
        ("y ~ x:§-z", "cannot be removed from a product"),
        ("y ~ x^§0.5", "Outside I()"),
        ("y ~ x + §y", "cannot also be on the right"),
        ("log(y) ~ x:§I(y / z)", "cannot also be on the right"),
        ("§a ~ x", "The target must be a number"),
        ("y ~ §0", "no terms"),
    ],
)
def test_a_mistake_is_named_and_pointed_at(marked, message):
    text = marked.replace("§", "")
    with pytest.raises(InputError) as caught:
        bound(text)
    first, *rest = str(caught.value).split("\n")
    assert message in first
    assert rest == [text, " " * marked.index("§") + "^"]


@pytest.mark.parametrize("before", [0, 5, 17, 18, 300])
@pytest.mark.parametrize("after", [0, 5, 17, 300])
def test_a_long_formula_is_shown_around_the_place(before, after):
    with pytest.raises(InputError) as caught:
        parse("y ~ " + "x +\n" * before + "\x1b" + " + z" * after)
    _, shown, caret = str(caught.value).split("\n")
    assert len(shown) <= 76
    assert shown[len(caret) - 1 :].startswith(r"\x1b")


def test_the_caret_allows_for_wide_characters():
    with pytest.raises(InputError, match=r"\n价格 ~ \$\n {7}\^$"):
        parse("价格 ~ $")


@pytest.mark.parametrize(
    "right",
    [
        "(" * 9999 + "x" + ")" * 9999,
        "-" * 9999 + "x",
        "log(" * 100 + "x" + ")" * 100,
        "(" * 130 + "x" + ":z*w+a)" * 130,
        "I(x" + "^x" * 9999 + ")",
        "I(x" + "+x" * 9999 + ")",
        "x" + " " * 1_000_000,
    ],
    ids=range(7),
)
def test_length_and_nesting_are_limited(right):
    with pytest.raises(InputError, match=r"deep|at most"):
        bound(f"y ~ {right}")


def test_the_deepest_expression_can_be_written_and_read():
    expression = expression_of("x - (" * (DEPTH - 1) + "x" + ")" * (DEPTH - 1))
    check(expression, KINDS)
    assert expression_of(write(expression)) == expression


def test_any_name_and_string_can_be_quoted():
    generator = random.Random(0)
    names = ["", ".", ".5", "1e3", "TRUE", "log", "a.b", "é", "x²", "a\\", "\\`"]
    names += ["".join(generator.choices("a1._ `\\\"'\n~é价−", k=3)) for _ in range(500)]
    for name in names:
        formula = parse(f"{quote(name)} ~ {literal(name)}")
        assert (formula.names, formula.right.text) == ((name,), name)
    assert [quote("log"), quote("a.b"), quote("a b")] == ["log", "a.b", "`a b`"]


def random_arithmetic(generator, depth):
    if depth == 0:
        return generator.choice(
            ["x", "`unit price`", "2", "-0.1", "1e-30", "hour(day)", "(a=='\"')"]
        )
    left, right = (random_arithmetic(generator, generator.randrange(depth)) for _ in range(2))
    operator = generator.choice(["+", "-", "*", "/", "**", "<", "!=", "&", "|"])
    forms = [f"(-{left})", f"(!{left})", f"exp({left})", f"hinge({left}, {right})"]
    return generator.choice([*forms, *[f"({left} {operator} {right})"] * 6])


def test_written_expressions_are_read_back():
    generator = random.Random(0)
    for _ in range(1000):
        expression = expression_of(f"{random_arithmetic(generator, 5)} * z")
        assert expression_of(write(expression)) == expression


@pytest.mark.parametrize("call", ["bs(x, df=5, degree=2)", "bs(x)", "cr(log(x), df=4)"])
def test_splines_are_read_back_before_and_after_learning(call):
    for variable in bound(f"y ~ {call}").variables:
        spline = splines.learn(variable.expression.spline, np.linspace(-1, 1, 30), -1, 1)
        for curve in [variable.expression, dataclasses.replace(variable.expression, spline=spline)]:
            assert [v.expression for v in bound(f"y ~ {write(curve)}").variables] == [curve]


WORDS = [*KINDS, *PRECEDENCE, *"()()[],=.01234~`'\"", "'p'", "'2024-02-29'", "TRUE", "1e400", "\0"]
CALLS = [
    *(f"{name}(§)" for name in PARAMETERS),
    *("§ + §", "§:§", "§ * §", "§ / §", "§ - §", "(§)^2", "(§ > §)", "(§ == 'p')", "-§"),
    *("poly(§, 3)", "hinge(§, §)", "hinge(§, '2024-02-29')", "C(§, base=2)", "bs(§)[2]"),
    *("cr(§, df=3)", "bs(§, knots=[1, 2])", "bs(§, §, knots=§)"),
]


def random_formula(generator):
    """Mostly well formed, with a stray word now and then."""
    text = generator.choice(["y ~ §", "y ~ § + §", "§ ~ §"])
    for _ in range(generator.randrange(6)):
        parts = text.split("§")
        at = generator.randrange(len(parts) - 1)
        text = "§".join(parts[: at + 1]) + generator.choice(CALLS) + "§".join(parts[at + 1 :])
    while "§" in text:
        text = text.replace("§", generator.choice(["x", "x", "z", "w", "a", "day", "1", "."]), 1)
    while generator.random() < 0.3:
        at = generator.randrange(len(text))
        text = text[:at] + generator.choice(WORDS) + text[at + generator.randrange(2) :]
    return text


def assert_sound(specification):
    """Its names differ, and it can be stored, and written out again."""
    variables = {variable.name: variable for variable in specification.variables}
    assert len({specification.target.name, *variables}) == len(variables) + 1
    for variable in (specification.target, *variables.values()):
        check(variable.expression, KINDS)
    for block in specification.blocks:
        for name, power in [*block.powers, *[(name, 1) for name, _ in block.categories]]:
            again = bound(f"y2 ~ {write_factor(variables[name], power)}", {**KINDS, "y2": "number"})
            assert dataclasses.replace(again.variables[0], name=name) == variables[name]


def test_only_input_errors_escape():
    generator, accepted = random.Random(0), 0
    for _ in range(4000):
        try:
            specification = bound(random_formula(generator))
        except InputError:
            continue
        assert_sound(specification)
        accepted += 1
    assert accepted > 500
