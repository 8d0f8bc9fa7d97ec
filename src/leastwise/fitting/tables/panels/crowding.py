"""Categories that are absorbed unasked, since their levels would crowd the summary."""

from dataclasses import replace

import numpy as np

from leastwise.design.census import Census, TooManyLevels
from leastwise.design.schema import Schema
from leastwise.design.terms import summary_terms
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.survey import Survey
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.inference.distributions import f_tail
from leastwise.inference.uncertainty import Uncertainty
from leastwise.solvers import choose
from leastwise.solvers.method import Method
from leastwise.sources.roles.assigning import Roles
from leastwise.sources.source import Together
from leastwise.sources.tables.tables import Tables

_SLIGHT, _CLEAR = 0.02, 0.1  # shares of the squared error on new rows
_SIGNIFICANT = 0.001
_MOSTLY = 0.9  # of the held-out rows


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
    if rest <= trial.terms and choose.AUTO_EXACT_TERMS < terms < census.rows:
        return surveyed(tables, schema.absorbing(largest), width, split, True)
    return (schema, found) if trial == width else surveyed(tables, schema, width, split, False)


def without_harmful_effect(
    roles: Roles, fit: Fit, seen: TermMoments, earlier: TermMoments | None
) -> Roles | None:
    """With the column that was absorbed unasked set aside, if that predicts new rows better.
    `earlier` is of the rows that were not held out."""
    design = fit.design
    if not (design and design.terms and len(design.schema.absorbed) == 1):
        return None
    name = design.schema.absorbed[0][0]
    if name in roles.named or (roles.schema.absorbed and name != roles.absorbed_unasked):
        return None
    if earlier and _are_mostly_new(seen, earlier):
        why = "many levels, which later rows do not share"
    elif _adds_noise(fit, seen):
        why = "many levels, which do not help to predict"
    else:
        return None
    schema = replace(design.schema, absorbed=()).trimmed()
    return replace(roles, schema=schema, set_aside=roles.set_aside | {name: why})


def _are_mostly_new(seen: TermMoments, earlier: TermMoments) -> bool:
    """Whether the held-out rows have levels of their own, as the lines of later invoices do."""
    assert seen.absorbed
    assert seen.absorbed.level_moments
    assert earlier.absorbed
    is_new = earlier.absorbed.levels[0].index.find(seen.absorbed.levels[0].index.keys()) < 0
    held = seen.census.rows - earlier.census.rows
    return bool(seen.absorbed.level_moments.counts[is_new].sum() > _MOSTLY * held)


def _adds_noise(fit: Fit, seen: TermMoments) -> bool:
    """A row that is left out has its level's mean from n − 1 others, which adds to its error.
    Levels that do differ may cost a little more, since coefficients could be biased without them.
    """
    moments, within = fit.design and seen.moments_of(fit.design), fit.whitening
    assert moments
    assert seen.absorbed
    assert seen.absorbed.level_moments
    n = seen.absorbed.level_moments.counts[seen.absorbed.levels[0].is_kept]
    ratio = (Uncertainty(moments).residual_sd[0] / (within.residual_sd[0] or np.nan)) ** 2
    f_statistic = 1 + (ratio - 1) * (within.df_residual + len(n)) / len(n)
    differ = f_tail(f_statistic, len(n), within.df_residual) < _SIGNIFICANT
    return bool(np.average(n / (n - 1), weights=n) > ratio * (1 + (_CLEAR if differ else _SLIGHT)))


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
