"""Working on the next batches while the caller is busy with this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 6  # each holds a batch, and Polars has threads of its own


def map_ahead(
    work: Callable[[T], R], items: Iterable[T], threads: int, spare: int = 1
) -> Iterator[R]:
    """``map`` on threads, in order, with at most ``spare`` items waiting for a thread."""
    threads = min(threads, _MOST_THREADS)
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="leastwise-files")
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) >= threads + spare:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
