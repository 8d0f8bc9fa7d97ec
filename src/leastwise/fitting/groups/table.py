"""A row of results for each group, and the reason for any gap in it."""

import functools
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.keys import as_positions
from leastwise.design.names import unique_names_favouring
from leastwise.errors import InputError
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.keys import sorted_codes, typed_keys
from leastwise.fitting.groups.lines import Lines
from leastwise.fitting.groups.robust_errors import standard_errors
from leastwise.fitting.groups.summaries import for_blocks
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.distributions import many_t_tails
from leastwise.inference.tabulate import INTERCEPT
from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.solvers.exact.stacked import StackSolution
from leastwise.sources.frames.outputs import FrameKind, frame_of
from leastwise.wording import option

REASONS = (
    "no usable rows",
    "too few rows",
    "a level is absent",
    "a term is constant",
    "terms are collinear",
    "as many terms as rows",
    "the target is constant",
    "updated, so robust errors need a new fit",
    "a term rests on one row, so has no robust error",
)
"""The first that applies is given."""


@dataclass(frozen=True)
class GroupTable:
    """The groups are along the last axis, in the order of their codes. NaN is a gap."""

    fit: GroupFit
    r2: Floats
    residual_sd: Floats
    values: Floats
    reasons: Array
    """A place in `REASONS`, or their number for none."""
    inference: tuple[Floats, Floats] | None
    """The errors and the p-values."""
    df_residual: Array

    @classmethod
    def of(cls, fit: GroupFit, errors: bool | None = None) -> "GroupTable":
        """By default it has `errors` if they are robust ones, which were asked for."""
        errors = fit.meats is not None if errors is None else bool(errors)
        require_errors(errors, bool(fit.method.penalty))
        n, terms = len(fit.index), len(fit.design.terms) + fit.schema.intercept
        r2, residual_sd, values = np.empty(n), np.empty(n), np.empty((terms, n))
        deviations, tails = np.empty((2, terms, n * errors))
        reasons, cov = np.empty(n, np.uint8), Cov.parse(fit.method.cov)
        df_residual = np.empty(n * errors, np.intp)

        @np.errstate(all="ignore")
        def fill(block: slice) -> None:
            lines = fit.lines(block)
            solved = lines.solve(precise=errors and fit.meats is not None)
            r2[block], residual_sd[block] = solved.r2, solved.residual_sd
            own, classical = solved.estimates(errors)
            if fit.method.penalty:
                own[lines.absences.unseen()] = np.nan
            values[:, block], causes = own, _causes(lines, solved, own, r2[block])
            if classical is not None and fit.meats:
                meats = fit.meats.take(np.arange(block.start, block.stop))
                robust = standard_errors(lines, solved, meats, cov)
                classical = np.where(np.isnan(own), np.nan, robust)
                causes += [~meats.is_current, np.isnan(robust).any(axis=0)]
            if classical is not None:
                deviations[:, block], df_residual[block] = classical, solved.df_residual
                tails[:, block] = many_t_tails(own / classical, solved.df_residual)
            reasons[block] = len(REASONS)
            for place, applies in reversed([*enumerate(causes)]):
                if applies.any():
                    reasons[block][applies] = place

        for_blocks(fill, n, len(fit.summaries.tallied.terms))
        inference = (deviations, tails) if errors else None
        return cls(fit, r2, residual_sd, values, reasons, inference, df_residual)

    @property
    def terms(self) -> list[str]:
        return [INTERCEPT] * self.fit.schema.intercept + self.fit.design.names

    @property
    def reason_counts(self) -> dict[str, int]:
        counts = np.bincount(self.reasons, minlength=len(REASONS)).tolist()
        return {reason: count for reason, count in zip(REASONS, counts, strict=False) if count}

    @property
    def notes(self) -> list[str]:
        """What the reader of the table should know, and then what was done with the data."""
        notes = self.fit.notes
        if not (cov := Cov.parse(self.fit.method.cov)).is_classical:
            notes.insert(0, f"Errors are {cov.title()}.")
        if reasons := [f"{why} ({count:,})" for why, count in self.reason_counts.items()]:
            notes.insert(0, f"Groups with gaps, by reason: {'; '.join(reasons)}.")
        return notes

    def frame(self, kind: FrameKind = "polars") -> Any:
        """Sorted by key."""
        keys, fit = typed_keys(self.fit.index, self.fit.key_types), self.fit
        columns: list[tuple[str, Array]] = [
            ("rows", fit.summaries.tallied.stack.count),
            ("r2", self.r2),
            ("residual_sd", self.residual_sd),
            *zip(self.terms, self.values, strict=True),
        ]
        if self.inference:
            for term, errors, p_values in zip(self.terms, *self.inference, strict=True):
                columns += [(f"{term}_stderr", errors), (f"{term}_p", p_values)]
        order = sorted_codes(keys)
        places = order.to_numpy()

        def in_order(share: slice) -> list[Array]:
            return [values.take(places) for _, values in columns[share]]

        shares = split_rows(len(columns), 3e-9 * len(columns) * len(places))
        reasons = _reason_levels()[as_positions(self.reasons[places])]
        series = [*(each[order] for each in keys), *chain(*in_parallel(in_order, shares)), reasons]
        names = self._names([*fit.schema.by, *(name for name, _ in columns), "reason"])
        return frame_of(kind, dict(zip(names, series, strict=True)))

    def _names(self, titles: list[str]) -> list[str]:
        """Keys and terms keep their own, and one of ours that clashes gives way."""
        keys = len(self.fit.schema.by)
        start = keys + 3 + self.fit.schema.intercept
        first = [*range(keys), *range(start, start + len(self.fit.design.terms))]
        return unique_names_favouring(titles, first)


@functools.cache
def _reason_levels() -> pl.Series:
    return pl.Series([*REASONS, None], dtype=pl.Enum(REASONS))


def require_errors(are_wanted: bool, has_penalty: bool) -> None:
    if are_wanted and has_penalty:
        raise InputError(
            f"A penalty leaves no valid errors or p-values. Leave out {option('ridge')}."
        )


def _causes(lines: Lines, solved: StackSolution, values: Floats, r2: Floats) -> list[Any]:
    """In the order of `REASONS`."""
    rows, has_gap = solved.stack.count, np.isnan(values).any(axis=0)
    lacks_level = np.zeros(len(rows), bool)
    has_constant: Any = False
    if has_gap.any():
        for term, counts in lines.counts.items():
            lacks_level |= (counts == 0) & bool(term.levels)
        has_constant = solved.is_constant.any(axis=0)
    return [
        rows == 0, has_gap & (rows < len(values)), has_gap & lacks_level, has_gap & has_constant,
        has_gap, solved.df_residual == 0, np.isnan(r2),
    ]  # fmt: skip
