"""What a fit by Huber's loss made of the far rows: which it discounted, and scores without them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.design.rows import Mask, Rows, line_array
from leastwise.diagnostics.median_errors import MedianErrors, median_errors
from leastwise.diagnostics.scores import with_medians
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.predicting.scoring import Group
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.fitting.tables.results import Discounted, Results
from leastwise.kernels.arrays import Floats
from leastwise.moments.medians import median_of
from leastwise.solvers.robust.huber.solve import outlier_limit
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import TableSource

_LISTED = 20


def with_discounts(
    results: Results, fit: Fit, equations: Mapping[Group, Equation], sample: Sample, split: Split,
    source: TableSource,
) -> Results:  # fmt: skip
    """Each group's equation never saw its rows. It takes a pass, unless the sample has them all."""
    limit = outlier_limit(fit.method, fit.require_moments(), fit.solution)
    found = (
        _Far.of(equations[None], limit, sample)
        if sample.is_complete
        else source.reduce(partial(_of_batch, equations[None], limit))
    )
    worst = replace(found.farthest, names=sample.names)
    lines = tuple(line_array(worst.rows.lines).tolist())
    discounted = Discounted(limit, found.beyond, found.far, lines, tuple(worst.labels()))
    return replace(_with_medians(results, equations, sample, split), discounted=discounted)


@dataclass(frozen=True)
class _Far:
    beyond: int
    far: int
    farthest: Sample
    sizes: Floats

    @classmethod
    def of(cls, equation: Equation, limit: float, sample: Sample) -> "_Far":
        rows = sample.rows
        sizes = np.abs(rows.numbers[equation.design.schema.target.name] - equation.linear(rows))
        far = np.flatnonzero(sizes > Discounted.FAR * limit)
        kept = far[np.argsort(-sizes[far], kind="stable")[:_LISTED]]
        places = Sample(Rows(rows.lines, {}, {})[kept], sample.ids[kept])
        return cls(int(np.count_nonzero(sizes > limit)), len(far), places, sizes[kept])

    def __add__(self, other: "_Far") -> "_Far":
        sizes = np.append(self.sizes, other.sizes)
        kept = np.argsort(-sizes, kind="stable")[:_LISTED]
        places = Sample.concatenate([self.farthest, other.farthest]).take(kept)
        return _Far(self.beyond + other.beyond, self.far + other.far, places, sizes[kept])


def _of_batch(equation: Equation, limit: float, batch: Batch) -> _Far:
    return _Far.of(equation, limit, Sample(batch.rows, batch.ids))


def _with_medians(
    results: Results, equations: Mapping[Group, Equation], sample: Sample, split: Split
) -> Results:
    rows, schema = sample.rows, equations[None].design.schema
    actual, weights = rows.actual(schema), rows.weights(schema)
    groups, unseen = split.groups(rows, sample.ids), np.full(len(rows), np.nan)
    for group, equation in equations.items():
        if group is not None and (groups == group).any():
            unseen[groups == group] = equation.predict(rows.where(groups == group))[0]

    def medians(predicted: Floats, learned: Mask) -> MedianErrors | None:
        if not learned.any():
            return None
        guess = median_of(actual[learned], None if weights is None else weights[learned])
        return median_errors(actual, predicted, weights, guess)

    held, cv = groups == HELD_OUT, results.cv
    train, test, overall = with_medians(
        (results.train, medians(equations[None].predict(rows)[0], np.ones(len(rows), bool))),
        (results.test, medians(np.where(held, unseen, np.nan), ~held)),
        (cv.overall if cv else None, medians(np.where(held, np.nan, unseen), ~held)),
    )
    cv = replace(cv, overall=overall) if cv and overall else cv
    return replace(results, train=train or results.train, test=test, cv=cv)
