"""What the diagnostics and the report know of a fit: a summary of all rows, and a sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from leastwise.diagnostics.scores import Scores
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.caching import cached_property

if TYPE_CHECKING:
    from leastwise.moments.moments import Moments

_SAMPLE_ROWS = 4000
_SAMPLE_CELLS = 1_000_000
_EIGENVALUE_ROUNDING = 1e-13


def sample_size(n_terms: int) -> int:
    """How many rows are worth sampling from a table this wide."""
    return min(_SAMPLE_ROWS, max(200, _SAMPLE_CELLS // max(n_terms, 1)))


def sample_positions(n_rows: int, size: int, run: int = 2) -> Indices:
    """At most `size` ascending positions, in random runs of neighbours, the same at every call."""
    if n_rows <= size:
        return np.arange(n_rows, dtype=np.intp)
    starts = run * np.sort(np.random.default_rng(0).choice(n_rows // run, size // run, False))
    return (starts[:, None] + np.arange(run)).ravel()


@dataclass(frozen=True)
class RowSample:
    """A bounded random sample of the rows, in their original order.

    Serial correlation is judged on rows whose numbers differ by one, so sample pairs of neighbours.
    """

    X: Floats  # (m, p): the model's terms
    y: Floats  # (m,): the target as the solver saw it
    row: Indices  # (m,): the number by which the user can find each row
    weights: Floats | None = None  # (m,), all positive
    # The labels of the rows at some positions, and their misses in the target's units. By default a
    # row goes by its number, and its miss is its residual.
    describe: Callable[[Indices], tuple[list[str], Floats]] | None = None


@dataclass(frozen=True)
class Spectrum:
    """The eigenvectors of the correlations between some terms, leaving out the constant ones."""

    columns: Indices  # (q,): which terms
    norm: Floats  # (q,): root of the sum of squares about the centre
    values: Floats  # (q,), never negative
    vectors: Floats  # (q, q)

    @property
    def independent(self) -> NDArray[np.bool_]:
        """The directions that stand clear of rounding."""
        return self.values > _EIGENVALUE_ROUNDING * max(len(self.values), 10)


@dataclass(frozen=True)
class Evidence:
    """A linear model of one target, with the data that it is judged on."""

    terms: Sequence[str]
    target: str
    coef: Floats  # (p,)
    intercept: float
    moments: Moments  # of [terms, target] over all the rows that `train` scores
    sample: RowSample  # drawn from those same rows
    train: Scores
    test: Scores | None = None
    fit_intercept: bool = True
    least_squares: bool = True  # Is `coef` the exact, unpenalised optimum of `moments`?
    penalised: bool = False
    derived: Sequence[int] = ()  # Powers and products of other terms, which overlap by design.
    refuses_new_mixes: bool = False  # Does a row that breaks a tie between levels go unanswered?
    absorbed: int = 0  # Parameters that were taken out of these rows.
    instrumented: bool = False  # Are some terms their first stages' predictions?
    cov: Cov | None = None  # The kind of errors, if the model has any.
    robust: bool = False  # Is the loss one that far targets cannot steer?
    huber: str | None = None  # How to ask for Huber's loss, if this model could have it instead.
    # The farthest of all the rows, less those in the sample, if they were looked for. They are no
    # random sample, so only the check of influence uses them.
    suspects: RowSample | None = None
    solved: Uncertainty | None = None  # The `exact_fit`, if it is at hand.

    @property
    def spread(self) -> Floats:
        """The standard deviation of each term and, last, of the target; zero where constant."""
        return self.moments.deviations

    @cached_property
    def exact_fit(self) -> Uncertainty:
        """Least squares on these rows, whichever way the model was fitted."""
        if self.solved and self.solved.moments is self.moments:
            return self.solved
        return Uncertainty(self.moments, self.fit_intercept, self.absorbed)

    def products(self, centred: bool) -> Floats:
        """Cross-products of [terms, target], about the means or about zero."""
        if centred:
            varies = self.spread > 0
            return self.moments.scatter * (varies & varies[:, None])
        mean = self.moments.mean
        return self.moments.scatter + self.moments.weight * np.outer(mean, mean)

    @cached_property
    def spectrum(self) -> Spectrum:
        """The spectrum of all the terms."""
        return self.spectrum_of(np.arange(len(self.terms)), self.fit_intercept)

    def spectrum_of(self, columns: Indices, centred: bool) -> Spectrum:
        """The spectrum of the chosen terms."""
        products = self.products(centred)
        columns = columns[products.diagonal()[columns] > 0]
        norm = np.sqrt(products.diagonal()[columns])
        correlation = products.take(columns, 0).take(columns, 1) / (norm * norm[:, None])
        values, vectors = np.linalg.eigh(correlation)
        return Spectrum(columns, norm, np.maximum(values, 0), vectors)

    def is_redundant(self, term: str) -> bool:
        """Whether the other terms add up to this one."""
        spectrum = self.spectrum
        row = spectrum.vectors[spectrum.columns == self.terms.index(term)]
        return bool((np.abs(row[:, ~spectrum.independent]) > 1e-6).any())

    @property
    def test_rows(self) -> int:
        return self.test.rows if self.test else 0

    @property
    def parameters(self) -> int:
        """How many numbers the data can pin down, the intercept included."""
        return self.moments.count - self.exact_fit.df_residual

    @property
    def fits_anything(self) -> bool:
        """Whether there are so few rows that a perfect fit was certain, and so means nothing."""
        return self.least_squares and self.moments.count <= self.parameters
