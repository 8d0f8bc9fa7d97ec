from . import metrics as metrics
from .estimators.baseline import FixedRegressor as FixedRegressor
from .estimators.baseline import MeanRegressor as MeanRegressor
from .estimators.linear import LinearRegression as LinearRegression
from .estimators.linear import Ridge as Ridge
from .evaluation import evaluate as evaluate
from .workflow.fitting import fit_file as fit_file
from .workflow.model_file import load as load
