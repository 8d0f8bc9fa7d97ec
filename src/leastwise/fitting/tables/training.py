"""The steps of a fit, once the columns have their roles."""

import math
import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from leastwise.design.levels import chosen_base
from leastwise.design.schema import Schema
from leastwise.design.terms import summary_terms
from leastwise.diagnostics.scores import Misses
from leastwise.errors import InputError, quoted
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.checking.discounting import with_discounts
from leastwise.fitting.tables.learning import learn_groups, total_of
from leastwise.fitting.tables.options import UNASKED, may_absorb, require_suited
from leastwise.fitting.tables.panels.absorbing import Absorber, less_singletons
from leastwise.fitting.tables.panels.crowding import (
    absorbing_hint,
    surveyed,
    without_harmful_effect,
)
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.scoring import (
    UNSCORED,
    Group,
    is_scored_by_summary,
    own_scores,
    score_groups,
    with_training_scores,
)
from leastwise.fitting.tables.reading.holdout import Holdout, describe_split
from leastwise.fitting.tables.reading.knots import with_knots
from leastwise.fitting.tables.reading.spellings import with_levels_settled
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.fitting.tables.reading.survey import Survey
from leastwise.fitting.tables.reading.term_moments import Width
from leastwise.fitting.tables.repeats.fingerprint import learned_from
from leastwise.fitting.tables.repeats.refusing import repeated_tables
from leastwise.fitting.tables.results import CrossValidation, Results
from leastwise.fitting.tables.table_fit import Sampled, TableFit
from leastwise.inference.covariance.choice import CLASSICAL
from leastwise.solvers import choose
from leastwise.solvers.method import Method
from leastwise.sources.roles.assigning import Roles
from leastwise.sources.tables.row_names import RowNames
from leastwise.sources.tables.tables import Tables
from leastwise.wording import counted, listed, option

_KEPT_VALUES = 1 << 24  # 128 MiB of parsed rows, where another pass is sure to follow


def train(
    tables: Tables, roles: Roles, method: Method, holdout: Holdout, split: Split | None = None
) -> TableFit:
    """Summarise each group of rows in one pass, then solve and score from the summaries."""
    require_suited(method, schema := roles.schema)
    split = split or holdout.split(tables, schema, method.tuned)
    schema = with_knots(schema, tables, split)
    is_iterative = method.solver == "sgd" or method.is_robust  # these keep the rows their own way
    if not is_iterative and (method.cov != CLASSICAL or schema.target.is_log or schema.absorbed):
        tables = replace(tables, kept_values=_KEPT_VALUES)
    elif not (is_iterative or holdout.test_size or split.edges):
        tables.expect_last_pass()
    width = _width(method, schema, split)
    schema, survey = surveyed(tables, schema, width, split, may_absorb(method))
    require_suited(method := replace(method, fit_intercept=schema.has_constant_term), schema)
    reading, parts, candidates, prints = survey
    if (used := reading.counts.used) < 2:
        raise InputError(
            f"{counted(used, 'row')} of {reading.counts.read:,} can be used, and a line "
            f"takes at least 2. {' '.join(remarks.skipped_note(reading.counts))}".strip()
        )
    seen, sample = total_of(parts, parts), candidates.sample(RowNames.of(tables, reading))
    schema = with_levels_settled(schema, seen)
    source = tables.read("Scoring", schema)
    if seen.moments is None and method.solver != "sgd":
        if schema.absorbed:
            raise InputError(f"Beside absorbed effects, a model may have {width.terms:,} terms.")
        terms = len(summary_terms(schema, seen.census))
        method = choose.for_table(method, used, terms, width.terms)
        roles = replace(roles, notes=[*roles.notes, *absorbing_hint(schema, seen.census, method)])
    is_complete = not reading.counts.skipped
    absorber = Absorber(tables, schema, seen, split, is_complete) if schema.absorbed else None
    fitted = learn_groups(
        source, split, {**parts, None: seen}, sample, method, bool(holdout.cv), absorber
    )
    seen = (working := fitted[None][1]).seen
    fits = {group: fit for group, (fit, _) in fitted.items()}
    require_bases(fit := fits[None])
    earlier = fitted[HELD_OUT][1].seen if HELD_OUT in fitted and split.order != "random" else None
    if plainer := without_harmful_effect(roles, fit, seen, earlier):
        return train(tables, plainer, method, holdout, split)
    if method.cov != CLASSICAL or schema.first_stage:
        from leastwise.fitting.tables.panels.measuring import with_errors

        fit = with_errors(fit, working, tables, sample, is_complete)
    equations = {
        group: Equation.of(own, rows.seen, averages=group is not None)
        for group, (own, rows) in fitted.items()
        if group is not None or not is_scored_by_summary(fit)
    }
    learned = learned_from(tables, prints)
    shortfalls = [each.solution.shortfall for each in fits.values() if each.solution.shortfall]
    results = Results(
        less_singletons(reading.counts, seen), UNSCORED, set_aside=roles.set_aside,
        split_note="There are too few rows for a held-out score." * bool(holdout.test_size),
        notes=(*reading.notes, *roles.notes),
        warnings=(*shortfalls[:1], *reading.warnings, *repeated_tables(learned)),
    )  # fmt: skip
    if equations:
        scored = score_groups(equations, parts, sample, split, source)
        results = _with_scores(results, fit, scored, split)
    if method.loss == "huber":
        equations[None] = Equation.of(fit, seen)
        results = with_training_scores(results, fit, equations[None], sample)
        results = with_discounts(results, fit, equations, sample, split, source)
    sketch = reduce(operator.add, (fingerprint.sketch for fingerprint in prints.values()))
    sampled = Sampled(sample, split, None)
    if results.test:
        twin = fits[HELD_OUT], fitted[HELD_OUT][1].seen.without_rows()
        sampled = Sampled(sample, split, equations[HELD_OUT], twin)
    return TableFit(fit, seen.without_rows(), results, learned, sketch, holdout, sampled)


def _with_scores(
    results: Results, fit: Fit, scored: Mapping[Group, tuple[Misses, int]], split: Split
) -> Results:
    misses = {group: found for group, (found, _) in scored.items() if found.rows}
    if own := misses.pop(None, None):
        results = replace(results, train=own_scores(own, fit))
    if held := misses.pop(HELD_OUT, None):
        note = describe_split(split, held.rows, scored[HELD_OUT][1])
        how = "random" if split.order == "random" else "last"
        results = replace(results, test=held.scores(), split=how, split_note=note)
    if folds := [*misses.values()]:
        cv = CrossValidation(sum(folds, Misses()).scores(), tuple(fold.scores() for fold in folds))
        results = replace(results, cv=cv)
    return results


def misses_of_fold(
    tables: Tables, schema: Schema, method: Method, split: Split, fold: int
) -> Misses:
    """A fold's errors by a fit to the others, for a schema that was chosen without that fold."""
    source, width = tables.read("Fitting a fold", schema), _width(method, schema, split)
    _, parts, candidates, _ = source.reduce(Survey(schema, width, split))
    if (seen := total_of(parts, parts)).moments is None and method.solver != "sgd":
        terms = len(summary_terms(schema, seen.census))
        method = choose.for_table(method, seen.census.rows, terms, width.terms)
    sample = candidates.sample()
    fit, working = learn_groups(source, split, {**parts, None: seen}, sample, method, True)[fold]
    equation = Equation.of(fit, working.seen, averages=True)
    return score_groups({fold: equation}, parts, sample, split, source)[fold][0]


def require_bases(fit: Fit) -> None:
    """Refuse a base level that the user named, and the rows lack."""
    assert fit.design is not None
    for name, levels in fit.design.levels.items():
        base = fit.design.schema.feature[name].base
        if base is not None and chosen_base(fit.design.schema, name, levels) is None:
            shown = listed([quoted(level.shown) for level in levels.values()], 12)
            raise InputError(f"{name} has no level {quoted(base)} to be its base. It has {shown}.")


def _width(method: Method, schema: Schema, split: Split) -> Width:
    """Each fold has a summary of its own, so many folds leave room for fewer terms."""
    has_no_other_way = method.cov != CLASSICAL or bool(schema.first_stage or schema.absorbed)
    needs_summary = method.solver != "sgd" and (method.why != UNASKED or has_no_other_way)
    most = choose.MOST_EXACT_TERMS if needs_summary else choose.AUTO_EXACT_TERMS
    if (each := math.isqrt(choose.MOST_SUMMARY_CELLS // split.count)) < most:
        return Width(
            each,
            f"The model has over {each:,} terms, the limit with {split.count - 1} folds, since "
            f"each keeps a summary in memory. Use a smaller {option('cv')}, or fewer features.",
        )
    remedy = "" if method.is_robust or has_no_other_way else f"{option('solver', 'sgd')}, or "
    refusal = (
        f"The model has over {most:,} terms, the most that are solved exactly. "
        f"Use {remedy}fewer features."
    )
    return Width(most, refusal if needs_summary else None)
