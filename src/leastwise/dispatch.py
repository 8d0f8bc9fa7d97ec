"""Telling a model of a table from an estimator, without importing what either one needs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from leastwise.solvers.method import Loss
from leastwise.sources.arrays.alignment import require_same_order
from leastwise.sources.arrays.inputs import is_instance

if TYPE_CHECKING:
    from leastwise.design.schema import Schema
    from leastwise.model import Model
    from leastwise.sources.tables.tables import Tables


def model_within(model: Any) -> "Model | None":
    """A `Model` itself, or that of a `TableRegressor`, which may end a pipeline."""
    last = getattr(model, "_final_estimator", model)
    if hasattr(last, "_fitted_model"):
        last = last._fitted_model()
    return last if hasattr(last, "report_data") else None


def has_groups(model: Any) -> bool:
    return is_instance(model, "leastwise.groups", "GroupModels")


def quantile_of(model: Any) -> float | None:
    """The quantile that a model or an estimator predicts, if it is of one."""
    if inner := model_within(model):
        method = inner._fitted.fit.method
        return method.quantile if method.loss == "quantile" else None
    model = getattr(model, "best_estimator_", model)
    last = getattr(model, "_final_estimator", model)
    return float(last.quantile) if loss_of(last) == "quantile" else None


def loss_of(estimator: Any) -> Loss:
    """By the names of its classes, so that scikit-learn's count too."""
    kinds = [kind.__name__ for kind in type(estimator).__mro__]
    is_huber = "HuberRegressor" in kinds or getattr(estimator, "loss", None) == "huber"
    return "quantile" if "QuantileRegressor" in kinds else "huber" if is_huber else "squared"


@contextmanager
def open_for(
    model: Any, X: Any, y: Any, sample_weight: Any, also: Sequence[str] = ()
) -> Iterator[tuple["Schema", "Tables"]]:
    """The rows as the `model_within` takes them, and the schema to read them by.

    A stream keeps the model's columns, and `also` these.
    """
    from leastwise.fitting.tables.reading.supplied import SAMPLE_WEIGHT, supplied
    from leastwise.sources.opening import open_tables

    require_same_order(X=X, y=y, sample_weight=sample_weight)
    inner, last = model_within(model), getattr(model, "_final_estimator", model)
    assert inner is not None
    if last is not model and len(model) > 1:
        X = model[:-1].transform(X)
    with open_tables(X if last is inner else last._table(X)) as opened:
        schema = inner._fitted.schema
        tables = opened.for_model(schema)
        beside = [SAMPLE_WEIGHT, *(schema.target.expression.columns if y is not None else ())]
        tables.open(0, [name for name in (*schema.column, *also) if name not in beside])
        yield supplied(schema, tables, y, sample_weight)
