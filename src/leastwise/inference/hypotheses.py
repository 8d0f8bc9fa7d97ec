"""F tests of linear hypotheses. Each is a set of directions in whitened coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import InputError
from leastwise.inference.coefficient_errors import CoefficientErrors
from leastwise.inference.distributions import f_tail
from leastwise.inference.restrictions import parse_restrictions
from leastwise.inference.uncertainty import Uncertainty, row_norms
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.factor import factor_features
from leastwise.text import html_table, text_table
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

    @classmethod
    def of(cls, hypothesis: str, wald: float, df: int, errors: CoefficientErrors) -> "FTest":
        note = errors.description
        if not df:
            note = "The other terms span it, so there is nothing to test."
        elif math.isnan(wald):
            note += " They cannot test so much: there are too few rows or clusters, or no noise."
        return cls(hypothesis, wald / df if df else math.nan, df, errors.df, note)

    @property
    def p_value(self) -> float:
        return f_tail(self.f_statistic, self.df, self.df_residual)

    def __repr__(self) -> str:
        return (
            f"{self.hypothesis}: F({self.df:,}, {round(self.df_residual, 1):,}) = "
            f"{rounded(self.f_statistic)}, p = {rounded(self.p_value, 3)}. {self.note}"
        ).strip()


def restriction_test(
    errors: CoefficientErrors, reported: DoubleDouble | None, terms: Sequence[str], text: str
) -> FTest:
    """Each of the `reported` terms is a combination of (intercept, coefficients). By default the
    terms are those themselves."""
    fit, (matrix, values) = errors.require_present().fit, parse_restrictions(text, terms)
    combinations = DoubleDouble.of(matrix)
    if reported is not None:
        combinations = combinations @ reported
    gaps = (combinations @ fit.exact_line(errors.target)[:, None])[:, 0] - values
    # Twice, since the first round cancels digits where the restrictions are nearly parallel.
    for _ in range(2):
        sensitivity = fit.sensitivity(combinations)
        if not (norms := row_norms(sensitivity)).min() > 0:
            raise InputError("The data cannot identify that: it has a term that is marked †.")
        left, sizes, _ = np.linalg.svd(sensitivity / norms[:, None], full_matrices=False)
        kept = sizes > _INDEPENDENT
        mixing = DoubleDouble.of((left[:, kept] / sizes[kept]).T / norms)
        combinations, gaps = mixing @ combinations, (mixing @ gaps[:, None])[:, 0]
    return FTest.of(text, errors.wald(fit.sensitivity(combinations), gaps.hi), len(gaps.hi), errors)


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


def added_test(name: str, errors: CoefficientErrors, added: Floats, later: Floats) -> FTest:
    """Of the directions in `added` that are not among the `later` ones, which they include."""
    estimates = errors.fit.whitened_coef(errors.target)
    both, rest = (errors.wald(each, each @ estimates) for each in (added, later))
    return FTest.of(name, float(np.maximum(both - rest, 0)), len(added) - len(later), errors)


class Anova(dict[str, FTest]):
    """An F test for each term, by its name."""

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each term."""
        import pandas

        rows = [(name, t.df, t.df_residual, t.f_statistic, t.p_value) for name, t in self.items()]
        titles = ["term", "df", "df_residual", "f_statistic", "p_value"]
        return pandas.DataFrame(rows, columns=titles).set_index("term")

    def __repr__(self) -> str:
        return text_table(*self._shown())

    def _repr_html_(self) -> str:
        return html_table(*self._shown())

    def _shown(self) -> tuple[list[list[str]], list[str]]:
        rows = [
            [n, f"{t.df:,}", rounded(t.f_statistic), rounded(t.p_value, 2)] for n, t in self.items()
        ]
        notes = ["Each term is tested after all the others that do not contain it (type II)."]
        notes += [t.note for t in self.values() if not math.isnan(t.f_statistic)][:1]
        notes += [f"{name}: {t.note}" for name, t in self.items() if math.isnan(t.f_statistic)]
        return [["", "df", "F", "p"], *rows], notes
