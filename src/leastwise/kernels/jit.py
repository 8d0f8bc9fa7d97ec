"""Compile with Numba on first use, and let a short-lived process do without it."""

import contextlib
import functools
import importlib
import logging  # noqa: F401  (Numba needs its lock, so its fork hook must be set before ours)
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_LOAD_SECONDS = 0.5  # importing Numba and loading the first cached kernel
_PREFER_PYTHON = os.environ.get("NUMBA_DISABLE_JIT", "") not in ("", "0")

_lock = threading.RLock()
_unregistered: list[Callable[[Any], object]] = []
"""Each tells `numba.extending` of one function that kernels may call."""
_seconds_to_spare = 0.0


def _before_fork() -> None:
    """Wait for other threads to compile, and to import the kernels, which loads Numba. The child
    would inherit the locks of either, and no thread to release them."""
    _lock.acquire()
    for name in list(sys.modules):
        if name.startswith("leastwise."):
            importlib.import_module(name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def prefer_quick_start() -> None:
    """Do small jobs in NumPy until they have cost as much time as loading Numba would."""
    global _seconds_to_spare
    _seconds_to_spare = _LOAD_SECONDS


@contextlib.contextmanager
def quick_start() -> Iterator[None]:
    """`prefer_quick_start`, for a job that is done once."""
    global _seconds_to_spare
    before = _seconds_to_spare
    _seconds_to_spare = _LOAD_SECONDS
    try:
        yield
    finally:
        _seconds_to_spare = min(before, _seconds_to_spare)


def can_skip_numba(seconds: float) -> bool:
    """Whether to run, in NumPy, a job expected to take this long there. If so, charge for it."""
    global _seconds_to_spare
    if _PREFER_PYTHON:
        return seconds < 2 * _LOAD_SECONDS  # a large job would seem to hang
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
            if self._seconds and self._runs_in_python(self._seconds(*args, **kwargs)):
                with np.errstate(all="ignore"):
                    return self._function(*args, **kwargs)
            return self.compiled()(*args, **kwargs)
        return self._compiled(*args, **kwargs)

    def compiled(self) -> Callable[P, R]:
        """Numba's own function, for a caller to whom a fraction of a microsecond matters."""
        with _lock:
            self._compiled = self._compiled or _dispatcher(self._function, self._options)
        return self._compiled

    def _runs_in_python(self, seconds: float) -> bool:
        return can_skip_numba(seconds)


def _dispatcher(function: Callable[P, R], options: Any) -> Callable[P, R]:
    """As `numba.njit(cache=True)`, even under NUMBA_DISABLE_JIT: Python cannot run most kernels."""
    from numba import config, extending
    from numba.core.registry import CPUDispatcher

    from leastwise.kernels.cache import KernelCache

    while _unregistered:
        _unregistered.pop()(extending)
    options = {"nopython": True, "nogil": True, "error_model": "numpy", **options}
    dispatcher = CPUDispatcher(function, targetoptions=options)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = KernelCache(function)

    def compile_for(signature: Any) -> Any:
        with _lock:
            disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
            try:
                return CPUDispatcher.compile(dispatcher, signature)
            finally:
                config.DISABLE_JIT = disabled

    dispatcher.compile = compile_for
    return dispatcher  # type: ignore[no-any-return]


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compile this function. It may call `inlined` functions, but not other kernels."""
    return Kernel(function, None, {})


def reordering_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """A kernel whose sums may be reordered to vectorise them. NaN still spreads through it, but
    it cannot use `rounding`."""
    return Kernel(function, None, {"fastmath": {"reassoc", "contract"}})


def atomic_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """A brief kernel that keeps the GIL, so that no other thread sees its work half done."""
    return Kernel(function, None, {"nogil": False})


def optional_kernel(seconds: Callable[..., float]) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """A kernel that also runs as plain Python, in about `seconds(*args)`, for a quick start."""
    return lambda function: Kernel(function, seconds, {})


def large_kernel(seconds: Callable[..., float]) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """An `optional_kernel` that is slow to compile, so that any process begins without it."""
    return lambda function: _LargeKernel(function, seconds, {})


class _LargeKernel(Kernel[P, R]):
    _seconds_left = _LOAD_SECONDS / 5

    def _runs_in_python(self, seconds: float) -> bool:
        self._seconds_left -= seconds
        return super()._runs_in_python(seconds) or self._seconds_left > 0
