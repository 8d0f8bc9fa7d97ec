"""Ridge regression for many alphas at the price of one."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.threads import blas_threads
from leastwise.moments.factor import factor_features
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import solve

_BAND_CONDITION = 1e6  # a band loses this many times the rounding error of float64, at most


class Band(NamedTuple):
    """For some of the alphas, inverse(G + alpha·I) = basis · diag(shrink) · basisᵀ."""

    at: Indices
    """The places of these alphas among all."""
    basis: Floats
    shrink: Floats
    """(alphas, directions)"""


def spectral_band(values: Floats, vectors: Floats, alphas: Floats) -> Band:
    """One band for all the alphas, from the eigenvalues and eigenvectors of G."""
    return Band(np.arange(len(alphas)), vectors, 1 / (values + alphas[:, None]))


def bands(alphas: Floats, inverse_root: Callable[[float], Floats]) -> Iterator[Band]:
    """Cover the alphas, given T with T·Tᵀ = inverse(G + alpha·I) for any one of them.

    The eigenvectors of G would serve every alpha, but beside one column in large units they lose
    all the others. Those of TᵀT lose only directions that no nearby alpha affects.
    """
    left = np.argsort(alphas, kind="stable")
    while len(left):
        extra = alphas[left] - alphas[left[0]]
        root = inverse_root(float(alphas[left[0]]))
        values, vectors = np.linalg.eigh(root.T @ root)
        # A column that was set aside as redundant may count again at a larger alpha.
        complete = root.shape[0] <= root.shape[1]
        near = extra * values[-1] <= _BAND_CONDITION if complete and len(values) else extra == 0
        shrink = 1 / (1 + np.outer(extra[near], np.maximum(values, 0.0)))
        yield Band(left[near], root @ vectors, shrink)
        left = left[~near]


def feature_bands(moments: Moments, alphas: Floats, centred: bool) -> Iterator[Band]:
    """The bands of the features' cross-products."""

    def inverse_root(alpha: float) -> Floats:
        factor = factor_features(moments, centred, alpha)
        root = np.zeros((moments.n_features, len(factor.basis)))
        with blas_threads(1):  # SciPy's threads would still be spinning when NumPy's start
            root[factor.basis] = factor.inverse_root()
        return root

    return bands(alphas, inverse_root)


def band_coefficients(band: Band, rhs: Floats) -> Floats:
    """`rhs @ inverse(G + alpha·I)` for each alpha of the band: (alphas, targets, unknowns)."""
    count, k = len(band.at), len(rhs)
    along = (band.shrink[:, None] * (rhs @ band.basis)).reshape(count * k, band.basis.shape[1])
    return (along @ band.basis.T).reshape(count, k, len(band.basis))


def ridge_path(moments: Moments, alphas: Floats, fit_intercept: bool = True) -> Floats:
    """The coefficients, of shape (alphas, targets, features)."""
    moments.require_solvable()
    p = moments.n_features
    coef = np.empty((len(alphas), moments.n_targets, p))
    cross_products = moments.products(fit_intercept).hi[p:, :p]
    penalised = np.flatnonzero(alphas)
    for band in feature_bands(moments, alphas[penalised], fit_intercept):
        coef[penalised[band.at]] = band_coefficients(band, cross_products)
    if not alphas.all():
        coef[alphas == 0] = solve(moments, fit_intercept=fit_intercept).coef
    return coef
