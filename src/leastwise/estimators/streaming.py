"""The base of every estimator that learns from a summary, and so can stream and merge."""

from __future__ import annotations

import os
import threading
from typing import Any, Self
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike

from leastwise.estimators.inference import InferringModel
from leastwise.estimators.validation import (
    Header,
    check_n_jobs,
    fitted_names,
    is_fitted,
    read_rows,
    require_fitted,
)
from leastwise.fitting.target_groups import fit_each
from leastwise.kernels.arrays import Floats
from leastwise.matrices.checks import no_rows
from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.sources.arrays.dataset import Dataset

_locks: WeakKeyDictionary[SummaryModel, threading.Lock] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # the threads that hold them do not survive a fork
    os.register_at_fork(after_in_child=_locks.clear)


class SummaryModel(InferringModel):
    def _method(self, n_targets: int) -> Method:
        """Check the parameters, and say what they ask for."""
        raise NotImplementedError

    def _start(self) -> Floats | None:
        """The coefficients from which `fit` searches."""
        return None

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone.

        X is (rows, features): an array, a pandas or Polars frame, or a sparse matrix. y is (rows,)
        or (rows, targets). A row of weight 2 pulls on the fit as two rows would, and a row of
        weight 0 is dropped.
        """
        rows, method = self._read(X, y, sample_weight, first=True)
        self._learn(method, rows, start=self._start())
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The model is then the one that `fit` gives on all the rows so far, however
        they were ordered or cut. If this raises, the model is as it was."""
        with _lock_of(self):
            first = not is_fitted(self)
            rows, method = self._read(X, y, sample_weight, first=first)
            earlier = () if first else self._summaries(rows.X.shape[1], rows.n_targets)
            summaries = rows.summarize_groups(earlier, self.n_jobs)
            if not summaries[0].count:
                raise no_rows()
            header = Header.of(rows) if first else self._header.joined(*rows.labels)
            self._adopt(fit_each(method, summaries, header.groups), header)
        return self

    def merge(self, other: SummaryModel) -> Self:
        """Add the rows that another model has learned, and return this model.

        This model's parameters apply, and the other is left as it is.
        """
        if not isinstance(other, SummaryModel):
            raise TypeError(f"Cannot merge a {type(other).__name__}: it keeps no summary of rows.")
        require_fitted(other)
        header = other._header
        summaries = other._summaries(*(shape := (header.n_features, header.n_targets)))
        with _lock_of(self):
            if is_fitted(self):
                if (own := fitted_names(self)) != (names := fitted_names(other)):
                    raise ValueError(f"Cannot merge different feature names: {own} and {names}.")
                header = self._header.joined(header.labels, header.target_labels)
                summaries = [a + b for a, b in zip(self._summaries(*shape), summaries, strict=True)]
            self._adopt(fit_each(self._method(header.n_targets), summaries, header.groups), header)
        return self

    def _summaries(self, n_features: int, n_targets: int) -> list[Moments]:
        """What was learned, for joining with rows of this shape."""
        if (own := self._header[:2]) != (n_features, n_targets):
            raise ValueError(
                f"Cannot merge rows of {own[0]} features and {own[1]} targets "
                f"with rows of {n_features} and {n_targets}."
            )
        return [fit.require_moments() for fit in self._fits]

    def _read(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, *, first: bool
    ) -> tuple[Dataset, Method]:
        check_n_jobs(self.n_jobs)
        rows = read_rows(self, X, y, sample_weight, first=first)
        return rows, self._method(rows.n_targets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _lock_of(model: SummaryModel) -> threading.Lock:
    """Threads that feed one model take turns. The lock is kept outside it, as it cannot pickle."""
    return _locks.get(model) or _locks.setdefault(model, threading.Lock())
