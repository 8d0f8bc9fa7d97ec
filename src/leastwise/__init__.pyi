from . import metrics as metrics
from .estimators.linear import LinearRegression as LinearRegression
from .estimators.linear import Ridge as Ridge
