"""The levels that a group lacks. The rank rule finds those, but a penalty would hide them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Mask
from leastwise.design.terms import Term
from leastwise.kernels.arrays import Array, Floats


@dataclass(frozen=True)
class Absences:
    design: Design
    counts: Mapping[Term, Floats]
    """As in `Lines`."""
    groups: int

    def bases(self) -> dict[str, Array]:
        """Of each category in each group: the table's, or else the first level that it has."""
        design, bases = self.design, {}
        for name, seen in design.levels.items():
            levels = [*dict.fromkeys([design.base[name], *filter(None, seen), *seen])]
            first = np.argmax([self._has(name, level) for level in levels], axis=0)
            bases[name] = np.array(levels, object)[first]
        return bases

    def own_bases(self) -> Mask:
        """(features, groups): the terms that a group drops in place of a base that it lacks."""
        design, bases = self.design, self.bases()
        is_base = np.zeros((len(design.terms), self.groups), bool)
        for j, name, level in self._contrasts():
            is_base[j] |= bases[name] == level
        return is_base

    def unseen(self) -> Mask:
        """(terms, groups): those that rest on a level or a gap which is in none of its rows."""
        design, first = self.design, int(self.design.schema.intercept)
        places = {term: j for j, term in enumerate([Term()] * first + design.terms)}
        unseen = np.zeros((len(places), self.groups), bool)
        for j, term in enumerate(design.terms, first):
            if (rows := self.counts.get(term.indicator)) is not None:
                unseen[j] = rows == 0
        for j, name, level in self._contrasts():
            powers, levels = design.terms[j]
            at_base = Term(powers, tuple(pair for pair in levels if pair != (name, level)))
            unseen[[first + j, places.get(at_base, first + j)]] |= ~self._has(
                name, design.base[name]
            )
        return unseen

    def _has(self, name: str, level: str) -> Mask:
        return self.counts[Term((), ((name, level),))] > 0

    def _contrasts(self) -> Iterator[tuple[int, str, str]]:
        """The place of each term that is measured against a base, its category, and its level."""
        dropped = {
            (block.powers, frozenset(dict(block.categories)), name)
            for block in self.design.blocks
            for name, drops in block.categories
            if drops
        }
        for j, (powers, levels) in enumerate(self.design.terms):
            for name, level in levels:
                if (powers, frozenset(dict(levels)), name) in dropped:
                    yield j, name, level
