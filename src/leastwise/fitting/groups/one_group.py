"""One group's fit, as if its rows had been the whole table."""

from dataclasses import replace

import numpy as np

from leastwise.design.terms import Term, summary_terms
from leastwise.design.variables import Variable
from leastwise.diagnostics.scores import Scores
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.robust_errors import own_covariance
from leastwise.fitting.groups.summaries import Tallied
from leastwise.fitting.groups.tallying import own_census
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.holdout import Holdout
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.sketch import Sketch
from leastwise.fitting.tables.solving import solve_summary
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.term_moments import TermMoments
from leastwise.inference.covariance.choice import Cov
from leastwise.moments.moments import Moments
from leastwise.sources.tables.counts import RowCounts


def fit_of_group(groups: GroupFit, code: int) -> TableFit:
    """It has only the levels that the group has, and its own base among them."""

    def as_summed(variable: Variable) -> Variable:
        offsets = groups.offsets.get(variable.name)
        origin = variable.origin + (0.0 if offsets is None else float(offsets[code]))
        return replace(variable, origin=origin, placeholder=0.0)

    features, codes = tuple(map(as_summed, groups.schema.features)), np.array([code])
    schema = replace(groups.schema, features=features, by=()).trimmed()
    own = groups.summaries.take(codes)
    census = own_census(schema, groups.design.census, own)
    terms = summary_terms(schema, census)

    def summary(tallied: Tallied, log_weight: float = 0.0) -> TermMoments:
        return TermMoments(census, terms, tallied.in_terms(terms).stack.moments(0, log_weight))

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
