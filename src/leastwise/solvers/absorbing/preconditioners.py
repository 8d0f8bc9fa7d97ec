"""Approximate inverses of the reduced equations, from the cheapest to the surest."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.conjugate_gradients import Operator
from leastwise.solvers.absorbing.laplacian import LaplacianFactor
from leastwise.solvers.absorbing.level_tables import LINE, inverse_of, new_table, scale_rows
from leastwise.solvers.absorbing.schur import Schur
from leastwise.solvers.absorbing.sorting import cells, sort_rows

Pair = tuple[int, int]

_FEW_LEVELS = 32  # an effect can slow conjugate gradients by only about a step a level
_SPARSE = 0.125  # cells to a row, below which a factor costs less than the steps that it saves
_MOST_DENSE = 1024
_NULL = 1e-10  # an eigenvalue, beside the levels' weights, that rounding could account for


def preconditioners(
    schur: Schur, codes: Sequence[Codes], weights: Floats | None, is_stiff: bool
) -> Iterator[tuple[Operator, int | None]]:
    """Each is built when it is asked for, and comes with the steps that the next would cost,
    or None for the last. Only factors, which never subtract, can see the links of very little
    weight that stiff weights make."""
    summed = _SumOverPairs(schur, codes, weights)
    if not is_stiff and _is_dense_quicker(schur):
        yield _dense_inverse(schur), summed.steps_to_factor()
    elif not is_stiff:
        many = [k for k, count in enumerate(np.diff(schur.offsets), 1) if count > _FEW_LEVELS]
        summed.add((0, k) for k in many if schur.movers_to_a_row(k) < _SPARSE)
        yield summed, summed.steps_to_factor()
        if summed.add(combinations(many, 2), most_cells=_SPARSE * len(codes[0])):
            yield summed, summed.steps_to_factor()
        if summed.add((0, k) for k in many):
            yield summed, summed.steps_to_factor(len(summed.unfactored))
        if summed.unfactored and schur.size <= _MOST_DENSE:
            yield _dense_inverse(schur), summed.steps_to_factor()
    summed.add(sorted(summed.unfactored))
    yield summed, None


class _SumOverPairs:
    """Additive Schwarz: the sum of the inverses for some pairs of effects. An effect that is not
    paired with the largest gets a diagonal, which is enough where rows connect its levels well."""

    def __init__(self, schur: Schur, codes: Sequence[Codes], weights: Floats | None) -> None:
        self.unfactored = {*combinations(range(len(codes)), 2)}
        self._schur, self._codes, self._weights = schur, codes, weights
        self._inverse_diagonal = inverse_of(schur.other_weights)
        self._solution = new_table(schur.size, LINE)
        self._factors: list[LaplacianFactor] = []

    def add(self, pairs: Iterable[Pair], most_cells: float = np.inf) -> bool:
        """Factor those that have no more cells than this. Returns whether any was new."""
        offsets, size, before = self._schur.offsets, self._schur.size, len(self.unfactored)
        for j, k in filter(self.unfactored.__contains__, pairs):
            if j:
                offset, first, second = offsets[j - 1], self._codes[j], [self._codes[k]]
                rows = sort_rows(
                    first, offsets[j] - offset, second, [offsets[k - 1]], self._weights
                )
                found = cells(rows, 0, size, 0)
            else:
                offset, found = None, self._schur.movers(k)
            if len(found.first) > most_cells:
                continue
            self.unfactored.remove((j, k))
            if not j:
                self._inverse_diagonal[offsets[k - 1] : offsets[k]] = 0
            if len(found.first):
                self._factors.append(LaplacianFactor(found, size, offset))
        return len(self.unfactored) < before

    def steps_to_factor(self, pairs: int = 1) -> int | None:
        """About what so many more would cost, if any is left. It grows with the levels to a row."""
        each = 50 + 400 * self._schur.size // len(self._codes[0])
        return pairs * each if self.unfactored else None

    def __call__(self, residual: Floats) -> Floats:
        """The next call overwrites the result."""
        scale_rows(residual, self._inverse_diagonal, self._solution)
        for factor in self._factors:
            factor.add_solution(residual, self._solution)
        return self._solution


def _is_dense_quicker(schur: Schur) -> bool:
    """Than eight steps of conjugate gradients. The costs are in nanoseconds."""
    if schur.size > _MOST_DENSE:
        return False
    starts, others, _ = schur.rows
    to_form = _products_to_form(starts, others, schur.size)
    return bool(to_form + schur.size**2 * (60 + 0.15 * schur.size) < 8 * (1e5 + others.size))


def _products_to_form(starts: Indices, others: Codes, size: int) -> float:
    met = np.minimum(np.diff(starts) * float(others.shape[1]), size)
    return float(met @ met + others.size * others.shape[1] / 2)


def _dense_inverse(schur: Schur) -> Operator:
    matrix, scale = np.zeros((schur.size, schur.size)), np.sqrt(inverse_of(schur.other_weights))
    _form_matrix(*schur.rows, matrix, np.zeros(schur.size), np.empty(schur.size, np.int32))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    root = vectors * scale[:, None] / np.sqrt(np.where(values > _NULL, values, 1.0))
    return lambda residual: root @ (root.T @ residual)


@optional_kernel(
    lambda starts, others, weights, matrix, *_: (
        1e-6 * _products_to_form(starts, others, len(matrix))
    )
)
def _form_matrix(
    starts: Indices, others: Codes, weights: Floats, matrix: Floats, totals: Floats, met: Codes
) -> None:
    """Only the lower triangle is right."""
    for level in range(len(starts) - 1):
        count, level_weight = 0, 0.0
        for row in range(np.uint64(starts[level]), np.uint64(starts[level + 1])):
            weight = weights[row] if len(weights) else 1.0
            level_weight += weight
            for k in range(others.shape[1]):
                other = np.uint32(others[row, k])
                if totals[other] == 0:
                    met[count], count = other, count + 1
                totals[other] += weight
                for j in range(k + 1):
                    matrix[other, np.uint32(others[row, j])] += weight
        for k in range(count):
            share = totals[met[k]] / level_weight
            for j in range(count):
                matrix[np.uint32(met[k]), np.uint32(met[j])] -= share * totals[np.uint32(met[j])]
        for k in range(count):
            totals[met[k]] = 0.0
