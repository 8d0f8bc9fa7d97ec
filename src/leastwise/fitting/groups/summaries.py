"""All that is kept of each group's rows, and how such collections add up."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np

from leastwise.design.keys import KeyIndex
from leastwise.design.terms import Term
from leastwise.errors import InputError
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.moments.stacks.keyed_sums import NO_VALUE
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.stacks.triangles import entry
from leastwise.wording import counted, option

MOST_TERMS = 1_000
_MOST_PRODUCTS = 400_000_000  # at 16 bytes each
_BLOCK_PRODUCTS = 100_000


def require_room(groups: int, terms: int) -> None:
    if terms > MOST_TERMS or groups * entry(terms + 2, 0) > _MOST_PRODUCTS:
        raise InputError(
            f"A summary of {counted(terms, 'term')} for each of {counted(groups, 'group')} is too "
            f"large: the limits are {MOST_TERMS:,} terms, and {_MOST_PRODUCTS:,} products of two "
            f"in all. Leave out categories of many levels, or add them to {option('by')}."
        )


def for_blocks(work: Callable[[slice], object], groups: int, terms: int) -> None:
    """Work on every group, on all threads, so few at a time that they stay in the cache."""
    products = entry(terms + 2, 0)
    step = max(_BLOCK_PRODUCTS // products, 64)

    def work_on(share: slice) -> None:
        for start in range(share.start, share.stop, step):
            work(slice(start, min(start + step, share.stop)))

    in_parallel(work_on, split_rows(groups, 1e-9 * groups * products))


@dataclass(frozen=True, eq=False)
class Tallied:
    """Some groups' summaries, with the groups along the last axis."""

    terms: Sequence[Term]
    stack: MomentStack
    """A missing number is zero in it."""
    low: Floats
    """Of each term and the target, or `NO_VALUE`."""
    high: Floats
    tallies: Mapping[Term, Floats]
    """Plain sums over the rows, whatever their weights."""

    def __getitem__(self, which: slice | Indices) -> Tallied:
        tallies = {term: sums[which] for term, sums in self.tallies.items()}
        return Tallied(
            self.terms, self.stack[which], self.low[:, which], self.high[:, which], tallies
        )

    def take(self, codes: Indices) -> Tallied:
        """-1 is a group with no rows."""
        some, empty = self[codes], np.flatnonzero(codes < 0)
        for values in (some.stack.triangles.parts, some.stack.count, *some.tallies.values()):
            values[..., empty] = 0
        some.low[:, empty], some.high[:, empty] = NO_VALUE, -NO_VALUE
        return some

    def in_terms(self, terms: Sequence[Term]) -> Tallied:
        """A term that these rows lack was zero in all of them."""
        if terms == self.terms:
            return self
        places = {term: j for j, term in enumerate(self.terms)}
        features = [places.get(term, -1) for term in terms]
        low, high = self.low[[*features, -1]], self.high[[*features, -1]]
        absent = np.flatnonzero(np.array(features) < 0)
        low[absent], high[absent] = NO_VALUE, -NO_VALUE
        return Tallied(terms, self.stack.select(features), low, high, self.tallies)

    def __add__(self, other: Tallied) -> Tallied:
        """For the same groups and terms."""
        ours, theirs = self.tallies, other.tallies
        return Tallied(
            self.terms, self.stack + other.stack, np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            {term: np.add(ours.get(term, 0), theirs.get(term, 0)) for term in {**ours, **theirs}},
        )  # fmt: skip


class Part(Protocol):
    """Some of the rows, by group."""

    @property
    def index(self) -> KeyIndex: ...

    def take(self, codes: Indices) -> Tallied: ...


@dataclass(frozen=True, eq=False)
class GroupSummaries:
    """Of the groups in the `index`, in the order of their codes. A sum keeps the first's codes."""

    index: KeyIndex
    tallied: Tallied

    def take(self, codes: Indices) -> Tallied:
        if not len(self.index):
            blank = _allocate(self.tallied.terms, self.tallied.stack.resolution, [], 1)
            return blank.take(codes)
        return self.tallied.take(codes)

    def __add__(self, other: GroupSummaries) -> GroupSummaries:
        return joined([replace(self, index=KeyIndex.of(self.index.keys())), other])


def joined(parts: Sequence[Part]) -> GroupSummaries:
    """It takes over the first part's index."""
    index, first = parts[0].index, len(parts[0].index)
    codes: list[Array] = [np.arange(first), *(index.add(part.index.keys()) for part in parts[1:])]
    places = np.full((len(parts), len(index)), -1)
    for place, own in zip(places, codes, strict=True):
        place[own] = np.arange(len(own))
    samples = [part.take(np.empty(0, np.intp)) for part in parts]
    terms = [*dict.fromkeys(term for each in samples for term in each.terms)]
    require_room(len(index), len(terms))
    resolution = np.max([each.in_terms(terms).stack.resolution for each in samples], axis=0)
    tallies = [*dict.fromkeys(term for each in samples for term in each.tallies)]
    total = _allocate(terms, resolution, tallies, len(index))

    def add_up(block: slice) -> None:
        pairs = zip(parts, places[:, block], strict=True)
        some = reduce(
            operator.add, (part.take(at).in_terms(terms) for part, at in pairs if at.max() >= 0)
        )
        total.stack.triangles.parts[..., block] = some.stack.triangles.parts
        total.stack.count[block] = some.stack.count
        total.low[:, block], total.high[:, block] = some.low, some.high
        for term, sums in some.tallies.items():
            total.tallies[term][block] = sums

    for_blocks(add_up, len(index), len(terms))
    return GroupSummaries(index, total)


def _allocate(
    terms: Sequence[Term], resolution: Floats, tallies: Sequence[Term], groups: int
) -> Tallied:
    triangles = DoubleDouble(np.empty((2, entry(len(terms) + 2, 0), groups)))
    stack = MomentStack(triangles, np.empty(groups, np.intp), resolution)
    low, high = np.empty((2, len(terms) + 1, groups))
    return Tallied(terms, stack, low, high, {term: np.zeros(groups) for term in tallies})
