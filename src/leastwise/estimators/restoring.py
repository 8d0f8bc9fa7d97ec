"""The estimator of a model file. Its name picks one of these classes, and imports nothing."""

from typing import Any

import msgspec

from leastwise.estimators.baseline import FixedRegressor, MeanRegressor
from leastwise.estimators.elastic_net import ElasticNet, Lasso
from leastwise.estimators.elastic_net_cv import ElasticNetCV, LassoCV
from leastwise.estimators.gradient_descent import GradientDescentRegressor
from leastwise.estimators.huber import HuberRegressor
from leastwise.estimators.linear import LinearRegression, Ridge
from leastwise.estimators.quantile import QuantileRegressor
from leastwise.estimators.ridge_cv import RidgeCV
from leastwise.estimators.saving import SavedEstimator
from leastwise.estimators.scaler import StandardScaler
from leastwise.estimators.sgd import SGDRegressor
from leastwise.estimators.table_regressor import TableRegressor
from leastwise.storage.estimators.version_3 import Estimator

CLASSES: tuple[type[SavedEstimator], ...] = (
    LinearRegression, Ridge, RidgeCV, Lasso, LassoCV, ElasticNet, ElasticNetCV, HuberRegressor,
    QuantileRegressor, GradientDescentRegressor, SGDRegressor, MeanRegressor, FixedRegressor,
    TableRegressor, StandardScaler,
)  # fmt: skip


def restored(body: dict[str, Any]) -> SavedEstimator:
    name = msgspec.convert(body["estimator"], Estimator).name
    return next(kind for kind in CLASSES if kind.__name__ == name)._from_body(body)
