from . import metrics as metrics
from . import plots as plots
from .estimators.baseline import FixedRegressor as FixedRegressor
from .estimators.baseline import MeanRegressor as MeanRegressor
from .estimators.cross_validation import cross_validate as cross_validate
from .estimators.elastic_net import ElasticNet as ElasticNet
from .estimators.elastic_net import Lasso as Lasso
from .estimators.elastic_net_cv import ElasticNetCV as ElasticNetCV
from .estimators.elastic_net_cv import LassoCV as LassoCV
from .estimators.gradient_descent import GradientDescentRegressor as GradientDescentRegressor
from .estimators.linear import LinearRegression as LinearRegression
from .estimators.linear import Ridge as Ridge
from .estimators.quantile import QuantileRegressor as QuantileRegressor
from .estimators.ridge_cv import RidgeCV as RidgeCV
from .estimators.scaler import StandardScaler as StandardScaler
from .estimators.sgd import SGDRegressor as SGDRegressor
from .estimators.table_regressor import TableRegressor as TableRegressor
from .evaluation import evaluate as evaluate
from .inspection import diagnose as diagnose
from .inspection import report as report
from .model import Model as Model
from .model import load as load
from .splitting import train_test_split as train_test_split
from .tables import fit as fit
from .tables import fit_file as fit_file

__version__: str
