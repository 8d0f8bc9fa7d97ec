"""Working on the next batches while the caller is busy with this one."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 6  # each holds a batch, and Polars has threads of its own


def map_ahead(
    work: Callable[[T], R], items: Iterable[T], threads: int, spare: int = 1
) -> Iterator[R]:
    """``map`` on threads, in order, with at most ``spare`` items waiting for a thread. A lone
    item is worked on here."""
    threads, items = min(threads, _MOST_THREADS), iter(items)
    first = [*islice(items, 2 if threads > 1 else 0)]
    items, is_alone = chain(iter(first), items), len(first) < 2
    del first  # an item may hold a batch of rows
    if is_alone:
        yield from map(work, items)
        return
    pool = _pool(getattr(work, "__qualname__", ""), threads, os.getpid())
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) >= threads + spare:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


@functools.cache
def _pool(job: str, threads: int, process: int) -> ThreadPoolExecutor:
    """The same threads do a job for every file, until a fork. The allocator keeps freed memory
    for each thread, so new ones would make memory grow with the number of files."""
    return ThreadPoolExecutor(threads, thread_name_prefix="leastwise-files")
