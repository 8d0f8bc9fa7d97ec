"""Half the squared error on sparse rows: its gradient, and its Hessian times a vector."""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import can_skip_numba
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.solvers.centred import SPARSE_KERNELS, CentredTable

_ZERO = np.empty(0)
_ENTRY_SECONDS, _PAIR_SECONDS, _TRIANGLE_SECONDS = 1.2e-9, 1e-9, 1.5e-10


def dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("p,p", a, b))  # BLAS would wake its own threads


class SparseObjective:
    """For a table that is held by rows."""

    def __init__(self, table: CentredTable, n_jobs: int | None) -> None:
        self.table, self._n_jobs = table, n_jobs
        n, p = table.X.shape
        self._seconds = (table.X.nnz + n) * _ENTRY_SECONDS
        self._runs = split_rows(n, self._seconds - p * 1e-9, n_jobs)
        self._parts = np.empty((len(self._runs), p))
        self._triangle: Floats | None = None

    def prepare_for(self, steps: int) -> None:
        """Form the Hessian, if that is quicker than so many passes over the rows."""
        X = self.table.X
        (n, p), lengths = X.shape, np.diff(X.indptr)
        size, passes = p * (p + 1) // 2, steps * self._seconds / len(self._runs)
        summing = float(np.einsum("n,n", lengths, lengths + 3.0)) / 2 * _PAIR_SECONDS
        runs = split_rows(n, summing - size * 1e-9, self._n_jobs)
        if summing / len(runs) + (steps + 10) * size * _TRIANGLE_SECONDS > passes:
            return
        if can_skip_numba(0, SPARSE_KERNELS):  # the passes count their own time
            return
        from leastwise.solvers.sparse_kernels import sum_pairs

        def work(run: slice) -> Floats:
            triangle = np.empty(size)
            sum_pairs(X.indptr[run.start : run.stop + 1], X.indices, X.data, triangle)
            return triangle

        self._triangle, *others = in_parallel(work, runs)
        for other in others:
            self._triangle += other

    def gradient(self, y: Floats, coef: Floats = _ZERO) -> Floats:
        """Always from the rows. By default, at zero."""
        return self._pass(y, coef).sum(axis=0)  # type: ignore[no-any-return]

    def hessian_times(self, direction: Floats) -> Floats:
        """The result is the sum of these rows, which the next call overwrites."""
        if self._triangle is None:
            return self._pass(_ZERO, direction)
        from leastwise.solvers.sparse_kernels import multiply_triangle

        multiply_triangle(self._triangle, self.table.offsets, direction, self._parts[0])
        return self._parts[:1]

    def _pass(self, y: Floats, coef: Floats) -> Floats:
        X, unit, offsets = self.table.X, self.table.unit, self.table.offsets
        bias = dot(offsets, coef) if len(coef) else 0.0
        if can_skip_numba(4e-5 + 2 * self._seconds, SPARSE_KERNELS):
            residuals = (X @ coef - bias * unit if len(coef) else 0.0) - (y if len(y) else 0.0)
            return self.table.correlate(np.reshape(residuals, (-1, 1)))
        from leastwise.solvers.sparse_kernels import gradient

        def work(thread: int) -> None:
            run, out = self._runs[thread], self._parts[thread]
            starts = X.indptr[run.start : run.stop + 1]
            gradient(starts, X.indices, X.data, unit[run], offsets, y[run], coef, bias, out)

        in_parallel(work, range(len(self._runs)))
        return self._parts
