import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_global_output_transform_pandas,
    check_set_output_transform_pandas,
    check_set_output_transform_polars,
    check_transformer_get_feature_names_out_pandas,
    parametrize_with_checks,
)

import leastwise as lw

ESTIMATORS = [
    lw.GradientDescentRegressor(),
    lw.SGDRegressor(),
    lw.SGDRegressor("huber", penalty="elasticnet", epsilon=1.0, max_iter=20),
    lw.StandardScaler(),
    lw.StandardScaler(with_mean=False),
]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def expected_failures(estimator):
    if not isinstance(estimator, lw.SGDRegressor) or estimator.loss == "squared_error":
        return {}
    reason = "it stops short of the optimum, where a weighted row and a repeated one still differ"
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        check_global_output_transform_pandas,
        check_set_output_transform_pandas,
        check_set_output_transform_polars,
        check_transformer_get_feature_names_out_pandas,
    ],
)
def test_the_scaler_returns_frames_on_request(check):
    check("StandardScaler", lw.StandardScaler())
