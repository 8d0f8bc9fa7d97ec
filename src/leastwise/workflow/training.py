"""The steps of a fit, once the columns have their roles."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..core.diagnostics import diagnose
from ..core.report_data import ReportData
from ..tables.errors import InputError, counted, listed
from ..tables.roles import Roles
from ..tables.table import ReadOptions
from ..tables.terms import summary_terms
from . import remarks
from .assessing import assess
from .equation import Equation
from .evidence import checks_of, gather_evidence, is_measurement, predictions_for
from .fingerprint import Learned
from .holdout import FEWEST_ROWS, Holdout, describe_split
from .method import AUTO_EXACT_TERMS, MOST_EXACT_TERMS, Method
from .model import Model
from .passes import Passes
from .results import CrossValidation, Results
from .sample import Sample
from .scan import Plan, Tally, Trial
from .scores import Misses
from .solving import solve_summary
from .split import HELD_OUT
from .summary import Summary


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
    tally = passes.run("Fitting", plan)
    if tally.counts.used < 2:
        raise InputError(
            f"{counted(tally.counts.used, 'row')} of {tally.counts.read:,} can be used, and a line "
            f"takes at least 2. {' '.join(remarks.skipped_note(tally.counts))}".strip()
        )
    summary, sample = sum(tally.summaries.values(), Summary()), tally.sample()
    if summary.moments is None and method.solver != "sgd":
        terms = len(summary_terms(schema, summary.census))
        why = f"{terms:,} terms are too many for an exact summary, which takes {most_terms:,}"
        if needs_summary:
            raise InputError(f"{why}. Use --solver sgd, or fewer features.")
        method = replace(method, solver="sgd", why=why)

    def learn(groups: Collection[int], method: Method) -> Equation:
        return solve_summary(schema, sum((tally.summaries[g] for g in groups), Summary()), method)

    folds = sorted(set(tally.summaries) - {HELD_OUT})
    held = tally.summaries.get(HELD_OUT, Summary()).census.rows
    trials = [Trial(learn(tally.summaries, method))]
    if held >= 2 and tally.counts.used >= max(FEWEST_ROWS, held + 2):
        trials.append(Trial(learn(folds, method), HELD_OUT))
    if holdout.cv:
        if len(folds) < 2:
            raise InputError("There are too few rows for --cv.")
        trials += [Trial(learn(set(folds) - {fold}, method), fold) for fold in folds]
    misses = dict(
        zip([t.group for t in trials], assess(trials, tally, sample, passes, plan), strict=True)
    )
    scores = {group: found.scores() for group, found in misses.items() if found.rows}

    test, cv = scores.get(HELD_OUT), None
    if by_fold := tuple(scores[fold] for fold in folds if fold in scores):
        overall = sum((misses[fold] for fold in folds), Misses())
        cv = CrossValidation(overall.scores(), by_fold)
    learned = learned_files(passes, tally)
    copies = [
        new.name
        for i, new in enumerate(learned)
        if new.rows and new.digest in {old.digest for old in learned[:i]}
    ]
    results = Results(
        tally.counts,
        scores[None],
        test,
        "none" if test is None else "random" if plan.split.order == "random" else "last",
        describe_split(plan.split, test.rows, held) if test else _nothing_held_out(holdout),
        cv,
        roles.set_aside,
        notes=(*tally.notes, *roles.notes),
        warnings=(
            *remarks.left_out_warnings(tally),
            *remarks.suspected_codes(sample.rows, schema),
            *(
                [f"The rows of {listed(copies)} repeat another file's, and count twice."]
                * bool(copies)
            ),
        ),
    )
    model = Model(trials[0].equation, summary, method, results, learned)
    return _examined(model, sample, plan, trials[1].equation if test else None)


def learned_files(passes: Passes, tally: Tally) -> tuple[Learned, ...]:
    """A record of each file that had rows. It keeps the file's name and not its folder."""
    return tuple(
        Learned.of(Path(source.name).name, tally.fingerprints[source.position])
        for source in passes.sources
        if source.position in tally.fingerprints
    )


def _nothing_held_out(holdout: Holdout) -> str:
    return "There are too few rows for a held-out score." if holdout.test_size else ""


def _examined(model: Model, sample: Sample, plan: Plan, unseen_by: Equation | None) -> Model:
    """Add the diagnostics, and what the report needs."""
    equation, results = model.equation, model.results
    if model.moments is None:
        return model
    evidence = gather_evidence(
        equation, model.moments, model.method, sample, results.train, results.test
    )
    checks = checks_of(diagnose(evidence), equation.design)
    examined = replace(model, results=replace(results, checks=checks))

    def report_data() -> ReportData:
        held = (plan.split.groups(sample.rows, sample.ids) == HELD_OUT) & (unseen_by is not None)
        return ReportData(
            evidence,
            plan.schema.target.name,
            predictions_for(equation, sample, ~held),
            predictions_for(unseen_by, sample, held) if unseen_by else None,
            model.summary().conf_int()[1:] if model.uncertainty else None,
            [i for i, term in enumerate(equation.design.terms) if is_measurement(term)],
            None,
            model.method.title,
            listed((file.name for file in model.learned), 3),
            results.rows.skipped,
            examined.notes,
            results.train.mae_is_estimate,
        )

    return replace(examined, report_data=report_data)
