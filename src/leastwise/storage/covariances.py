"""A robust covariance in a model file. Whitened coordinates depend on the order in which columns
were factored, so it is stored in those of the coefficients."""

import numpy as np

from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.uncertainty import Uncertainty
from leastwise.storage.version_3 import Covariance


def stored_covariance(robust: RobustCovariance, fit: Uncertainty) -> Covariance:
    if not np.isfinite(robust.root).all():  # no degree of freedom was left
        return Covariance([], [], [], robust.clusters)
    of_mean = np.eye(int(fit.fit_intercept), fit.whitener.shape[1]) * fit.moments.weight**-0.5
    to_terms = np.vstack([of_mean, fit.whitener]).T
    root, lone_rows = ((rows @ to_terms).tolist() for rows in (robust.root, robust.lone_rows))
    return Covariance(root, robust.signs.tolist(), lone_rows, robust.clusters)


def live_covariance(stored: Covariance, cov: Cov, fit: Uncertainty) -> RobustCovariance:
    whiten, constant = fit.columns.T.copy(), int(fit.fit_intercept)
    whiten[constant:, :constant] = 0
    root, lone_rows = (
        np.reshape(rows, (len(rows), len(whiten))) @ whiten
        for rows in (stored.root, stored.lone_rows)
    )
    is_sound = len(stored.signs) == len(root) and set(stored.signs) <= {-1, 1}
    counts = len(cov.keys) * (cov.kind == "cluster")
    if not is_sound or len(stored.clusters) != counts or min(stored.clusters, default=2) < 2:
        raise ValueError("its covariance is not one")
    signs, size = np.array(stored.signs), whiten.shape[1]
    if not stored.root:  # the errors are unknown, and a sum of no squares would make them zero
        root, signs = np.full((size, size), np.nan), np.ones(size)
    return RobustCovariance(cov, root, signs, lone_rows, stored.clusters)
