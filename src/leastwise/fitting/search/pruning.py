"""Dropping the terms of a path that are not worth their place."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from leastwise.fitting.search.dictionary import ALONE, Dictionary
from leastwise.fitting.search.forward import MOST_TERMS, Path
from leastwise.fitting.search.plain import PlainTerm, standardised
from leastwise.fitting.search.ridge import Elimination, Normal
from leastwise.kernels.arrays import Floats

WORTHS = (-math.inf, 0.0, 1.0, 2.0, 4.0, 8.0)  # that a term may need, to stay
_DOUBTED_WORTH = 4.0
_FLATTER = 4  # times, that turning a hinge must make its line
_ROUNDING = 1e-3  # of a sum of squares, in single precision


def eliminate(
    path: Path, alpha: float, plain: list[PlainTerm], weights: Floats, worths: Sequence[float],
    doubted: Iterable[int] = (),
) -> tuple[set[int], Floats]:  # fmt: skip
    """The terms that are left, and a column of coefficients for each worth that they need."""
    normal, added, rows = path.normal, len(path.added), int(np.count_nonzero(weights))
    ends = np.cumsum([1, *(len(term.values) for term in plain), *[1] * added])
    groups = [np.arange(start, end) for start, end in pairwise(ends)]
    sizes = [*(term.size for term in plain), *[1] * added]
    optional = {i for i in range(len(groups)) if i >= len(plain) or not plain[i].is_kept}
    elimination, coefs = Elimination(normal, alpha, groups, rows), []
    elimination.sweep(optional & {*doubted}, _DOUBTED_WORTH)
    for worth in worths:
        elimination.sweep(optional, worth)
        while (excess := sum(sizes[i] for i in elimination.left) - MOST_TERMS) > 0 and (
            counted := [i for i in sorted(elimination.left & optional) if sizes[i]]
        ):
            for group in sorted(counted, key=elimination.cost)[: 1 + excess // 4]:
                elimination.drop(group)
        coefs.append(elimination.coef)
    return elimination.left, np.array(coefs).T


def shortest(
    path: Path, alpha: float, plain: list[PlainTerm], weights: Floats, worths: Sequence[float],
    dictionary: Dictionary, y: Floats,
) -> tuple[Path, set[int]]:  # fmt: skip
    """The terms that are left, once hinges are turned where that does away with their lines.

    Selection cannot tell `hinge(x, 30)` from `hinge(30, x)`, since it has `x` beside them.
    """
    left, coefs = eliminate(path, alpha, plain, weights, worths)
    ends = np.cumsum([1, *(len(term.values) for term in plain)])
    lines = {term.factors: i for i, term in enumerate(plain) if term.kind == "block" and i in left}
    coef, added, values, doubted = coefs[:, -1], [*path.added], [*path.values], set[int]()
    for i, (first, second) in enumerate(path.added):
        line = lines.get(((dictionary.functions[first].input, 1),))
        other = dictionary.mirror(first) if second == ALONE else None
        if other is None or line is None or line in doubted or (other, ALONE) in added:
            continue
        mirrored = standardised(dictionary.terms([(other, ALONE)]).astype(np.float64), weights)[0]
        (share, _), missed, *_ = np.linalg.lstsq(np.c_[path.plain[ends[line]], mirrored], values[i])
        slope = coef[ends[line]]
        turned_slope = slope + share * coef[ends[-1] + i]
        if missed.sum() < _ROUNDING and abs(turned_slope) * _FLATTER < abs(slope):
            added[i], values[i] = (other, ALONE), mirrored
            doubted.add(line)
        elif len(plain) + i in left and abs(slope) * _FLATTER < abs(turned_slope):
            doubted.add(line)
    if not doubted:
        return path, left
    turned = replace(path, added=tuple(added), values=tuple(values))
    if turned.added != path.added:
        turned = replace(turned, normal=Normal.of(turned.matrix(), y, weights))
    fewer, _ = eliminate(turned, alpha, plain, weights, worths, doubted)
    return (turned, fewer) if len(fewer) < len(left) else (path, left)
