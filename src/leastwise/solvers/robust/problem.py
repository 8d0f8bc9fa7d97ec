"""What a robust solver is given: the summary of some rows, and passes over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution

T = TypeVar("T")


class Chunk(NamedTuple):
    """Some rows, as numbers. They are finite, there may be none, and nothing may write to them."""

    X: Any
    """`Columns`, or a canonical CSR matrix. It has no column for the intercept."""
    y: Floats
    weights: Floats | None
    """Some may be zero."""


class Passes(Protocol):
    """The same rows, as often as asked, wherever they are."""

    @property
    def whole(self) -> Chunk | None:
        """All of them at once, if they are in memory."""
        ...

    def reduce(self, of: Callable[[Chunk], T]) -> T:
        """Add up `of(chunk)` with `+`. `of` must pickle, and may run on several threads."""
        ...


@dataclass(frozen=True)
class InMemory:
    whole: Chunk

    def reduce(self, of: Callable[[Chunk], T]) -> T:
        return of(self.whole)


@dataclass(frozen=True)
class InBatches:
    """Passes over any `source` that can `reduce`. Each batch becomes a chunk where it is held."""

    source: Any
    chunk_of: Callable[[Any], Chunk]
    whole: None = None

    def reduce(self, of: Callable[[Chunk], T]) -> T:
        total: T = self.source.reduce(partial(_of_batch, of, self.chunk_of))
        return total


def _of_batch(of: Callable[[Chunk], T], chunk_of: Callable[[Any], Chunk], batch: Any) -> T:
    return of(chunk_of(batch))


@dataclass(frozen=True)
class Problem:
    method: Method
    moments: Moments
    """Of exactly these rows and their one target: the rank, the means and a first line."""
    passes: Passes
    penalty_scales: Floats
    """The penalty acts on `coef * penalty_scales`. They are ones, unless it is standardised."""
    start: Solution | None = None
    """A line that is likely to be near the answer."""
    n_jobs: int | None = None
