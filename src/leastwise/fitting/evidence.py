"""Handing a fit to the diagnostics and the report, whether of a table or of an estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.diagnostics.evidence import Evidence, RowSample
from leastwise.diagnostics.report_data import ReportData
from leastwise.diagnostics.scores import Scores
from leastwise.fitting.fit import Fit
from leastwise.moments.moments import Moments


def evidence_of(
    fit: Fit, terms: Sequence[str], target: str, sample: RowSample, train: Scores,
    test: Scores | None, derived: Sequence[int] = (), others: Moments | None = None,
) -> Evidence:  # fmt: skip
    """The sample and `train` are of the rows that were learned, or else of these `others`."""
    method, solution = fit.method, fit.solution
    return Evidence(
        terms, target, solution.coef[0], float(solution.intercept[0]),
        others or fit.require_moments(), sample, train, test, method.fit_intercept,
        method.is_least_squares and others is None, method.penalty is not None, derived,
    )  # fmt: skip


def report_data_of(fit: Fit, evidence: Evidence, **shown: Any) -> ReportData:
    """`shown` holds the fields that only the caller knows."""
    bounds = None
    if fit.uncertainty:
        bounds = fit.summary(evidence.terms).conf_int()[int(evidence.fit_intercept) :]
    known: dict[str, Any] = {
        "intervals": bounds if bounds is not None and np.isfinite(bounds).any() else None,
        "loss_curve": fit.solution.losses or None,
        "method": fit.method.title,
    }
    return ReportData(evidence, **known | shown)
