"""CuPy arrays and PyTorch tensors, worked on where they are through the array API."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import array_api_compat
import numpy as np

from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.checks import check_weights, require_finite
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments import portable
from leastwise.moments.column_statistics import ColumnStatistics, column_statistics
from leastwise.moments.moments import Moments, check_width
from leastwise.moments.summarize import SAMPLE_ROWS, SMALL_BATCH, summarize
from leastwise.moments.sums import Sums, exact_shift
from leastwise.moments.trust import is_accurate
from leastwise.sources.arrays.elsewhere import Elsewhere
from leastwise.sources.arrays.inputs import real_array, require_same_rows

T = TypeVar("T")

BLOCK_VALUES = 1 << 25  # 256 MiB in float64
_RUN_ROWS = 2048  # summed by one matrix product: its rounding error grows with their number


@contextmanager
def _rows_from(start: int) -> Iterator[None]:
    """Say where a block began, since errors count its rows from 0."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"From row {start} on: {error}" if start else error) from None


class OnDevice(Elsewhere):
    place = "device array"
    remedy = "move it to the host"

    def __init__(self, values: Any, what: str, first_row: int = 0) -> None:
        self.values = values.detach() if array_api_compat.is_torch_array(values) else values
        self.xp = array_api_compat.array_namespace(values)
        self.device = array_api_compat.device(values)
        self.shape, self.what, self._first_row = tuple(values.shape), what, first_row
        if self.xp.isdtype(values.dtype, "complex floating"):
            raise ValueError(f"Complex data not supported, and {what} is complex.")

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> OnDevice:
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            return OnDevice(self.values[start:stop:step, ...], self.what, self._first_row + start)
        indices = self.xp.asarray(rows, device=self.device)
        return OnDevice(self.xp.take(self.values, indices, axis=0), self.what)

    def in_memory(self) -> Array | None:
        on_cpu = array_api_compat.is_torch_array(self.values) and self.device.type == "cpu"
        return self.values.numpy() if on_cpu and self.values.dtype != self.xp.bfloat16 else None

    def reshaped(self, ndim: int) -> OnDevice:
        return OnDevice(self.xp.reshape(self.values, (len(self), 1)[:ndim]), self.what)

    def beside(self, values: Any, what: str) -> OnDevice:
        values = values.values if isinstance(values, OnDevice) else values
        if type(values) is not type(self.values):
            values = real_array(values, what)
            values = self._send(np.full(len(self), values) if values.ndim == 0 else values)
        other = OnDevice(array_api_compat.to_device(values, self.device), what)
        require_same_rows(**{self.what: len(self), what: len(other)})
        return other

    def reduce(self, measure: Callable[..., T], *others: OnDevice | None) -> T:
        def on_host(*blocks: OnDevice | None) -> T:
            return measure(*(None if b is None else b._on_host() for b in blocks))

        return self._add_up(on_host, *others)

    def summarize(self, y: OnDevice, weights: OnDevice | None) -> Moments:
        check_width(self.shape[1])
        return self._add_up(OnDevice._summarize_block, y.reshaped(2) if y.ndim == 1 else y, weights)

    def statistics(self, weights: OnDevice | None) -> ColumnStatistics:
        return self._add_up(OnDevice._block_statistics, weights)

    def predict(self, coef: Floats, intercept: Any) -> Any:
        slopes, offset = self._send(coef.T), self._send(intercept)
        return self._map(lambda X: X @ slopes + offset, coef.shape[:-1], self.xp.float64, False)

    def rescale(self, mean: Floats, scale: Floats, inverse: bool) -> Any:
        xp, m, s = self.xp, self._send(mean), self._send(scale)
        dtype = xp.float32 if self.values.dtype == xp.float32 else xp.float64
        return self._map(lambda X: X * s + m if inverse else (X - m) / s, mean.shape, dtype, True)

    def _runs(self) -> Iterator[slice]:
        step = max(1, BLOCK_VALUES // (self.shape[-1] if self.ndim > 1 else 1) // _RUN_ROWS)
        step *= _RUN_ROWS
        return (slice(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def _add_up(self, measure: Callable[..., T], *others: OnDevice | None) -> T:
        def of_block(run: slice) -> T:
            with _rows_from(self._first_row + run.start):
                return measure(self[run], *(None if o is None else o[run] for o in others))

        return functools.reduce(operator.add, map(of_block, self._runs()))

    def _map(
        self, work: Callable[[Any], Any], width: tuple[int, ...], dtype: Any, allow_nan: bool
    ) -> Any:
        xp = self.xp
        out = xp.empty((len(self), *width), dtype=dtype, device=self.device)
        for run in self._runs():
            out[run, ...] = result = xp.astype(work(self[run]._float64()), dtype, copy=False)
            if bool(xp.any(xp.isinf(result) if allow_nan else ~xp.isfinite(result))):
                with _rows_from(run.start):
                    require_finite(self[run]._on_host(), self.what, allow_nan=allow_nan)
                raise ValueError("A result overflows: its row is far beyond those in fit.")
        return out

    @np.errstate(all="ignore")
    def _summarize_block(self, y: OnDevice, weights: OnDevice | None) -> Moments:
        """As `summarize` does on the host: in float64 where that is accurate enough."""
        xp, p = self.xp, self.shape[1]
        X, targets, w = self._float64(), y._float64(), None
        if weights is not None:
            w = weights._checked_weights()
        rows = xp.concat([X, targets, xp.ones_like(targets[:, :1])], axis=1)
        if w is not None and not bool(xp.all(w > 0)) and bool(xp.all(xp.isfinite(rows))):
            rows, w = rows[w > 0], w[w > 0]
        n, m = rows.shape[0], rows.shape[1] - 1
        if not n:
            return Moments.empty(p, m - p)

        precise = n * m * m <= SMALL_BATCH
        if precise:
            shift = exact_shift(*(self._fetch(f(rows, axis=0)) for f in (xp.min, xp.max)))
        else:
            sample = xp.sort(rows[:: -(-n // SAMPLE_ROWS), :], axis=0)
            shift = self._fetch(sample[sample.shape[0] // 2, :])
        shift[m] = 0
        rows -= self._send(shift)
        if precise:
            total = self._fetch(portable.precise_products(rows.T, 1.0 if w is None else w, xp))
            peaks = self._fetch(xp.max(xp.abs(rows), axis=0))[:m]
        else:
            if w is not None:
                rows *= xp.sqrt(w)[:, None]
            total, peaks = DoubleDouble.of(self._fetch(self._products(rows))).parts, np.zeros(m)

        exact, log_weight = DoubleDouble(total), 0.0 if w is None else float(xp.sum(xp.log(w)))
        sums = Sums(shift[:m], exact[:m, :m], exact[m], peaks, log_weight)
        resolution = np.repeat([self._resolution(), y._resolution()], [p, m - p])

        def residual_squares(coef: Floats) -> Floats:
            contrast = np.hstack([-coef, np.eye(m - p)])
            bias = contrast @ (moments.exact_mean - sums.shift).hi
            residuals = rows @ self._send(np.vstack([contrast.T, -bias]))
            return self._fetch(xp.sum(residuals * residuals, axis=0))

        moments = sums.centre(n, m - p, resolution)
        if moments.is_in_range() and (
            precise or is_accurate(sums.squares, moments, residual_squares)
        ):
            return moments
        # Ill-conditioned or faulty rows go to the host, for its precise kernel or its messages.
        on_host = summarize(self._on_host(), y._on_host(), weights._on_host() if weights else None)
        return dataclasses.replace(on_host, resolution=resolution)

    def _products(self, rows: Any) -> Any:
        whole = rows.shape[0] // _RUN_ROWS * _RUN_ROWS
        runs = self.xp.reshape(rows[:whole, :], (whole // _RUN_ROWS, _RUN_ROWS, rows.shape[1]))
        total = self.xp.sum(runs.mT @ runs, axis=0)
        return total + rows[whole:, :].T @ rows[whole:, :] if whole < rows.shape[0] else total

    def _block_statistics(self, weights: OnDevice | None) -> ColumnStatistics:
        xp, X = self.xp, self._float64()
        known, zero = ~xp.isnan(X), self._send(0.0)
        w = xp.where(
            known, self._send(1.0) if weights is None else weights._checked_weights()[:, None], zero
        )
        weight = xp.sum(w, axis=0)
        divisor = xp.where(weight > 0, weight, self._send(1.0))
        mean = DoubleDouble(np.zeros((2, X.shape[1])))
        for _ in range(2):  # the second step recovers what a vast mean lost to rounding
            step = xp.sum(w * xp.where(known, X, zero), axis=0) / divisor
            X, mean = X - step, mean + self._fetch(step)
        X = xp.where(w > 0, X, zero)
        scatter, peak = (
            self._fetch(xp.sum(w * X * X, axis=0)),
            self._fetch(xp.max(xp.abs(X), axis=0)),
        )
        if not np.isfinite(scatter + mean.hi).all():
            return column_statistics(
                self._on_host(), None if weights is None else weights._on_host()
            )
        resolution = np.full(X.shape[1], self._resolution())
        return ColumnStatistics(self._fetch(weight), mean, scatter, resolution, peak)

    def _checked_weights(self) -> Any:
        w = self._float64()
        if not bool(self.xp.all((w >= 0) & self.xp.isfinite(w))):
            check_weights(self._on_host())
        return w

    def _resolution(self) -> float:
        floating = self.xp.isdtype(self.values.dtype, "real floating")
        eps = float(self.xp.finfo(self.values.dtype).eps) if floating else 0.0
        return max(eps / 2, FLOAT64_RESOLUTION)

    def _float64(self) -> Any:
        return self.xp.astype(self.values, self.xp.float64, copy=False)

    def _send(self, values: Any) -> Any:
        return self.xp.asarray(np.array(values, np.float64, order="C"), device=self.device)

    def _on_host(self) -> Array:
        return self._fetch(self._float64())

    def _fetch(self, array: Any) -> Floats:
        if array_api_compat.is_cupy_array(array):
            return array.get()  # type: ignore[no-any-return]
        torch = array_api_compat.is_torch_array(array)
        return np.array(np.from_dlpack(array.cpu() if torch else array))
