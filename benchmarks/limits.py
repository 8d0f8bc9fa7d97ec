"""`fit` beside what the machine allows: one read of the rows, and n·p² flops at its peak rate."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import leastwise as lw
from benchmarks.harness import Case, regression
from leastwise.kernels.arrays import Floats
from leastwise.kernels.jit import kernel
from leastwise.kernels.simd import (
    LANES,
    REGISTER_BYTES,
    fill_block,
    fma,
    load_block,
    prefetch,
    splat,
    store,
)
from leastwise.kernels.threads import in_parallel, thread_count
from leastwise.kernels.tiles import address_of

_STEP = LANES * REGISTER_BYTES


def against_limits() -> Iterator[Case]:
    """The slower peer is the bound, so 0.67× of it means 1.5 times as long."""
    for p in (2, 5, 11, 20, 45, 90, 180, 400, 1000):
        X, y = regression(n := round(20_000_000 // p, -4), p)
        for order in "CF":
            X = np.asarray(X, order=order)
            peers = {"one read": partial(read, X, y), "n·p² flops": partial(multiply, n * p * p)}
            yield Case(
                f"{n:,} × {p:,}, {order}", partial(lw.LinearRegression().fit, X, y), peers, None
            )


def read(*arrays: Floats) -> None:
    """Of contiguous arrays."""
    count = thread_count()
    shares = [np.array_split(array.ravel("K"), count) for array in arrays]
    in_parallel(lambda thread: [_read(share[thread]) for share in shares], range(count))


def multiply(flops: float) -> None:
    """Fused multiply-adds on registers alone, which count as two operations a lane."""
    count = thread_count()
    in_parallel(_multiply, [int(flops / (2 * 3 * LANES * LANES * count))] * count)


@kernel
def _read(values: Floats) -> Floats:
    """Four streams at once keep more reads in flight than one."""
    out, total = np.empty(LANES * LANES), fill_block(0.0)
    quarter = len(values) * 8 // 4 // _STEP * _STEP
    for start in range(address_of(values), address_of(values) + quarter, _STEP):
        for stream in range(4):
            at = start + stream * quarter
            for line in range(0, _STEP, 64):
                prefetch(at + 2048 + line)
            total = total + load_block(at)
    store(address_of(out), total)
    return out


@kernel
def _multiply(steps: int) -> Floats:
    out = np.random.random(3 * LANES * LANES)
    at, factor = address_of(out), splat(out[0])
    a, b, c = load_block(at), load_block(at + _STEP), load_block(at + 2 * _STEP)
    for _ in range(steps):
        a, b, c = fma(factor, factor, a), fma(factor, factor, b), fma(factor, factor, c)
    store(at, a + b + c)
    return out


TABLES = {"fit, against the limits of the machine": against_limits}
