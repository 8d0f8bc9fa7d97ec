"""Standard errors, tests and measures of fit, all from the summary."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.inference.adjustments import Adjustments
from leastwise.inference.coefficient_errors import ABSENT, CoefficientErrors
from leastwise.inference.hypotheses import restriction_test
from leastwise.inference.summary_table import Summary
from leastwise.inference.uncertainty import row_norms
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.error_sums import r_squared
from leastwise.moments.factor import factor_features, spans_constant
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import least_norm

INTERCEPT = "intercept"
_UNADJUSTED = Adjustments(0.0, 0.0)


class ReportedTerms(NamedTuple):
    """The terms to show, where they are not those that were fitted."""

    combinations: DoubleDouble
    """A row for each, in the fitted (intercept, coefficients). Any intercept is the first row."""
    squares: Floats
    """For the VIFs: each one's weighted sum of squares, leaving out the intercept. It is about the
    mean if the model has an intercept, and about zero if not."""


@np.errstate(divide="ignore", invalid="ignore")
def tabulate(
    errors: CoefficientErrors,
    terms: Sequence[str],
    level: float,
    *,
    reported: ReportedTerms | None = None,
    about_zero: bool = False,
    adjustments: Adjustments | None = None,
) -> Summary:
    """`terms` names the `reported` ones, less the intercept.

    With no intercept, R² and F are still about the mean if the columns span a constant, as in
    statsmodels, unless they are asked for `about_zero`, as in R.
    """
    fit, target, robust = errors.fit, errors.target, errors.robust
    moments, constant = fit.moments, int(fit.fit_intercept)
    n, p, df = moments.count, moments.n_features, fit.df_residual
    in_constant = None if constant or about_zero else _columns_of_constant(moments)
    is_centred = bool(constant) or in_constant is not None
    rank, products = len(fit.factor.basis) + constant, moments.products(is_centred)
    total, sse = products.parts[:, p + target, p + target], fit.squared_error.parts[:, target]
    explained = max(math.fsum([*total.tolist(), *(-sse).tolist()]), 0.0)
    total, sse, sd = total[0], sse[0], fit.residual_sd[target]

    line = fit.exact_line(target)
    if reported is not None:
        combinations, squares = reported
        coef, sensitivity = (combinations @ line[:, None]).hi[:, 0], fit.sensitivity(combinations)
    else:
        coef, sensitivity, squares = line.hi, fit.term_sensitivity(), products.hi.diagonal()[:p]
        if in_constant is not None:  # the other columns, without one of these, span no constant
            uncentred = np.where(moments.deviations > 0, moments.squares(), np.nan)
            squares = np.where(np.isin(np.arange(p), in_constant), uncentred[:p], squares)
    # A model of rank zero has no coordinate to hold a NaN.
    norms = row_norms(sensitivity) if rank else np.full(len(sensitivity), np.nan)
    identified, directions = ~np.isnan(norms), sensitivity / norms[:, None]
    vif = np.full(len(norms), np.nan)
    inflation = np.square(norms[constant:] * np.sqrt(squares))
    vif[constant:] = np.where(identified[constant:], inflation, np.inf)

    df_model = rank - is_centred
    if errors.cov.is_classical:
        stderr, correlation = norms * sd, partial(_correlation, directions, 1.0)
        overall_f = partial(float, explained / (df_model or np.nan) / sd**2)
    else:
        roots = errors.roots(directions)
        stderr = norms * _signed_norms(roots, errors.signs)
        correlation = partial(_correlation, roots, errors.signs)
        overall_f = partial(_robust_f, errors, is_centred, df_model)

    adjusted = adjustments or _UNADJUSTED
    about_mean = is_centred or bool(adjusted.levels)
    r2 = explained / total if total > 0 else 1.0
    if adjustments or not fit.is_least_squares:
        r2 = float(r_squared(sse, np.array(adjusted.total if adjustments else total)))
    adjusted_r2 = 1 - (1 - r2) * (n - about_mean) / (df or np.nan)
    log_likelihood = (moments.log_weight - n * (np.log(2 * np.pi * sse / n) + 1)) / 2
    if not fit.is_least_squares:  # what follows from its squared error alone does not apply
        adjusted_r2 = sd = log_likelihood = np.nan
    within_r2 = np.nan if adjusted.within is None else r_squared(sse, np.array(adjusted.within))
    return Summary(
        terms=[INTERCEPT] * constant + list(terms),
        coef=coef,
        stderr=stderr,
        identified=identified,
        vif=vif,
        n_rows=n,
        r2=float(r2),
        rmse=math.sqrt(sse / moments.weight),
        about_zero=not about_mean,
        df_model=df_model,
        df_residual=errors.df,
        parameters=n - df,
        adjusted_r2=float(adjusted_r2),
        residual_sd=float(sd),
        log_likelihood=float(log_likelihood) if df and not adjusted.first_stages else np.nan,
        level=level,
        cov=str(robust.cov if robust else errors.cov),
        notes=_notes(errors, identified, stderr, bool(adjusted.levels)),
        clusters=dict(zip(errors.cov.keys, robust.clusters, strict=False)) if robust else {},
        absorbed=dict(adjusted.levels),
        within_r2=float(within_r2),
        first_stages=adjusted.first_stages,
        correlation=correlation,
        overall_f=overall_f,
        tester=partial(restriction_test, errors, reported.combinations if reported else None),
    )


def _signed_norms(roots: Floats, signs: Floats) -> Floats:
    """The root of each row's `square(roots) @ signs`."""
    sizes = row_norms(roots)
    if np.count_nonzero(signs < 0):
        sizes *= np.sqrt(np.square(roots / np.where(sizes, sizes, 1)[:, None]) @ signs)
    return sizes


@np.errstate(divide="ignore", invalid="ignore")
def _correlation(roots: Floats, signs: Floats | float) -> Floats:
    sizes = row_norms(roots)
    scaled = roots / np.where(sizes, sizes, 1)[:, None]
    products = scaled * signs @ scaled.T
    deviations = np.where(sizes, np.sqrt(products.diagonal()), 1)
    return np.asarray(products / np.outer(deviations, deviations))


def _notes(
    errors: CoefficientErrors, identified: Array, stderr: Floats, has_effects: bool
) -> list[str]:
    fit, robust, notes = errors.fit, errors.robust, []
    if np.count_nonzero(identified) < len(identified):
        constant = "constant within an absorbed effect," if has_effects else "constant"
        notes.append(
            f"Terms marked † are {constant} or combinations of one another, so the data cannot "
            "identify them. Their values are the smallest that fit, and have no errors."
        )
    if errors.is_absent:
        notes.append(ABSENT)
    elif not fit.df_residual:
        notes.append("There are no more rows than terms, so nothing is left to measure noise by.")
    elif not fit.squared_error.hi[errors.target]:
        notes.append("The fit is perfect, so there is no noise to test the terms against.")
    elif robust and not fit.is_least_squares and not robust.root.any():
        notes.append("So many rows lie exactly on the fit that its errors cannot be measured.")
    elif robust and np.count_nonzero(np.isnan(stderr) & identified):
        why = f"rests on a single {'cluster' if robust.clusters else 'row'}"
        why += ", or has no row near the fit," * (not fit.is_least_squares)
        why += ", or whose variance comes out negative," * (len(robust.clusters) > 1)
        notes.append(f"A term that {why} has no robust error.")
    return notes


def _columns_of_constant(moments: Moments) -> Indices | None:
    """The features that are redundant beside an intercept, if they span a constant, or None."""
    if not spans_constant(moments):
        return None
    return least_norm(moments, factor_features(moments), np.arange(1), centred=True)[1]


@np.errstate(divide="ignore", invalid="ignore")
def _robust_f(errors: CoefficientErrors, about_mean: bool, df: int) -> float:
    """Wald's test of the hypothesis that the fitted values are a constant, or else zero."""
    fit, values = errors.fit, errors.fit.whitened_coef(errors.target)
    directions = np.eye(len(values))[int(fit.fit_intercept) :]
    if about_mean and not fit.fit_intercept:
        ones = fit.factor.whiten(fit.moments.exact_mean[None, fit.factor.basis])
        cross = fit.moments.exact_scatter[None, fit.moments.n_features + errors.target]
        directions = np.linalg.qr(ones.T, mode="complete")[0].T[1:]
        values = fit.factor.whiten(cross[:, fit.factor.basis])[0]
    return errors.wald(directions, directions @ values) / (df or math.nan)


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
    adjustments: Adjustments | None = None,
) -> Summary:
    """Coefficients (targets, features) and their fit, where `reason` rules out errors and tests.

    The keywords are as for `tabulate`.
    """
    constant = int(intercept is not None)
    about_mean = bool(constant) or (not about_zero and spans_constant(moments))
    sse = moments.squared_error(coef, 0.0 if intercept is None else intercept)[target]
    squares = moments.scatter.diagonal() if about_mean else moments.squares()
    values = np.concatenate([[] if intercept is None else [intercept[target]], coef[target]])
    if reported is not None:
        values = (reported.combinations @ values[:, None]).hi[:, 0]
    unknown, total = np.full(len(values), np.nan), squares[moments.n_features + target]
    adjusted = adjustments or Adjustments(total, total)
    return Summary(
        terms=[INTERCEPT] * constant + list(terms),
        coef=values,
        stderr=unknown,
        identified=np.ones(len(values), dtype=bool),
        vif=unknown,
        n_rows=moments.count,
        r2=float(r_squared(sse, np.array(adjusted.total))),
        rmse=float(np.sqrt(sse / moments.weight)),
        about_zero=not (about_mean or adjusted.levels),
        notes=[reason],
        absorbed=adjusted.levels,
        within_r2=float(r_squared(sse, total)) if adjusted.levels else np.nan,
    )
