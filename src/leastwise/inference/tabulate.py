"""Standard errors, tests and measures of fit, all from the summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.inference.summary_table import Summary
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.moments.error_sums import r_squared
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import exact_intercept

INTERCEPT = "intercept"


def tabulate(
    fit: Uncertainty,
    terms: Sequence[str],
    target: int,
    level: float,
    cov: str = "nonrobust",
    robust: tuple[Floats, Floats] | None = None,
) -> Summary:
    """`robust` is the result of `robust_covariance`, and `cov` its name."""
    moments, constant = fit.moments, int(fit.fit_intercept)
    n, rank, df = moments.count, len(fit.factor.basis), fit.df_residual
    p = moments.n_features
    products = moments.products(fit.fit_intercept)
    total, error = products[p + target, p + target], fit.squared_error[target]
    explained, sse = np.maximum((total - error).hi, 0)[()], error.hi[()]
    sd = fit.residual_sd[target]
    notes = []

    with np.errstate(divide="ignore", invalid="ignore"):
        norms = np.hypot.reduce(fit.sensitivity, axis=1, initial=0.0)
        norms[fit.redundant + constant] = np.nan
        stderr, f_statistic = norms * sd, explained / (rank or np.nan) / sd**2
        if robust is not None:
            stderr, f_statistic = _robust_errors(fit, target, norms, *robust)
            if df and np.isnan(stderr[~np.isnan(norms)]).any():
                notes.append("A term that rests on a single row has no robust error.")
        vif = np.nan_to_num(
            (norms[constant:] * np.sqrt(products.hi.diagonal()[:p])) ** 2, nan=np.inf
        )
        r2 = explained / total.hi if total.hi > 0 else 1.0
        log_likelihood = (moments.log_weight - n * (np.log(2 * np.pi * sse / n) + 1)) / 2

    if np.isnan(norms).any():
        notes.append(
            "Terms marked † are constant or combinations of one another, so the data cannot "
            "identify them. Their values are the smallest that fit, and have no errors."
        )
    if not df:
        notes.append("There are no more rows than terms, so nothing is left to measure noise by.")
    elif not sse:
        notes.append("The fit is perfect, so there is no noise to test the terms against.")
    coef = fit.coef[None, target]
    intercept = exact_intercept(moments, fit.coef).hi[target : target + constant]
    return Summary(
        terms=[INTERCEPT] * constant + list(terms),
        coef=np.concatenate([intercept, coef.hi[0]]),
        stderr=stderr,
        identified=~np.isnan(norms),
        vif=np.concatenate([[np.nan] * constant, vif]),
        n_rows=n,
        r2=float(r2),
        rmse=float(np.sqrt(sse / moments.weight)),
        df_model=rank,
        df_residual=df,
        adjusted_r2=float(1 - (1 - r2) * (n - constant) / (df or np.nan)),
        residual_sd=float(sd),
        f_statistic=float(f_statistic),
        log_likelihood=float(log_likelihood) if df else np.nan,
        level=level,
        cov=cov,
        notes=notes,
    )


def _robust_errors(
    fit: Uncertainty, target: int, norms: Floats, meat: Floats, lone_rows: Floats
) -> tuple[Floats, Any]:
    """Each term's error, and Wald's F for all the features."""
    directions = fit.sensitivity / norms[:, None]
    stderr = norms * np.sqrt(np.einsum("tr,tr->t", directions @ meat, directions))
    lone = lone_rows / np.hypot.reduce(lone_rows, axis=1, keepdims=True, initial=0.0)
    stderr[(np.abs(directions @ lone.T) > 1e-4).any(axis=1)] = np.nan
    if len(lone_rows) or not fit.df_residual:
        return stderr * (1 if fit.df_residual else np.nan), np.nan
    p, constant = fit.moments.n_features, int(fit.fit_intercept)
    cross = fit.moments.products(fit.fit_intercept)[None, p + target][:, fit.factor.basis]
    slopes = fit.factor.whiten(cross)[0]
    wald = slopes @ np.linalg.lstsq(meat[constant:, constant:], slopes)[0]
    return stderr, wald / (len(slopes) or np.nan)


def describe(
    moments: Moments,
    terms: Sequence[str],
    coef: Floats,
    intercept: Floats | None,
    reason: str,
    *,
    target: int = 0,
) -> Summary:
    """Coefficients (targets, features) and their fit, where `reason` rules out errors and tests."""
    p, constant = moments.n_features, int(intercept is not None)
    sse = moments.squared_error(coef, 0.0 if intercept is None else intercept)[target]
    total = (moments.scatter.diagonal() if constant else moments.squares())[p + target]
    unknown = np.full(p + constant, np.nan)
    return Summary(
        terms=[INTERCEPT] * constant + list(terms),
        coef=np.concatenate([[] if intercept is None else [intercept[target]], coef[target]]),
        stderr=unknown,
        identified=np.ones(p + constant, dtype=bool),
        vif=unknown,
        n_rows=moments.count,
        r2=float(r_squared(sse, total)),
        rmse=float(np.sqrt(sse / moments.weight)),
        notes=[reason],
    )
