"""The pivots of Barrodale and Roberts' (1973) simplex method, as Koenker and d'Orey (1987) apply
it to quantiles.

A vertex is a line through k rows, its basis. Edge j moves the line by 1 at basis row j, and not at
the others. The loss is convex and piecewise linear along it, so a pivot passes every row up to the
one at which the loss stops falling. That row takes place j.
"""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.jit import across, compiled_as, inlined, optional_kernel

EMPTY = -1
"""A place in the basis that no row has taken yet. It holds one coordinate still, at no cost."""

_SUM_ROUNDING = 2.0**-47  # of the size of the terms
_LEAST_PIVOT = 1e-11  # of the sizes of the row and the edge; a smaller one is rounding
_SUMS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def _looped_sums(edge, values, sizes):  # type: ignore[no-untyped-def]
    def sums(edge, values, sizes):  # type: ignore[no-untyped-def]
        product = size = square = 0.0
        for c in range(len(edge)):
            product += edge[c] * values[c]
            size += abs(edge[c]) * sizes[c]
            square += edge[c] * edge[c]
        return product, size, square

    return sums


@compiled_as(_looped_sums, jit_options=_SUMS)
def _sums(edge: Floats, values: Floats, sizes: Floats) -> tuple[Any, Any, Any]:
    return edge @ values, np.abs(edge) @ sizes, edge @ edge


def _rows_passed_by_heap(distances, closing, kinks, sizes, least, needed, rows, steps):  # type: ignore[no-untyped-def]
    def rows_passed(distances, closing, kinks, sizes, least, needed, rows, steps):  # type: ignore[no-untyped-def]
        count, total, farthest = 0, 0.0, np.inf
        for i in range(len(distances)):
            if not (distances[i] < farthest * closing[i] and closing[i] > least * sizes[i]):
                continue
            step, at = distances[i] / closing[i], count
            while at and steps[(at - 1) // 2] < step:
                steps[at], rows[at] = steps[(at - 1) // 2], rows[(at - 1) // 2]
                at = (at - 1) // 2
            steps[at], rows[at] = step, i
            count += 1
            total += kinks[i] * closing[i]
            while count > 1 and total - kinks[rows[0]] * closing[rows[0]] >= needed:
                total -= kinks[rows[0]] * closing[rows[0]]
                count -= 1
                at, child = 0, 1
                while child < count:
                    child += child + 1 < count and steps[child + 1] > steps[child]
                    if steps[child] <= steps[count]:
                        break
                    steps[at], rows[at] = steps[child], rows[child]
                    at, child = child, 2 * child + 1
                steps[at], rows[at] = steps[count], rows[count]
            if total >= needed:
                farthest = steps[0]
        return count, total

    return rows_passed


@compiled_as(_rows_passed_by_heap, jit_options={"error_model": "numpy"})
def _rows_passed(
    distances: Floats, closing: Floats, kinks: Floats, sizes: Floats, least: float, needed: float,
    rows: Indices, steps: Floats,
) -> tuple[int, float]:  # fmt: skip
    """The first rows that the line meets, until they add `needed` to the slope of the loss.

    Writes them to `rows`, with the last met at its head. Returns how many, and what they add.
    """
    met = np.flatnonzero(closing > least * sizes)
    met = met[np.argsort(distances[met] / closing[met])]
    totals = np.cumsum(kinks[met] * closing[met])
    count = min(int(np.searchsorted(totals, needed)) + 1, len(met))
    rows[:count] = met[:count][::-1]
    return count, totals[count - 1] if count else 0.0


@inlined
def _add_row(gradient: Floats, size: Floats, Z: Floats, row: int, slope: float) -> None:
    for c in across(0, len(gradient)):
        gradient[c] += slope * Z[c, row]
        size[c] += np.abs(slope * Z[c, row])


@optional_kernel(lambda Z, *_: len(Z) ** 2 * (2e-5 + 8e-9 * Z.shape[1]))
def pivot(
    Z: Floats, starts: Indices, holders: Indices, values: Floats, residuals: Floats, above: Floats,
    below: Floats, jitter: Floats, gradient: Floats, size: Floats, preference: Floats,
    edges: Floats, basis: Indices, duals: Floats, most: int,
) -> tuple[int, bool]:  # fmt: skip
    """Pivot until no edge lowers the loss. Returns how often, and whether every edge had an end.

    Z is (k, rows). A coordinate that is mostly zero also has its other `values`, and the rows that
    are their `holders`, from its place in `starts` up to the next.

    Only the basis has `residuals` of zero. `gradient` is the rate at which the other rows' loss
    falls along each coordinate, and `size` the sum of the sizes of its terms.
    Where the loss is level, the line moves to lower `preference @ line`, so that the answer does
    not depend on the path. `edges`, `basis` and the basis rows' `duals` change in place.
    """
    k, m = Z.shape
    distances, sides, kinks, sizes = np.empty(m), np.empty(m), np.empty(m), np.zeros(m)
    closing, steps, passed = np.empty(m), np.empty(m), np.empty(m, np.intp)
    edge, entering, ones, is_endless = np.empty(k), np.empty(k), np.ones(k), np.zeros(k)
    for i in across(0, m):
        distances[i], kinks[i] = np.abs(residuals[i]), above[i] + below[i]
        sides[i] = 1.0 * (residuals[i] > 0) - 1.0 * (residuals[i] < 0)
    for c in range(k):
        for i in across(0, m):
            sizes[i] += np.abs(Z[c, i])

    pivots, has_ends = 0, True
    while pivots < most:
        # Take the edge on which the loss falls most steeply, or else a level one.
        j, best, sign, fall, doubt, length = EMPTY, -np.inf, 0.0, 0.0, 0.0, 0.0
        steepness = _sums(gradient, gradient, ones)[1]
        for place in range(k):
            rate, terms, square = _sums(edges[place], gradient, size)
            duals[place], row, norm = -rate, basis[place], np.sqrt(square)
            up, down = (rate, -rate) if row == EMPTY else (rate - below[row], -rate - above[row])
            gain, rounding = max(up, down), _SUM_ROUNDING * (terms + steepness * norm)
            if is_endless[place] or gain < -rounding / 4:
                continue
            score, way = gain / norm, 1.0 if up > down else -1.0
            if gain <= rounding:
                score, way = -1.0, -1.0 if _sums(edges[place], preference, size)[0] > 0 else 1.0
                gain = up if way > 0 else down
                if gain < -rounding / 4 and row != EMPTY:
                    continue
            if score > best:
                j, best, sign, fall, doubt, length = place, score, way, gain, rounding, norm
        if j == EMPTY:
            break

        for i in across(0, m):
            closing[i] = 0.0
        for c in range(k):
            along = edge[c] = sign * edges[j, c]
            if along and starts[c] < starts[c + 1]:
                for i in across(starts[c], starts[c + 1]):
                    closing[holders[i]] += along * values[i]
            elif along:
                for i in across(0, m):
                    closing[i] += along * Z[c, i]
        for i in across(0, m):
            closing[i] *= sides[i]
        # If the loss levels out, stop at whichever end of the level stretch is preferred.
        goes_on = fall <= doubt or _sums(edge, preference, size)[0] < 0
        needed, least = fall + (doubt if goes_on else -doubt) / 2, _LEAST_PIVOT * length
        count, added = _rows_passed(distances, closing, kinks, sizes, least, needed, passed, steps)
        if not count or added < fall - doubt:
            is_endless[j], has_ends = 1.0, has_ends and fall <= doubt
            continue

        # A row that is met at the same step stays a tiny random distance off the line, which
        # keeps the method from cycling (Wolfe 1963).
        new, old = passed[0], basis[j]
        step = distances[new] / closing[new]
        for i in across(0, m):
            perturbation = distances[i] * (1 + jitter[i]) * 2.0**-60
            distances[i] = np.maximum(np.abs(distances[i] - step * closing[i]), perturbation)
        for at in range(1, count):
            _add_row(gradient, size, Z, passed[at], -sides[passed[at]] * kinks[passed[at]])
            sides[passed[at]] *= -1
        _add_row(gradient, size, Z, new, -above[new] if sides[new] > 0 else below[new])
        if old != EMPTY:
            _add_row(gradient, size, Z, old, -below[old] if sign > 0 else above[old])
            distances[old], sides[old] = step, -sign
        basis[j], sides[new] = new, 0.0

        for c in across(0, k):
            entering[c] = Z[c, new]
        change = _sums(edge, entering, size)[0]
        for c in across(0, k):
            edge[c] /= change
        for place in range(k):
            change = _sums(edges[place], entering, size)[0]
            if change:
                for c in across(0, k):
                    edges[place, c] -= change * edge[c]
        for c in across(0, k):
            edges[j, c] = edge[c]
        pivots += 1
    return pivots, has_ends
