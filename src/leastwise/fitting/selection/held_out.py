"""The squared errors of many models on the test rows of a fold.

Coefficients have shape (models, targets, features), and weighted sums of squares (models, targets).
"""

from typing import Any

import numpy as np

from leastwise.kernels.arrays import Array, Floats
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.predict import predict
from leastwise.moments.moments import Moments


def contrasts(coef: Floats) -> Floats:
    """For each model and target, the combination of `[X, y]`'s columns that is its residual."""
    models, k, p = coef.shape
    contrast = np.empty((models, k, p + k))
    contrast[:, :, :p], contrast[:, :, p:] = -coef, np.eye(k)
    return contrast.reshape(models * k, p + k)


def errors_from_summaries(
    train: Moments, test: Moments, fit_intercept: bool, coef: Floats
) -> Floats:
    # Every model of the training rows goes through their mean, or else through zero.
    away = test.exact_mean - train.exact_mean if fit_intercept else test.exact_mean
    contrast = contrasts(coef)
    errors: Floats = np.einsum("mp,mp->m", contrast @ test.scatter, contrast)
    errors += test.weight * (contrast @ away.hi) ** 2
    sizes = np.sqrt(np.abs(test.scatter.diagonal()) + test.weight * away.hi**2)
    cancelled = errors < 1e-6 * (contrast * contrast @ sizes**2)
    if cancelled.any():
        exact = DoubleDouble.of(contrast[cancelled])
        bias = (exact @ away[:, None]).hi[:, 0]
        errors[cancelled] = np.maximum(test.residual_scatter(exact).hi, 0) + test.weight * bias**2
    return errors.reshape(coef.shape[:2])


def errors_from_rows(
    X: Any, y: Array, weights: Floats | None, coef: Floats, intercept: Floats
) -> Floats:
    flat = coef.reshape(-1, coef.shape[2])
    residuals = predict(X, flat, intercept.ravel(), n_jobs=1).reshape(len(y), *coef.shape[:2])
    residuals -= y[:, None]
    weighted = residuals if weights is None else residuals * weights[:, None, None]
    errors: Floats = np.einsum("nmk,nmk->mk", weighted, residuals)
    return errors
