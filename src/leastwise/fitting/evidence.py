"""Handing a fit to the diagnostics, whether of a table or of an estimator."""

from collections.abc import Sequence

import numpy as np

from leastwise.diagnostics.evidence import Evidence, RowSample
from leastwise.diagnostics.scores import Scores
from leastwise.fitting.fit import Fit
from leastwise.moments.moments import Moments
from leastwise.wording import option

OTHER_ROWS = "These rows or weights are not the ones that the model was fitted with."


def are_same_rows(learned: Moments, given: Moments) -> bool:
    """Whether two summaries agree but for rounding, which the order of the rows changes."""
    if learned.count != given.count:
        return False
    norms = np.sqrt(np.abs(learned.scatter.diagonal()))
    slack = 1e-6 * norms / np.sqrt(learned.weight) + 1e-12 * np.abs(learned.mean)
    norms = norms + 1e-9 * np.sqrt(learned.weight) * np.abs(learned.mean)  # for a constant
    return bool(
        (np.abs(learned.mean - given.mean) <= slack).all()
        and (np.abs(learned.scatter - given.scatter) <= 1e-6 * np.outer(norms, norms)).all()
    )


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
        absorbed=fit.adjustments.absorbed if fit.adjustments else 0,
        instrumented=bool(fit.design and fit.design.schema.first_stage),
        cov=None if fit.why_no_errors else fit.errors().cov,
        robust=method.is_robust,
        huber=_huber_option(fit) if others is None else None,
        solved=None if fit.why_no_errors else fit.whitening,
    )  # fmt: skip


def _huber_option(fit: Fit) -> str | None:
    if fit.why_no_inference or fit.adjustments:
        return None
    return option("loss", "huber") if fit.design else "HuberRegressor"
