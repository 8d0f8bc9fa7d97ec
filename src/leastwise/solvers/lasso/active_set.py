"""Finish an elastic net in double-double, where its columns are too near collinear for float64."""

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factor import ExactFactor


def refine_exactly(
    products: DoubleDouble,
    noise: Floats,
    target: int,
    coef: Floats,
    l1: float,
    l2: float,
    positive: bool,
) -> bool:
    """Move `coef` to the minimum, and say whether it got there. `products` are those of `[X, y]`.

    It solves for the present signs, drops a column that would cross zero, and otherwise takes in
    the column whose slope is furthest above the penalty (Osborne, Presnell and Turlach, 2000).
    """
    p = len(noise)
    squares, Xty = products.hi.diagonal(), products[None, p + target][:, :p]
    norms = np.sqrt(np.where(squares[:p] > noise, squares[:p], 0.0))
    margin = 1e-12 * l1 + 1e-26 * norms * np.sqrt(abs(squares[p + target]))
    features = products[:p, :p]
    exact, signs, barred = DoubleDouble.of(coef[None]), np.sign(coef), norms == 0
    for _ in range(100 + 4 * p):
        used = np.flatnonzero(signs)
        factor = ExactFactor(features[used[:, None], used], noise[used], l2)
        basis, step = used[factor.basis], DoubleDouble(np.zeros((2, 1, p)))
        if len(factor.dependent):
            # This direction changes no prediction, so follow it the way that the penalty falls.
            step[:, basis] = -factor.dependencies()[:1]
            step[0, used[factor.dependent[0]]] = 1.0
            step, limit = -step if step.hi[0] @ signs > -1e-12 else step, np.inf
        else:
            minimum = factor.solve(Xty[:, basis] - l1 * signs[None, basis])
            step[:, basis], limit = minimum - exact[:, basis], 1.0
        shrinking = np.flatnonzero(step.hi[0] * signs < 0)
        lengths = np.abs(exact.hi[0, shrinking] / step.hi[0, shrinking])
        if lengths.min(initial=limit) < limit:
            leaving = shrinking[lengths.argmin()]
            barred[leaving] |= lengths.min() == 0  # it has only just come in
            exact = exact + step * lengths.min()
            exact[0, leaving] = signs[leaving] = 0.0
            continue
        exact = exact + step
        slopes = (Xty - exact @ features).hi[0]
        violation = (slopes if positive else np.abs(slopes)) - l1 - margin
        candidates = np.flatnonzero((violation > 0) & (signs == 0) & ~barred)
        if not len(candidates):
            coef[:] = exact.hi[0]
            return True
        entering = candidates[(violation[candidates] / norms[candidates]).argmax()]
        signs[entering] = np.sign(slopes[entering])
    return False
