"""What the diagnostics, the report and the plots are made from, for any kind of model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from numpy.typing import ArrayLike

from leastwise.diagnostics.findings import Diagnostics
from leastwise.dispatch import has_groups, model_within, open_for
from leastwise.errors import InputError

if TYPE_CHECKING:
    from leastwise.estimators.examination import Examination
    from leastwise.fitting.report_data import ReportData
    from leastwise.model import Model


class Options(TypedDict, total=False):
    """The keywords that `diagnose`, `report` and the plots share."""

    sample_weight: ArrayLike | None
    X_test: Any
    y_test: ArrayLike | None
    test_size: float
    random_state: int
    feature_names: Sequence[str] | None
    target: str | None


def examine(model: Any, X: Any, y: ArrayLike | None, **options: Unpack[Options]) -> ReportData:
    """`leastwise.report` describes the parameters."""
    if (inner := model_within(model)) is not None:
        return _of_table(model, inner, X, y, **options)
    return _report_data(_of_estimator(model, X, y, **options))


def diagnostics_of(
    model: Any, X: Any, y: ArrayLike | None, **options: Unpack[Options]
) -> Diagnostics:
    if (inner := model_within(model)) is not None:
        return _of_table(model, inner, X, y, **options).diagnostics
    examined = _of_estimator(model, X, y, **options)
    if examined.fit.method.loss == "huber":  # which is judged on the rows that the report draws
        return _report_data(examined).diagnostics
    return examined.diagnostics()


def _report_data(examined: Examination) -> ReportData:
    from leastwise.estimators.reported import report_data  # which loads Polars

    return report_data(examined)


def _of_estimator(
    model: Any, X: Any, y: ArrayLike | None, **options: Unpack[Options]
) -> Examination:
    if has_groups(model):
        raise TypeError(
            "These are the models of groups, whose page is leastwise.report(models), with no other "
            "argument. To examine one group, give models[key] and that group's rows."
        )
    from leastwise.estimators.examination import Examination

    return Examination(model, X, y, **options)


def _of_table(
    model: Any,
    inner: Model,
    X: Any,
    y: ArrayLike | None,
    *,
    sample_weight: ArrayLike | None = None,
    X_test: Any = None,
    y_test: ArrayLike | None = None,
    test_size: float = 0.0,
    random_state: int = 42,
    feature_names: Sequence[str] | None = None,
    target: str | None = None,
) -> ReportData:
    from leastwise.fitting.report_data import judged_by_medians
    from leastwise.fitting.tables.checking.examining import examined, report_data
    from leastwise.fitting.tables.checking.rereading import with_extremes
    from leastwise.fitting.tables.checking.revisiting import (
        report_data_on,
        with_held_out,
        with_own_rows,
    )
    from leastwise.fitting.tables.refitting import refitted

    if feature_names is not None:
        raise InputError("A model of a table names its own terms, so it takes no feature_names.")
    if X_test is None and y_test is not None:
        raise InputError("Give X_test with y_test.")
    if X is None and (y is not None or sample_weight is not None or test_size):
        raise InputError("y, sample_weight and test_size need the table, as in (model, table).")
    fitted, data = inner._examined, None
    fitted.fit.require_moments()
    if X is not None:
        with open_for(model, X, y, sample_weight) as (schema, tables):
            fitted = with_own_rows(fitted, schema, tables) if fitted.fit.adjustments else fitted
            data = (fitted.fit.adjustments and report_data(fitted)) or report_data_on(
                fitted, schema, tables
            )
            if test_size and X_test is None and data.rows_label != "Given rows":
                holdout = replace(fitted.holdout, test_size=test_size, seed=random_state)
                copy = examined(with_extremes(refitted(fitted, schema, tables, holdout), tables))
                data = report_data(copy) or data
    elif (data := inner.report_data()) is None:
        raise TypeError(
            "A loaded, updated or unpickled model holds no rows. Give it a table too, as in "
            "leastwise.report(model, table)."
        )
    if X_test is not None:
        with open_for(model, X_test, y_test, None) as (schema, tables):
            data = with_held_out(data, fitted, schema, tables)
    has_new_scores = data.rows_label == "Given rows" or X_test is not None
    if fitted.fit.method.loss == "huber" and has_new_scores:
        data = judged_by_medians(data)
    return replace(data, target=target) if target else data
