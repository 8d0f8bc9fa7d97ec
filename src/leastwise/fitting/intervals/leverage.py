"""How far a fit's predictions would move with the noise in its rows."""

from dataclasses import replace

import numpy as np

from leastwise.design.rows import Rows
from leastwise.errors import InputError
from leastwise.fitting.effects import codes_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.panels.working_rows import Observer, WorkingRows
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.matrices.columns import row_blocks

_LEAST_PENALTY = 1e-10  # for each unit of weight, so that redundant terms can be factored


class Leverage:
    """Of a fit that has a summary. `seen` is that of its rows."""

    def __init__(self, fit: Fit, seen: TermMoments) -> None:
        assert fit.design is not None
        self.fit, self.design, self._seen = fit, fit.design, seen
        moments, centred = fit.require_moments(), fit.method.fit_intercept
        self.mean_weight = moments.weight / moments.count
        self.centre = moments.mean[:-1] * centred
        self.constant = centred * moments.weight**-0.5
        self._is_penalised = bool(fit.method.penalty and fit.method.alpha)
        self.needs_estimable = not (self._is_penalised or fit.effects)

    def whitened(self, rows: Rows) -> Floats:
        """Their terms, less any effects, in coordinates where the curvature of the objective is
        the identity. A learned row's squared length, times its weight, is its leverage."""
        return self._whiten(self._centred(rows))

    def left_by_effects(self, rows: Rows, weights: Floats) -> Floats:
        """One less the leverage that absorbed effects give learned rows of these weights.

        It is exact for one effect, and for several that are balanced.
        """
        left = np.ones(len(rows))
        if effects := self.fit.effects:
            for levels, codes in zip(effects.levels, codes_of(effects.levels, rows), strict=True):
                left *= 1 - levels.is_counted * weights / levels.weights[codes]
        return left

    def of_new(self, rows: Rows) -> Floats:
        """The variance of each prediction, as a share of the noise in a row of average weight.

        It is NaN where the fitted rows say nothing.
        """
        squares = np.concatenate([[], *map(self._of_terms, self.design.encoder.chunks(rows))])
        squares *= self.mean_weight
        if not self.fit.effects:
            return squares
        # To add a row is to leave out one of negative weight.
        of_effects = self.left_by_effects(rows, np.full(len(rows), -self.mean_weight)) - 1
        return np.asarray(squares + of_effects)

    def _of_terms(self, rows: Rows) -> Floats:
        if self.for_new_rows is not self:
            return self.for_new_rows._of_terms(rows)
        centred, squares = self._centred(rows), np.empty(len(rows))
        for run in row_blocks(*centred.shape):
            whitened = self._whiten(centred[run])
            squares[run] = np.einsum("nr,nr->n", whitened, whitened)
        if self.needs_estimable:
            squares[~self.fit.whitening.is_estimable(centred, squares)] = np.nan
        return squares

    def _centred(self, rows: Rows) -> Floats:
        if not self.fit.effects:
            terms = self.design.encoder.matrix(rows)
            terms -= self.centre
            return terms
        target = {self.design.schema.target.name: np.zeros(len(rows))}  # which new rows lack
        rows = replace(rows, numbers=rows.numbers | target)
        X, _ = self.observer.values(rows, codes_of(self.fit.effects.levels, rows))
        return np.asarray(X.to_array())

    def _whiten(self, centred: Floats) -> Floats:
        whitened: Floats = (self.whitener.T @ centred.T).T  # in which order, sums of rows are quick
        whitened[:, 0] = self.constant
        return whitened

    @cached_property
    def whitener(self) -> Floats:
        """(terms, coordinates), of which the first is the intercept's.

        To first order, a lasso is a fit of the terms that it keeps (Rad and Maleki, 2020).
        """
        moments, method = self.fit.require_moments(), self.fit.method
        centred, p = method.fit_intercept, moments.n_features
        if not self._is_penalised:
            exact = self.fit.whitening.whitener
            return exact if centred else np.hstack([np.zeros((p, 1)), exact])
        kept = np.flatnonzero(self.fit.solution.coef[0]) if method.l1 else np.arange(p)
        scales = self.fit.penalty_scales[kept]
        curvature = moments.products(centred).hi[np.ix_(kept, kept)] * scales * scales[:, None]
        ridge = (method.alpha - method.l1) * (moments.weight if method.l1 else 1)
        curvature += np.eye(len(kept)) * max(ridge, _LEAST_PENALTY * moments.weight)
        matrix = np.zeros((p, 1 + len(kept)))
        try:
            root = np.linalg.cholesky(curvature)
        except np.linalg.LinAlgError:  # which the penalty rules out for the sums of real rows
            raise InputError("The model's summary is damaged. Fit it again.") from None
        matrix[kept, 1:] = scales[:, None] * np.linalg.inv(root).T
        return matrix

    @cached_property
    def observer(self) -> Observer:
        return WorkingRows(self.design, self._seen).observer()

    @property
    def for_new_rows(self) -> "Leverage":
        """What several effects do to the terms is not saved."""
        return self._about_the_mean if self.fit.effects and self.fit.effects.levels[1:] else self

    @cached_property
    def _about_the_mean(self) -> "Leverage":
        """As if the model had an intercept and no effects."""
        method = replace(self.fit.method, fit_intercept=True)
        moments = self._seen.moments_of(self.design)
        return Leverage(Fit(method, moments, self.fit.solution, self.design), self._seen)
