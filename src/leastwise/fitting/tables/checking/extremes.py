"""Finding the worst of all the rows, when a sample does not hold them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.diagnostics.drawn_rows import Predictions
from leastwise.diagnostics.extremes import farthest, measures_of_misses, suspects
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.sources.tables.batches import Batch

_REMOTE = 0.01  # The leverage in one column that makes its farthest rows worth keeping,
_STEERING = 0.2  # and that makes them worth a pass.
_USUAL_ERROR = 0.5, 4 / 3  # Of all the rows over a sample's. Above it, one row may hold a quarter.
_GLANCE = 4000  # Rows.


@dataclass(frozen=True)
class Judge:
    """Measures how far off rows are. As the `of` of a pass, it keeps the farthest."""

    equation: Equation
    schema: Schema  # that the rows are read by, whose weights may not be the equation's
    remote: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # see `remote_columns`
    split: Split = field(default_factory=Split)
    unseen_by: Equation | None = None  # the equation that never saw the split's held-out rows

    def __call__(self, batch: Batch) -> "Farthest":
        sample = Sample(batch.rows, batch.ids)
        return Farthest.of(sample, self._measures(sample) if len(batch.rows) else [])

    def suspects(self, sample: Sample) -> Sample:
        """The few of these rows that are most likely to steer the fit."""
        rows = sample.rows
        residual = rows.numbers[self.schema.target.name] - self._fitted(rows)
        return sample.take(suspects(residual, rows.weights(self.schema), self._remoteness(rows)))

    def misses(self, rows: Rows) -> Floats:
        return rows.actual(self.schema) - self.equation.in_target_units(self.equation.linear(rows))

    def predictions(self, sample: Sample, count: int) -> Predictions:
        """For the rows of a sample of `count` rows, and its extremes, that have a prediction."""
        assert sample.names
        every = sample.with_extremes()
        fitted = self._fitted(every.rows)
        every, fitted = every.where(answered := ~np.isnan(fitted)), fitted[answered]
        rows, weights = every.rows, every.rows.weights(self.schema)
        return Predictions(
            rows, sample.names.prefixes_of(every.ids), rows.actual(self.schema),
            self.equation.in_target_units(fitted), self._unseen(every), fitted,
            rows.numbers[self.schema.target.name] - fitted,
            np.ones(len(rows)) if weights is None else weights, np.isin(every.ids, sample.ids),
            len(rows) if sample.is_complete else count, sample.has_extremes,
        )  # fmt: skip

    def _measures(self, sample: Sample) -> list[Floats]:
        rows, schema = sample.rows, self.schema
        fitted, actual = self._fitted(rows), rows.actual(schema)
        miss = residual = rows.numbers[schema.target.name] - fitted
        if schema.target.is_log:
            miss = actual - self.equation.in_target_units(fitted)
        measures = measures_of_misses(miss, residual, rows.weights(schema))
        if self.unseen_by:
            measures.append(np.abs(actual - self._unseen(sample)))
        remoteness = self._remoteness(rows)
        return measures if remoteness is None else [*measures, remoteness]

    def _fitted(self, rows: Rows) -> Floats:
        """NaN where `predict` is."""
        equation = self.equation
        fitted = equation.linear(rows)
        is_blank = rows.in_any(() if equation.strict else equation.without_rule(rows).values())
        fitted[is_blank | ~np.isfinite(equation.in_target_units(fitted))] = np.nan
        return fitted

    def _unseen(self, sample: Sample) -> Floats:
        unseen = np.full(len(sample.ids), np.nan)
        if (
            self.unseen_by
            and (held := self.split.groups(sample.rows, sample.ids) == HELD_OUT).any()
        ):
            unseen[held] = self.unseen_by.predict(sample.rows.where(held))[0]
        return unseen

    def _remoteness(self, rows: Rows) -> Floats | None:
        sizes = [np.abs(rows.numbers[n] - mean) / norm for n, (mean, norm) in self.remote.items()]
        return np.fmax.reduce(sizes) if sizes else None


@dataclass(frozen=True)
class Farthest:
    """Copies of the rows that are farthest by each of some measures."""

    rows: Sample
    measures: list[Floats]

    @classmethod
    def of(cls, sample: Sample, measures: list[Floats]) -> "Farthest":
        kept = farthest(measures) if measures else np.arange(0)
        return cls(sample.take(kept), [sizes[kept] for sizes in measures])

    def __add__(self, other: "Farthest") -> "Farthest":
        if not (self.measures and other.measures):
            return self if self.measures else other
        both = Sample.concatenate([self.rows, other.rows])
        return Farthest.of(both, [*map(np.append, self.measures, other.measures)])

    def beside(self, sample: Sample) -> Sample:
        return replace(sample, extremes=self.rows)


def remote_columns(
    design: Design, census: Census, moments: Moments | None, leverage: float = _REMOTE
) -> dict[str, tuple[float, float]]:
    """The numbers whose farthest value has this share of their squares about the mean. Each comes
    with that mean and the root of those squares."""
    found = {}
    for j, term in enumerate(design.terms if moments else ()):
        spread = census.numbers.get(term.powers[0][0]) if term.powers else None
        if moments and spread and term.degree == 1 and spread.high - spread.low not in (0, 1):
            norm = float(np.sqrt(abs(moments.scatter[j, j]) * moments.count / moments.weight))
            if max(spread.high - spread.mean, spread.mean - spread.low) > leverage**0.5 * norm > 0:
                found[term.powers[0][0]] = spread.mean, norm
    return found


def hides_far_rows(fit: Fit, equation: Equation, sample: Sample) -> bool:
    """Whether the summary, which has seen every row, tells of far ones that a sample may lack."""
    design, moments = equation.design, fit.moments
    if moments is None:
        return False
    if remote_columns(design, design.census, moments, _STEERING):
        return True
    if fit.method.is_robust or design.schema.first_stage or not len(sample.ids):
        return False
    rows = sample.rows[np.arange(0, len(sample.ids), len(sample.ids) // _GLANCE + 1)]
    errors = rows.numbers[design.schema.target.name] - equation.linear(rows)
    found = np.average(np.nan_to_num(errors) ** 2, weights=rows.weights(design.schema))
    whole = moments.squared_error(fit.solution.coef, fit.solution.intercept)[0] / moments.weight
    is_exact = whole <= 1e-12 * moments.deviations[-1] ** 2
    return not (is_exact or _USUAL_ERROR[0] * found <= whole <= _USUAL_ERROR[1] * found)
