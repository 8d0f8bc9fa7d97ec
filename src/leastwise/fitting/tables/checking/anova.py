"""F tests of whole terms, and of one model against a larger one."""

import math
from collections.abc import Collection

import numpy as np

from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term
from leastwise.design.variables import Block
from leastwise.errors import InputError
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.hypotheses import Anova, FTest, added_test, beyond
from leastwise.kernels.arrays import Floats
from leastwise.wording import counted, listed

_SAME = 1e-7  # of a column's deviation


def term_tests(model: TableFit) -> Anova:
    """Type II: each term is tested after all those that do not contain it (Nelder 1977)."""
    errors, design = model.fit.errors().require_present(), model.design
    factors = [_factors(model.schema, term) for term in design.terms]
    sets, columns = [*map(set, factors)], _columns(model)

    def without(dropped: list[bool]) -> Floats:
        return beyond(errors.fit, np.flatnonzero(np.logical_not(dropped)), columns)

    tests = Anova()
    for own in dict.fromkeys(factors):
        added, later = (
            without([test(each) for each in sets]) for test in (set(own).__le__, set(own).__lt__)
        )
        tests[":".join(own)] = added_test(":".join(own), errors, added, later)
    return tests


def _factors(schema: Schema, term: Term) -> tuple[str, ...]:
    """A category is one factor, and so are all the curves of a spline."""

    def number(name: str, power: int) -> str:
        name = name.rpartition("[")[0] if schema.feature[name].expression.spline else name
        if power == IS_MISSING:
            return f"{name} (missing)"
        return name if power == 1 else f"{name}^{power}"

    return (*(number(*power) for power in term.powers), *dict(term.levels))


def _columns(model: TableFit) -> Floats:
    """The terms as they are named, and not about their origins, in whitened coordinates."""
    fit, design = model.fit.whitening, model.design
    if not design.origins:
        return fit.columns
    start = 1 - fit.fit_intercept
    return fit.columns @ design.shift_matrix(design.origins).hi[start:, start:]


def nested_test(first: TableFit, second: TableFit) -> FTest:
    """Whether the larger model's further terms add anything, under its errors."""
    small, large = sorted((first, second), key=lambda m: -m.fit.errors().fit.df_residual)
    _require_same_rows(small, large)
    if small.fit.method.title != large.fit.method.title:
        titles = listed([model.fit.method.title for model in (small, large)])
        raise InputError(f"The models were fitted with different losses: {titles}.")
    errors, fewer = large.fit.errors().require_present(), small.fit.whitening
    if lacking := _lacking(small.schema, large.schema):
        raise InputError(f"The models are not nested: the larger one lacks {listed(lacking)}.")
    if not (df := fewer.df_residual - errors.fit.df_residual):
        raise InputError("The models have as many parameters as each other, so there is no test.")
    name = f"The larger model's {counted(df, 'further parameter')}"
    if errors.cov.is_classical and not (small.schema.first_stage or large.schema.first_stage):
        gain = float((fewer.squared_error - errors.fit.squared_error).hi[0])
        variance = float(errors.fit.residual_sd[0]) ** 2
        return FTest.of(name, max(gain, 0.0) / variance if variance > 0 else math.nan, df, errors)
    shared = {_factors(small.schema, term) for term in small.design.terms}
    kept = [set(_factors(large.schema, term)) in map(set, shared) for term in large.design.terms]
    added = beyond(errors.fit, np.flatnonzero(kept), _columns(large))
    if len(added) != df or set(small.schema.absorbed) != set(large.schema.absorbed):
        raise InputError(
            "With robust errors or instruments, the larger model must only add terms to the "
            "smaller one's. For another hypothesis, use its test()."
        )
    return added_test(name, errors, added, added[:0])


def _require_same_rows(small: TableFit, large: TableFit) -> None:
    if (a := small.schema.target).expression != (b := large.schema.target).expression:
        raise InputError(f"The models predict different things: {a.name} and {b.name}.")
    counts = [model.fit.require_moments().count for model in (small, large)]
    if counts[0] != counts[1]:
        raise InputError(
            f"The models were fitted to different rows: {counts[0]:,} and {counts[1]:,}. If some "
            "were dropped for gaps or as singletons, fit both without those."
        )
    alike, known = _alike(small.schema, large.schema), set(large.seen.terms)
    shared = [
        term for term in small.seen.terms if term in known and _is_as_read(term, small, alike)
    ]
    ours, theirs = (model.seen.in_terms(shared).moments for model in (small, large))
    assert ours
    assert theirs
    sizes = np.sqrt(np.abs(ours.scatter.diagonal()) + 1e-14 * ours.squares())
    if not (
        math.isclose(ours.weight, theirs.weight)
        and abs(ours.mean[-1] - theirs.mean[-1]) * ours.weight**0.5 <= _SAME * sizes[-1]
        and (np.abs(ours.scatter - theirs.scatter) <= _SAME * np.outer(sizes, sizes)).all()
    ):
        raise InputError("The models were fitted to different rows or weights.")


def _alike(small: Schema, large: Schema) -> set[str]:
    """The features that both have. Splines with other knots have only their names in common."""
    theirs = {(v.name, v.expression, v.is_category) for v in large.features}
    return {v.name for v in small.features if (v.name, v.expression, v.is_category) in theirs}


def _is_as_read(term: Term, model: TableFit, among: set[str]) -> bool:
    """Whether its scatter is the same whatever the model's origins and placeholders."""
    if name := term.alone:
        return name in among and not model.seen.census.numbers[name].missing
    return not term.powers and among.issuperset(dict(term.levels))


def _lacking(small: Schema, large: Schema) -> list[str]:
    """What the one has, and the other does not plainly span."""
    groups = [*map(set, large.absorbed)]
    groups += [
        _columns_in(large, b)
        for b in large.blocks
        if not b.powers and all(large.feature[n].column for n, _ in b.categories)
    ]
    alike = _alike(small, large)
    curves = {v.expression.arguments for v in large.features if v.expression.spline}

    def is_spanned(block: Block) -> bool:
        powers, names = set(block.powers), dict(block.categories).keys()
        if alike.issuperset(dict(powers)) and any(
            powers == set(b.powers) and names <= dict(b.categories).keys() for b in large.blocks
        ):
            return True
        is_line = not names and [power for _, power in powers] == [1]
        is_curved = is_line and (small.feature[block.powers[0][0]].expression,) in curves
        return is_curved or _is_within(_columns_in(small, block), groups)

    has_constant = large.intercept or any(not block.powers for block in large.blocks)
    return [
        *["an intercept"] * (small.intercept and not has_constant),
        *(":".join(key) for key in small.absorbed if not _is_within(key, groups)),
        *(":".join(dict([*b.powers, *b.categories])) for b in small.blocks if not is_spanned(b)),
    ]


def _columns_in(schema: Schema, block: Block) -> set[str]:
    variables = (schema.feature[name] for name, _ in (*block.powers, *block.categories))
    return {column.name for column in schema.columns_of(variables)}


def _is_within(columns: Collection[str], groups: list[set[str]]) -> bool:
    """Levels span any function of their own columns."""
    return any(group.issuperset(columns) for group in groups)
