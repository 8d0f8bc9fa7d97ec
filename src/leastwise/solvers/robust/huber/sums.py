"""What the passes of Huber's fit add up. A row is *inside* if its residual is within `epsilon`
scales of the plane. Here z is a residual divided by the scale, and x is measured from the plane's
origin, with a 1 after it."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastwise.kernels.arrays import Array, Floats, is_sparse
from leastwise.kernels.threads import blas_threads, in_parallel, split_rows
from leastwise.matrices.columns import row_blocks
from leastwise.solvers.robust.plane import Plane
from leastwise.solvers.robust.problem import Chunk, Passes

T = TypeVar("T")

_RUN_VALUES, _FEWEST_RUN_ROWS, _SPARSE_RUN_ROWS = 1 << 18, 2048, 1 << 15
_SAMPLE_ROWS = 8192


class Point(NamedTuple):
    plane: Plane
    scale: float
    epsilon: float


class Run(NamedTuple):
    """Rows that fit in the cache."""

    x: Any
    y: Floats
    weights: Floats | None
    residuals: Floats


def in_runs(of: Callable[[Run], T], plane: Plane, n_jobs: int | None, chunk: Chunk) -> T:
    """Add up a function of the chunk's runs in order, on several threads."""
    (n, p), (X, y, weights) = chunk.X.shape, chunk
    step = _SPARSE_RUN_ROWS if is_sparse(X) else max(_RUN_VALUES // (p + 4), _FEWEST_RUN_ROWS)

    def of_run(rows: slice) -> Any:
        x = plane.measured(X[rows])
        some = None if weights is None else weights[rows]
        return of(Run(x, y[rows], some, plane.residuals(x, y[rows])))

    def of_share(share: slice) -> Any:
        runs = (slice(i, min(i + step, share.stop)) for i in range(share.start, share.stop, step))
        return reduce(operator.iadd, map(of_run, runs))

    total: T
    if n <= step:
        total = of_run(slice(None))
        return total
    with blas_threads(1):
        shares = split_rows(n, n * (p + 4) * 1e-9, n_jobs)
        total = reduce(operator.iadd, in_parallel(of_share, shares))
    return total


@dataclass(frozen=True)
class Products:
    """Σ w·x·xᵀ, in the coordinates of some `whitened_changes`. Whitening the sum is the quicker
    way, but squares the condition number, so ill-conditioned rows are whitened `first`."""

    changes: Floats
    first: bool

    def of(self, run: Run, chosen: Array, factors: Floats | None = None) -> Floats:
        """Over the chosen rows, with their weights times any factors."""
        rows = np.flatnonzero(chosen)
        x = run.x[rows] if is_sparse(run.x) or not run.x.flags.carray else run.x.take(rows, axis=0)
        weights = np.ones(len(rows)) if run.weights is None else run.weights[rows]
        weights = weights if factors is None else weights * factors[rows]
        if self.first:
            total = np.zeros((len(self.changes),) * 2)
            for block in row_blocks(*x.shape):
                z = x[block] @ self.changes[:, :-1].T + self.changes[:, -1]
                z *= np.sqrt(weights[block])[:, None]
                total += z.T @ z
            return total
        products = np.empty((x.shape[1] + 1,) * 2)
        products[-1, :-1] = products[:-1, -1] = weights @ x
        products[-1, -1] = weights.sum()
        if is_sparse(x):
            products[:-1, :-1] = (x.T @ x.multiply(weights[:, None])).toarray()
            return products
        if run.weights is not None or factors is not None:
            x *= np.sqrt(weights)[:, None]
        products[:-1, :-1] = x.T @ x
        return products

    def whitened(self, total: Floats) -> Floats:
        return total if self.first else self.changes @ total @ self.changes.T


@dataclass(frozen=True)
class Sums:
    inside: Floats
    """Σ w·z·x over the rows inside."""
    outside: Floats
    """Σ w·epsilon·sign(z)·x over the others."""
    squares: float
    """Σ w·z² inside."""
    capped: float
    """Σ w·epsilon² outside."""
    distances: float
    """Σ w·epsilon·|z| outside."""
    products: Any
    """The `Products` inside, or 0 if they were not asked for."""

    @classmethod
    def of(cls, point: Point, products: Products | None, run: Run) -> "Sums":
        z = np.multiply(run.residuals, 1 / point.scale, out=run.residuals)
        inside, outside = slopes = np.empty((2, len(z)))
        is_inside = z.clip(-point.epsilon, point.epsilon, out=outside) == z
        outside -= np.multiply(outside, is_inside, out=inside)
        weighted = slopes if run.weights is None else slopes * run.weights
        totals = np.empty((2, run.x.shape[1] + 1))
        totals[:, :-1], totals[:, -1] = weighted @ run.x, weighted.sum(axis=1)
        return cls(
            totals[0], totals[1], float(weighted[0] @ inside), float(weighted[1] @ outside),
            float(weighted[1] @ z), products.of(run, is_inside) if products else 0,
        )  # fmt: skip

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(operator.add, vars(self).values(), vars(other).values()))


def products_outside(point: Point, products: Products, run: Run) -> Floats:
    """With the weights of iteratively reweighted least squares, epsilon / |z|."""
    sizes, limit = np.abs(run.residuals), point.epsilon * point.scale
    return products.of(run, sizes > limit, limit / np.maximum(sizes, limit))


def extremes_inside(point: Point, run: Run) -> list[float]:
    """The least and the greatest target, if any row is inside."""
    is_inside = np.abs(run.residuals) <= point.epsilon * point.scale
    y = run.y[is_inside if run.weights is None else is_inside & (run.weights > 0)]
    return [y.min(), y.max()] if len(y) else []


def rough_scale(passes: Passes, rows: int, plane: Plane, epsilon: float) -> float:
    """About the best scale for a sample of the residuals, but not far below their mean size."""
    parts = passes.reduce(partial(_sampled_residuals, plane, rows // _SAMPLE_ROWS + 1))
    sizes, weights = map(np.concatenate, zip(*parts, strict=True))
    if not (total := weights.sum()) or not (mean := weights @ sizes / total):
        return 0.0
    squares, variance = np.square(np.minimum(sizes / mean, 1e100)), 1.0
    for _ in range(4):
        inside = weights * (squares <= epsilon**2 * variance)
        net_weight = total - epsilon**2 * (total - inside.sum())
        variance = max(inside @ squares / net_weight, 0.01) if net_weight > 0 else 2 * variance
    return float(mean * math.sqrt(variance))


def _sampled_residuals(plane: Plane, stride: int, chunk: Chunk) -> list[tuple[Floats, Floats]]:
    """The sizes of some residuals, and their weights."""
    sizes = np.abs(plane.residuals(plane.measured(chunk.X[::stride]), chunk.y[::stride]))
    return [(sizes, np.ones(len(sizes)) if chunk.weights is None else chunk.weights[::stride])]
