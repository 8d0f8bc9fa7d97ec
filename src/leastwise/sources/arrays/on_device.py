"""CuPy arrays and PyTorch tensors, worked on where they are through the array API."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Self

import array_api_compat
import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.checks import check_weights, require_finite
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments import portable
from leastwise.moments.column_statistics import ColumnStatistics
from leastwise.moments.moments import Moments, check_width
from leastwise.moments.noise import could_hide_whole_numbers
from leastwise.moments.summarize import SAMPLE_ROWS, SMALL_BATCH
from leastwise.moments.sums import Sums, exact_shift
from leastwise.moments.trust import is_accurate
from leastwise.sources.arrays.dataset import Dataset, Selection, not_in_memory
from leastwise.sources.arrays.inputs import DEVICE, place_of, real_array, require_same_rows
from leastwise.sources.source import A

BLOCK_VALUES = 1 << 25  # 256 MiB in float64
_RUN_ROWS = 2048  # summed by one matrix product: its rounding error grows with their number
_NARROW = 1e-8  # of a column's squares about zero: those about its mean


@contextmanager
def _rows_from(start: int) -> Iterator[None]:
    """Say where a block began, since errors count its rows from 0."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"From row {start} on: {error}" if start else error) from None


@dataclasses.dataclass
class DeviceDataset(Dataset):
    """X, y and the weights are arrays of one kind, on one device."""

    first_row: int = 0
    is_in_memory = False

    @classmethod
    def of(
        cls, X: Any, y: Any, weights: Any, names: list[str] | None, called: tuple[str, str]
    ) -> Self:
        like = cls(X if place_of(X) else y)
        rows = cls(like._beside(X, called[0]), names=names)
        rows.y, rows.weights = rows._beside(y, called[1]), rows._beside(weights, "sample_weight")
        return rows

    @property
    def xp(self) -> Any:
        return array_api_compat.array_namespace(self.X)

    def __getitem__(self, rows: Selection) -> Self:
        take: Callable[[Any], Any]
        if isinstance(rows, slice):
            run = slice(*rows.indices(len(self)))
            first_row, take = self.first_row + run.start, lambda values: values[run, ...]
        else:
            indices = self.xp.asarray(rows, device=array_api_compat.device(self.X))
            first_row, take = 0, lambda values: self.xp.take(values, indices, axis=0)
        X, y, weights = (None if v is None else take(v) for v in (self.X, self.y, self.weights))
        return dataclasses.replace(self, X=X, y=y, weights=weights, first_row=first_row)

    def arrays(self, purpose: str = "This method") -> NoReturn:
        raise not_in_memory(purpose, DEVICE, "move it to the host")

    def reduce(self, of: Callable[[Dataset], A]) -> A:
        return self._add_up(lambda block: of(block._on_host()))

    def summarize(self, onto: Moments | None = None, n_jobs: int | None = None) -> Moments:
        check_width(self.X.shape[1])
        moments = self._add_up(DeviceDataset._summarize_block)
        return onto + moments if onto else moments

    def statistics(self) -> ColumnStatistics:
        return self._add_up(DeviceDataset._block_statistics)

    def predict(
        self, coef: Floats, intercept: Any, n_jobs: int | None = None, origin: Floats | None = None
    ) -> Any:
        slopes, offset = self._send(coef.T), self._send(intercept)
        shift = None if origin is None else self._send(origin)

        def work(X: Any) -> Any:
            return (X if shift is None else X - shift) @ slopes + offset

        return self._map(work, coef.shape[:-1], self.xp.float64, False)

    def rescale(self, mean: Floats, scale: Floats, inverse: bool, in_place: bool = False) -> Any:
        xp, m, s = self.xp, self._send(mean), self._send(scale)
        dtype = xp.float32 if self.X.dtype == xp.float32 else xp.float64
        return self._map(lambda X: X * s + m if inverse else (X - m) / s, mean.shape, dtype, True)

    def _beside(self, values: Any, what: str) -> Any:
        if values is None:
            return None
        if place_of(values) != DEVICE or array_api_compat.array_namespace(values) is not self.xp:
            values = self._send(real_array(values, what))
        if self.xp.isdtype(values.dtype, "complex floating"):
            raise ValueError(f"Complex data not supported, and {what} is complex.")
        values = values.detach() if array_api_compat.is_torch_array(values) else values
        values = array_api_compat.to_device(values, array_api_compat.device(self.X))
        values = values if values.ndim else self.xp.broadcast_to(values, (len(self),))
        require_same_rows(**{"X": len(self), what: values.shape[0]})
        return values

    def _runs(self) -> Iterator[slice]:
        step = max(1, BLOCK_VALUES // math.prod(self.X.shape[1:]) // _RUN_ROWS)
        step *= _RUN_ROWS
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def _add_up(self, of: Callable[[DeviceDataset], A]) -> A:
        def of_block(run: slice) -> A:
            with _rows_from(self.first_row + run.start):
                return of(self[run])

        return functools.reduce(operator.add, map(of_block, self._runs()))

    def _map(
        self, work: Callable[[Any], Any], width: tuple[int, ...], dtype: Any, allow_nan: bool
    ) -> Any:
        xp = self.xp
        out = xp.empty((len(self), *width), dtype=dtype, device=array_api_compat.device(self.X))
        for run in self._runs():
            out[run, ...] = result = xp.astype(work(_float64(self.X[run, ...])), dtype, copy=False)
            if bool(xp.any(xp.isinf(result) if allow_nan else ~xp.isfinite(result))):
                with _rows_from(run.start):
                    require_finite(fetch(self.X[run, ...]), "X", allow_nan=allow_nan)
                raise ValueError("A result overflows: its row is far beyond those in fit.")
        return out

    @np.errstate(all="ignore")
    def _summarize_block(self) -> Moments:
        """As `summarize` does on the host: in float64 where that is accurate enough."""
        xp, p, w = self.xp, self.X.shape[1], self._checked_weights()
        X, targets = _float64(self.X), xp.reshape(_float64(self.y), (len(self), -1))
        rows = xp.concat([X, targets, xp.ones_like(targets[:, :1])], axis=1)
        if w is not None and not bool(xp.all(w > 0)) and bool(xp.all(xp.isfinite(rows))):
            rows, w = rows[w > 0], w[w > 0]
        n, m = rows.shape[0], rows.shape[1] - 1
        if not n:
            return Moments.empty(p, m - p)

        precise = n * m * m <= SMALL_BATCH
        if precise:
            shift = exact_shift(*(fetch(f(rows, axis=0)) for f in (xp.min, xp.max)))
        else:
            sample = xp.sort(rows[:: -(-n // SAMPLE_ROWS), :], axis=0)
            shift = fetch(sample[sample.shape[0] // 2, :])
        shift[m] = 0
        rows -= self._send(shift)
        if precise:
            total = fetch(portable.precise_products(rows.T, 1.0 if w is None else w, xp))
            peaks = fetch(xp.max(xp.abs(rows), axis=0))[:m]
        else:
            if w is not None:
                rows *= xp.sqrt(w)[:, None]
            total, peaks = DoubleDouble.of(fetch(self._products(rows))).parts, np.zeros(m)

        exact, log_weight = DoubleDouble(total), 0.0 if w is None else float(xp.sum(xp.log(w)))
        sums = Sums(shift[:m], exact[:m, :m], exact[m], peaks, log_weight)
        resolution = np.repeat([self._resolution(self.X), self._resolution(self.y)], [p, m - p])

        def residual_squares(coef: Floats) -> Floats:
            contrast = np.hstack([-coef, np.eye(m - p)])
            bias = contrast @ (moments.exact_mean - sums.shift).hi
            residuals = rows @ self._send(np.vstack([contrast.T, -bias]))
            return fetch(xp.sum(residuals * residuals, axis=0))

        moments = sums.centre(n, m - p, resolution)
        # Whole numbers have no noise to hide their spread, and only the host looks for them.
        sizes = moments.magnitude * (resolution == FLOAT64_RESOLUTION)
        if not precise:
            sizes *= moments.scatter.diagonal() < _NARROW * moments.squares()
        if (
            moments.is_in_range()
            and not could_hide_whole_numbers(sizes, resolution).any()
            and (
                not moments.has_uneven_weights()
                if precise
                else is_accurate(sums.squares, moments, residual_squares)
            )
        ):
            return moments
        # Difficult or faulty rows go to the host, for its precise kernel or its messages.
        on_host = self._on_host().summarize()
        resolution = np.where(resolution > FLOAT64_RESOLUTION, resolution, on_host.resolution)
        return dataclasses.replace(on_host, resolution=resolution)

    def _products(self, rows: Any) -> Any:
        whole = rows.shape[0] // _RUN_ROWS * _RUN_ROWS
        runs = self.xp.reshape(rows[:whole, :], (whole // _RUN_ROWS, _RUN_ROWS, rows.shape[1]))
        total = self.xp.sum(self.xp.matrix_transpose(runs) @ runs, axis=0)
        return total + rows[whole:, :].T @ rows[whole:, :] if whole < rows.shape[0] else total

    def _block_statistics(self) -> ColumnStatistics:
        xp, X, weights = self.xp, _float64(self.X), self._checked_weights()
        known, zero = ~xp.isnan(X), self._send(0.0)
        w = xp.where(known, self._send(1.0) if weights is None else weights[:, None], zero)
        weight = xp.sum(w, axis=0)
        divisor = xp.where(weight > 0, weight, self._send(1.0))
        mean = DoubleDouble(np.zeros((2, X.shape[1])))
        for _ in range(2):  # the second step recovers what a vast mean lost to rounding
            step = xp.sum(w * xp.where(known, X, zero), axis=0) / divisor
            X, mean = X - step, mean + fetch(step)
        X = xp.where(w > 0, X, zero)
        scatter, peak = (
            fetch(xp.sum(w * X * X, axis=0)),
            fetch(xp.max(xp.abs(X), axis=0)),
        )
        if not np.isfinite(scatter + mean.hi).all():
            return self._on_host().statistics()
        resolution = np.full(X.shape[1], self._resolution(self.X))
        return ColumnStatistics(fetch(weight), mean, scatter, resolution, peak)

    def _checked_weights(self) -> Any:
        if self.weights is None:
            return None
        w = _float64(self.weights)
        if not bool(self.xp.all((w >= 0) & self.xp.isfinite(w))):
            check_weights(fetch(w))
        return w

    def _resolution(self, values: Any) -> float:
        floating = self.xp.isdtype(values.dtype, "real floating")
        eps = float(self.xp.finfo(values.dtype).eps) if floating else 0.0
        return max(eps / 2, FLOAT64_RESOLUTION)

    def _send(self, values: Any) -> Any:
        return self.xp.asarray(
            np.array(values, np.float64, order="C"), device=array_api_compat.device(self.X)
        )

    def _on_host(self) -> Dataset:
        given = self.X, self.y, self._checked_weights()
        X, y, weights = (None if values is None else fetch(values) for values in given)
        return Dataset(X, y, weights)


def _float64(values: Any) -> Any:
    xp = array_api_compat.array_namespace(values)
    return xp.astype(values, xp.float64, copy=False)


def fetch(values: Any) -> Floats:
    """A copy on the host, in float64."""
    values = _float64(values)
    if array_api_compat.is_cupy_array(values):
        return values.get()  # type: ignore[no-any-return]
    torch = array_api_compat.is_torch_array(values)
    return np.array(np.from_dlpack(values.cpu() if torch else values))
