"""Handing a fit to the report, whether of a table or of an estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.method_record import MethodRecord
from leastwise.diagnostics.scores import finite
from leastwise.fitting.fit import Fit
from leastwise.fitting.report_data import ReportData


def report_data_of(fit: Fit, evidence: Evidence, **shown: Any) -> ReportData:
    """`shown` holds the fields that only the caller knows."""
    bounds, record = None, shown.pop("method_record", MethodRecord())
    if not fit.why_no_errors or fit.adjustments:
        summary = fit.summary(evidence.terms)
        bounds = summary.conf_int()[int(evidence.fit_intercept) :]
        record = replace(
            record, effects=summary.effects_note, within_r2=finite(summary.within_r2),
            first_stages=summary.first_stages, errors=summary.errors_note,
        )  # fmt: skip
    known: dict[str, Any] = {
        "intervals": bounds if bounds is not None and np.isfinite(bounds).any() else None,
        "loss_curve": fit.solution.losses or None,
        "method": fit.method.title,
        "method_record": record,
    }
    return ReportData(evidence, **known | shown)
