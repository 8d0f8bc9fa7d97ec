"""An estimator in version 3 of the model file. These structs never change.

Bytes are little-endian float64, row by row, unless docs/reference/model-file.md says otherwise.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from leastwise.storage import version_3

Count = Annotated[int, Meta(ge=0, le=2**53)]
Size = Annotated[float, Meta(ge=0)]

EstimatorName = Literal[
    "LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV",
    "HuberRegressor", "QuantileRegressor", "GradientDescentRegressor", "SGDRegressor",
    "MeanRegressor", "FixedRegressor", "TableRegressor", "StandardScaler",
]  # fmt: skip
SplitterName = Literal[
    "KFold", "GroupKFold", "StratifiedKFold", "StratifiedGroupKFold", "RepeatedKFold",
    "RepeatedStratifiedKFold", "ShuffleSplit", "GroupShuffleSplit", "StratifiedShuffleSplit",
    "TimeSeriesSplit", "LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut",
    "PredefinedSplit",
]  # fmt: skip


class NotFinite(Struct, tag="float"):
    value: Literal["inf", "-inf", "nan"]


class TupleValue(Struct, tag="tuple"):
    items: list[Value]


class DictValue(Struct, tag="dict"):
    items: dict[str, Value]


class ArrayValue(Struct, tag="array"):
    dtype: Literal["<f8", "<i8", "|b1"]
    shape: tuple[Count, ...]
    values: bytes


class Twister(Struct, tag="RandomState"):
    """The state of NumPy's Mersenne Twister."""

    key: bytes
    position: Annotated[int, Meta(ge=0, le=624)]
    spare_normal: float | None


class Splitter(Struct, tag="splitter"):
    name: SplitterName
    parameters: dict[str, Value]


class ListValue(Struct, tag="list"):
    items: list[Value]


Value: TypeAlias = (
    bool | int | float | str | NotFinite | ListValue | TupleValue | DictValue | ArrayValue
    | Twister | Splitter | None
)  # fmt: skip


class Header(Struct):
    n_features: Annotated[int, Meta(gt=0, le=2**53)]
    n_targets: Annotated[int, Meta(gt=0, le=2**53)]
    names: list[str] | None
    flat: bool
    labels: list[Value] | None
    target_labels: list[Value] | None


class Estimator(Struct):
    name: EstimatorName
    parameters: dict[str, Value]
    header: Header | None


class Equation(Struct):
    coef: list[Any]
    intercept: float | list[float]


class Method(version_3.Method):
    fit_intercept: bool = True
    positive: bool = False
    l1_ratio: Annotated[float, Meta(ge=0, le=1)] = 1.0
    tol: Size = 1e-10
    target_alphas: tuple[Size, ...] = ()


class Solution(Struct):
    coef: bytes
    intercept: bytes
    rank: Count | None
    redundant: list[Count]
    shortfall: str | None
    dual_gap: float | list[float]
    passes: Size | list[Size]
    scale: Size | None


class Fit(Struct):
    method: Method
    solution: Solution
    summary: dict[str, Any] | None
    lower_triangle: bytes | None
    covariance: version_3.Covariance | None
    half_life: Annotated[float, Meta(gt=0)] | None
    predicts_about_mean: bool


class Tuning(Struct):
    alpha: ArrayValue
    best_score: ArrayValue | None = None
    l1_ratio: Annotated[float, Meta(ge=0, le=1)] | None = None
    alphas: ArrayValue | None = None
    mse_path: ArrayValue | None = None


class Descent(Struct):
    losses: bytes
    n_iter: Count
    rows_evaluated: Count
    path: bytes | None


class Objective(Struct):
    l1: Size
    l2: Size
    fit_intercept: bool
    margin: Size
    slope: Annotated[float, Meta(gt=0)]
    cap: Size | None
    relative: bool


class Schedule(Struct):
    name: Literal["constant", "adaptive", "invscaling", "optimal", "pa1", "pa2"]
    rate: Size
    decay: Size


class ScheduledSteps(Struct, tag="scheduled"):
    schedule: Schedule
    coef: bytes
    average: bytes
    l1_taken: bytes
    scale: Annotated[float, Meta(gt=0)]
    share: float
    divisor: Annotated[float, Meta(gt=0)]
    l1_due: float
    start: bytes
    null_loss: Size
    largest_norm: Size


class RunningScales(Struct):
    origin: bytes
    counts: bytes
    weights: bytes
    sums: bytes
    squares: bytes
    shift: bytes
    shifted_sum: bytes
    precision: bytes
    sparsity: bytes
    first_weight: Size
    count: Count
    weight: Size
    fresh: list[Count] | None


class RecursiveSteps(Struct, tag="recursive"):
    scales: RunningScales
    mean: bytes
    scatter: bytes
    prior_mean: bytes
    pending_prior: bytes
    prior: bytes
    root: bytes
    weight: Size
    error: float


class ImplicitSteps(Struct, tag="implicit"):
    scales: RunningScales
    coef: bytes
    lag: bytes
    origin: bytes
    l1_due: bytes
    l1_taken: bytes
    entry_precision: bytes
    mean_size: float
    median: float
    sigma: float
    outlier_share: float
    total_weight: Size
    varying_columns: Size
    has_offset: bool
    is_new: bool
    first_targets: bytes | None


class Learner(Struct):
    objective: Objective
    average_from: Count
    seed: Annotated[int, Meta(ge=0, le=2**62)]
    steps: Count
    line: bytes
    method: ScheduledSteps | RecursiveSteps | ImplicitSteps


class ColumnStatistics(Struct):
    weight: bytes
    mean: bytes
    scatter: bytes
    resolution: bytes
    peak: bytes


class Scaling(Struct):
    mean: ArrayValue | None
    variance: ArrayValue | None
    scale: ArrayValue | None
    statistics: ColumnStatistics
    output: Literal["default", "pandas", "polars"] | None = None


class Contents(Struct, omit_defaults=True):
    """A file of an estimator, which is told by its `estimator`. That of a `TableRegressor` has the
    keys of its model in place of the rest."""

    estimator: Estimator
    equation: Equation | None = None
    fits: tuple[Fit, ...] = ()
    is_line_kept: bool = False
    learns_row_by_row: bool = False
    scale: Size | None = None
    tuning: Tuning | None = None
    descent: Descent | None = None
    learner: Learner | None = None
    scaling: Scaling | None = None
    columns: list[str] | None = None
