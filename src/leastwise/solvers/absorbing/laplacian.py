"""Exact or approximate Cholesky factors for a pair of effects.

With the signs of one effect turned, a pair's normal equations are the Laplacian of a graph: levels
are its vertices and cells its edges. Eliminating a vertex joins all its neighbours. If that makes
too many edges, a random tree with the same expected weights stands for them (Gao, Kyng and Spielman
2023, "Robust and practical solution of Laplacian equations by approximate elimination").
"""

from itertools import pairwise

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.hashing import unit_interval
from leastwise.kernels.jit import can_skip_numba, inlined, optional_kernel
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.level_tables import LINE, LINE_KERNELS, new_table, scale_rows
from leastwise.solvers.absorbing.sorting import Cells, sort_rows

_EXACT_DEGREE = 32  # the most neighbours in an exact factor
_SMALL_DEGREE = 5  # the most that are all joined in an approximate one
_SPARE_EDGES = 1 << 16


class LaplacianFactor:
    """`cells.second` numbers rows of the tables that it is applied to. So does `cells.first`, from
    `offset` on. With no offset the first effect is eliminated, and this inverts what is left."""

    def __init__(self, cells: Cells, levels: int, offset: int | None) -> None:
        firsts = int(cells.first[-1]) + 1
        skipped = firsts if offset is None else 0
        ways = [(_in_from_the_ends, True)] * _may_be_exact(cells) + [(_by_degree, False)]
        for arrange, is_exact in ways:
            order, vertices = arrange(cells, levels), np.empty(levels, np.int32)
            vertices[order] = np.arange(firsts, firsts + len(order))
            edges = cells._replace(second=vertices[cells.second])
            if factor := _factorise(edges, firsts + len(order), skipped, is_exact):
                break
        assert factor
        self._starts, neighbours, self._shares, self._inverse_pivots = factor
        self._rows = np.append(np.arange(firsts) + (offset or 0), order).astype(np.int32)
        self._neighbours = self._rows[neighbours]
        if offset is None:
            self._rows = self._rows[firsts:]
        else:
            self._shares[: self._starts[firsts]] *= -1
        self._covered = np.zeros(levels)
        self._covered[self._rows] = 1
        self._x = new_table(levels, LINE)

    def add_solution(self, rhs: Floats, out: Floats) -> None:
        scale_rows(rhs, self._covered, self._x)
        self._substitute(self._x)
        out += self._x

    def _substitute(self, x: Floats) -> None:
        """Forwards and then backwards, in place."""
        rows, starts, neighbours, shares = self._rows, self._starts, self._neighbours, self._shares
        if not can_skip_numba(6e-6 * len(rows), LINE_KERNELS):
            from leastwise.solvers.absorbing.line_kernels import substitute

            substitute(rows, starts, neighbours, shares, self._inverse_pivots, x.ctypes.data)
            return
        runs = [slice(*run) for run in pairwise(starts)]
        for row, run in zip(rows, runs, strict=True):
            x[neighbours[run]] += shares[run, None] * x[row]
        x[rows] *= self._inverse_pivots[:, None]
        for row, run in zip(rows[::-1], runs[::-1], strict=True):
            x[row] += shares[run] @ x[neighbours[run]]


def _capacity(edges: int) -> int:
    return 2 * edges + _SPARE_EDGES


def _may_be_exact(cells: Cells) -> bool:
    """Whether there is room to join all the neighbours of each level of the first effect."""
    degrees = np.bincount(cells.first)
    edges = int(degrees @ (degrees - 1)) // 2
    return bool(degrees.max() <= _EXACT_DEGREE and edges <= _capacity(len(cells.first)))


def _in_from_the_ends(cells: Cells, levels: int) -> Codes:
    """The reverse of a breadth-first order adds no edges to a tree, and few to a long chain."""
    by_second = sort_rows(cells.second, levels, [cells.first], [0])
    starts = np.searchsorted(cells.first, np.arange(cells.first[-1] + 2, dtype=np.int32))
    return _breadth_first(by_second.starts, by_second.others[:, 0], starts, cells.second)[::-1]


def _by_degree(cells: Cells, levels: int) -> Codes:
    """Roughly rising, and otherwise scattered."""
    degrees = np.bincount(cells.second, minlength=levels)
    used = np.flatnonzero(degrees).astype(np.int32)
    chances = unit_interval(used.astype(np.uint64), np.uint64(0))
    return used[np.argsort(degrees[used] * (1 + chances), kind="stable")]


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


def _factorise(
    edges: Cells, size: int, skipped: int, is_exact: bool
) -> tuple[Indices, Codes, Floats, Floats] | None:
    """For each vertex after the `skipped`: where its neighbours start, who they are, their shares
    of its weight, and the inverse of that weight, or 0 for the last vertex of a connected part.
    None if an exact factor would be large."""
    earlier, later, weights = edges
    # Each edge is in a linked list at its earlier vertex. One more list has the free places.
    count, capacity = len(earlier), _capacity(len(earlier))
    links, edge_weights = np.empty((capacity, 2), np.int32), np.empty(capacity)
    links[:, 0], links[:count, 1], edge_weights[:count] = np.arange(1, capacity + 1), later, weights
    bounds = np.searchsorted(earlier, np.arange(size + 1, dtype=np.int32))
    heads = np.append(np.where(np.diff(bounds) > 0, bounds[:-1], -1), count)
    links[bounds[bounds > 0] - 1, 0] = -1

    starts, inverse_pivots = np.zeros(size + 1, np.intp), np.zeros(size)
    neighbours, shares, vertex = np.empty(0, np.int32), np.empty(0), 0
    while vertex < size:
        more = max(len(shares), 2 * size)
        neighbours, shares = np.pad(neighbours, (0, more)), np.pad(shares, (0, more))
        vertex, count = _eliminate(
            heads, links, edge_weights, count, vertex, skipped, starts, neighbours, shares,
            inverse_pivots, np.zeros((2, size + 1)), is_exact,
        )  # fmt: skip
        if vertex < 0:
            return None
    used = starts[-1]
    return starts[skipped:], neighbours[:used], shares[:used], inverse_pivots[skipped:]


@optional_kernel(lambda heads, links, weights, edges, *_: 1e-5 * edges)
def _eliminate(
    heads: Indices, links: Codes, weights: Floats, edges: int, first: int, skipped: int,
    starts: Indices, neighbours: Codes, shares: Floats, inverse_pivots: Floats, scratch: Floats,
    is_exact: bool,
) -> tuple[int, int]:  # fmt: skip
    """From the `first` vertex until `shares` may be full. Returns the next vertex, or -1 on
    giving up, and the number of edges left."""
    size, weight_to, tails = len(inverse_pivots), scratch[0], scratch[1]
    for vertex in range(first, size):
        start, degree = starts[vertex], 0
        if start + size > len(shares):
            return vertex, edges
        near = neighbours[start:]
        while heads[vertex] >= 0:
            edge = heads[vertex]
            other = links[edge, 1]
            if weight_to[other] == 0 and weights[edge] > 0:
                near[degree], degree = other, degree + 1
            weight_to[other] += weights[edge]
            heads[vertex], links[edge, 0], heads[size] = links[edge, 0], heads[size], edge
            edges -= 1
        has_room = edges + degree * (degree - 1) // 2 <= len(weights)
        joins_all = has_room and degree <= (_EXACT_DEGREE if is_exact else _SMALL_DEGREE)
        if is_exact and not joins_all:
            return -1, edges
        if not joins_all:
            _sort_by_weight(near[:degree], weight_to)
        tails[degree] = 0.0
        for i in range(degree - 1, -1, -1):
            tails[i] = tails[i + 1] + weight_to[near[i]]
        for i in range(degree):
            share = shares[start + i] = weight_to[near[i]] / tails[0]
            for each in range(i + 1, degree if joins_all else min(i + 2, degree)):
                j, weight = each, weight_to[near[each]]
                if not joins_all:
                    chance = unit_interval(np.uint64(vertex << 32), np.uint64(i))
                    j, weight = _draw(tails, each, degree, chance), tails[each]
                edge, owner = heads[size], min(near[i], near[j])
                heads[size], links[edge, 0], heads[owner] = links[edge, 0], heads[owner], edge
                links[edge, 1], weights[edge] = max(near[i], near[j]), share * weight
                edges += 1
            weight_to[near[i]] = 0.0
        starts[vertex + 1] = start + degree * (vertex >= skipped)
        inverse_pivots[vertex] = 1 / tails[0] if degree else 0.0
    return size, edges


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
