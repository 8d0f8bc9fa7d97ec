"""Compile with Numba on first use, and let small jobs do without it."""

import contextlib
import functools
import importlib
import logging  # noqa: F401  (Numba needs its lock, so its fork hook must be set before ours)
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from leastwise.kernels.caching import cached_property
from leastwise.kernels.quick_start import QuickStart

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

REORDERING = {"fastmath": {"reassoc", "contract"}}

_lock = threading.RLock()
_unregistered: list[Callable[[Any], object]] = []
"""Each tells `numba.extending` of one function that kernels may call."""
start_up = QuickStart()
_in_use: set[str] = set()
"""The modules whose kernels `can_skip_numba` has chosen."""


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


def can_skip_numba(seconds: float, module: str) -> bool:
    """Whether to do in NumPy, where it takes `seconds` longer, a job for this module's kernels."""
    if module in _in_use:
        return False
    if start_up.skips(seconds, lambda: _has_cached_kernel(module)):
        return True
    if not start_up.avoids_compiling:
        _in_use.add(module)
    return False


@functools.cache
def _has_cached_kernel(module: str) -> bool:
    members = list(vars(importlib.import_module(module)).values())
    return any(k.is_cached for k in members if isinstance(k, Kernel) and k.__module__ == module)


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
        vars(function)["inlined"] = True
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
            if self._seconds and start_up.skips(
                self._seconds(*args, **kwargs), lambda: self.is_cached
            ):
                with np.errstate(all="ignore"):
                    return self._function(*args, **kwargs)
            return self.compiled()(*args, **kwargs)
        return self._compiled(*args, **kwargs)

    def compiled(self) -> Callable[P, R]:
        """Numba's own function, for a caller to whom a fraction of a microsecond matters."""
        with _lock:
            self._compiled = self._compiled or _dispatcher(self._function, self._options)
        return self._compiled

    @cached_property
    def is_cached(self) -> bool:
        """Whether code from an earlier compilation was on disk. Asking imports Numba."""
        with _lock:
            cache = _cache_of(self._function)
        return cache is not None and bool(cache.holds_code())


def _cache_of(function: Callable[..., Any]) -> Any:
    from leastwise.kernels.cache import KernelCache

    with contextlib.suppress(RuntimeError):  # no folder is writable
        return KernelCache(function)
    return None


def _dispatcher(function: Callable[P, R], options: Any) -> Callable[P, R]:
    """As `numba.njit(cache=True)`, even under NUMBA_DISABLE_JIT: Python cannot run most kernels."""
    from numba import config, extending
    from numba.core.registry import CPUDispatcher

    start_up.is_loaded = True
    while _unregistered:
        _unregistered.pop()(extending)
    options = {"nopython": True, "nogil": True, "error_model": "numpy", **options}
    dispatcher = CPUDispatcher(function, targetoptions=options)
    if cache := _cache_of(function):
        dispatcher._cache = cache
    compile_afresh = dispatcher._compiler.compile
    dispatcher._compiler.compile = start_up.compiling(cache is not None)(compile_afresh)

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
    return Kernel(function, None, REORDERING)


def atomic_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """A brief kernel that keeps the GIL, so that no other thread sees its work half done."""
    return Kernel(function, None, {"nogil": False})


def optional_kernel(seconds: Callable[..., float]) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """A kernel that also runs as plain Python, in about `seconds(*args)`, for a quick start."""
    return lambda function: Kernel(function, seconds, {})


def optional_reordering_kernel(
    seconds: Callable[..., float],
) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """An `optional_kernel` that is also a `reordering_kernel`."""
    return lambda function: Kernel(function, seconds, REORDERING)
