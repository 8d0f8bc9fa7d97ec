"""Adding rows to a model, without the old ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from leastwise.design.census import Census
from leastwise.diagnostics.scores import Scores
from leastwise.errors import InputError
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.examining import checks_of
from leastwise.fitting.tables.fingerprint import Fingerprint, fingerprints_of, learned_from
from leastwise.fitting.tables.holdout import unanswered_note
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.sample import Sampler
from leastwise.fitting.tables.scoring import misses_of
from leastwise.fitting.tables.solving import solve_summary
from leastwise.fitting.tables.split import Split
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.term_moments import TermMoments, Width
from leastwise.solvers.choose import MOST_EXACT_TERMS
from leastwise.sources.source import together
from leastwise.sources.tables.batches import Reading
from leastwise.sources.tables.tables import Tables
from leastwise.wording import counted

# The other checks need a sample of all the rows, and the old ones are gone.
_CHECKS_FROM_SUMMARY = ("baseline", "overfitting", "collinearity")
_WIDTH = Width(
    MOST_EXACT_TERMS,
    f"The new levels take the model past {MOST_EXACT_TERMS:,} terms, the limit for a summary. "
    "Fit again on all the rows.",
)


def updated(old: TableFit, tables: Tables) -> TableFit:
    """The fit to the old rows and these, which are first scored by the old model."""
    schema = old.schema
    if old.seen.moments is None:
        raise InputError(
            "This model has too many terms to keep a summary of its rows, so it cannot be "
            "updated. Fit it again on all the rows."
        )
    reading, parts, candidates, (misses, _), prints = tables.read("Updating", schema).reduce(
        together(
            Reading.of,
            partial(Split().each, partial(TermMoments.of, schema, _WIDTH)),
            Sampler(),
            partial(misses_of, old.equation),
            partial(fingerprints_of, schema, [1, *(table.rows for table in old.learned)]),
        )
    )
    new, counts = parts.get(0, TermMoments()), reading.counts
    _refuse_repeats(old, tables, prints, new.census)
    if not counts.used:
        raise InputError(" ".join(["There is no row to learn.", *remarks.skipped_note(counts)]))
    seen, method = new + old.seen, old.fit.method
    if method.solver == "sgd":
        why = "since stochastic descent would need the old rows"
        method = replace(method, solver="exact", why=why, learning_rate=None, steps=None)
    fit = solve_summary(schema, seen, method)
    train = Scores(seen.census.rows, None, None, None, None, None)
    notes = ["Training scores in the original units would need the old rows."] * schema.target.log
    if not schema.target.log:
        train = Equation.of(fit).misses_on(fit.require_moments()).scores()
    results = Results(
        old.results.rows + counts,
        train,
        misses.scores() if misses.rows else None,
        "new",
        f"The model was scored on {counted(counts.used, 'new row')} before it learned them."
        + unanswered_note(counts.used - misses.rows),
        set_aside=old.results.set_aside,
        notes=(*reading.notes, *notes),
        warnings=(
            *filter(None, [fit.solution.shortfall]),
            *reading.warnings,
            *remarks.changed_units(old.equation.design, new.census),
        ),
    )
    model = TableFit(fit, seen, results, old.learned + learned_from(tables, prints))
    checks = checks_of(model, candidates.sample())
    return replace(
        model, results=replace(results, checks={c: checks[c] for c in _CHECKS_FROM_SUMMARY})
    )


def _refuse_repeats(
    old: TableFit, tables: Tables, prints: Mapping[int, Fingerprint], census: Census
) -> None:
    learned, new = old.learned, learned_from(tables, prints)
    first_rows = [fingerprint.starts[1] for fingerprint in prints.values()]
    # Where the old rows would start is only known once the file has been counted.
    extra = {a.rows - b.rows for a in new for b in learned if a.rows > b.rows}
    may_end_alike = extra and _spans(census, old.seen.census)
    if may_end_alike or len(set(first_rows)) < len(first_rows):  # or one new file starts another
        lengths = [*extra, *(file.rows for file in (*learned, *new))]
        source = tables.read("Comparing the files", old.schema)
        prints = source.reduce(partial(fingerprints_of, old.schema, lengths))
    for own, (position, fingerprint) in zip(new, sorted(prints.items()), strict=True):
        name = tables.files[position].name
        for file in (*learned, *new):
            if file is own or not (file.begins(fingerprint) or file.ends(fingerprint)):
                continue
            origin = "which is given too" if file not in learned else "which was already learned"
            if file.rows == fingerprint.rows:
                problem = f"{name} has the same rows as {file.name}, {origin}."
            else:
                verb = "begins" if file.begins(fingerprint) else "ends"
                problem = (
                    f"{name} {verb} with the {counted(file.rows, 'row')} of {file.name}, {origin}. "
                    "Give only the new rows, or fit again on the longer file."
                )
            raise InputError(f"{problem} No row may count twice, so the model is unchanged.")


def _spans(new: Census, old: Census) -> bool:
    """Whether the new rows reach every extreme of the old, as they must if they include them."""
    return all(
        name in new.numbers
        and new.numbers[name].low <= spread.low
        and new.numbers[name].high >= spread.high
        for name, spread in old.numbers.items()
    )
