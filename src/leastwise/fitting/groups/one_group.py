"""One group's fit, as if its rows had been the whole table."""

from dataclasses import replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import is_distant
from leastwise.design.origins import movable_in
from leastwise.design.schema import Schema
from leastwise.design.shifting import needing_origins
from leastwise.design.terms import Term, summary_terms
from leastwise.diagnostics.scores import Scores
from leastwise.fitting.groups.census import own_census
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.robust_errors import own_covariance
from leastwise.fitting.groups.summaries import Tallied
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.reading.holdout import Holdout
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.solving import solve_summary
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.covariance.choice import Cov
from leastwise.moments.moments import Moments
from leastwise.sources.tables.counts import RowCounts


def fit_of_group(groups: GroupFit, code: int) -> TableFit:
    """It has only the levels that the group has, and its own base among them. A penalty depends
    on the base, so then that is the one of the group's row in the table."""
    codes = np.array([code])
    own = groups.summaries.take(codes)
    census = own_census(groups.schema, groups.design.census, own)
    terms = summary_terms(groups.schema, census)
    offsets = {name: float(each[code]) for name, each in groups.offsets.items()}
    later = _late_offsets(groups.schema, census)
    moved = {name: census.numbers[name].plus(-offset) for name, offset in later.items()}
    census, offsets = replace(census, numbers=census.numbers | moved), offsets | later
    features = tuple(
        replace(v, origin=v.origin + offsets.get(v.name, 0.0), placeholder=0.0)
        for v in groups.schema.features
    )
    if groups.method.penalty and not groups.schema.formula:
        bases = groups.lines(slice(code, code + 1)).absences.bases()
        shown = {name: groups.design.levels[name][own[0]].shown for name, own in bases.items()}
        features = tuple(replace(v, base=shown.get(v.name)) for v in features)
    schema = replace(groups.schema, features=features, by=()).trimmed()

    def summary(tallied: Tallied, log_weight: float = 0.0) -> TermMoments:
        stack = tallied.in_terms(terms).stack
        if later:
            moves = (-later.get(term.alone or "", 0.0) for term in terms)
            stack = stack.transform([{0: move, j: 1} for j, move in enumerate(moves, 1)])
        return TermMoments(census, terms, stack.moments(0, log_weight))

    seen = summary(own, float(own.tallies[Term.of(w.name)][0]) if (w := schema.weight) else 0.0)
    fit = solve_summary(schema, seen, groups.method)
    if groups.meats and (meats := groups.meats.take(codes)).is_current[0]:

        def in_design(tallied: Tallied) -> Moments:
            moments = fit.design and summary(tallied).moments_of(fit.design)
            assert moments
            return moments

        with np.errstate(all="ignore"):
            scores, lone_rows = in_design(meats.scores), in_design(meats.lone_rows)
        cov = Cov.parse(groups.method.cov)
        fit = fit.with_errors(own_covariance(fit.require_uncertainty(), scores, lone_rows, cov))
    train = Scores(census.rows, None, None, None, None, None)
    if not schema.target.is_log:
        train = Equation.of(fit, seen).misses_on(fit.require_moments()).scores()
    results = Results(RowCounts(census.rows, census.rows), train)
    return TableFit(fit, seen, results, (), Sketch(), Holdout(0.0, "auto", None, fit.method.seed))


def _late_offsets(schema: Schema, census: Census) -> dict[str, float]:
    """For numbers that stand alone, and are so far from zero that predictions would lose digits.
    Moving those changes only their means."""
    settled, offsets = needing_origins(schema), {}
    for name, variable in schema.feature.items():
        if variable.is_category or variable.expression.spline or name in settled:
            continue
        if is_distant(spread := census.numbers[name], 0.0) and not spread.missing:
            offsets[name] = (spread.low + variable.origin) - variable.origin
    return {name: offsets[name] for name in movable_in(schema, offsets)} if offsets else {}
