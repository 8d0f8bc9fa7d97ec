"""An estimator's equation and its fits, in a model file."""

from typing import Any

import msgspec
import numpy as np

from leastwise.fitting.fading import FadingFit, half_life_of
from leastwise.fitting.fit import Fit
from leastwise.inference.covariance.choice import Cov
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.solvers.choose import target_groups
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.storage.arrays import packed, unpacked
from leastwise.storage.covariances import live_covariance, stored_covariance
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.values import required


def live_header(contents: stored.Contents) -> stored.Header:
    header = required(contents.estimator.header, "header")
    for labels in (header.names, header.labels):
        if labels is not None and len(labels) != header.n_features:
            raise ValueError("its names do not go with its number of features")
    if header.names and len(set(header.names)) < header.n_features:
        raise ValueError("a feature's name is repeated")
    if header.flat and header.n_targets > 1:
        raise ValueError("its number of targets contradicts their shape")
    return header


def stored_equation(coef: Any, intercept: Any) -> stored.Equation:
    return stored.Equation(*(np.asarray(part, np.float64).tolist() for part in (coef, intercept)))


def live_equation(contents: stored.Contents) -> tuple[Floats, Any]:
    """`coef_` and `intercept_`, in the shapes that they had."""
    equation, p = required(contents.equation, "equation"), live_header(contents).n_features
    is_nested = bool(equation.coef) and isinstance(equation.coef[0], list)
    rows = msgspec.convert(equation.coef, list[list[float]] if is_nested else list[float])
    coef, intercept = np.array(rows, np.float64), np.array(equation.intercept, np.float64)
    if coef.shape[-1] != p or intercept.size not in (1, coef.size // p):
        raise ValueError("its coefficients do not go with its features and intercepts")
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("a coefficient is not finite")
    return coef, intercept[()]


def stored_fit(fit: Fit) -> stored.Fit:
    is_far, solution = fit.is_far_from_zero, fit.solution  # before a summary is made from rows
    moments = fit.saved_moments()
    return stored.Fit(
        msgspec.convert(fit.method, stored.Method, from_attributes=True),
        stored.Solution(
            packed(solution.coef),
            packed(solution.intercept),
            None if solution.rank is None else int(solution.rank),
            solution.redundant.tolist(),
            solution.shortfall,
            np.asarray(solution.dual_gap, np.float64).tolist(),
            np.asarray(solution.passes, np.float64).tolist(),
            None if solution.scale is None else float(solution.scale),
        ),
        None if moments is None else moments.to_dict(),
        None if moments is None else _lower_triangle(moments),
        None if fit.robust is None else stored_covariance(fit.robust, fit.whitening),
        half_life_of(fit),
        is_far,
    )


def _lower_triangle(moments: Moments) -> bytes | None:
    """Merging rounds the two halves of the scatter apart, in about their 32nd digit."""
    parts, below = moments.exact_scatter.parts, np.tril_indices(len(moments.mean), -1)
    return None if np.array_equal(parts, parts.mT) else packed(parts[:, *below])


def _live_moments(summary: dict[str, Any], lower_triangle: bytes | None) -> Moments:
    moments = Moments.from_dict(summary)
    if lower_triangle is not None:
        below = np.tril_indices(len(moments.mean), -1)
        moments.exact_scatter.parts[:, *below] = unpacked(lower_triangle, 2, len(below[0]))
    moments.require_solvable()
    return moments


def live_fits(contents: stored.Contents) -> list[Fit]:
    """One for all the targets, or for each of their groups."""
    header, fits = live_header(contents), contents.fits
    p, k = header.n_features, header.n_targets
    if sum(len(fit.solution.intercept) for fit in fits) != 8 * k:
        raise ValueError("its fits do not go with its targets")
    groups = target_groups(p, k) if fits[1:] or fits[0].summary else [slice(0, k)]
    if len({fit.summary is None for fit in fits}) > 1:
        raise ValueError("a summary is missing")
    return [_live_fit(fit, p, g.stop - g.start) for fit, g in zip(fits, groups, strict=True)]


def _live_fit(saved: stored.Fit, p: int, k: int) -> Fit:
    method, found = Method(**msgspec.structs.asdict(saved.method)), saved.solution
    gap, passes = (
        np.reshape(each, k) if isinstance(each, list) else each
        for each in (found.dual_gap, found.passes)
    )
    solution = Solution(
        unpacked(found.coef, k, p), unpacked(found.intercept, k), found.rank,
        np.array(found.redundant, np.intp), found.shortfall, (), gap, passes, found.scale,
    )  # fmt: skip
    if max(found.redundant, default=0) >= p or len(method.target_alphas) not in (0, 1, k):
        raise ValueError("its solution does not go with its features and targets")
    moments = None if saved.summary is None else _live_moments(saved.summary, saved.lower_triangle)
    if moments:
        if (moments.n_features, moments.n_targets) != (p, k):
            raise ValueError("its summary has the wrong size")
    elif saved.predicts_about_mean or saved.half_life:
        raise ValueError("its summary is missing")
    fit = Fit(method, moments, solution)
    fit = FadingFit(fit, saved.half_life) if saved.half_life else fit
    vars(fit)["is_far_from_zero"] = saved.predicts_about_mean
    cov = Cov.parse(method.cov)
    if cov.is_classical == bool(saved.covariance):
        raise ValueError("its covariance does not go with its kind of errors")
    if saved.covariance:
        fit.robust = live_covariance(saved.covariance, cov, fit.whitening)
    return fit
