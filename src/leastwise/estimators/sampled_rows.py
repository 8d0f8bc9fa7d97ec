"""The rows of an estimator's arrays that the checks and the report look at."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.diagnostics.evidence import RowSample, sample_positions, sample_size
from leastwise.diagnostics.extremes import largest, suspects
from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.kernels.caching import cached_property
from leastwise.matrices.columns import dense_rows

_WIDER = 1.1  # A column's deviation over a sample's, when one row has a leverage of about 0.2.
_REMOTE_COLUMNS = 5


@dataclass(frozen=True)
class AnsweredRows:
    """Every row, with the model's answer. Those of no weight play no part."""

    table: Any  # The model's terms.
    actual: Floats
    predicted: Floats
    weights: Floats | None = None

    @cached_property
    def used(self) -> Indices:
        return np.arange(len(self.actual)) if self.weights is None else np.flatnonzero(self.weights)

    @cached_property
    def sample(self) -> RowSample:
        size = sample_size(self.table.shape[1])
        return self.at(self.used[sample_positions(len(self.used), size)])

    def suspects(self, spread: Floats) -> RowSample:
        """The rows outside the sample that are most likely to steer the fit. `spread` is each
        term's deviation over all the rows."""
        found = suspects(self.residual, self.weights, self._remoteness(spread))
        return self.at(np.setdiff1d(found, self.sample.row))

    @cached_property
    def residual(self) -> Floats:
        residual = self.actual - self.predicted
        return residual if self.weights is None else np.where(self.weights > 0, residual, np.nan)

    def at(self, rows: Indices) -> RowSample:
        weights = None if self.weights is None else self.weights[rows]
        X = np.asarray(dense_rows(self.table, rows), np.float64)
        return RowSample(X, self.actual[rows], rows, weights)

    def _remoteness(self, spread: Floats) -> Floats | None:
        """In the few columns that vary much more than the sample shows."""
        X = self.sample.X
        is_wider = (spread > _WIDER * X.std(axis=0)) & ((X != 0) & (X != 1)).any(axis=0)
        if not is_wider.any():
            return None
        narrowness = np.where(is_wider, -X.std(axis=0) / np.where(is_wider, spread, 1), np.nan)
        terms = largest(narrowness, _REMOTE_COLUMNS)
        if is_sparse(self.table):
            columns = self.table[:, terms].toarray()
        else:
            runs = self.table.blocks()
            columns = np.concatenate([dense_rows(self.table, run)[:, terms] for run in runs])
        sizes = np.abs((columns - X[:, terms].mean(axis=0)) / spread[terms]).max(axis=1)
        return np.where(np.isnan(self.residual), np.nan, sizes)
