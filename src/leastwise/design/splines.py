"""Spline bases: placing their knots, and evaluating their curves as piecewise polynomials."""

import functools
import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.design import limits
from leastwise.design.variables import Spline
from leastwise.errors import InputError
from leastwise.kernels.arrays import Floats
from leastwise.wording import counted

KNOTS = 100  # inner ones; a piece's number fits in a byte
_RUN = 1 << 14  # rows at a time, so that the intermediate arrays stay in the cache


class Pieces(NamedTuple):
    """On piece i, a curve is the sum over p of coef[p, i] * ((x - start[i]) / width[i])**p."""

    breaks: Floats  # piece i runs from breaks[i - 1] to breaks[i], and the outer two have no end
    start: Floats
    width: Floats
    coef: Floats


def curve_count(spline: Spline) -> int:
    """How many curves it has, numbered from 1. Curve 0 is left out, since all sum to one."""
    return spline.inner_count + (1 if spline.kind == "cr" else spline.degree)


def is_learned(spline: Spline) -> bool:
    """Whether all its knots are known."""
    return spline.inner is not None and spline.bounds is not None


def check(spline: Spline) -> None:
    """Raise InputError unless the degree and knots make a basis."""
    degrees = {"bs": range(1, limits.POWER + 1), "cr": range(3, 4)}
    if spline.degree not in degrees.get(spline.kind, ()):
        raise InputError("There is no spline of this kind and degree.")
    if not 0 <= spline.inner_count <= KNOTS:
        raise InputError(f"A spline may have at most {KNOTS} inner knots.")
    if spline.inner is not None and len(spline.inner) != spline.inner_count:
        raise InputError("A spline has the wrong number of knots.")
    knots = spline.inner or ()
    if spline.bounds is not None:
        low, high = spline.bounds
        knots = (low, *knots, high)
    if not (_rises(knots) and math.isfinite(knots[-1] - knots[0] if knots else 0)):
        raise InputError("A spline's knots must all differ, and lie between its boundary knots.")


def _rises(knots: tuple[float, ...]) -> bool:
    return all(left < right for left, right in pairwise(knots))


def learn(spline: Spline, values: Floats, low: float, high: float) -> Spline:
    """The spline with the knots that it lacks, from training values and their exact range."""
    if is_learned(spline):
        return spline
    values = values[np.isfinite(values)]
    bounds = low, high = spline.bounds or (float(low), float(high))
    values = np.sort(values[(low <= values) & (values <= high)])
    distinct = np.unique(np.append(values, () if spline.bounds else bounds))
    distinct = distinct[np.isfinite(distinct)]
    if len(distinct) <= curve_count(spline):
        raise InputError(
            f"{spline.kind}() needs {curve_count(spline) + 1} different values, and has "
            f"{counted(len(distinct), 'different value')}. "
            "Give it a lower df or fewer knots, or make the column a category with C()."
        )
    inner = spline.inner
    if inner is None:
        shares = np.linspace(0, 1, spline.inner_count + 2)[1:-1]
        inner = tuple(np.quantile(distinct, shares).tolist())
        if spline.kind == "bs" and len(values):
            # R's knots, unless ties leave a curve that the values cannot determine.
            usual = tuple(np.quantile(values, shares).tolist())
            if _is_determined((low, *usual, high), spline.degree, distinct):
                inner = usual
    elif not _rises((low, *inner, high)):
        raise InputError(
            f"The knots of {spline.kind}() must lie inside the range of its values, "
            f"which is {low:.12g} to {high:.12g}."
        )
    learned = replace(spline, inner=inner, bounds=bounds)
    check(learned)
    return learned


def _is_determined(knots: tuple[float, ...], degree: int, distinct: Floats) -> bool:
    """Whether each B-spline is non-zero at a value of its own (Schoenberg and Whitney, 1953)."""
    padded = np.pad(knots, degree, "edge")
    last, site = len(knots) + degree - 2, -1
    for k in range(last + 1):
        site = max(site + 1, int(np.searchsorted(distinct, padded[k], "right" if k else "left")))
        if site == len(distinct) or (k < last and distinct[site] >= padded[k + degree + 1]):
            return False
    return _rises(knots)


def pieces(spline: Spline, position: int) -> Pieces:
    """One curve of a basis that is learned."""
    assert spline.inner is not None
    assert spline.bounds is not None
    knots = (spline.bounds[0], *spline.inner, spline.bounds[1])
    if spline.kind == "cr":
        return _natural(knots, position)
    return _b_spline(knots, spline.degree, position)


def curve(spline: Spline, position: int, values: Floats) -> Floats:
    """One curve of the basis at these values, or the values themselves until it is learned."""
    if not is_learned(spline):
        return values
    result = np.empty(len(values))
    with np.errstate(all="ignore"):
        breaks, start, width, coef = pieces(spline, position)
        for first in range(0, len(values), _RUN):
            x, total = values[first : first + _RUN], result[first : first + _RUN]
            passed = np.zeros(len(x), np.uint8)
            for knot in breaks:  # several times quicker than a binary search
                passed += (x >= knot).view(np.uint8)
            piece = passed.astype(np.intp)
            u = (x - start.take(piece, mode="clip")) / width.take(piece, mode="clip")
            coef[-1].take(piece, None, total, "clip")
            for row in coef[-2::-1]:
                total *= u
                total += row.take(piece, mode="clip")
    return result


@functools.lru_cache(maxsize=1024)
def _b_spline(knots: tuple[float, ...], degree: int, position: int) -> Pieces:
    """The recurrence of Cox and de Boor (1972), on polynomials. The end pieces run on."""
    edges = np.array(knots)
    start, width = edges[:-1], np.diff(edges)
    t = np.pad(edges, degree, "edge")[position : position + degree + 2]
    curves = np.zeros((degree + 1, degree + 1, len(start)))  # by curve, power and piece
    curves[:, 0] = (t[:-1, None] <= start) & (start < t[1:, None])

    def ramp(coef: Floats, zero: float, one: float) -> Floats:
        """The polynomials times (x - zero) / (one - zero)."""
        if zero == one:
            return np.zeros_like(coef)
        shifted = np.roll(coef, 1, 0) * (width / (one - zero))
        return np.asarray(coef * ((start - zero) / (one - zero)) + shifted)

    for order in range(1, degree + 1):
        for k in range(degree + 1 - order):
            rising = ramp(curves[k], t[k], t[k + order])
            curves[k] = rising + ramp(curves[k + 1], t[k + order + 1], t[k + 1])
    # One piece of zeros on each side of the curve's support stands for all the others.
    kept = slice(max(position - degree - 1, 0), position + 2)
    return Pieces(start[kept][1:], start[kept], width[kept], curves[0][:, kept].copy())


@functools.lru_cache(maxsize=1024)
def _natural(knots: tuple[float, ...], position: int) -> Pieces:
    """The natural cubic spline that is one at this knot and zero at the others.

    Wood (2017), Generalized Additive Models, section 5.3.1. It is straight beyond the ends.
    """
    edges = np.array(knots)
    width = np.diff(edges)
    h = width / (edges[-1] - edges[0])
    y, second = np.eye(len(edges))[position], np.zeros(len(edges))  # values, second derivatives
    if len(edges) > 2:
        system = np.diag((h[:-1] + h[1:]) / 3) + np.diag(h[1:-1] / 6, 1) + np.diag(h[1:-1] / 6, -1)
        second[1:-1] = np.linalg.solve(system, np.diff(np.diff(y) / h))
    left, right = second[:-1] * h**2, second[1:] * h**2
    slope = np.diff(y) - left / 3 - right / 6
    inside = np.array([y[:-1], slope, left / 2, (right - left) / 6])
    before, after = [y[0], slope[0], 0, 0], [y[-1], slope[-1] + left[-1] / 2, 0, 0]
    coef = np.column_stack([before, inside, after])
    return Pieces(edges, np.append(edges[0], edges), np.pad(width, 1, "edge"), coef)
