"""Least squares and ridge regression for each of a stack of summaries.

Every array has the summaries along its last axis. NaN is a gap: what the rows do not determine.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.caching import cached_property
from leastwise.kernels.double_double import DoubleDouble
from leastwise.matrices.columns import FLOAT64_RESOLUTION
from leastwise.moments.factors.base import LEAST_NOISE
from leastwise.moments.noise import NEW_ROW_SLACK, standard_deviations
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.stacks.sweep import sweep
from leastwise.moments.stacks.triangles import entries
from leastwise.solvers.exact.stack_kernels import feature_noise, multiply, predict_rows, read_off
from leastwise.solvers.method import Method
from leastwise.solvers.standardise import Standard

_EXCLUDED = np.finfo(np.float64).max  # a noise that no column rises above


class Estimates(NamedTuple):
    """(terms, n). Any intercept is the first term."""

    values: Floats
    errors: Floats | None
    """The classical ones."""


class StackSolution:
    """Solves at once, by a `method` that is exact. The rest is worked out when it is asked for.

    A table's design has `indicators`, which `Standard.floored` takes. The estimates are of the
    terms, or else of these `combinations` of them, a row each, as `ReportedTerms` has, or with
    such a matrix for each summary. `precise` keeps 32 digits in all the results. A few
    thousand summaries at a time stay in the cache.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, stack: MomentStack, method: Method, indicators: Mapping[int, int] | None = None,
        combinations: DoubleDouble | None = None, precise: bool = False,
    ) -> None:  # fmt: skip
        self._combinations = combinations
        self.stack = stack if method.fit_intercept else stack.about_zero()
        self._constant, self._entries = int(method.fit_intercept), entries(stack.n_features + 2)
        self._penalties: Floats | None = None
        triangles, resolution = self.stack.triangles, stack.resolution[:-1]
        if method.penalty:
            # A penalty settles what coarse rounding would leave open.
            resolution = np.minimum(resolution, FLOAT64_RESOLUTION)
        noise = feature_noise(triangles.parts, np.ascontiguousarray(resolution))
        if method.penalty:
            scales = self._scales(method, indicators or {})
            self._penalties = np.where(scales > 0, method.alpha / scales**2, 0.0)
            noise[scales == 0], triangles = _EXCLUDED, triangles.copy()
            triangles[stack.diagonal_entries[:-1]] += self._penalties
        self._noise = noise
        self._swept, self.basis = sweep(
            triangles, noise, stack.count > 0, bool(precise or method.penalty or combinations)
        )
        """(features, n): the features that the others are combinations of."""
        self._read_off()

    def _read_off(self) -> None:
        (p, n), swept, unpenalised = self.basis.shape, self._swept, self._constant
        if self._penalties is not None:
            unpenalised = -p - 1
            for j, penalty in enumerate(self._penalties * self.basis, self._entries[-1, 1]):
                swept[-1] -= swept[j] * penalty * swept[j]
        self.line = DoubleDouble(np.empty((2, p + 1, n)))
        """The intercept and coefficients of one best line: that which uses only the `basis`."""
        self.rank = np.empty(n, np.intp)
        """Of the features, as `Solution.rank` is."""
        self.r2 = np.empty(n)
        """About zero if there is no intercept. It is a gap where the target does not vary."""
        error, count = np.empty((2, n)), np.ascontiguousarray(self.stack.count, np.intp)
        read_off(
            self.stack.triangles.parts, swept.parts, self.basis, count, unpenalised,
            self.line.parts, self.rank, error, self.r2,
        )  # fmt: skip
        self.squared_error: Floats = error[0]

    def _scales(self, method: Method, indicators: Mapping[int, int]) -> Floats:
        stack = self.stack
        if not method.standardise:
            return np.ones((stack.n_features, len(stack)))
        variance = stack.spread / stack.weight
        deviations = np.sqrt(variance)
        if method.fit_intercept:
            deviations = standard_deviations(stack.mean, variance, stack.resolution)
        standard = Standard(stack.mean[:-1], np.where(deviations > 0, 1 / deviations, 0.0)[:-1])
        return standard.floored(indicators, method.least_deviation).scales

    @cached_property
    def df_residual(self) -> Indices:
        return np.maximum(self.stack.count - self.rank - self._constant, 0)

    @cached_property
    def centre(self) -> DoubleDouble:
        """(columns, n): the means of `[X, y]`, or zeros if there is no intercept."""
        return self.stack.triangles[self.stack.mean_entries]

    @property
    def is_constant(self) -> Array:
        """(features, n)"""
        return self.stack.spread[:-1] <= self._noise

    @cached_property
    def deficient(self) -> Indices:
        """The summaries that have rows, but leave some term open. A penalty leaves none."""
        if self._penalties is not None:
            return np.empty(0, np.intp)
        return np.flatnonzero((self.rank < len(self.basis)) & (self.stack.count > 0))

    @cached_property
    @np.errstate(all="ignore")
    def residual_sd(self) -> Floats:
        """The deviation of the noise in a row of weight 1."""
        return np.sqrt(self.squared_error / np.where(self.df_residual, self.df_residual, np.nan))

    @np.errstate(all="ignore")
    def estimates(self, errors: bool = False) -> Estimates:
        terms, deficient = slice(1 - self._constant, None), self.deficient
        combinations = self._combinations
        if combinations is None:
            values = self.line.hi[terms].copy()
        else:
            values = _times(combinations, self.line[terms]).hi
        if len(deficient):
            known = self._are_identified(combinations, deficient)
            values[:, deficient] = np.where(known, values[:, deficient], np.nan)
        if not errors:
            return Estimates(values, None)
        deviations = np.sqrt(self._variances(combinations, slice(None))) * self.residual_sd
        return Estimates(values, np.where(np.isnan(values), np.nan, deviations))

    def inverse(self, which: slice | Indices = slice(None)) -> DoubleDouble:
        """(terms, terms, n): that of the terms' products, with zeros outside the `basis`."""
        square, used = self._square(which)
        return DoubleDouble(square.parts * -(used[:, None] * used))

    def influence(self) -> DoubleDouble:
        """(estimates, terms, n): how each estimate moves with a row's terms, times its target."""
        inverse = self.inverse()
        return inverse if self._combinations is None else _times(self._combinations, inverse)

    def _square(self, which: slice | Indices) -> tuple[DoubleDouble, Floats]:
        """The swept terms as a full matrix, and 1 for each that was swept."""
        terms, basis = slice(1 - self._constant, -1), self.basis[:, which]
        used = np.vstack([np.ones((self._constant, basis.shape[1])), basis])
        return self._swept[:, which][self._entries[terms, terms]], used

    def _variances(self, combinations: DoubleDouble | None, which: slice | Indices) -> Floats:
        """Of each estimate that is identified, for a noise of 1."""
        if combinations is None:
            return -self._swept.hi[:, which][self._entries.diagonal()[1 - self._constant : -1]]
        halfway = _times(combinations, self.inverse(which))
        rows = range(combinations.shape[0])
        return np.vstack([_times(combinations[r : r + 1], halfway[r]).hi for r in rows])

    def dependencies(self, which: Indices) -> tuple[DoubleDouble, Floats]:
        """(terms, terms, n): a column for each term, which if it is dependent is a line that is
        zero at every fitted row, and otherwise is zeros. Then the root of each one's noise."""
        square, used = self._square(which)
        lines, terms = DoubleDouble(square.parts * -(used[:, None] * (1 - used))), len(used)
        lines.hi[range(terms), range(terms)] = 1 - used
        noise = np.maximum(self._noise[:, which], LEAST_NOISE)
        weighted = lines.hi[self._constant :] * np.sqrt(noise)[:, None]
        return lines, np.sqrt(np.einsum("ijn,ijn->jn", weighted, weighted))

    def _are_identified(self, combinations: DoubleDouble | None, which: Indices) -> Array:
        """As in `Uncertainty.sensitivity`: noise in the fitted rows can open no wider a gap."""
        lines, noise = self.dependencies(which)
        if combinations is not None and len(combinations.shape) > 2:
            combinations = combinations[:, :, which]
        gaps = lines if combinations is None else _times(combinations, lines)
        norms = np.sqrt(np.maximum(self._variances(combinations, which), 0.0))
        if combinations is None:
            norms[self._constant :] *= self.basis[:, which]
        return np.asarray((np.abs(gaps.hi) <= norms[:, None] * noise).all(axis=1))

    @np.errstate(all="ignore")
    def predict(
        self, X: Floats, which: Indices | None = None, remainders: Floats | None = None
    ) -> Floats:
        """For each column of X, (features, rows), by the summary in the same place or by `which`.

        `remainders` are what rounding took from X. A row that breaks a dependency of the fitted
        rows gets a gap.
        """
        at = np.arange(X.shape[1]) if which is None else np.ascontiguousarray(which, np.intp)
        centred = np.empty((2, *X.shape))
        centred[0], centred[1] = X, 0.0 if remainders is None else remainders
        predicted = predict_rows(self.stack.triangles.parts, self.line.parts, at, centred)
        if len(self.deficient):
            rows = np.flatnonzero((self.rank[at] < len(X)) & ~np.isnan(predicted))
            predicted[rows[~self._are_estimable(centred[0][:, rows], at[rows])]] = np.nan
        return predicted

    def _are_estimable(self, centred: Floats, summaries: Indices) -> Array:
        """As in `Uncertainty.is_estimable`, for a row of each of these summaries."""
        features = slice(self._constant, None)
        deficient, places = np.unique(summaries, return_inverse=True)
        lines, noise = self.dependencies(deficient)
        inverse = self.inverse(deficient).hi[features, features]
        leverage, gaps = (1 + self._constant) / self.stack.weight[deficient][places], 0.0
        for x, of_inverse, of_lines in zip(centred, inverse, lines.hi[features], strict=True):
            leverage += x * np.einsum("pn,pn->n", of_inverse[:, places], centred)
            gaps += x * of_lines[:, places]
        bound = NEW_ROW_SLACK * noise[:, places] * np.sqrt(np.abs(leverage))
        return np.asarray((np.abs(gaps) <= bound).all(axis=0))


def _times(matrix: DoubleDouble, stacked: DoubleDouble) -> DoubleDouble:
    """`matrix @` each of the stacked vectors or matrices. The matrix may be a stack too."""
    shape = (2, matrix.shape[0], *stacked.shape[1:])
    if len(matrix.shape) == 2:
        flat = DoubleDouble(stacked.parts.reshape(2, stacked.shape[0], math.prod(shape[2:])))
        return DoubleDouble((matrix @ flat).parts.reshape(shape))
    n, product = stacked.shape[-1], np.zeros(shape)
    columns = math.prod(shape[2:-1])
    multiply(
        matrix.parts, np.ascontiguousarray(np.argwhere(matrix.hi.any(axis=2))),
        stacked.parts.reshape(2, stacked.shape[0], columns, n),
        product.reshape(2, shape[1], columns, n),
    )  # fmt: skip
    return DoubleDouble(product)
