"""F tests of linear hypotheses. Each is a set of directions in whitened coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.errors import InputError
from leastwise.inference.coefficient_errors import CoefficientErrors
from leastwise.inference.distributions import f_tail
from leastwise.inference.uncertainty import Uncertainty, row_norms
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factor import factor_features
from leastwise.wording import rounded

_INDEPENDENT = 1e-13  # the least angle between one restriction and the others


@dataclass(frozen=True, repr=False)
class FTest:
    """A test that some restrictions hold together. A small `p_value` speaks against them."""

    hypothesis: str
    f_statistic: float
    df: int
    df_residual: int
    note: str = ""

    @property
    def p_value(self) -> float:
        return f_tail(self.f_statistic, self.df, self.df_residual)

    def __repr__(self) -> str:
        return (
            f"{self.hypothesis}: F({self.df:,}, {self.df_residual:,}) = "
            f"{rounded(self.f_statistic)}, p = {rounded(self.p_value, 3)}. {self.note}"
        ).strip()


def restriction_test(
    errors: CoefficientErrors, combinations: DoubleDouble, values: Floats
) -> tuple[float, int]:
    """F and its degrees of freedom, for `combinations @ (intercept, coefficients) = values`."""
    fit = errors.fit
    line = fit.exact_line(errors.target)[:, None]
    gaps = (combinations @ line)[:, 0] - values
    # Twice, since the first round cancels digits where the restrictions are nearly parallel.
    for _ in range(2):
        sensitivity = fit.sensitivity(combinations)
        if not (norms := row_norms(sensitivity)).min() > 0:
            raise InputError("The data cannot identify that: it has a term that is marked †.")
        left, sizes, _ = np.linalg.svd(sensitivity / norms[:, None], full_matrices=False)
        kept = sizes > _INDEPENDENT
        mixing = DoubleDouble.of((left[:, kept] / sizes[kept]).T / norms)
        combinations, gaps = mixing @ combinations, (mixing @ gaps[:, None])[:, 0]
    return errors.wald(fit.sensitivity(combinations), gaps.hi) / len(gaps.hi), len(gaps.hi)


def beyond(fit: Uncertainty, kept: Indices, columns: Floats | None = None) -> Floats:
    """Orthonormal directions that span what the other features add to these and the intercept.

    `columns` takes the place of the fit's own, where the features were fitted about origins.
    """
    constant, columns = int(fit.fit_intercept), fit.columns if columns is None else columns
    if len(fit.factor.dependent):
        kept = kept[factor_features(fit.moments.select(kept), fit.fit_intercept).basis]
    spanned = columns[constant:, constant + kept]
    others: Floats = np.linalg.qr(spanned, mode="complete")[0].T[len(kept) :]
    return np.pad(others, ((0, 0), (constant, 0)))


def added_test(errors: CoefficientErrors, added: Floats, after: Floats) -> tuple[float, int]:
    """F for the directions in `added` that are not among those of `after`, which they include."""
    estimates, df = errors.fit.whitened_coef(errors.target), len(added) - len(after)
    both, later = (errors.wald(each, each @ estimates) for each in (added, after))
    return (max(both - later, 0.0) / df if df > 0 else math.nan), max(df, 0)
