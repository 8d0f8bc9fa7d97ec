"""Row scores. A row's score is `[1, x − centre]` times a multiplier, which for least squares is
its weight times its residual. Every robust covariance is a sum of products of scores."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from leastwise.errors import InputError
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats, is_sparse
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.numbering import Codes
from leastwise.kernels.threads import blas_threads, in_parallel, single_threaded, split_rows
from leastwise.matrices.columns import Columns, dense_rows, row_blocks
from leastwise.matrices.computed import computed_blocks
from leastwise.matrices.predict import predict

_LONG_RUN = 1 << 19  # rows
_FEW_VALUES = 10_000  # NumPy scores so many in the time that it takes to set the kernel up

Multipliers = Floats | float
"""One for each row. The kernel also takes a number: that many times each weighted residual."""


@dataclass(frozen=True)
class Observed:
    """Some of the rows that a fit learned."""

    X: Any
    """`Columns`, or a CSR matrix."""
    y: Any
    weights: Floats | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    """The ids of their clusters or units, as Polars series."""
    time: Floats | None = None
    absorbed_leverage: Floats | None = None
    effects: Sequence[tuple[Codes, Floats]] = ()
    """Of rows `as_stored` alone: codes, and the tables that are still to be subtracted by them."""

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @property
    def width(self) -> int:
        return 1 if is_sparse(self.X) else int(self.X.shape[1])

    def __getitem__(self, rows: Any) -> "Observed":
        if type(rows) is slice and rows == slice(0, self.X.shape[0]) and not self.effects:
            return self
        weights, time, leverage = (
            None if values is None else values[rows]
            for values in (self.weights, self.time, self.absorbed_leverage)
        )
        keys = {name: ids[rows] for name, ids in self.keys.items()}
        return Observed(self.X[rows], self.y[rows], weights, keys, time, leverage)

    def as_stored(self, run: slice) -> "Observed | None":
        return None if is_sparse(self.X) else self[run]


class Batch(Protocol):
    """`Observed`, or rows that become so a run at a time."""

    @property
    def width(self) -> int:
        """How many dense columns a run has."""
        ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Observed: ...

    def as_stored(self, run: slice) -> Observed | None:
        """These rows with no column copied or computed, if they can be had so."""
        ...


class Total(Protocol):
    """A statistic that takes in rows, and other such totals, in place."""

    def add(self, rows: Observed) -> None: ...

    def __iadd__(self, other: Self) -> Self: ...


T = TypeVar("T", bound=Total)
Read = Callable[[Callable[[Batch], Any]], Any]
"""Makes a pass, and adds up a function of each batch with `+=`, as `Source.reduce` does."""


def total_of(new: Callable[[], T], n_jobs: int | None, batch: Batch, as_stored: bool = False) -> T:
    """A total for each thread's share of the batch, taken in runs that stay in the cache.

    One that can take rows `as_stored` gets long runs of those, so that the threads seldom wait for
    the interpreter.
    """
    n = len(batch)

    def add(total: T, span: slice) -> None:
        rows = batch.as_stored(span) if as_stored else None
        if rows is not None and (rows.weights is None or rows.weights.all()):
            total.add(rows)
            return
        for run in computed_blocks(batch.width, span):
            if (rows := batch[run]).weights is not None and not rows.weights.all():
                rows = rows[np.flatnonzero(rows.weights)]
            total.add(rows)

    def work(share: slice) -> T:
        total = new()
        with single_threaded():
            for start in range(share.start, share.stop, _LONG_RUN):
                add(total, slice(start, min(start + _LONG_RUN, share.stop)))
        return total

    if len(shares := split_rows(n, n * (batch.width + 4) * 5e-10, n_jobs)) == 1:
        return work(shares[0])
    with blas_threads(1):
        total: T = reduce(operator.iadd, in_parallel(work, shares))
    return total


@dataclass(frozen=True)
class Scorer:
    """The little of a fit that scoring its rows takes."""

    centre: Floats
    """The high and low parts of the centre of `[X, y]`, for the one target."""
    coef: Floats
    whitener: Floats
    """`[x − centre, 1] @ whitener` is a row in the coordinates of `Uncertainty.whiten`."""

    @classmethod
    def of(cls, fit: Uncertainty, target: int = 0) -> "Scorer":
        p = fit.moments.n_features
        centre = fit.centre.parts[:, : p + 1].copy()
        centre[:, p] = fit.centre.parts[:, p + target]
        of_ones = -centre[1:, :p] @ fit.whitener  # the low parts, which rows are not measured from
        if fit.fit_intercept:
            of_ones[0, 0] = fit.moments.weight**-0.5
        return cls(centre, fit.coef.hi[target], np.concatenate([fit.whitener, of_ones]))

    @property
    def origin(self) -> Floats:
        return self.centre[0, :-1]

    @property
    def offset(self) -> float:
        """What the centre's low parts add to each fitted value."""
        return float(self.centre[1, -1] - self.centre[1, :-1] @ self.coef)

    def residuals(self, rows: Observed) -> Floats:
        offset: Any = self.offset
        residuals: Floats = np.subtract(rows.y, self.centre[0, -1], dtype=np.float64)
        if not len(self.coef):
            return np.asarray(residuals - offset)
        origin = self.origin
        if is_sparse(rows.X):  # an indicator has no digits to lose, and must not be filled in
            origin = np.where(np.abs(origin) > 1, origin, 0.0)
            offset -= (self.origin - origin) @ self.coef
        residuals -= predict(rows.X, self.coef[None], offset, origin=origin)[:, 0]
        return residuals

    def beside_ones(self, X: Floats) -> Floats:
        """`[x − origin, 1]`, in column order, in which NumPy's loops are long."""
        columns = np.empty((len(self.whitener), len(X)))
        np.subtract(X.T, self.origin[:, None], out=columns[:-1], order="C")
        columns[-1] = 1
        return columns.T

    def scores(self, X: Columns, multipliers: Floats) -> Floats:
        return self.beside_ones(X.to_array()) * multipliers[:, None]

    def whitened(self, X: Any) -> Iterator[tuple[slice, Floats]]:
        """A few rows at a time."""
        for run in row_blocks(*X.shape):
            yield run, (self.whitener.T @ self.beside_ones(dense_rows(X, run)).T).T


def residual_rounding(fit: Uncertainty, target: int) -> float:
    """The norm of the rounding errors in the fitted rows' residuals."""
    factor = fit.factor
    return 1e-15 * float(np.sqrt(factor.diagonal) @ np.abs(fit.coef.hi[target, factor.basis]))


def require_learned(
    subject: str, fit: Uncertainty, count: int, squares: float | None, target: int = 0
) -> None:
    """Refuse rows whose count, or weighted sum of squared residuals, is not the fit's."""
    moments, place = fit.moments, fit.moments.n_features + target
    spread = moments.products(fit.fit_intercept).hi[place, place]
    error = math.sqrt(fit.squared_error.hi[target])
    gap = 0.0 if squares is None else abs(math.sqrt(squares) - error)
    slack = 5e-5 * error + 1e-6 * math.sqrt(abs(spread))
    if count != moments.count or not (
        gap <= slack or gap <= slack + residual_rounding(fit, target)
    ):
        raise InputError(
            f"{subject} need the very rows and weights that the model learned from, "
            f"and these {count:,} rows are not those {moments.count:,}."
        )


def suits_kernel(rows: int, terms: int) -> bool:
    return rows * terms > _FEW_VALUES and not can_skip_numba(
        rows * (terms + 1) * 2e-8, "leastwise.inference.covariance.score_kernel"
    )


def needs_kernel(rows: Observed, multipliers: Multipliers) -> bool:
    return isinstance(multipliers, float) or (not is_sparse(rows.X) and suits_kernel(*rows.X.shape))


def as_terms(X: Any) -> Any:
    """Any matrix in a form that `Observed` takes."""
    return X.tocsr() if is_sparse(X) else Columns.of(X)
