"""Decide when Numba is worth its wait.

Jobs run in NumPy until they have lost about as much time there as the wait would take. This is
the break-even rule of ski rental (Karlin, Manasse, Rudolph and Sleator 1988).
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOAD_SECONDS = 0.3  # importing Numba and loading the first cached kernel
_COMPILE_SECONDS = 2.0  # less than most jobs' kernels take, since later processes gain too
_SAME_JOB_SECONDS = 0.05


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


class QuickStart:
    """The time that a process has lost by doing without Numba."""

    def __init__(self) -> None:
        self.always_compiles = _is_set("LEASTWISE_COMPILE")
        self.avoids_compiling = _is_set("NUMBA_DISABLE_JIT")
        self.is_loaded = False
        self._lost = 0.0
        self._job_ends = 0.0
        self._has_said = False

    def skips(self, seconds: float, is_cached: Callable[[], bool]) -> bool:
        """Whether to do in NumPy a job that takes this much longer there. If so, count it."""
        if self.avoids_compiling:
            return seconds < _COMPILE_SECONDS  # a large job would seem to hang
        if self.always_compiles:
            return False
        if self.is_loaded or self._lost + seconds >= _LOAD_SECONDS:
            # A job that has waited for one kernel takes the rest, or they would slow it for good.
            if is_cached() or time.monotonic() < self._job_ends:
                return False
            if self._lost + seconds >= _COMPILE_SECONDS:
                self._lost = 0.0
                return False
        self._lost += seconds
        return True

    @contextmanager
    def compiling(self, is_kept: bool) -> Iterator[None]:
        """Around a compilation, to say why the process waits."""
        if not self._has_said:
            self._has_said = True
            later = "Later runs skip this." if is_kept else "Set NUMBA_CACHE_DIR to keep the code."
            logging.getLogger("leastwise").warning(
                "leastwise is compiling for this processor, which takes a few seconds. %s", later
            )
        left = self._job_ends - time.monotonic()
        yield
        self._job_ends = time.monotonic() + (left if left > 0 else _SAME_JOB_SECONDS)
