"""Categories that are absorbed unasked, since their levels would crowd the summary."""

from dataclasses import replace

import numpy as np

from leastwise.design.census import Census, TooManyLevels
from leastwise.design.schema import Schema
from leastwise.design.terms import summary_terms
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.split import Split
from leastwise.fitting.tables.survey import Survey
from leastwise.fitting.tables.term_moments import TermMoments, Width
from leastwise.inference.distributions import f_tail
from leastwise.inference.uncertainty import Uncertainty
from leastwise.solvers import choose
from leastwise.solvers.method import Method
from leastwise.sources.cells.kinds import MANY_LEVELS
from leastwise.sources.source import Together
from leastwise.sources.tables.roles import Roles
from leastwise.sources.tables.tables import Tables

_SLIGHT, _CLEAR = 0.02, 0.1  # shares of the squared error on new rows
_SIGNIFICANT = 0.001


def surveyed(
    tables: Tables, schema: Schema, width: Width, split: Split, may_absorb: bool
) -> tuple[Schema, Together]:
    """The schema that was used, and its `Survey`. The pass begins again, with a category absorbed,
    if that one has too many levels. A formula's terms stay as they are."""
    names = _absorbable(schema) if may_absorb and not schema.formula else []
    trial = Width(min(width.terms, choose.AUTO_EXACT_TERMS)) if names else width
    try:
        found = tables.read("Fitting", schema, any_size=True).reduce(Survey(schema, trial, split))
    except TooManyLevels as error:
        if error.name not in names:
            raise
        return surveyed(tables, schema.absorbing(error.name), width, split, True)
    census = sum((part.census for part in found[1].values()), Census()) if names else Census()
    if not census.rows or (terms := len(summary_terms(schema, census))) <= trial.terms:
        return schema, found
    largest = max(names, key=lambda name: len(census.spellings[name]))
    rest = terms - sum(len(census.spellings[name]) for name in names)
    if rest <= trial.terms and terms < census.rows:
        return surveyed(tables, schema.absorbing(largest), width, split, True)
    return (schema, found) if trial == width else surveyed(tables, schema, width, split, False)


def without_harmful_effect(roles: Roles, fit: Fit, seen: TermMoments) -> Roles | None:
    """With the column that was absorbed unasked set aside, if that predicts new rows better.

    A row that is left out has its level's mean from n − 1 others, which adds to its error. Levels
    that do differ may cost a little more, since the coefficients could be biased without them.
    """
    name, absorbed, design = roles.absorbed_unasked, seen.absorbed, fit.design
    if not (name and absorbed and absorbed.level_moments and design and design.terms):
        return None
    moments, within = seen.moments_of(design), fit.whitening
    assert moments
    n = absorbed.level_moments.counts[absorbed.levels[0].is_kept]
    ratio = (Uncertainty(moments).residual_sd[0] / (within.residual_sd[0] or np.nan)) ** 2
    f_statistic = 1 + (ratio - 1) * (within.df_residual + len(n)) / len(n)
    differ = f_tail(f_statistic, len(n), within.df_residual) < _SIGNIFICANT
    if not np.average(n / (n - 1), weights=n) > ratio * (1 + (_CLEAR if differ else _SLIGHT)):
        return None
    return replace(
        roles, schema=replace(roles.schema, absorbed=()).trimmed(), absorbed_unasked=None,
        set_aside=roles.set_aside | {name: f"{MANY_LEVELS}, which do not help to predict"},
    )  # fmt: skip


def absorbing_hint(schema: Schema, census: Census, method: Method) -> list[str]:
    """For a formula whose levels were too many for a summary."""
    if not (schema.formula and method.solver == "sgd" and (names := _absorbable(schema))):
        return []
    largest = schema.feature[max(names, key=lambda name: len(census.spellings[name]))]
    if not largest.column or method.penalty:
        return []
    return [
        f"For an exact fit with errors, absorb {largest.column}: move it after a | in the formula."
    ]


def _absorbable(schema: Schema) -> list[str]:
    """The columns that are categories, and in no product."""
    multiplied = {
        name
        for powers, categories in schema.blocks
        if len(powers) + len(categories) > 1
        for name, _ in categories
    }
    return [v.name for v in schema.features if v.is_category and v.name not in multiplied]
