"""A formula's design matrix, built in the plainest way from its blocks."""

import dataclasses
import itertools

import numpy as np
import pandas as pd

from leastwise.design import splines
from leastwise.design.expressions import check, evaluate
from leastwise.design.formula.binding import bind
from leastwise.design.formula.syntax import parse
from leastwise.design.labels import Labels
from leastwise.design.names import ColumnFinder
from leastwise.design.rows import Rows
from leastwise.design.schema import Column

KINDS = {
    **dict.fromkeys(["y", "x", "z", "w", "unit price"], "number"),
    **dict.fromkeys("abc", "category"),
    **dict.fromkeys(["day", "start"], "date"),
}


def bound(text, kinds=KINDS):
    return bind(parse(text), ColumnFinder([*kinds], "The table"), kinds, [*kinds])


def expression_of(text, kinds=KINDS):
    return bound(f"{text} ~ 1", kinds).target.expression


def power_names(block):
    return [name if power == 1 else f"{name}^{power}" for name, power in block.powers]


def terms_of(text, kinds=KINDS):
    """The blocks in a line. A category with every level is marked +."""
    specification = bound(text, kinds)
    blocks = [
        ":".join(
            power_names(block) + [name + "+" * (not drops) for name, drops in block.categories]
        )
        for block in specification.blocks
    ]
    return " | ".join(["1"] * specification.intercept + blocks)


def design_matrix(text, frame):
    """The terms by name, and the target."""
    kinds = {c: "number" if frame[c].dtype.kind in "if" else "category" for c in frame}
    specification, columns = bound(text, kinds), {c: Column(c, kinds[c]) for c in frame}
    rows = Rows(
        np.arange(len(frame)),
        {c: frame[c].to_numpy(float) for c in frame if kinds[c] == "number"},
        {c: Labels(*pd.factorize(frame[c])) for c in frame if kinds[c] == "category"},
    )
    values = {}
    for variable in specification.variables:
        expression = variable.expression
        check(expression, kinds)
        if expression.spline:
            x = evaluate(expression, rows, columns)
            spline = splines.learn(expression.spline, x, x.min(), x.max())
            expression = dataclasses.replace(expression, spline=spline)
        if expression.function == "column":
            values[variable.name] = frame[expression.value].to_numpy()
        else:
            values[variable.name] = evaluate(expression, rows, columns)
    terms = {"intercept": np.ones(len(frame))} if specification.intercept else {}
    for block in specification.blocks:
        product = np.ones(len(frame))
        for name, power in block.powers:
            product = product * values[name].astype(float) ** power
        choices = [
            [(name, level) for level in sorted(set(values[name]))[drops:]]
            for name, drops in block.categories
        ]
        for levels in itertools.product(*choices):
            title = ":".join(power_names(block) + [f"{name}={level}" for name, level in levels])
            assert title not in terms
            terms[title] = product * np.all([values[name] == level for name, level in levels], 0)
    return pd.DataFrame(terms), evaluate(specification.target.expression, rows, columns)
