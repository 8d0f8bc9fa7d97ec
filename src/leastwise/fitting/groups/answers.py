"""Predicting and scoring each row by its group's line."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from leastwise.design.encoder import Encoder
from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Mask, Rows
from leastwise.design.rules import TOO_LARGE, without_rule
from leastwise.errors import InputError, quoted
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.lines import Lines
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.predicting.answers import Answerer, Unknown
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.scoring import Scored, misses_of
from leastwise.kernels.arrays import Floats, Indices
from leastwise.solvers.exact.stacked import StackSolution
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.source import together
from leastwise.sources.tables.batches import Reading
from leastwise.sources.tables.counts import RowCounts
from leastwise.sources.tables.tables import Tables
from leastwise.wording import listed, option

UNSEEN_IN_GROUP = "a level or a gap was not seen in the row's group"
UNDETERMINED = "the group's rows do not determine the prediction here"


@dataclass(frozen=True)
class GroupEquations(Equation):
    """An equation whose coefficients are looked up by each row's keys."""

    index: KeyIndex = field(kw_only=True)
    lines: Lines = field(kw_only=True)
    solved: StackSolution = field(kw_only=True)

    @classmethod
    def of_groups(cls, fit: GroupFit) -> Self:
        lines = fit.lines()
        return cls(fit.design, np.empty(0), 0.0, index=fit.index, lines=lines, solved=lines.solve())

    @property
    def new_group_reason(self) -> str:
        return f"the group in {listed([*map(quoted, self.index.names)])} was not seen in training"

    def without_rule(self, rows: Rows) -> dict[str, Mask]:
        return self.predict(rows)[1]

    def predict(self, rows: Rows) -> tuple[Floats, dict[str, Mask]]:
        codes = self.index.find(rows.keys).astype(np.intp)
        is_new = (codes < 0) | (self.solved.stack.count[codes] == 0)
        reasons = {self.new_group_reason: is_new}
        reasons |= {why: mask & ~is_new for why, mask in without_rule(self.design, rows).items()}
        linear, is_unseen, start = np.empty(len(rows)), np.zeros(len(rows), bool), 0
        with np.errstate(all="ignore"):
            for run in self.design.encoder.chunks(rows):
                at, start = slice(start, start + len(run)), start + len(run)
                linear[at] = self.solved.predict(self.lines.encode(run, codes[at]), codes[at])
                is_unseen[at] = self._is_unseen(run, codes[at])
        values = self.in_target_units(linear)
        for why, mask in {
            UNSEEN_IN_GROUP: is_unseen,
            UNDETERMINED: np.isnan(linear),
            TOO_LARGE: np.isinf(values),
        }.items():
            reasons[why] = mask & ~rows.in_any(reasons.values())
        values[rows.in_any(reasons.values())] = np.nan
        return values, {why: mask for why, mask in reasons.items() if mask.any()}

    def _is_unseen(self, rows: Rows, codes: Indices) -> Mask:
        given, counts = {*rows.numbers, *rows.labels}, self.lines.counts
        terms = [t for t in counts if given >= {name for name, _ in (*t.powers, *t.levels)}]
        present = Encoder(terms, {}, self.design.spellings).matrix(rows).T > 0
        return rows.in_any(
            has & (counts[term][codes] == 0) for term, has in zip(terms, present, strict=True)
        )


def require_known(unknown: Unknown) -> None:
    if unknown not in ("blank", "error"):
        raise InputError(
            f"With a model for each group, {option('unknown')} takes blank or error, not "
            f"{quoted(unknown)}. A model without {option('by')} can answer for a new group."
        )


class GroupAnswerer(Answerer):
    can_average = False

    def __init__(self, equations: GroupEquations, options: ReadOptions, unknown: Unknown) -> None:
        require_known(unknown)
        self._prepare(equations, equations.design, options, unknown)


def score_by_group(equations: GroupEquations, tables: Tables, unknown: Unknown) -> Scored:
    """All the rows together, each by its own group's line."""
    require_known(unknown)
    tables.expect_last_pass()
    source = tables.read("Scoring", equations.design.schema, strict=False)
    reading, (misses, _, no_rule) = source.reduce(
        together(Reading.of, partial(misses_of, equations))
    )
    unanswered = reading.counts.used - misses.rows
    counts = reading.counts + RowCounts(0, -unanswered, {"no rule in the model": unanswered})
    notes = [*remarks.skipped_note(counts), *reading.notes]
    warnings = (reading.unreadable + no_rule).sentences("Not scored: {count} where {what}")
    if unknown == "error" and warnings:
        raise InputError(" ".join(warnings))
    if not misses.rows:
        raise InputError(" ".join(["There is no row to score.", *notes, *warnings]))
    return Scored(misses.scores(), counts, notes, warnings + reading.warnings)
