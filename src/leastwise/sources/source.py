"""Rows that can be read as often as asked, and the statistics that add up over their batches."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

_MERGED_AT_ONCE = 8


class Accumulator(Protocol):
    """A statistic of some rows. The sum of two is the statistic of both sets, in that order.

    Within a pass, totals grow by `+=`. One that is much larger than a batch `GrowsInPlace`.
    """

    def __add__(self, other: Self, /) -> Self: ...


A = TypeVar("A", bound=Accumulator)
T = TypeVar("T")
Batch_co = TypeVar("Batch_co", covariant=True)


class Source(Protocol[Batch_co]):
    """Arrays, a frame, files, a Dask collection or a device."""

    def reduce(self, of: Callable[[Batch_co], A]) -> A:
        """Add up `of(batch)` over the batches, wherever they are. `of` must pickle."""
        ...


class Together(tuple[Any, ...]):
    """Several accumulators of the same rows, which add up side by side."""

    def __add__(self, other: Together) -> Together:  # type: ignore[override]
        return Together(map(operator.add, self, other))

    def __iadd__(self, other: Together) -> Together:  # type: ignore[override]
        return Together(map(operator.iadd, self, other))


def merge_in_tree(parts: list[T], merge: Callable[..., T]) -> T:
    """Join a scheduler's tasks a few at a time, in order, so that no worker holds them all."""
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [merge(*parts[start : start + _MERGED_AT_ONCE]) for start in starts]
    return parts[0]


K = TypeVar("K")


class ByKey(dict[K, A]):
    """An accumulator for each fold, file or the like."""

    def __add__(self, other: ByKey[K, A]) -> ByKey[K, A]:
        return ByKey(self | {k: self[k] + v if k in self else v for k, v in other.items()})

    def __iadd__(self, other: ByKey[K, A]) -> ByKey[K, A]:
        for key, part in other.items():
            if key in self:
                self[key] += part
            else:
                self[key] = part
        return self


def together(*each: Callable[[Any], Accumulator]) -> Callable[[Any], Together]:
    """`of` for several accumulators at once, so that one pass serves them all."""
    return lambda batch: Together(of(batch) for of in each)
