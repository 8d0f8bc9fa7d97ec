"""What a Dask worker does with one piece of a table, and with the results of several."""

from collections.abc import Callable
from typing import Any

from leastwise.kernels.threads import single_threaded
from leastwise.sources.source import Together
from leastwise.sources.tables.tables import Advance


def run_job(job: Callable[[Advance], Any]) -> Together:
    """The total, its number of rows, and the share of its table that they are."""
    steps = [(0, 0.0)]
    with single_threaded():  # Dask already runs a task on each of a worker's threads
        total = job(lambda rows, share: steps.append((rows, share)))
    return Together([total, *map(sum, zip(*steps, strict=True))])


def add_parts(first: Together, *others: Together) -> Together:
    return sum(others, first)
