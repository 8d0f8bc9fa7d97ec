"""The changes to a table's model that its checks' warnings suggest, and how to ask for each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from leastwise.design import limits
from leastwise.design.formula.coding import code_blocks
from leastwise.design.formula.describing import written_category
from leastwise.design.formula.tokens import tokenize
from leastwise.design.formula.writing import write, write_factor
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING
from leastwise.design.variables import Block, Expression, Powers, Variable
from leastwise.diagnostics.findings import Diagnostics
from leastwise.diagnostics.trials import BENT_FEATURES
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats
from leastwise.wording import option

_KNOT_QUANTILES = np.arange(1, 10) / 10
_MOST_FACTORS = 3


@dataclass(frozen=True)
class Remedy:
    """Of several with one subject, only the best is offered."""

    check: str
    subject: object
    action: str
    options: dict[str, Any]
    added: tuple[Block, ...] = ()
    removed: tuple[Block, ...] = ()
    variable: tuple[Variable, Floats] | None = None  # one that the model lacks, and its values
    logs_target: bool = False


def remedies(model: TableFit, found: Diagnostics, rows: Rows) -> Iterator[Remedy]:
    """All but the penalty, the simplest first. The rows place the knots of hinges."""
    schema, warned = model.schema, found.warned
    terms = dict(zip(model.design.names, model.design.terms, strict=True))

    def factors(name: str) -> list[str]:
        powers, levels = terms[name]
        if any(power == IS_MISSING for _, power in powers):
            return []
        return [*Counter(dict(powers)).elements(), *dict(levels)]

    if check := found.suggests_log:
        yield from _log_of_target(model, check)
    bent = [*map(factors, warned.get("curvature", ()))]
    numbers = dict.fromkeys(n for names in bent for n in names if _is_plain_number(schema, n))
    for name in [*numbers][:BENT_FEATURES]:
        yield from _curves(model, schema.feature[name], rows)
    for name, *others in (names for names in bent[:BENT_FEATURES] if len(names) == 2):
        if _is_plain_number(schema, name) and schema.feature[others[0]].is_category:
            yield from _product(model, "curvature", [name, name, *others])  # a bend for each level
            yield from _hinges(model, schema.feature[name], rows, *others)
    pair = [*map(factors, warned.get("interaction", ()))]
    if pair and all(pair):
        yield from _product(model, "interaction", [*pair[0], *pair[1]])


def _is_plain_number(schema: Schema, name: str) -> bool:
    variable = schema.feature[name]
    return not (variable.is_category or variable.expression.spline)


def _has_logarithm(model: TableFit, variable: Variable) -> bool:
    """Whether it is a column that is above zero in every row, sampled or not."""
    is_column = bool(variable.column) and model.schema.kind_of(variable) == "number"
    return is_column and model.design.census.numbers[variable.name].low + variable.origin > 0


def _log_of_target(model: TableFit, check: str) -> Iterator[Remedy]:
    schema, target = model.schema, model.schema.target
    if not _has_logarithm(model, target):
        return
    action, options = _using("log", [*_logged(schema), target.subject])
    if schema.formula:
        left = write(Expression("log", (target.expression,)))
        tilde = next(position for kind, _, position in tokenize(schema.formula) if kind == "~")
        action = f"Make {left} the left side of the formula"
        options = {"formula": f"{left} {schema.formula[tilde:]}"}
    yield Remedy(check, target.name, action, options, logs_target=True)


def _curves(model: TableFit, variable: Variable, rows: Rows) -> Iterator[Remedy]:
    schema, name = model.schema, variable.name
    if _has_logarithm(model, variable):
        yield from _log_of_feature(model, variable, rows)
    degrees = _degrees(schema)
    present = degrees.get(name, 0)
    highest = present if _is_redundant(model, name) else min(present + 2, limits.POWER)
    for degree in range(present + 1, highest + 1):
        added = _lacking(schema, [name] * degree)
        asked = {schema.feature[n].subject: d for n, d in (degrees | {name: degree}).items()}
        asked = {column: d for column, d in asked.items() if d > 1}
        how = _adding(model, added) if schema.formula else _using("poly", asked)
        yield Remedy("curvature", name, *how, added)
    yield from _hinges(model, variable, rows)


def _hinges(model: TableFit, old: Variable, rows: Rows, *categories: str) -> Iterator[Remedy]:
    """Only for a formula, since no option makes a hinge."""
    schema, values = model.schema, rows.numbers[old.name] + old.origin
    for knot in _knots(values) if schema.formula and schema.kind_of(old) == "number" else ():
        if new := _new(schema, "hinge", old.expression, Expression("number", value=knot)):
            added = _lacking(_with(schema, new), [new.name, *categories])
            subject = frozenset([old.name, *categories]) if categories else old.name
            how, variable = _adding(model, added, new), (new, np.maximum(values - knot, 0))
            yield Remedy("curvature", subject, *how, added, variable=variable)


def _knots(values: Floats) -> list[float]:
    """Quantiles, rounded to about a hundredth of their range."""
    quantiles = np.nanquantile(values, _KNOT_QUANTILES)
    if not (span := np.ptp(quantiles)) > 0:
        return []
    digits = 1 - int(np.floor(np.log10(span)))
    return sorted({round(knot, digits) for knot in quantiles.tolist()})


def _new(schema: Schema, function: str, *arguments: Expression) -> Variable | None:
    """The variable for this call, unless the model has it."""
    new = Variable(write(expression := Expression(function, arguments)), expression)
    is_known = any(v.name == new.name or v.expression == expression for v in schema.variables)
    return None if is_known else new


def _with(schema: Schema, *new: Variable) -> Schema:
    return replace(schema, features=(*schema.features, *new))


def _log_of_feature(model: TableFit, old: Variable, rows: Rows) -> Iterator[Remedy]:
    """A formula gains it as a term. The option replaces the column in every term."""
    schema = model.schema
    if not (new := _new(schema, "log", old.expression)):
        return
    variable = new, np.log(rows.numbers[old.name] + old.origin)
    if schema.formula:
        added: tuple[Block, ...] = (Block(((new.name, 1),)),)
        yield Remedy("curvature", old.name, *_adding(model, added, new), added, variable=variable)
        return
    removed = tuple(block for block in schema.blocks if old.name in dict(block.powers))
    added = tuple(
        Block(tuple((new.name if n == old.name else n, p) for n, p in powers), categories)
        for powers, categories in removed
    )
    how = _using("log", [*_logged(schema), old.subject])
    yield Remedy("curvature", old.name, *how, added, removed, variable)


def _product(model: TableFit, check: str, names: Sequence[str]) -> Iterator[Remedy]:
    schema = model.schema
    numbers = [name for name in names if not schema.feature[name].is_category]
    factors = [*numbers, *dict.fromkeys(name for name in names if name not in numbers)]
    subject = frozenset(factors)
    is_unfit = any(
        schema.feature[name].expression.spline
        or (numbers.count(name) > 1 and _is_redundant(model, name))
        for name in numbers
    )
    if is_unfit or len(factors) > _MOST_FACTORS or not (added := _lacking(schema, factors)):
        return
    if schema.formula:
        yield Remedy(check, subject, *_adding(model, added), added)
        return
    products = [*(each for each in map(_factors, schema.blocks) if len(set(each)) > 1), factors]
    asked = [":".join(schema.feature[name].subject for name in each) for each in products]
    yield Remedy(check, subject, *_using("interact", asked), added)


def _is_redundant(model: TableFit, name: str) -> bool:
    """Whether the table of coefficients marks this number or a power of it."""
    design = model.design
    if model.fit.uncertainty is None:
        return False
    identified = model.fit.summary(design.names).identified[design.schema.has_constant_term :]
    marked = (term for term, known in zip(design.terms, identified, strict=True) if not known)
    return any(not term.levels and dict(term.powers).get(name) for term in marked)


def _factors(block: Block) -> list[str]:
    return [*Counter(dict(block.powers)).elements(), *dict(block.categories)]


def _degrees(schema: Schema) -> dict[str, int]:
    """The highest power of each number that is a term by itself."""
    alone = (powers[0] for powers, levels in schema.blocks if len(powers) == 1 and not levels)
    return dict(sorted(alone, key=lambda pair: pair[1]))


def _logged(schema: Schema) -> list[str]:
    return [variable.subject for variable in schema.variables if variable.is_log]


def _lacking(schema: Schema, factors: Sequence[str]) -> tuple[Block, ...]:
    """What the model lacks of a product and its parts, without which origins would matter."""
    order = [*schema.feature].index

    def term(names: Sequence[str]) -> tuple[Powers, tuple[str, ...]]:
        counts = Counter(sorted(names, key=order))
        categories = tuple(name for name in counts if schema.feature[name].is_category)
        return tuple(pair for pair in counts.items() if pair[0] not in categories), categories

    present = [(powers, tuple(dict(categories))) for powers, categories in schema.blocks]
    parts = (part for size in range(len(factors)) for part in combinations(factors, size + 1))
    known = len(code_blocks(present, schema.intercept))
    return code_blocks([*present, *map(term, parts)], schema.intercept)[known:]


def _using(name: str, values: list[str] | dict[str, int]) -> tuple[str, dict[str, Any]]:
    """An option with all its values, those already given among them."""
    value = values[0] if isinstance(values, list) and len(values) == 1 else values
    return f"Use {option(name, value)}", {name: value}


def _adding(model: TableFit, blocks: Sequence[Block], *new: Variable) -> tuple[str, dict[str, Any]]:
    schema = _with(model.schema, *new)
    terms = " + ".join(
        ":".join(
            [write_factor(schema.feature[name], power) for name, power in powers]
            + [written_category(model.design, name) for name, _ in categories]
        )
        for powers, categories in blocks
    )
    return f"Add {terms} to the formula", {"formula": f"{schema.formula} + {terms}"}
