"""How strong the instruments are."""

from collections.abc import Callable

import numpy as np

from leastwise.inference.adjustments import WEAK, FirstStage
from leastwise.inference.coefficient_errors import CoefficientErrors
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.distributions import f_tail
from leastwise.inference.hypotheses import beyond
from leastwise.inference.uncertainty import Uncertainty
from leastwise.solvers.exact.two_stage import Mixing, TwoStages

Measure = Callable[[Uncertainty, Mixing], RobustCovariance]
"""Makes a pass for the errors of a regression of mixed columns."""


def first_stage(
    stages: TwoStages, term: int, name: str, absorbed: int, cov: Cov, measure: Measure | None
) -> FirstStage:
    mixing = stages.conditional_stage(term)
    fit = Uncertainty(stages.moments.mixed(*mixing), stages.centred, absorbed)
    directions = beyond(fit, np.flatnonzero(np.isin(stages.exogenous, stages.included)))
    values, df = (
        directions @ fit.whitened_coef(),
        stages.instrument_rank - stages.endogenous_rank + 1,
    )
    explained, error = float(values @ values), float(fit.squared_error.hi[0])
    classical = errors = CoefficientErrors(fit)
    if not cov.is_classical:
        errors = CoefficientErrors(fit, 0, cov, measure(fit, mixing) if measure and error else None)
    f, classical_f = (each.wald(directions, values) / df for each in (errors, classical))
    is_known = np.isfinite(f) and errors.df > 0
    return FirstStage(
        name, f if is_known else None, f_tail(f, df, errors.df) if is_known else None, df,
        explained / (explained + error or 1), (f if is_known else classical_f) < WEAK,
    )  # fmt: skip
