"""``leastwise score``: a saved model's errors on other rows."""

from dataclasses import asdict, dataclass
from typing import Any

from leastwise.diagnostics.scores import Misses, Scores
from leastwise.errors import InputError
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.passes import Passes, Progress
from leastwise.fitting.tables.scan import Plan, Trial
from leastwise.model import Model
from leastwise.sources.files.paths import Paths, open_files
from leastwise.sources.tables.counts import RowCounts
from leastwise.sources.tables.table import ReadOptions
from leastwise.wording import spelled

NO_RULE = "no rule in the model"


@dataclass(frozen=True)
class Scored:
    """Scores over exactly the rows that ``predict`` would answer and that have a target."""

    scores: Scores
    rows: RowCounts
    notes: list[str]
    warnings: list[str]

    def to_dict(self, model: Model) -> dict[str, Any]:
        """The model's usual keys, with these rows as ``rows`` and their scores as ``test``."""
        kept = {"target", "coefficients", "intercept", "train"}
        return {
            **{key: value for key, value in model.to_dict().items() if key in kept},
            "rows": {**asdict(self.rows), "skipped": self.rows.skipped},
            "test": asdict(self.scores),
            "notes": self.notes,
            "warnings": self.warnings,
        }


def score_files(
    model: Model, paths: Paths, options: ReadOptions, progress: Progress | None = None
) -> Scored:
    """Read the files once."""
    plan = Plan(
        model.schema,
        options.with_na(model.schema.na),
        trials=[Trial(model.equation)],
        fingerprint=[file.rows for file in model.learned],
        strict=False,
    )
    with open_files(paths) as sources:
        tally = Passes(sources, progress).run("Scoring", plan)
    misses, counts = tally.misses.get(0, Misses()), tally.counts
    unanswered = counts.used - misses.rows
    counts += RowCounts(0, -unanswered, {NO_RULE: unanswered})
    notes = [*remarks.skipped_note(counts), *map(spelled, tally.notes)]
    warnings = tally.unanswered.sentences("Not scored: {count} where {what}")
    if not misses.rows:
        raise InputError(" ".join(["There is no row to score.", *notes, *warnings]))
    warnings += remarks.left_out_warnings(tally)
    warnings += [
        f"The model has learned rows of {sources[position].name}, so this score flatters it."
        for position, fingerprint in tally.fingerprints.items()
        if any(file.begins(fingerprint) for file in model.learned)
    ]
    return Scored(misses.scores(), counts, notes, warnings)
