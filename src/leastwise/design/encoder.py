"""The values of terms for some rows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.design.labels import Spelling
from leastwise.design.rows import Rows
from leastwise.design.terms import IS_MISSING, Term
from leastwise.design.variables import Powers
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import can_skip_numba
from leastwise.matrices.columns import Columns
from leastwise.matrices.computed import Coded, Computed, Indicators

_DENSE_VALUES = 1 << 21
_WORTH_SPARSE = 10_000_000  # products; fewer take less time than importing SciPy
SECONDS_A_PRODUCT = 1e-10  # of dense indicators, in NumPy
_SPARSE = "leastwise.moments.sparse_products"

Levels = tuple[str, ...]


class Slot(NamedTuple):
    """Terms of which at most one is non-zero in a row, such as the levels of a category."""

    term: int | NDArray[np.intp]  # the position of each row's term; -1 for none
    values: Floats | None  # None for ones


class Encoder:
    """Computes terms from rows, with `fills` in place of missing numbers.

    With `spellings` the terms are of levels, and without, of spellings. `shifts` are added to the
    numbers first.
    """

    def __init__(
        self, terms: Sequence[Term], fills: Mapping[str, float],
        spellings: Mapping[str, Spelling] | None = None, shifts: Mapping[str, float] | None = None,
    ) -> None:  # fmt: skip
        self.size, self._fills = len(terms), fills
        self._spellings, self._shifts = spellings, shifts or {}
        self.families: dict[tuple[Powers, Levels], dict[Levels, int]] = {}
        for index, term in enumerate(terms):
            categories, levels = zip(*term.levels, strict=True) if term.levels else ((), ())
            self.families.setdefault((term.powers, categories), {})[levels] = index

    def slots(self, rows: Rows) -> Iterator[Slot]:
        """The terms' values, without the zeros that indicators would add."""
        for (powers, categories), indices in self.families.items():
            values = self._product(rows, powers)
            if categories:
                codes, meanings = self.levels(rows, categories)
                lookup = np.array([indices.get(levels, -1) for levels in meanings], np.intp)
                yield Slot(lookup[codes], values)
            else:
                yield Slot(indices[()], values)

    def factored(self, rows: Rows) -> tuple[list[int], Indicators | None, Columns]:
        """An order of the terms; then those with levels and those without, for the kernels."""
        coded = {key: terms for key, terms in self.families.items() if key[1]}
        dense = {powers: terms[()] for (powers, names), terms in self.families.items() if not names}
        order = [index for terms in coded.values() for index in terms.values()]
        place = {index: position for position, index in enumerate(order)}

        def families(run: slice) -> list[Coded]:
            some, found = rows[run], []
            for (powers, categories), indices in coded.items():
                codes, meanings = self.levels(some, categories)
                lookup = [place.get(indices.get(levels, -1), -1) for levels in meanings]
                found.append(Coded(codes, np.array(lookup, np.intp), self._product(some, powers)))
            return found

        def compute(which: slice | Indices) -> list[Floats]:
            some = Rows(rows.lines, rows.numbers, {})[which]
            return [values for p in dense if (values := self._product(some, p)) is not None]

        changed = self._fills.keys() | self._shifts.keys()
        as_they_are = all(len(p) == 1 and p[0][1] == 1 and p[0][0] not in changed for p in dense)
        return (
            [*order, *dense.values()],
            Indicators(len(order), families) if coded else None,
            Columns([rows.numbers[name] for ((name, _),) in dense])
            if as_they_are
            else Computed((len(rows), len(dense)), compute),
        )

    def levels(
        self, rows: Rows, categories: Sequence[str]
    ) -> tuple[NDArray[np.intp], list[Levels]]:
        """A code for each row's levels in these categories, and what each code stands for."""
        codes, meanings = rows.spellings(categories)
        if self._spellings is None:
            return codes, meanings
        rules = [self._spellings[name] for name in categories]
        if all(rule.is_literal for rule in rules):
            return codes, meanings
        return codes, [tuple(map(Spelling.level, rules, texts)) for texts in meanings]

    def _product(self, rows: Rows, powers: Powers) -> Floats | None:
        values = None
        for name, power in powers:
            factor = self._factor(rows.numbers[name], name, power)
            values = factor if values is None else values * factor
        return values

    def _factor(self, values: Floats, name: str, power: int) -> Floats:
        if power == IS_MISSING:
            return np.isnan(values).astype(np.float64)
        if name in self._fills and math.isnan(values.min(initial=0)):
            values = np.where(np.isnan(values), self._fills[name], values)
        if shift := self._shifts.get(name):
            values = values + shift
        if power == 1:
            return values
        with np.errstate(over="ignore"):
            return values**power

    def matrix(self, rows: Rows) -> Floats:
        """The design matrix."""
        columns = np.zeros((self.size + 1, len(rows)))  # the last takes the rows with no term
        positions = np.arange(len(rows))
        for index, values in self.slots(rows):
            where = slice(None) if isinstance(index, int) else positions
            columns[index, where] = 1.0 if values is None else values
        return columns[:-1].T

    @property
    def has_views(self) -> bool:
        """Whether the design matrix has columns, and they are the rows' own numbers."""
        return bool(self.size) and not any(
            names or len(p) != 1 or p[0][1] != 1 or p[0][0] in self._shifts
            for p, names in self.families
        )

    def views(self, rows: Rows) -> Columns:
        """The design matrix, if no term has levels."""
        return Columns([values for _, values in self.slots(rows) if values is not None])

    def columns(self, rows: Rows) -> Columns:
        """The design matrix, worked out a block at a time where it is not the rows' own numbers."""
        _, indicators, dense = self.factored(rows)
        if indicators is None:
            return dense
        return Computed((len(rows), self.size), lambda which: [self.matrix(rows[which])])

    def compact(self, rows: Rows) -> Any:
        """The design matrix in the form that is quickest to summarise: columns, dense or sparse."""
        if 0 < self.size == len(self.families) and not any(names for _, names in self.families):
            return self.views(rows)
        products = len(rows) * self.size**2
        if products < _WORTH_SPARSE or not self.is_sparse:
            return self.matrix(rows)
        has_room = len(rows) * self.size <= 4 * _DENSE_VALUES
        if has_room and can_skip_numba(SECONDS_A_PRODUCT * products, _SPARSE):
            return self.matrix(rows)
        return self.sparse(rows)

    @property
    def is_sparse(self) -> bool:
        """Whether most of the design matrix is zeros."""
        return self.size >= 3 * len(self.families)

    def sparse(self, rows: Rows) -> Any:
        """The design matrix as SciPy's CSR."""
        from scipy.sparse import csr_array

        indices = np.empty((len(self.families), len(rows)), np.int32)
        data = np.ones(indices.shape)
        for position, (index, values) in enumerate(self.slots(rows)):
            indices[position] = index
            if values is not None:
                data[position] = values
        used = (indices >= 0).T
        starts = np.concatenate([[0], used.sum(axis=1).cumsum()]).astype(np.int32)
        return csr_array((data.T[used], indices.T[used], starts), (len(rows), self.size))

    def chunks(self, rows: Rows) -> Iterator[Rows]:
        """The rows, in runs whose :meth:`matrix` is of modest size."""
        step = max(16, _DENSE_VALUES // max(self.size, 1))
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def combine(
        self,
        rows: Rows,
        coef: Floats,
        shares: Mapping[str, Mapping[str, float]] | None = None,
        absolute: bool = False,
    ) -> Floats:
        """``matrix(rows) @ coef``, at a cost that does not grow with the number of levels.

        Given each level's share of its category, any other level counts as their average.
        If `absolute`, it is the sum of the products' sizes.
        """
        total, part = np.zeros(len(rows)), np.empty(len(rows))
        for (powers, categories), indices in self.families.items():
            values = self._product(rows, powers)
            if categories:
                codes, meanings = self.levels(rows, categories)
                effects = {levels: coef[index] for levels, index in indices.items()}
                known = [shares[name] for name in categories] if shares else None
                by_code = np.array([*map(effect_of(effects, known), meanings)], float)
                by_code.take(codes, out=part, mode="wrap")
                if values is not None:
                    part *= values
            else:
                np.multiply(coef[indices[()]], 1.0 if values is None else values, out=part)
            total += np.abs(part) if absolute else part
        return total


def effect_of(
    effects: Mapping[Levels, float], shares: Sequence[Mapping[str, float]] | None
) -> Callable[[Levels], float]:
    """From levels to their effect. Given the `shares`, a level that has none is their average."""
    if shares is None:
        return lambda levels: effects.get(levels, 0.0)
    averages: dict[tuple[bool, ...], dict[Levels, float]] = {}  # by which levels are known

    def effect(levels: Levels) -> float:
        known = tuple(level in share for level, share in zip(levels, shares, strict=True))
        if known not in averages:
            table = averages[known] = {}
            for others, value in effects.items():
                parts = zip(others, shares, known, strict=True)
                share = math.prod(each[level] for level, each, is_known in parts if not is_known)
                key = tuple(compress(others, known))
                table[key] = table.get(key, 0.0) + share * value
        return averages[known].get(tuple(compress(levels, known)), 0.0)

    return effect
