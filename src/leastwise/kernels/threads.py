"""One pool of threads for the kernels, within the limits that the user has set."""

import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SECONDS_TO_WAKE = 8e-5  # a thread given less work than this costs more than it saves
_CGROUP = Path("/sys/fs/cgroup")
_alone = ContextVar("alone", default=False)


def thread_count(n_jobs: int | None = None) -> int:
    """A thread for every usable core, less what `n_jobs`, threadpoolctl or joblib forbid.

    Both libraries state their limits through the BLAS and OpenMP runtimes. As in joblib,
    `n_jobs=-2` leaves one core free.
    """
    if n_jobs == 1 or _alone.get():
        return 1
    cores = _usable_cores()
    wanted = cores if not n_jobs else n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    with _state.lock:
        limit = _state.limit_outside_guard if _state.guards else _runtime_limit()
    return max(1, min(wanted, cores, limit))


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep this thread's work to itself, as when a scheduler already fills the cores."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def split_rows(rows: int, seconds: float, n_jobs: int | None = None) -> list[slice]:
    """A run of rows for each thread worth waking, for a job that takes one thread `seconds`."""
    count = min(int(seconds / _SECONDS_TO_WAKE), rows // 2)
    if count < 2 or (count := min(count, thread_count(n_jobs))) < 2:
        return [slice(0, rows)]
    # The caller takes the first run, and works on it while the others are still waking.
    lead = int(rows * _SECONDS_TO_WAKE / seconds) // 2
    ends = [0, *(lead + (rows - lead) * i // count for i in range(1, count + 1))]
    return [slice(*run) for run in pairwise(ends)]


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work(item)` for each item, a thread each, in order. `work` must not call this again."""
    if len(items) == 1:
        return [work(items[0])]
    if not threading.main_thread().is_alive():  # the pool takes no work once Python is exiting
        return [work(item) for item in items]
    others = [_state.pool.submit(work, item) for item in items[1:]]
    first = work(items[0])
    return [first, *(future.result() for future in others)]


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit BLAS for a while. Its limit is process-wide, so of overlapping guards the first
    sets it and the last restores it."""
    with _state.lock:
        if not _state.guards:
            _state.limit_outside_guard = _runtime_limit()
            _state.limiter = _runtimes(_blas_users()).limit(limits=count, user_api="blas")
        _state.guards += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.guards -= 1
            if not _state.guards:
                _state.limiter.restore_original_limits()


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _cpu_quota(_CGROUP) or sys.maxsize)


@functools.cache
def _cpu_quota(cgroup: Path) -> int | None:
    """The cores' worth of time that a container allows. joblib knows, but is slow to import."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        with suppress(OSError, ValueError):  # no limit reads "max" in one, and -1 in the other
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def _runtime_limit() -> int:
    limits = [runtime.num_threads for runtime in _runtimes(_blas_users()).lib_controllers]
    # Apple's BLAS has no runtime to ask, but joblib sets this variable in its workers too.
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return min(filter(None, limits), default=int(stated) if stated.isdigit() else 1 << 16)


def _blas_users() -> tuple[bool, ...]:
    return "scipy.linalg" in sys.modules, "sklearn" in sys.modules


@functools.cache
def _runtimes(loaded: tuple[bool, ...]) -> Any:
    """The search takes milliseconds, so repeat it only when a package has brought in another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _State:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_usable_cores(), thread_name_prefix="leastwise")
        self.lock = threading.Lock()
        self.guards = 0
        self.limit_outside_guard = 1
        self.limiter: Any = None


def _start_afresh() -> None:
    """Threads do not survive a fork, nor do the locks and guards that they held."""
    global _state
    if _state.guards:
        _state.limiter.restore_original_limits()
    _state = _State()


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
