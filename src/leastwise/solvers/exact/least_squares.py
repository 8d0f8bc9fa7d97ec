"""Least squares and ridge regression from a summary."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factor import factor_features, factor_products, rounding_noise
from leastwise.moments.factors.base import Factor
from leastwise.moments.factors.exact import ExactFactor
from leastwise.moments.moments import Moments
from leastwise.moments.noise import SUMMARY_NOISE
from leastwise.solvers.solution import Solution


class PlainFit(NamedTuple):
    """Least squares to 32 digits. Treat the arrays as read-only."""

    factor: Factor
    coef: DoubleDouble
    intercept: DoubleDouble
    redundant: Indices


def plain_fit(moments: Moments, centred: bool) -> PlainFit:
    """With no penalty. The summary keeps it, since the fit and its errors both start from it."""
    if (found := moments.cache.get((PlainFit, centred))) is None:
        moments.require_solvable()
        factor, k = factor_features(moments, centred), moments.n_targets
        coef, redundant = least_norm(moments, factor, np.arange(k), centred)
        intercept = exact_intercept(moments, coef) if centred else DoubleDouble(np.zeros((2, k)))
        found = moments.cache[PlainFit, centred] = PlainFit(factor, coef, intercept, redundant)
    return found


def solve(
    moments: Moments, alpha: ArrayLike = 0.0, *, fit_intercept: bool = True, positive: bool = False
) -> Solution:
    """Minimise Σ w·(y − X·coef − intercept)² + alpha·‖coef‖², with an alpha for each target.

    Where columns are redundant, many coefficients tie, and these are the ones of least norm.
    """
    if isinstance(alpha, float) and not (alpha or positive):
        factor, coef, exact, redundant = plain_fit(moments, fit_intercept)
        return Solution(coef.hi.copy(), exact.hi.copy(), len(factor.basis), redundant)
    moments.require_solvable()
    p, k = moments.n_features, moments.n_targets
    coef = DoubleDouble(np.zeros((2, k, p)))
    groups: list[tuple[Any, Indices]] = [(alpha, np.arange(k))]
    if not isinstance(alpha, float):
        alphas = np.full(k, alpha, dtype=np.float64)
        groups = [
            (a, (alphas == a).nonzero()[0]) for a in sorted(set(alphas.tolist()), reverse=True)
        ]
    for penalty, targets in groups:
        factor = factor_features(moments, fit_intercept, penalty)
        coef[targets], redundant = least_norm(moments, factor, targets, fit_intercept)
        if positive:
            for target in targets[(coef.hi[targets] < 0).any(axis=1)]:
                coef[target] = _non_negative(moments, factor, target, fit_intercept, penalty)
    intercept = exact_intercept(moments, coef).hi if fit_intercept else np.zeros(k)
    return Solution(coef.hi.copy(), intercept.copy(), len(factor.basis), redundant)


def exact_intercept(moments: Moments, coef: DoubleDouble) -> DoubleDouble:
    p = moments.n_features
    intercept = moments.exact_mean[p:, None].copy()
    intercept.add_product(-coef, moments.exact_mean[:p, None])
    return intercept[:, 0]


def least_norm(
    moments: Moments, factor: Factor, targets: Indices, centred: bool
) -> tuple[DoubleDouble, Indices]:
    """The shortest coefficients that solve the normal equations, and the redundant features."""
    products = moments.products(centred)[(moments.n_features + targets)[:, None], factor.basis]
    return shortest(factor, factor.solve(products))


def shortest(factor: Factor, on_basis: DoubleDouble) -> tuple[DoubleDouble, Indices]:
    """The shortest coefficients that predict as these of the basis do; and the redundant."""
    basis, dependent = factor.basis, factor.dependent
    coef = DoubleDouble(np.zeros((2, on_basis.shape[0], len(basis) + len(dependent))))
    redundant = dependent
    if len(dependent):
        exact = factor.dependencies()
        real = _without_noise(exact, factor)
        redundant = np.sort(np.concatenate([dependent, basis[real.hi.any(axis=0)]]))
        # Giving the dependent columns t, and taking t @ B from the basis, changes no prediction.
        # The shortest result has (I + B·Bᵀ)·t = B·coef.
        # Each row of B is scaled down by a power of two, or its squares could overflow.
        shrink = np.ldexp(1.0, -np.frexp(np.abs(real.hi).max(axis=1, initial=1.0))[1])
        real, exact = (DoubleDouble(each.parts * shrink[:, None]) for each in (real, exact))
        system = real @ real.T + np.diag(shrink * shrink)
        moves = ExactFactor(system, SUMMARY_NOISE * system.hi.diagonal())
        shares = moves.solve((real @ on_basis.T).T[:, moves.basis])
        coef[:, dependent[moves.basis]] = DoubleDouble(shares.parts * shrink[moves.basis])
        on_basis = on_basis - shares @ exact[moves.basis]
    coef[:, basis] = on_basis
    return coef, redundant


def with_exact_dependencies(moments: Moments, noise: Floats) -> Moments:
    """The summary, with each feature that the others explain to within more `noise` than its own
    rounding replaced by that combination of them."""
    factor = factor_products(moments.exact_scatter, noise)
    if not len(factor.dependent):
        return moments
    matrix = np.eye(moments.n_features)
    matrix[:, factor.dependent] = 0
    matrix[np.ix_(factor.basis, factor.dependent)] = _without_noise(
        factor.dependencies(), factor
    ).hi.T
    return moments.transform(matrix)


def _without_noise(exact: DoubleDouble, factor: Factor) -> DoubleDouble:
    """The dependencies, less the terms that only fit rounding noise.

    Such a term is tiny, but beside a column in tiny units it would dominate the norm.
    """
    dependencies = exact.copy()
    if dependencies.hi.any():
        total = factor.dependency_noise(dependencies.hi)
        inverse = np.linalg.inv(factor.root()[:, : len(factor.basis)])  # only its size matters
        uncertainty = np.outer(np.sqrt(total), np.hypot.reduce(inverse, axis=1))
        dependencies.parts[:, np.abs(dependencies.hi) <= uncertainty] = 0
    return dependencies


def _non_negative(
    moments: Moments, factor: Factor, target: int, centred: bool, alpha: float
) -> DoubleDouble:
    """Find which coefficients are above zero in float64, then solve for those exactly."""
    from scipy.optimize import nnls

    order = np.concatenate([factor.basis, factor.dependent])
    root = factor.root()
    unconstrained = factor.solve(
        moments.products(centred)[None, moments.n_features + target][:, factor.basis]
    )
    image = root[:, : len(factor.basis)] @ unconstrained.hi[0]
    scale = np.hypot.reduce(root, axis=0)
    scale[scale**2 <= rounding_noise(moments, centred)[order]] = np.inf  # constant columns
    size = np.hypot.reduce(image)
    coef = DoubleDouble(np.zeros((2, moments.n_features)))
    coef[order] = nnls(root / scale, image / size, maxiter=30 * len(order))[0] * size / scale

    support = np.flatnonzero(coef.hi)
    kept = moments.select(support)
    polished, _ = least_norm(
        kept, factor_features(kept, centred, alpha), np.array([target]), centred
    )
    if (polished.hi >= 0).all():
        coef[support] = polished[0]
    return coef
