"""Standard errors, tests and measures of fit, all from the summary."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leastwise.inference.robust import RobustCovariance
from leastwise.inference.summary_table import Summary
from leastwise.inference.uncertainty import Uncertainty, row_norms
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.error_sums import r_squared
from leastwise.moments.factor import factor_features, spans_constant
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import exact_intercept, least_norm

INTERCEPT = "intercept"


class ReportedTerms(NamedTuple):
    """The terms to show, where they are not those that were fitted."""

    combinations: DoubleDouble
    """A row for each, in the fitted (intercept, coefficients). Any intercept is the first row."""
    squares: Floats
    """For the VIFs: each one's weighted sum of squares, leaving out the intercept. It is about the
    mean if the model has an intercept, and about zero if not."""


def tabulate(
    fit: Uncertainty,
    terms: Sequence[str],
    target: int,
    level: float,
    cov: str = "nonrobust",
    robust: RobustCovariance | None = None,
    *,
    reported: ReportedTerms | None = None,
    about_zero: bool = False,
) -> Summary:
    """`cov` is the name of `robust`, and `terms` names the `reported` ones, less the intercept.

    With no intercept, R² and F are still about the mean if the columns span a constant, as in
    statsmodels, unless they are asked for `about_zero`, as in R.
    """
    moments, constant = fit.moments, int(fit.fit_intercept)
    n, p, df = moments.count, moments.n_features, fit.df_residual
    in_constant = None if constant or about_zero else _columns_of_constant(moments)
    about_mean = bool(constant) or in_constant is not None
    df_model = n - df - about_mean
    products = moments.products(about_mean)
    total, error = products[p + target, p + target], fit.squared_error[target]
    explained, sse = np.maximum((total - error).hi, 0)[()], error.hi[()]
    sd = fit.residual_sd[target]
    notes = []

    if reported is None:
        squares = products.hi.diagonal()[:p].copy()
        if in_constant is not None:  # the other columns, without one of these, span no constant
            uncentred = np.where(moments.deviations > 0, moments.squares(), np.nan)
            squares[in_constant] = uncentred[in_constant]
        reported = ReportedTerms(DoubleDouble.of(np.eye(constant + p)), squares)
    fitted = DoubleDouble(np.empty((2, constant + p)))
    fitted[:constant] = exact_intercept(moments, fit.coef)[target : target + constant]
    fitted[constant:] = fit.coef[target]
    sensitivity = fit.sensitivity(reported.combinations)

    with np.errstate(divide="ignore", invalid="ignore"):
        # A model of rank zero has no coordinate to hold a NaN.
        norms = row_norms(sensitivity) * (1 if n > df else np.nan)
        identified = ~np.isnan(norms)
        stderr, f_statistic = norms * sd, explained / (df_model or np.nan) / sd**2
        if robust is not None:
            stderr = norms * robust.deviations(sensitivity / norms[:, None]) * (1 if df else np.nan)
            f_statistic = _wald(fit, target, robust, about_mean) / (df_model or np.nan)
            if df and np.isnan(stderr[identified]).any():
                notes.append("A term that rests on a single row has no robust error.")
        vif = (norms[constant:] * np.sqrt(reported.squares)) ** 2
        r2 = explained / total.hi if total.hi > 0 else 1.0
        log_likelihood = (moments.log_weight - n * (np.log(2 * np.pi * sse / n) + 1)) / 2

    if not identified.all():
        notes.append(
            "Terms marked † are constant or combinations of one another, so the data cannot "
            "identify them. Their values are the smallest that fit, and have no errors."
        )
    if not df:
        notes.append("There are no more rows than terms, so nothing is left to measure noise by.")
    elif not sse:
        notes.append("The fit is perfect, so there is no noise to test the terms against.")
    return Summary(
        terms=[INTERCEPT] * constant + list(terms),
        coef=(reported.combinations @ fitted[:, None]).hi[:, 0],
        stderr=stderr,
        identified=identified,
        vif=np.concatenate([[np.nan] * constant, np.where(identified[constant:], vif, np.inf)]),
        n_rows=n,
        r2=float(r2),
        rmse=float(np.sqrt(sse / moments.weight)),
        about_zero=not about_mean,
        df_model=df_model,
        df_residual=df,
        adjusted_r2=float(1 - (1 - r2) * (n - about_mean) / (df or np.nan)),
        residual_sd=float(sd),
        f_statistic=float(f_statistic),
        log_likelihood=float(log_likelihood) if df else np.nan,
        level=level,
        cov=cov,
        notes=notes,
    )


def _columns_of_constant(moments: Moments) -> Indices | None:
    """The features that are redundant beside an intercept, if they span a constant, or None."""
    if not spans_constant(moments):
        return None
    return least_norm(moments, factor_features(moments), np.arange(1), centred=True)[1]


def _wald(fit: Uncertainty, target: int, robust: RobustCovariance, about_mean: bool) -> Any:
    """Wald's statistic for the hypothesis that the fitted values are a constant, or else zero."""
    if len(robust.lone_rows) or not fit.df_residual:
        return np.nan
    moments, basis, root = fit.moments, fit.factor.basis, robust.root
    cross = moments.products(about_mean)[None, moments.n_features + target][:, basis]
    slopes = fit.factor.whiten(cross)[0]
    if fit.fit_intercept:
        root = root[:, 1:]
    elif about_mean:
        ones = fit.factor.whiten(moments.exact_mean[None, basis])
        others = np.linalg.qr(ones.T, mode="complete")[0][:, 1:]
        slopes, root = slopes @ others, root @ others
    standardised = np.linalg.lstsq(root.T, slopes)[0]
    return standardised @ standardised


def describe(
    moments: Moments,
    terms: Sequence[str],
    coef: Floats,
    intercept: Floats | None,
    reason: str,
    *,
    target: int = 0,
    reported: ReportedTerms | None = None,
    about_zero: bool = False,
) -> Summary:
    """Coefficients (targets, features) and their fit, where `reason` rules out errors and tests.

    `reported` and `about_zero` are as for `tabulate`.
    """
    constant = int(intercept is not None)
    about_mean = bool(constant) or (not about_zero and spans_constant(moments))
    sse = moments.squared_error(coef, 0.0 if intercept is None else intercept)[target]
    squares = moments.scatter.diagonal() if about_mean else moments.squares()
    values = np.concatenate([[] if intercept is None else [intercept[target]], coef[target]])
    if reported is not None:
        values = (reported.combinations @ values[:, None]).hi[:, 0]
    unknown = np.full(len(values), np.nan)
    return Summary(
        terms=[INTERCEPT] * constant + list(terms),
        coef=values,
        stderr=unknown,
        identified=np.ones(len(values), dtype=bool),
        vif=unknown,
        n_rows=moments.count,
        r2=float(r_squared(sse, squares[moments.n_features + target])),
        rmse=float(np.sqrt(sse / moments.weight)),
        about_zero=not about_mean,
        notes=[reason],
    )
