"""What the report shows of an estimator, beyond the evidence for its checks."""

from functools import partial

import numpy as np

from leastwise.design.rows import Rows
from leastwise.diagnostics.drawn_rows import Predictions
from leastwise.diagnostics.evidence import RowSample
from leastwise.diagnostics.extremes import farthest, measures_of_misses
from leastwise.diagnostics.ridge_trade_off import Penalty
from leastwise.estimators.examination import Examination
from leastwise.estimators.sampled_rows import AnsweredRows
from leastwise.fitting.by_column.arrays import view_of_line
from leastwise.fitting.report_data import ReportData, judged_by_medians
from leastwise.fitting.report_of_fit import report_data_of
from leastwise.kernels.arrays import Floats
from leastwise.wording import rounded


def report_data(examined: Examination) -> ReportData:
    fit, line, rows, held_out = examined.fit, examined.line, examined.rows, examined.held_out
    unseen, others = np.full(len(rows.actual), np.nan), None
    if held_out and held_out.rows is not None:
        unseen[held_out.rows] = held_out.predicted
    elif held_out:
        tested = AnsweredRows(examined.test_line().table, held_out.actual, held_out.predicted)
        others = _predictions(tested, "X_test, row", held_out.predicted)
    name, penalty = type(line.estimator).__name__, line.penalty
    viewed = fit, line.terms, line.table, rows.used, rows.sample.X, examined.is_training
    data = report_data_of(
        fit,
        examined.evidence,
        target=examined.evidence.target,
        training=_predictions(rows, "row", unseen, examined.evidence.suspects),
        held_out=others,
        penalty=Penalty(penalty, line.scales) if penalty else None,
        view_of=partial(view_of_line, *viewed),
        method=f"{name}, α = {rounded(penalty)}" if penalty else name,
        rows_skipped=len(rows.actual) - len(rows.used),
        notes=examined.notes,
        rows_label=examined.rows_label,
    )
    if fit.method.loss != "huber":
        return data
    return judged_by_medians(data, (held_out.actual, held_out.predicted) if held_out else None)


def _predictions(
    answered: AnsweredRows, prefix: str, unseen: Floats, also: RowSample | None = None
) -> Predictions:
    """The sample, the extremes and `also` these. `unseen` is NaN unless a row was held out."""
    measures = measures_of_misses(answered.residual, answered.residual, answered.weights)
    extremes = farthest([*measures, np.abs(answered.actual - unseen)])
    rows = np.unique(np.concatenate([answered.sample.row, extremes, *([also.row] if also else [])]))
    chosen, predicted = answered.at(rows), answered.predicted[rows]
    values = Rows(rows, {str(j): column for j, column in enumerate(chosen.X.T)}, {})
    return Predictions(
        values, np.full(len(rows), prefix, object), chosen.y, predicted, unseen[rows],
        predicted, answered.residual[rows],
        np.ones(len(rows)) if chosen.weights is None else chosen.weights,
        np.isin(rows, answered.sample.row), len(answered.used), True,
    )  # fmt: skip
