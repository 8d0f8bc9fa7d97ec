"""``leastwise update``: adding rows to a saved model, without the old ones."""

from pathlib import Path

from filelock import FileLock

from leastwise.design.census import Census
from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.scores import Scores
from leastwise.errors import InputError
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.evidence import checks_of, gather_evidence
from leastwise.fitting.tables.holdout import unanswered_note
from leastwise.fitting.tables.method import MOST_EXACT_TERMS, Method
from leastwise.fitting.tables.passes import Passes, Progress
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.scan import Plan, Tally, Trial
from leastwise.fitting.tables.solving import solve_summary
from leastwise.model import Model
from leastwise.sources.files.paths import PathLike, Paths, open_files
from leastwise.sources.tables.table import ReadOptions
from leastwise.storage.atomic import check_output
from leastwise.storage.model_file import load, save
from leastwise.wording import counted

# The other checks need a sample of all the rows, and the old ones are gone.
_CHECKS_FROM_SUMMARY = ("baseline", "overfitting", "collinearity")


def update_file(
    path: PathLike, paths: Paths, options: ReadOptions, progress: Progress | None = None
) -> Model:
    """Replace the model file by one that has learned these files too, or leave it as it was."""
    load(path)  # before a lock file appears beside something that is no model
    real = Path(path).resolve()
    with open_files(paths) as sources:
        check_output(path, [source.path for source in sources])
        # A second update waits here, and then starts from the first one's result.
        with FileLock(real.with_name(f".{real.name}.lock")):
            model = _updated(load(path), Passes(sources, progress), options)
            save(model, path)
    return model


def _updated(old: Model, passes: Passes, options: ReadOptions) -> Model:
    schema = old.schema
    if old.learned_summary.moments is None:
        raise InputError(
            "This model has too many terms to keep a summary of its rows, so it cannot be "
            "updated. Fit it again on all the files."
        )
    plan = Plan(
        schema,
        options.with_na(schema.na),
        most_terms=MOST_EXACT_TERMS,
        sample=True,
        trials=[Trial(old.equation)],
        fingerprint=[1, *(file.rows for file in old.learned)],
    )
    tally = passes.run("Updating", plan)
    _refuse_repeats(passes, plan, tally, old)
    if not tally.counts.used:
        raise InputError(
            " ".join(["There is no row to learn.", *remarks.skipped_note(tally.counts)])
        )
    summary = tally.summaries[0] + old.learned_summary
    if summary.moments is None:
        raise InputError(
            f"The new levels take the model past {MOST_EXACT_TERMS:,} terms, the limit for a "
            "summary. Fit again on all the files."
        )
    method = old.method
    if method.solver == "sgd":
        why = "since stochastic descent would need the old rows"
        method = Method("exact", why, method.penalty, method.alpha, method.tuned)
    equation = solve_summary(schema, summary, method)
    moments = summary.moments_of(equation.design)
    assert moments is not None

    train = Scores(moments.count, None, None, None, None, None)
    notes = ["Training scores in the original units would need the old rows."] * schema.target.log
    if not schema.target.log:
        train = equation.misses_on(moments).scores()
    misses = tally.misses[0]
    test = misses.scores() if misses.rows else None
    checks = checks_of(
        diagnose(gather_evidence(equation, moments, method, tally.sample(), train, test)),
        equation.design,
    )
    results = Results(
        old.results.rows + tally.counts,
        train,
        test,
        "new",
        f"The model was scored on {counted(tally.counts.used, 'new row')} before it learned them."
        + unanswered_note(tally.counts.used - misses.rows),
        set_aside=old.results.set_aside,
        checks={name: checks[name] for name in _CHECKS_FROM_SUMMARY},
        notes=(*tally.notes, *notes),
        warnings=(
            *filter(None, [equation.shortfall]),
            *remarks.left_out_warnings(tally),
            *remarks.changed_units(old.equation.design, tally.summary().census),
        ),
    )
    return Model(equation, summary, method, results, old.learned + passes.learned(tally))


def _refuse_repeats(passes: Passes, plan: Plan, tally: Tally, old: Model) -> None:
    prints, learned, new = tally.fingerprints, old.learned, passes.learned(tally)
    first_rows = [fingerprint.starts[1] for fingerprint in prints.values()]
    # Where the old rows would start is only known once the file has been counted.
    extra = {a.rows - b.rows for a in new for b in learned if a.rows > b.rows}
    may_end_alike = extra and _spans(tally.summary().census, old.learned_summary.census)
    if may_end_alike or len(set(first_rows)) < len(first_rows):  # or one new file starts another
        lengths = [*extra, *(file.rows for file in (*learned, *new))]
        again = Plan(plan.schema, plan.options, fingerprint=lengths)
        prints = passes.run("Comparing the files", again).fingerprints
    for own, (position, fingerprint) in zip(new, sorted(prints.items()), strict=True):
        name = passes.sources[position].name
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
