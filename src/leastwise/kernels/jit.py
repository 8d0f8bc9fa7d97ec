"""Compile with Numba on first use, and let a short-lived process do without it."""

import functools
import sys
import threading
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Numba notices edits to a kernel's own file only. These hold code that kernels elsewhere call.
_SHARED_FILES = (
    "kernels/simd.py",
    "kernels/rounding.py",
    "kernels/tiles.py",
    "solvers/descent/row_steps.py",
)
_LOAD_SECONDS = 0.5  # importing Numba and loading the first cached kernel

_lock = threading.RLock()
_unregistered: list[Callable[..., Any]] = []
_seconds_to_spare = 0.0


def prefer_quick_start() -> None:
    """Do small jobs in NumPy until they have cost as much time as loading Numba would."""
    global _seconds_to_spare
    _seconds_to_spare = _LOAD_SECONDS


def can_skip_numba(seconds: float) -> bool:
    """Whether to run, in NumPy, a job expected to take this long there. If so, charge for it."""
    global _seconds_to_spare
    if seconds >= _seconds_to_spare or "numba" in sys.modules:
        return False
    _seconds_to_spare -= seconds
    return True


def across(start: int, stop: int) -> Iterable[Any]:
    """Loop over independent elements: `range` when compiled, one NumPy slice when not."""
    return (slice(start, stop),)


def inlined(function: F) -> F:
    """Mark a plain function that kernels may call."""
    _unregistered.append(function)
    return function


class Kernel(Generic[P, R]):
    """A function that is compiled, without the GIL and cached on disk, when first called."""

    def __init__(
        self, function: Callable[P, R], seconds: Callable[..., float] | None, options: Any
    ) -> None:
        self._function = function
        self._seconds = seconds
        self._options = options
        self._compiled: Callable[P, R] | None = None
        functools.update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._compiled is None:
            if self._seconds and can_skip_numba(self._seconds(*args, **kwargs)):
                with np.errstate(all="ignore"):
                    return self._function(*args, **kwargs)
            self._compile()
        assert self._compiled is not None
        return self._compiled(*args, **kwargs)

    def _compile(self) -> None:
        import numba

        from leastwise.kernels import simd  # noqa: F401  (it teaches Numba `fma` and `across`)

        with _lock:
            if self._compiled is not None:
                return
            while _unregistered:
                numba.extending.register_jitable(error_model="numpy", forceinline=True)(
                    _unregistered.pop()
                )
            self._function.__qualname__ += _shared_digest()  # it names the cache file
            options = {"nogil": True, "error_model": "numpy", **self._options}
            try:
                self._compiled = numba.njit(cache=True, **options)(self._function)
            except RuntimeError:  # no folder is writable
                self._compiled = numba.njit(**options)(self._function)


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile this function. It may call `inlined` functions, but not other kernels."""
    return Kernel(function, None, {})


def reordering_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """A kernel whose sums may be reordered to vectorise them. NaN still spreads through it, but
    it cannot use `rounding`."""
    return Kernel(function, None, {"fastmath": {"reassoc", "contract"}})


def optional_kernel(seconds: Callable[..., float]) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """A kernel that also runs as plain Python, in about `seconds(*args)`, for a quick start."""
    return lambda function: Kernel(function, seconds, {})


@functools.cache
def _shared_digest() -> str:
    source = b"".join((Path(__file__).parents[1] / name).read_bytes() for name in _SHARED_FILES)
    return f"_{zlib.crc32(source):08x}"
