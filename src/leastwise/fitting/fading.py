"""A fit to arrays that forgets old rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.fitting.fit import Fit
from leastwise.inference.summary_table import Summary
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factor import factor_features
from leastwise.moments.fading import followed_by, reweighted
from leastwise.moments.moments import Moments
from leastwise.sources.arrays.dataset import Dataset

_RUN = 32  # half-lives that are summed together. Across more, the new would swamp the old's digits.
_HORIZON = 1100  # half-lives, after which a weight is zero in float64


def summarize_fading(
    rows: Dataset, half_life: float, onto: Sequence[Moments], n_jobs: int | None
) -> list[Moments]:
    """As `Dataset.summarize_groups`. A row of weight 0 is dropped, and so ages no other."""
    if not rows.is_in_memory:
        raise TypeError(
            "half_life needs the rows in memory, and in order. Give them to partial_fit as NumPy "
            "arrays, a block at a time."
        )
    rows.require_finite()  # while all are there, and have their own numbers
    if rows.weights is not None and not rows.weights.all():
        if not rows.weights.any():
            return rows.summarize_groups(onto, n_jobs)
        rows = rows[np.flatnonzero(rows.weights)]
    n, summaries = len(rows), list(onto)
    step, reach = (math.ceil(min(n, half_life * span)) for span in (_RUN, _HORIZON))
    for start, stop in pairwise([0] * (reach < n) + [*range(n - reach, n, step), n]):
        # The rows that are out of reach are counted, and the last stands in for them all.
        run = rows[start:stop] if stop > n - reach else rows[stop - 1 : stop]
        weights = np.exp2(np.arange(1 - len(run), 1) / half_life)
        run.weights = weights if run.weights is None else weights * run.weights
        parts = [replace(part, count=stop - start) for part in run.summarize_groups((), n_jobs)]
        pairs = zip(summaries, parts, strict=False)
        summaries = [followed_by(earlier, later, half_life) for earlier, later in pairs] or parts
    return summaries


class FadingFit(Fit):
    """An old row weighs less, but is no noisier. So errors rest on an effective number of rows,
    which stops growing."""

    fades = True

    def __init__(self, fit: Fit, half_life: float) -> None:
        super().__init__(fit.method, fit.moments, fit.solution if fit.is_solved else None)
        self.half_life = half_life

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"half_life": self.half_life}

    @cached_property
    def effective_moments(self) -> Moments:
        """As of that many rows which do not fade: (Σ decay)² / Σ decay² (Kish 1965)."""
        moments, centred = self.require_moments(), self.method.fit_intercept
        rate = math.log(2) / self.half_life
        total, squares = (math.expm1(-moments.count * r) / math.expm1(-r) for r in (rate, 2 * rate))
        terms = len(factor_features(moments, centred).basis) + centred
        count: Any = max(total**2 / squares, terms)  # not a whole number
        scaled = reweighted(moments, DoubleDouble.of(count / total), 0.0)
        return replace(scaled, count=count, log_weight=count * math.log(scaled.weight / count))

    @cached_property
    def whitening(self) -> Uncertainty:
        return Uncertainty(self.effective_moments, self.method.fit_intercept)

    def summary(self, *args: Any, **options: Any) -> Summary:
        summary, count = super().summary(*args, **options), self.effective_moments.count
        note = (
            f"With a half-life of {self.half_life:g}, the {self.require_moments().count:,} rows "
            f"count as {count:,.1f}."
        )
        notes, parameters = [*summary.notes, note], round(summary.parameters)
        return replace(summary, n_rows=round(count), parameters=parameters, notes=notes)


def half_life_of(fit: Fit) -> float | None:
    return fit.half_life if isinstance(fit, FadingFit) else None
