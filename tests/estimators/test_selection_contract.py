import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import leastwise as lw

ESTIMATORS = [
    lw.Lasso(),
    lw.ElasticNet(),
    lw.LassoCV(),
    lw.ElasticNetCV(),
    lw.RidgeCV(),
    lw.RidgeCV(cv=3),
]


@parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
