"""The columns of the design matrix, and their values for some rows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leastwise.design import limits
from leastwise.design.census import Census, categories_in
from leastwise.design.labels import level_of
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import Columns

IS_MISSING = 0  # as a power: 1 where the number is missing, else 0
_DENSE_VALUES = 1 << 21
_WORTH_SPARSE = 10_000_000  # products; fewer take less time than importing SciPy


class Term(NamedTuple):
    """A product of powers of numbers, and of indicators for levels of categories."""

    powers: tuple[tuple[str, int], ...] = ()
    levels: tuple[tuple[str, str], ...] = ()

    @property
    def degree(self) -> int:
        """How many factors it multiplies."""
        return sum(power or 1 for _, power in self.powers) + len(self.levels)


class Slot(NamedTuple):
    """Terms of which at most one is non-zero in a row, such as the levels of a category."""

    term: int | NDArray[np.intp]  # the position of each row's term; -1 for none
    values: Floats | None  # None for ones


def summary_terms(schema: Schema, census: Census) -> list[Term]:
    """Every term that a model of these rows, or of more, can be built from.

    That is every level, since the commonest can change, and a 'missing' twin for each number in
    a term, since the mean that fills its gaps can change.
    """
    levels = {name: sorted(set(map(level_of, seen))) for name, seen in census.spellings.items()}

    def twins(powers: Sequence[tuple[str, int]]) -> Iterator[tuple[tuple[str, int], ...]]:
        return product(
            *(
                [(name, power), *[(name, IS_MISSING)] * bool(census.numbers[name].missing)]
                for name, power in powers
            )
        )

    terms = []
    for column in schema.features:
        if column.kind == "category":
            terms += [Term((), ((column.name, level),)) for level in levels[column.name]]
            continue
        terms += [Term(((column.name, power + 1),)) for power in range(column.degree)]
        if census.numbers[column.name].missing:
            terms.append(Term(((column.name, IS_MISSING),)))
    for position, names in enumerate(schema.interactions):
        categories = categories_in(names, schema)
        numbers = [c.name for c in schema.features if c.name in names and c.kind != "category"]
        seen = census.combinations.get(position) or product(*(levels[name] for name in categories))
        terms += [
            Term(powers, tuple(zip(categories, combination, strict=True)))
            for combination in sorted(seen)
            for powers in twins([(name, names.count(name)) for name in numbers])
        ]
    if len(terms) > limits.TERMS:
        raise InputError(
            f"The model would have more than {limits.TERMS:,} terms, which is the limit. "
            "Leave out categories or interactions with many levels."
        )
    return list(dict.fromkeys(terms))


class Encoder:
    """Computes terms from rows, with ``fills`` in place of missing numbers."""

    def __init__(self, terms: Sequence[Term], fills: Mapping[str, float]) -> None:
        self.size, self._fills = len(terms), fills
        self._families: dict[
            tuple[tuple[tuple[str, int], ...], tuple[str, ...]], dict[tuple[str, ...], int]
        ] = {}
        for index, term in enumerate(terms):
            categories = tuple(name for name, _ in term.levels)
            family = self._families.setdefault((term.powers, categories), {})
            family[tuple(level for _, level in term.levels)] = index

    def slots(self, rows: Rows) -> Iterator[Slot]:
        """The terms' values, without the zeros that indicators would add."""
        for (powers, categories), indices in self._families.items():
            values = None
            for name, power in powers:
                factor = self._factor(rows.numbers[name], name, power)
                values = factor if values is None else values * factor
            if categories:
                codes, meanings = rows.levels(categories)
                lookup = np.array([indices.get(levels, -1) for levels in meanings], np.intp)
                yield Slot(lookup[codes], values)
            else:
                yield Slot(indices[()], values)

    def _factor(self, values: Floats, name: str, power: int) -> Floats:
        if power == IS_MISSING:
            return np.isnan(values).astype(np.float64)
        if np.isnan(values.min(initial=0)):
            values = np.where(np.isnan(values), self._fills[name], values)
        with np.errstate(over="ignore"):
            return values if power == 1 else values**power

    def matrix(self, rows: Rows) -> Floats:
        """The design matrix."""
        columns = np.zeros((self.size + 1, len(rows)))  # the last takes the rows with no term
        positions = np.arange(len(rows))
        for index, values in self.slots(rows):
            where = slice(None) if isinstance(index, int) else positions
            columns[index, where] = 1.0 if values is None else values
        return columns[:-1].T

    def compact(self, rows: Rows) -> Any:
        """The design matrix in the form that is quickest to summarise: columns, dense or sparse."""
        if self.size == len(self._families) and not any(names for _, names in self._families):
            return Columns([values for _, values in self.slots(rows) if values is not None])
        is_large = len(rows) * self.size**2 >= _WORTH_SPARSE
        return self.sparse(rows) if is_large and self.is_sparse else self.matrix(rows)

    @property
    def is_sparse(self) -> bool:
        """Whether most of the design matrix is zeros."""
        return self.size >= 3 * len(self._families)

    def sparse(self, rows: Rows) -> Any:
        """The design matrix as SciPy's CSR."""
        from scipy.sparse import csr_array

        indices = np.empty((len(self._families), len(rows)), np.int32)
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

    def combine(self, rows: Rows, coef: Floats) -> Floats:
        """``matrix(rows) @ coef``, at a cost that does not grow with the number of levels."""
        padded, total = np.append(coef, 0.0), np.zeros(len(rows))
        for index, values in self.slots(rows):
            total += padded[index] if values is None else padded[index] * values
        return total
