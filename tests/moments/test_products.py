"""The compiled sums of products, for every shape of block and every layout in memory."""

import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from leastwise.kernels import threads
from leastwise.matrices.columns import Columns
from leastwise.moments import narrow_products, products

KERNELS = {
    "narrow": lambda *data: narrow_products.sum_products(*data, None),
    "wide": lambda *data: products.sum_products(*data, False, None),
    "precise": lambda *data: products.sum_products(*data, True, None),
}
LAYOUTS = [
    lambda z: [z],
    lambda z: [np.asfortranarray(z)],
    lambda z: [z[:, :-1].astype(np.float32), z[:, -1].astype(np.int64)],
    lambda z: [np.asfortranarray(z[:, :1], np.float32), z[:, 1:].astype(np.int64)],
    lambda z: [z.repeat(2, axis=1)[:, ::2]],
    lambda z: [z[::-1].copy()[::-1]],
    lambda z: [z[:, :2].astype(np.int8), z[:, 2:]],
]


def assert_sums(kernel, parts, z, weights):
    """Small whole numbers have exact sums, in any order."""
    shift = np.arange(z.shape[1]) % 5.0
    sums, z = KERNELS[kernel](Columns(parts), weights, shift), np.c_[z - shift, np.ones(len(z))]
    expected = z.T @ (z if weights is None else z * weights[:, None])
    assert_array_equal(sums.products.hi, expected[:-1, :-1])
    assert_array_equal(sums.totals.hi, expected[-1])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n", [1, 9, 256, 531])
def test_every_width_and_layout(kernel, n):
    rng = np.random.default_rng(n)
    for m in [*range(1, 35), 49, 70]:
        z = rng.integers(-99, 99, (n, m)).astype(float)
        for i, layout in enumerate(LAYOUTS):
            assert_sums(kernel, layout(z), z, rng.integers(0, 4, n) ** 2.0 if (i + m) % 2 else None)


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
@pytest.mark.parametrize("kernel", KERNELS)
def test_nothing_past_the_last_row_is_read(kernel):
    import ctypes

    size = 8 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), count=size // 8)
    end = ctypes.c_void_p(memory.ctypes.data + size)
    assert not ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0)
    memory[:] = np.arange(len(memory)) % 7
    for m in range(1, 12):
        for order in "CF":
            z = memory[-256 * m :].reshape((256, m), order=order)
            assert_sums(kernel, [z], z, None)


@pytest.mark.parametrize("kernel", ["narrow", "wide"])
def test_many_columns_on_several_threads(kernel, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda n_jobs=None: 3)
    z = np.random.default_rng(0).integers(-99, 99, (700, 301)).astype(float)
    assert_sums(kernel, [z], z, None)
