"""Approximate Cholesky factors for a pair of effects.

With the signs of one effect turned, a pair's normal equations are the Laplacian of a graph: levels
are its vertices and cells its edges. Eliminating a vertex joins all its neighbours. Where they are
many, a random tree with the same expected weights stands for those edges (Gao, Kyng and Spielman
2023, "Robust and practical solution of Laplacian equations by approximate elimination").
"""

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.hashing import unit_interval
from leastwise.kernels.jit import across, inlined, optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.level_tables import LINE
from leastwise.solvers.absorbing.sorting import Cells, sort_rows

_EXACT_DEGREE = 24
_SPARE_EDGES = 1 << 16


class LaplacianFactor:
    """`cells.second` numbers rows of the tables that it is applied to. So does `cells.first`, from
    `offset` on. With no offset the first effect is eliminated, and this inverts what is left."""

    def __init__(self, cells: Cells, levels: int, offset: int | None) -> None:
        firsts = int(cells.first[-1]) + 1
        # The reverse of a breadth-first order adds no edges to a tree, and few to a long chain.
        by_second = sort_rows(cells.second, levels, [cells.first], [0])
        starts = np.searchsorted(cells.first, np.arange(firsts + 1, dtype=np.int32))
        order = _breadth_first(by_second.starts, by_second.others[:, 0], starts, cells.second)[::-1]
        vertices = np.empty(levels, np.int32)
        vertices[order] = np.arange(firsts, firsts + len(order))
        self._starts, neighbours, self._shares, self._inverse_pivots = _eliminate(
            cells.first, vertices[cells.second], cells.weights, firsts + len(order),
            firsts if offset is None else 0,
        )  # fmt: skip
        self._rows = np.append(np.arange(firsts) + (offset or 0), order).astype(np.int32)
        self._neighbours = self._rows[neighbours]
        if offset is None:
            self._rows = self._rows[firsts:]
        else:
            self._shares[: self._starts[firsts]] *= -1

    def add_solution(self, rhs: Floats, out: Floats) -> None:
        _substitute(
            self._rows, self._starts, self._neighbours, self._shares, self._inverse_pivots,
            rhs.copy(), out,
        )  # fmt: skip


@optional_kernel(lambda starts, firsts, *_: 1e-6 * len(firsts))
def _breadth_first(starts: Indices, firsts: Codes, first_starts: Indices, seconds: Codes) -> Codes:
    """The levels of the second effect that have cells."""
    order, count, done = np.empty(len(starts) - 1, np.int32), 0, 0
    reached, crossed = np.zeros(len(order), np.uint8), np.zeros(len(first_starts), np.uint8)
    for root in range(len(order)):
        if not reached[root] and starts[root] < starts[root + 1]:
            order[count], reached[root], count = root, 1, count + 1
        while done < count:
            for first in firsts[starts[order[done]] : starts[order[done] + 1]]:
                if not crossed[first]:
                    crossed[first] = 1
                    for second in seconds[first_starts[first] : first_starts[first + 1]]:
                        if not reached[second]:
                            order[count], reached[second], count = second, 1, count + 1
            done += 1
    return order[:count]


@optional_kernel(lambda earlier, *_: 4e-5 * len(earlier))
def _eliminate(
    earlier: Codes, later: Codes, weights: Floats, size: int, skipped: int
) -> tuple[Indices, Codes, Floats, Floats]:
    """For each vertex after the `skipped`, in order: where its neighbours start, who they are,
    their shares of its weight, and the inverse of that weight. It is 0 for the last of a part."""
    # Each edge is in a linked list at its earlier vertex. The last list has the free places.
    capacity = 2 * len(earlier) + _SPARE_EDGES
    heads, links = np.full(size + 1, -1), np.empty((capacity, 2), np.int32)
    edge_weights, live = np.empty(capacity), len(earlier)
    heads[size], links[:, 0] = 0, np.arange(1, capacity + 1)
    for edge in range(live):
        _link(heads, links, edge_weights, earlier[edge], later[edge], weights[edge])

    starts, inverse_pivots = np.zeros(size - skipped + 1, np.intp), np.zeros(size - skipped)
    neighbours, shares = [np.int32(0)][:0], [0.0][:0]
    near, weight_to, tails = np.empty(size, np.int32), np.zeros(size), np.empty(size + 1)
    for vertex in range(size):
        degree = 0
        while heads[vertex] >= 0:
            edge = heads[vertex]
            other = links[edge, 1]
            if weight_to[other] == 0 and edge_weights[edge] > 0:
                near[degree], degree = other, degree + 1
            weight_to[other] += edge_weights[edge]
            heads[vertex], links[edge, 0], heads[size] = links[edge, 0], heads[size], edge
            live -= 1
        is_exact = degree <= _EXACT_DEGREE and live + degree * (degree - 1) // 2 <= capacity
        if not is_exact:
            _sort_by_weight(near[:degree], weight_to)
        tails[degree] = 0.0
        for i in range(degree - 1, -1, -1):
            tails[i] = tails[i + 1] + weight_to[near[i]]
        for i in range(degree):
            share = weight_to[near[i]] / tails[0]
            if vertex >= skipped:
                neighbours.append(near[i])
                shares.append(share)
            if is_exact:
                for j in range(i + 1, degree):
                    _link(heads, links, edge_weights, near[i], near[j], share * weight_to[near[j]])
                    live += 1
            elif i + 1 < degree:
                j = _draw(
                    tails, i + 1, degree, unit_interval(np.uint64(vertex << 32), np.uint64(i))
                )
                _link(heads, links, edge_weights, near[i], near[j], share * tails[i + 1])
                live += 1
            weight_to[near[i]] = 0.0
        if vertex >= skipped:
            starts[vertex - skipped + 1] = len(shares)
            inverse_pivots[vertex - skipped] = 1 / tails[0] if degree else 0.0
    return starts, np.array(neighbours, np.int32), np.array(shares), inverse_pivots


@inlined
def _link(heads: Indices, links: Codes, weights: Floats, a: int, b: int, weight: float) -> None:
    edge, earlier = heads[-1], min(a, b)
    heads[-1] = links[edge, 0]
    links[edge, 0], links[edge, 1], weights[edge] = heads[earlier], max(a, b), weight
    heads[earlier] = edge


@inlined
def _sort_by_weight(vertices: Codes, weights: Floats) -> None:
    """Shell's sort, which compiles in a fraction of the time that `argsort` takes."""
    gap = len(vertices)
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, len(vertices)):
            moved, j = vertices[i], i
            while j >= gap and weights[vertices[j - gap]] > weights[moved]:
                vertices[j], j = vertices[j - gap], j - gap
            vertices[j] = moved


@inlined
def _draw(tails: Floats, low: int, high: int, chance: float) -> int:
    """A place from `low` to before `high`, in proportion to the weights whose sums are `tails`."""
    point = chance * tails[low]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if tails[middle] > point else (low, middle)
    return low


@optional_kernel(lambda rows, starts, neighbours, *_: 5e-6 * (len(rows) + len(neighbours)))
def _substitute(
    rows: Codes, starts: Indices, neighbours: Codes, shares: Floats, inverse_pivots: Floats,
    x: Floats, out: Floats,
) -> None:  # fmt: skip
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        for entry in range(starts[i], starts[i + 1]):
            other, share = np.uint32(neighbours[entry]), shares[entry]
            for j in across(0, LINE):
                x[other, j] += share * x[row, j]
    for i in range(len(rows) - 1, -1, -1):
        row = np.uint32(rows[i])
        for j in across(0, LINE):
            x[row, j] *= inverse_pivots[i]
        for entry in range(starts[i], starts[i + 1]):
            other, share = np.uint32(neighbours[entry]), shares[entry]
            for j in across(0, LINE):
                x[row, j] += share * x[other, j]
        for j in across(0, LINE):
            out[row, j] += x[row, j]
