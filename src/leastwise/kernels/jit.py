"""Compile with Numba on first use, and let a short-lived process do without it."""

import functools
import sys
import threading
import zlib
from collections.abc import Callable, Iterable
from inspect import isfunction
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_SHARED_FILES = [Path(__file__).with_name(name) for name in ("simd.py", "rounding.py", "tiles.py")]
_LOAD_SECONDS = 0.5  # importing Numba and loading the first cached kernel

_lock = threading.RLock()
_unregistered: list[Callable[[Any], object]] = []
"""Each tells `numba.extending` of one function that kernels may call."""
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


def inlined(function: F) -> F:
    """Mark a plain function that kernels may call."""
    options = {"error_model": "numpy", "forceinline": True}
    _unregistered.append(lambda extending: extending.register_jitable(**options)(function))
    vars(function)["inlined"] = True
    return function


def compiled_as(overload: Callable[..., Any], **options: Any) -> Callable[[F], F]:
    """Mark a function that kernels replace with the one that `overload` returns."""

    def mark(function: F) -> F:
        _unregistered.append(lambda extending: extending.overload(function, **options)(overload))
        return function

    return mark


# Unsigned indices spare the test for a negative one, which would stop vectorisation.
@compiled_as(
    lambda start, stop: lambda start, stop: range(np.uint64(start), np.uint64(stop)),
    inline="always",
)
def across(start: int, stop: int) -> Iterable[Any]:
    """Loop over independent elements: `range` when compiled, one NumPy slice when not."""
    return (slice(start, stop),)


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

        with _lock:
            if self._compiled is not None:
                return
            while _unregistered:
                _unregistered.pop()(numba.extending)
            self._function.__qualname__ += _callee_digest(self._function)  # names the cache file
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


def _callee_digest(function: Callable[..., Any]) -> str:
    """Numba's cache notices edits to a kernel's own file only. This changes with the others that
    it may call: the shared ones, and those from which its module imports an `inlined` function."""
    callees = [f for f in function.__globals__.values() if isfunction(f) and "inlined" in vars(f)]
    files = {Path(callee.__code__.co_filename) for callee in callees}.union(_SHARED_FILES)
    return f"_{zlib.crc32(b''.join(map(Path.read_bytes, sorted(files)))):08x}"
