"""Each group's errors robust to unequal variance, from a second pass.

The meat of the sandwich, Σ score·scoreᵀ, is a summary of the rows with the squares of their
multipliers for weights. So it is collected, stored and turned into terms as any summary is.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Mask
from leastwise.fitting.groups.collecting import Collector, collect
from leastwise.fitting.groups.lines import Lines
from leastwise.fitting.groups.summaries import GroupSummaries, Tallied
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.robust import LONE_INFLUENCE, RobustCovariance
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.stack_residuals import StackResiduals
from leastwise.solvers.exact.stacked import StackSolution
from leastwise.sources.source import Together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables

_PLACE, _MULTIPLIER = "place", "(multiplier)"


class Meats(NamedTuple):
    """For each group."""

    scores: Tallied
    """Weighted by the squared multipliers, in units of the group's residual deviation."""
    lone_rows: Tallied
    """Those that fix a direction all alone, with their own weights."""
    is_current: Mask
    """False once the group has learned more rows, since the old ones' residuals then change."""

    def take(self, codes: Indices) -> Meats:
        is_current = self.is_current[codes] & (codes >= 0)
        return Meats(self.scores.take(codes), self.lone_rows.take(codes), is_current)


def measure_meats(tables: Tables, index: KeyIndex, lines: Lines, cov: Cov) -> Meats:
    solved = lines.solve(precise=True)
    feed = _Scoring(index, lines, solved, StackResiduals(solved), cov.leverage_power)
    source = tables.read("Measuring the errors", lines.design.schema, any_size=True)
    found: GroupSummaries = collect(source, [_PLACE], feed)[0]
    places = found.index.find({_PLACE: pl.Series(np.arange(2 * len(index)))}).astype(np.intp)
    scores, lone = (found.take(places[k::2]).in_terms(lines.tallied.terms) for k in range(2))
    return Meats(scores, lone, np.ones(len(index), bool))


@dataclass(frozen=True)
class _Scoring:
    """A `Feed`. A group's scores go to twice its code, and its lone rows to the next place."""

    index: KeyIndex
    lines: Lines
    solved: StackSolution
    residuals: StackResiduals
    power: int

    @np.errstate(all="ignore")
    def __call__(self, collector: Collector, batch: Batch) -> Together:
        schema, target = batch.schema, batch.schema.target.name
        for rows in self.lines.design.encoder.chunks(batch.rows):
            codes, weights = self.index.find(rows.keys).astype(np.intp), rows.weights(schema)
            weights = np.ones(len(rows)) if weights is None else weights
            values = np.vstack([self.lines.encode(rows, codes), rows.numbers[target]])
            residuals, rest = self.residuals.of(values, weights, codes)
            deviations = self.solved.residual_sd[codes]
            squares = (weights * residuals / deviations) ** 2 / rest**self.power
            rows, squares = self.lines.as_summed(rows, codes), np.where(rest, squares, weights)
            rows = replace(
                rows, numbers=rows.numbers | {_MULTIPLIER: squares},
                keys={_PLACE: pl.Series(2 * codes + (rest == 0))},
            )  # fmt: skip
            kept = (squares > 0) & (deviations > 0)
            collector.add(rows.where(kept), self.lines.tallied.terms, target, _MULTIPLIER)
        return Together()


def _correction(cov: Cov, rows: Any, df: Any) -> Any:
    return rows / df if cov.kind == "HC1" else 1.0


@np.errstate(all="ignore")
def standard_errors(lines: Lines, solved: StackSolution, meats: Meats, cov: Cov) -> Floats:
    """(terms, groups). A term that a lone row moves has none."""
    influence = solved.influence()
    terms, columns, _ = influence.shape
    first = solved.stack.n_features + 1 - columns
    recipes = [{first + k: influence[r, k] for k in range(columns)} for r in range(terms)]
    meat, lone, whole = (
        lines.in_design(tallied).transform(recipes).squares()[:-1]
        for tallied in (meats.scores, meats.lone_rows, lines.tallied)
    )
    meat *= _correction(cov, solved.stack.count, solved.df_residual)
    is_known = meats.is_current & (lone <= LONE_INFLUENCE**2 * whole)
    return np.where(is_known, np.sqrt(np.maximum(meat, 0.0)) * solved.residual_sd, np.nan)


@np.errstate(all="ignore")
def own_covariance(fit: Uncertainty, scores: Moments, lone: Moments, cov: Cov) -> RobustCovariance:
    """One group's, from its meats in the terms of its own design."""

    def whitened(moments: Moments, axes: Floats) -> Floats:
        whitener = DoubleDouble.of((fit.whitener @ axes).T)
        mean = (whitener @ (moments.exact_mean - fit.centre)[:-1, None]).hi[:, 0]
        mean += axes[: int(fit.fit_intercept)].sum(axis=0) * fit.moments.weight**-0.5
        scatter = whitener @ (whitener @ moments.exact_scatter[:-1, :-1]).T
        return np.asarray(scatter.hi + moments.weight * np.outer(mean, mean))

    axes = np.eye(fit.whitener.shape[1])
    values, vectors = np.linalg.eigh(whitened(lone, axes))  # lone rows are orthonormal
    factor = _correction(cov, fit.moments.count, fit.df_residual or np.nan)
    robust = RobustCovariance.refined(cov, whitened(scores, axes), partial(whitened, scores))
    robust = robust.through(fit.residual_sd[0] * factor**0.5)
    return replace(robust, lone_rows=vectors.T[values > 0.5])
