"""Whether like spellings are one level: 'Bay' and 'bay' may be, and 'AA' and 'aa' may not."""

import re
from dataclasses import replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.labels import without_decimals
from leastwise.design.missing import MISSING_NUMBERS
from leastwise.design.names import tidy
from leastwise.design.pooling import with_rare_levels_pooled
from leastwise.design.schema import Schema
from leastwise.design.terms import Term
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.inference.distributions import f_tail
from leastwise.solvers.exact.least_squares import solve

_CHANCE = 1e-4  # of telling stray spellings apart, in all
_FEWEST_ROWS = 5  # of a spelling that is tested: fewer could be outliers
_COMMON = 0.1  # of the rows
_NUMBER = re.compile(r"[-0-9.,]*")

Family = tuple[str, str]
"""A category, and what its spellings have in common."""


def with_levels_settled(schema: Schema, seen: TermMoments) -> Schema:
    """With the levels that these rows tell apart, and then those that they leave rare as one."""
    return with_rare_levels_pooled(with_levels_told_apart(schema, seen), seen.census)


def with_levels_told_apart(schema: Schema, seen: TermMoments) -> Schema:
    """Keep apart the spellings that the column, or else the target, shows to be different."""
    schema = _with_marks_that_are_levels(schema, seen)
    families: dict[Family, dict[str, list[str]]] = {}
    for name in {name for name, _ in seen.census.mixed}:
        rule = schema.spelling_of(name)
        for text in seen.census.spellings[name]:
            family = name, rule.family(text)
            if family in seen.census.mixed and family[1] not in rule.apart:
                families.setdefault(family, {}).setdefault(tidy(text), []).append(text)
    if not families:
        return schema
    apart = {
        family for family, forms in families.items() if _is_deliberate(schema, seen, family, forms)
    }
    apart |= _differing(schema, seen, families)
    columns = dict(schema.column)
    for name, common in apart:
        column = columns[schema.feature[name].column or name]
        rule = column.spelling._replace(apart=column.spelling.apart | {common})
        columns[column.name] = replace(column, spelling=rule)
    return replace(schema, columns=tuple(columns.values()))


def _with_marks_that_are_levels(schema: Schema, seen: TermMoments) -> Schema:
    """A frame's level NA must stay one when a later file has it."""
    for name, spellings in seen.census.spellings.items():
        marks = {text for text in spellings if text and text.strip().lower() in MISSING_NUMBERS}
        column = schema.column.get(schema.feature[name].column or "")
        if marks and column and column.spelling.exact:
            marked = replace(column, spelling=column.spelling._replace(apart=frozenset(marks)))
            schema = replace(
                schema, columns=tuple((schema.column | {column.name: marked}).values())
            )
    return schema


def _is_deliberate(
    schema: Schema, seen: TermMoments, family: Family, forms: dict[str, list[str]]
) -> bool:
    name, common = family
    counts, rule = seen.census.spellings[name], schema.spelling_of(name)
    others = set(map(rule.family, counts)) - {common, ""}
    if len(set(map(without_decimals, forms))) == 1:  # 250.0 is not 250 among codes such as V10
        return not all(map(_NUMBER.fullmatch, others))
    rows = sorted(sum(map(counts.__getitem__, texts)) for texts in forms.values())
    # With no other level, the spellings are the only way in which the column varies.
    return bool(common) and not others and not rule.yes_no and rows[-2] >= _COMMON * sum(rows)


def _differing(
    schema: Schema, seen: TermMoments, families: dict[Family, dict[str, list[str]]]
) -> set[Family]:
    """One-way analysis of variance of the residuals, between each family's spellings."""
    design = Design(schema, seen.census)
    whole, moments = seen.moments, seen.moments_of(design)
    if whole is None or moments is None:
        return set()
    solution = solve(moments, fit_intercept=schema.intercept)
    contrast = whole.contrast(design.recipe(design.by_level(seen.terms)) @ solution.coef[0])
    mean = (contrast @ whole.exact_mean[:, None]).hi[0, 0] - solution.intercept[0]
    weights = whole.mean * whole.weight  # of an indicator's rows
    totals = (contrast @ whole.exact_scatter).hi[0] + weights * mean  # of their residuals
    position = {term: j for j, term in enumerate(seen.terms)}

    between = {}
    for (name, family), forms in families.items():
        groups = [
            [position[term] for text in texts if (term := Term((), ((name, text),))) in position]
            for texts in forms.values()
            if sum(map(seen.census.spellings[name].__getitem__, texts)) >= _FEWEST_ROWS
        ]
        if len(groups := [group for group in groups if group]) > 1:
            total, weight = (
                np.array([part[group].sum() for group in groups]) for part in (totals, weights)
            )
            squares = weight @ (total / weight - total.sum() / weight.sum()) ** 2
            between[name, family] = float(squares), len(groups) - 1
    error = moments.squared_error(solution.coef, solution.intercept)[0]
    within = max(
        error - sum(squares for squares, _ in between.values()),
        1e-16 * moments.scatter[-1, -1],
        1e-300,
    )
    free = (
        moments.count
        - (solution.rank or 0)
        - schema.intercept
        - sum(df for _, df in between.values())
    )
    return {
        family
        for family, (squares, df) in between.items()
        if f_tail(squares / df / within * free, df, free) < _CHANCE / len(between)
    }
