"""Adding rows to a model, without the old ones."""

from dataclasses import replace
from functools import partial

from leastwise.diagnostics.scores import Scores
from leastwise.errors import InputError
from leastwise.fitting.intervals.calibrating import recalibrated
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.checking.examining import as_checks, findings_of
from leastwise.fitting.tables.options import loss_option
from leastwise.fitting.tables.panels.absorbing import Absorber, less_singletons
from leastwise.fitting.tables.panels.working_rows import WorkingRows
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.scoring import misses_of, own_scores
from leastwise.fitting.tables.reading.holdout import describe_averaged
from leastwise.fitting.tables.reading.sample import Sampler
from leastwise.fitting.tables.reading.spellings import with_levels_settled
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.fitting.tables.repeats.fingerprint import fingerprints_of, learned_from
from leastwise.fitting.tables.repeats.refusing import refuse_repeats
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.solving import solve_working
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.solvers.choose import MOST_EXACT_TERMS
from leastwise.sources.source import together
from leastwise.sources.tables.batches import Reading
from leastwise.sources.tables.row_names import RowNames
from leastwise.sources.tables.tables import Tables
from leastwise.wording import counted

# The other checks need a sample of all the rows, and the old ones are gone.
_CHECKS_FROM_SUMMARY = ("baseline", "overfitting", "collinearity")
_WIDTH = Width(
    MOST_EXACT_TERMS,
    f"The new levels take the model past {MOST_EXACT_TERMS:,} terms, the limit for a summary. "
    "Fit again on all the rows.",
)


def updated(old: TableFit, tables: Tables, allow_repeats: bool = False) -> TableFit:
    """The fit to the old rows and these, which are first scored by the old model."""
    schema = old.schema
    if old.fit.method.is_robust:
        raise InputError(
            f"A model fitted with {loss_option(old.fit.method)} cannot be updated: new rows change "
            "how much each old row counts, and it keeps none. Fit it again on all the rows."
        )
    if old.seen.moments is None:
        raise InputError(
            "This model has too many terms to keep a summary of its rows, so it cannot be "
            "updated. Fit it again on all the rows."
        )
    if schema.absorbed[1:]:
        raise InputError(
            "Several absorbed effects are worked out from all the rows, so this model cannot be "
            "updated. Fit it again, or write the smaller effects as terms, as in + C(year)."
        )
    if allow_repeats and not schema.absorbed:
        tables.expect_last_pass()
    reading, parts, candidates, (misses, averaged, _), prints = tables.read(
        "Updating", schema
    ).reduce(
        together(
            Reading.of,
            partial(Split().each, partial(TermMoments.of, schema, _WIDTH)),
            Sampler(),
            partial(misses_of, old.averaging),
            partial(fingerprints_of, schema, [1, *(table.rows for table in old.learned)]),
        )
    )
    new, counts = parts.get(0, TermMoments()), reading.counts
    if not allow_repeats:
        refuse_repeats(old, tables, prints, new.census)
    if not counts.used:
        raise InputError(" ".join(["There is no row to learn.", *remarks.skipped_note(counts)]))
    seen, method = new + old.seen, old.fit.method
    if method.solver == "sgd":
        why = "since stochastic descent would need the old rows"
        method = replace(method, solver="exact", why=why, learning_rate=None, steps=None)
    schema = with_levels_settled(schema, seen)
    if schema.absorbed:
        absorber = Absorber(tables, schema, seen, Split(), not counts.skipped)
        absorber.including(old.seen)
        seen = absorber([0], seen).without_rows()
    fit = solve_working(working := WorkingRows.of(schema, seen, method), method)
    if schema.first_stage:
        from leastwise.fitting.tables.panels.measuring import with_first_stages

        fit = with_first_stages(fit, working)
    notes = [*reading.notes]
    if schema.target.is_log:
        train = Scores(fit.require_moments().count, None, None, None, None, None)
        notes.append("Training scores in the original units would need the old rows.")
    else:
        train = own_scores(Equation.of(fit, seen).misses_on(fit.require_moments()), fit)
    results = Results(
        less_singletons(old.results.rows + counts, seen),
        train,
        misses.scores() if misses.rows else None,
        "new",
        f"The model was scored on {counted(counts.used, 'new row')} before it learned them."
        + describe_averaged(averaged),
        set_aside=old.results.set_aside,
        search=old.results.search,
        notes=tuple(notes),
        warnings=(
            *filter(None, [fit.solution.shortfall]),
            *reading.warnings,
            *remarks.changed_units(old.design, new.census),
        ),
    )
    sketch = sum((fingerprint.sketch for fingerprint in prints.values()), old.sketch)
    learned = old.learned + learned_from(tables, prints)
    sample = candidates.sample(RowNames.of(tables, reading))
    model = recalibrated(old, TableFit(fit, seen, results, learned, sketch, old.holdout), sample)
    checks = as_checks(findings_of(model, sample))
    return replace(
        model, results=replace(model.results, checks={c: checks[c] for c in _CHECKS_FROM_SUMMARY})
    )
