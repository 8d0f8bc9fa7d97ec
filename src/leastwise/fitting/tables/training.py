"""The steps of a fit, once the columns have their roles."""

import math
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from leastwise.design.levels import chosen_base
from leastwise.design.schema import Schema
from leastwise.design.terms import summary_terms
from leastwise.diagnostics.scores import Misses
from leastwise.errors import InputError, quoted
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.checking.discounting import with_discounts
from leastwise.fitting.tables.options import UNASKED, may_absorb, require_suited
from leastwise.fitting.tables.panels.absorbing import Absorber, less_singletons
from leastwise.fitting.tables.panels.crowding import (
    absorbing_hint,
    surveyed,
    without_harmful_effect,
)
from leastwise.fitting.tables.panels.working_rows import WorkingRows
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.scoring import Group, own_scores, score_groups
from leastwise.fitting.tables.reading.holdout import FEWEST_ROWS, Holdout, describe_split
from leastwise.fitting.tables.reading.knots import with_knots
from leastwise.fitting.tables.reading.passes import table_passes
from leastwise.fitting.tables.reading.replay import Replay
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.spellings import with_levels_settled
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.fitting.tables.reading.survey import Survey
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.fitting.tables.repeats.fingerprint import learned_from
from leastwise.fitting.tables.repeats.refusing import repeated_tables
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.fitting.tables.results import CrossValidation, Results
from leastwise.fitting.tables.solving import solve_working, tune
from leastwise.fitting.tables.table_fit import Sampled, TableFit
from leastwise.inference.covariance.choice import CLASSICAL
from leastwise.solvers import choose
from leastwise.solvers.method import Method
from leastwise.sources.roles.assigning import Roles
from leastwise.sources.tables.row_names import RowNames
from leastwise.sources.tables.tables import Tables, TableSource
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
    seen, sample = _total(parts, parts), candidates.sample(RowNames.of(tables, reading))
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
    fitted = _learn(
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
    }
    scored = score_groups(
        equations, {**parts, None: seen}, fits[None].moments, sample, split, source
    )
    misses = {group: found for group, (found, _) in scored.items()}

    test, how, split_note = None, "none", ""
    if misses.get(HELD_OUT, Misses()).rows:
        test, how = misses[HELD_OUT].scores(), "random" if split.order == "random" else "last"
        split_note = describe_split(split, test.rows, scored[HELD_OUT][1])
    elif holdout.test_size:
        split_note = "There are too few rows for a held-out score."
    folds = [
        found for group, found in misses.items() if group not in (None, HELD_OUT) and found.rows
    ]
    cv = CrossValidation(sum(folds, Misses()).scores(), tuple(fold.scores() for fold in folds))
    learned = learned_from(tables, prints)
    warnings = (
        *[each.solution.shortfall for each in fits.values() if each.solution.shortfall][:1],
        *reading.warnings,
        *repeated_tables(learned),
    )
    results = Results(
        less_singletons(reading.counts, seen), own_scores(misses[None], fit), test, how, split_note,
        cv if folds else None, roles.set_aside,
        notes=(*reading.notes, *roles.notes), warnings=warnings,
    )  # fmt: skip
    if method.loss == "huber":
        results = with_discounts(results, fit, equations, sample, split, source)
    sketch = sum((fingerprint.sketch for fingerprint in prints.values()), Sketch())
    sampled = Sampled(sample, split, None)
    if test:
        twin = fits[HELD_OUT], fitted[HELD_OUT][1].seen.without_rows()
        sampled = Sampled(sample, split, equations[HELD_OUT], twin)
    return TableFit(fit, seen.without_rows(), results, learned, sketch, holdout, sampled)


def misses_of_fold(
    tables: Tables, schema: Schema, method: Method, split: Split, fold: int
) -> Misses:
    """A fold's errors by a fit to the others, for a schema that was chosen without that fold."""
    source, width = tables.read("Fitting a fold", schema), _width(method, schema, split)
    _, parts, candidates, _ = source.reduce(Survey(schema, width, split))
    if (seen := _total(parts, parts)).moments is None and method.solver != "sgd":
        terms = len(summary_terms(schema, seen.census))
        method = choose.for_table(method, seen.census.rows, terms, width.terms)
    sample = candidates.sample()
    fit, working = _learn(source, split, {**parts, None: seen}, sample, method, True)[fold]
    equation = Equation.of(fit, working.seen, averages=True)
    return score_groups({fold: equation}, parts, None, sample, split, source)[fold][0]


def require_bases(fit: Fit) -> None:
    """Refuse a base level that the user named, and the rows lack."""
    assert fit.design is not None
    for name, levels in fit.design.levels.items():
        base = fit.design.schema.feature[name].base
        if base is not None and chosen_base(fit.design.schema, name, levels) is None:
            shown = listed([quoted(level.shown) for level in levels.values()], 12)
            raise InputError(f"{name} has no level {quoted(base)} to be its base. It has {shown}.")


def _total(parts: dict[Group, TermMoments], groups: Collection[int]) -> TermMoments:
    return sum((parts[group] for group in sorted(groups)), TermMoments())


def _width(method: Method, schema: Schema, split: Split) -> Width:
    """Each fold has a summary of its own, so many folds leave room for fewer terms."""
    has_no_other_way = method.cov != CLASSICAL or bool(schema.first_stage or schema.absorbed)
    needs_summary = method.solver != "sgd" and (method.why != UNASKED or has_no_other_way)
    most = choose.MOST_EXACT_TERMS if needs_summary else choose.AUTO_EXACT_TERMS
    if (room := math.isqrt(choose.MOST_SUMMARY_CELLS // split.count)) < most:
        return Width(
            room,
            f"The model has over {room:,} terms, the limit with {split.count - 1} folds, since "
            f"each keeps a summary in memory. Use a smaller {option('cv')}, or fewer features.",
        )
    remedy = "" if method.is_robust or has_no_other_way else f"{option('solver', 'sgd')}, or "
    refusal = (
        f"The model has over {most:,} terms, the most that are solved exactly. "
        f"Use {remedy}fewer features."
    )
    return Width(most, refusal if needs_summary else None)


def _learn(
    source: TableSource,
    split: Split,
    parts: dict[Group, TermMoments],
    sample: Sample,
    method: Method,
    cross_validate: bool,
    absorber: Absorber | None = None,
) -> dict[Group, tuple[Fit, WorkingRows]]:
    """A fit to all rows, and one for each group that is scored, made without that group.

    Each comes with the rows that it learned.
    """
    schema, groups = source.reader.schema, [group for group in parts if group is not None]
    folds = sorted(set(groups) - {HELD_OUT})
    held = parts.get(HELD_OUT, TermMoments()).census.rows
    if cross_validate and len(folds) < 2:
        raise InputError(f"There are too few rows for {option('cv')}.")

    def tuned(groups: Collection[int]) -> Method:
        return tune(schema, [parts[group] for group in groups], method)

    def learn(
        groups: Collection[int], how: Method, total: TermMoments | None = None
    ) -> tuple[Fit, WorkingRows]:
        rows = partial(replay.rows, groups) if replay else None
        passes = partial(passes_of, groups) if passes_of else None
        total = total or _total(parts, groups)
        total = absorber(groups, total) if absorber else total
        working = WorkingRows.of(schema, total, how)
        return solve_working(working, how, rows, passes), working

    final, replay, passes_of = tuned(folds), None, None
    with ExitStack() as cleanup:
        if method.is_robust:
            values = parts[None].census.rows * (len(parts[None].terms) + 1)
            passes_of = table_passes(source, split, sample, values, cleanup)
        elif method.solver == "sgd" or parts[None].moments is None:
            file = cleanup.enter_context(tempfile.TemporaryFile(prefix="leastwise-"))
            replay = Replay(replace(source, label="Preparing the rows"), split, file)
        fits: dict[Group, tuple[Fit, WorkingRows]] = {None: learn(groups, final, parts[None])}
        if held >= 2 and parts[None].census.rows >= max(FEWEST_ROWS, held + 2):
            fits[HELD_OUT] = learn(folds, final)
        for fold in folds if cross_validate else ():
            others = [other for other in folds if other != fold]
            fits[fold] = learn(others, tuned(others))
    return fits
