"""The steps of a fit, once the columns have their roles."""

import math
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from leastwise.design.terms import summary_terms
from leastwise.diagnostics.scores import Misses
from leastwise.errors import InputError
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.assessing import assess
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.examining import examine
from leastwise.fitting.tables.holdout import FEWEST_ROWS, Holdout, describe_split
from leastwise.fitting.tables.method import (
    AUTO_EXACT_TERMS,
    MOST_EXACT_TERMS,
    MOST_SUMMARY_CELLS,
    Method,
)
from leastwise.fitting.tables.passes import Passes
from leastwise.fitting.tables.replay import replaying
from leastwise.fitting.tables.results import CrossValidation, Results
from leastwise.fitting.tables.scan import Plan, Tally, Trial
from leastwise.fitting.tables.solving import solve_summary, tune
from leastwise.fitting.tables.split import HELD_OUT
from leastwise.model import Model
from leastwise.sources.tables.roles import Roles
from leastwise.sources.tables.table import ReadOptions
from leastwise.wording import counted, listed


def train(
    passes: Passes,
    roles: Roles,
    options: ReadOptions,
    method: Method,
    holdout: Holdout,
    may_choose_solver: bool,
) -> Model:
    """Summarise each group of rows in one pass, then solve and score from the summaries."""
    schema = roles.schema
    needs_summary = not may_choose_solver and method.solver != "sgd"
    most_terms = MOST_EXACT_TERMS if needs_summary else AUTO_EXACT_TERMS
    plan = Plan(schema, options, most_terms=most_terms, sample=True, fingerprint=())
    plan = replace(plan, split=holdout.split(passes, plan, method.tuned))
    plan = _within_limits(plan, most_terms, needs_summary)
    tally = passes.run("Fitting", plan)
    plan.check_width(tally)
    if tally.counts.used < 2:
        raise InputError(
            f"{counted(tally.counts.used, 'row')} of {tally.counts.read:,} can be used, and a line "
            f"takes at least 2. {' '.join(remarks.skipped_note(tally.counts))}".strip()
        )
    summary, sample = tally.summary(), tally.sample()
    if summary.moments is None and method.solver != "sgd":
        terms = len(summary_terms(schema, summary.census))
        why = f"{terms:,} terms are more than the {most_terms:,} that are solved exactly"
        method = replace(method, solver="sgd", why=f"since {why}")

    method, trials = _learn(passes, plan, tally, method, bool(holdout.cv))
    equations = {trial.group: trial.equation for trial in trials}
    misses = dict(zip(equations, assess(trials, tally, sample, passes, plan), strict=True))
    test, split, split_note = None, "none", ""
    if misses.get(HELD_OUT, Misses()).rows:
        test, split = (
            misses[HELD_OUT].scores(),
            "random" if plan.split.order == "random" else "last",
        )
        split_note = describe_split(plan.split, test.rows, tally.summaries[HELD_OUT].census.rows)
    elif holdout.test_size:
        split_note = "There are too few rows for a held-out score."
    folds = [
        found for group, found in misses.items() if group not in (None, HELD_OUT) and found.rows
    ]
    cv = CrossValidation(sum(folds, Misses()).scores(), tuple(fold.scores() for fold in folds))

    learned = passes.learned(tally)
    digests = [file.digest for file in learned]
    copies = [file.name for i, file in enumerate(learned) if file.digest in digests[:i]]
    shortfall = next((e.shortfall for e in equations.values() if e.shortfall), None)
    warnings = (
        *([shortfall] if shortfall else []),
        *remarks.left_out_warnings(tally),
        *remarks.suspected_codes(sample.rows, schema),
        *([f"The rows of {listed(copies)} are repeats, and count twice."] if copies else []),
    )
    results = Results(
        tally.counts,
        misses[None].scores(),
        test,
        split,
        split_note,
        cv if folds else None,
        roles.set_aside,
        notes=(*tally.notes, *roles.notes),
        warnings=warnings,
    )
    model = Model(equations[None], summary, method, results, learned)
    return examine(model, sample, plan.split, equations[HELD_OUT] if test else None)


def _within_limits(plan: Plan, most_terms: int, needs_summary: bool) -> Plan:
    """Each fold has a summary of its own, so many folds leave room for fewer terms."""
    room = math.isqrt(MOST_SUMMARY_CELLS // plan.split.count)
    if room < most_terms:
        too_wide = (
            f"The model has over {room:,} terms, the limit with {plan.split.count - 1} folds, "
            "since each fold keeps a summary in memory. Use a smaller --cv, or fewer features."
        )
        return replace(plan, most_terms=room, too_wide=too_wide)
    too_wide = (
        f"The model has over {most_terms:,} terms, the most that are solved exactly. "
        "Use --solver sgd, or fewer features."
    )
    return replace(plan, too_wide=too_wide) if needs_summary else plan


def _learn(
    passes: Passes, plan: Plan, tally: Tally, method: Method, cross_validate: bool
) -> tuple[Method, list[Trial]]:
    """An equation of all rows, and one for each group that is scored, made without that group."""
    folds = sorted(set(tally.summaries) - {HELD_OUT})
    held = tally.summary([HELD_OUT]).census.rows
    if cross_validate and len(folds) < 2:
        raise InputError("There are too few rows for --cv.")

    def tuned(groups: Collection[int]) -> Method:
        return tune(plan.schema, [tally.summaries[group] for group in groups], method)

    def learn(groups: Collection[int], how: Method) -> Equation:
        rows = partial(replay.rows, groups) if replay else None
        return solve_summary(plan.schema, tally.summary(groups), how, rows)

    final = tuned(folds)
    with replaying(passes, plan) if method.solver == "sgd" else nullcontext() as replay:
        trials = [Trial(learn(tally.summaries, final))]
        if held >= 2 and tally.counts.used >= max(FEWEST_ROWS, held + 2):
            trials.append(Trial(learn(folds, final), HELD_OUT))
        for fold in folds if cross_validate else ():
            others = [other for other in folds if other != fold]
            trials.append(Trial(learn(others, tuned(others)), fold))
    return final, trials
