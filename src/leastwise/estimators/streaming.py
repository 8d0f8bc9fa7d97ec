"""The base of every estimator that learns from a summary, and so can stream and merge."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Sequence
from typing import Any, Self
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike

from leastwise.estimators.inference import InferringModel, solved_attribute
from leastwise.estimators.validation import (
    Header,
    check_n_jobs,
    fitted_names,
    is_fitted,
    read_features,
    read_rows,
    require_fitted,
)
from leastwise.fitting.fading import FadingFit, half_life_of, summarize_fading
from leastwise.fitting.fit import Fit
from leastwise.fitting.row_stream import RowStream
from leastwise.fitting.target_groups import fit_each
from leastwise.kernels.arrays import Floats
from leastwise.matrices.checks import no_rows
from leastwise.moments.fading import followed_by
from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.sources.arrays.dataset import Dataset
from leastwise.storage.estimators import version_3 as stored

_locks: WeakKeyDictionary[SummaryModel, threading.Lock] = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # the threads that hold them do not survive a fork
    os.register_at_fork(after_in_child=_locks.clear)


class SummaryModel(InferringModel):
    _stream: RowStream | None = None
    """While rows come one at a time, it holds the summary in place of `_fits`."""

    def _method(self, n_targets: int) -> Method:
        """Check the parameters, and say what they ask for."""
        raise NotImplementedError

    def _start(self) -> Floats | None:
        """The coefficients from which `fit` searches."""
        return None

    def _half_life(self) -> float | None:
        return None

    def _learns_row_by_row(self) -> bool:
        """Whether a `RowStream` can solve what the parameters ask for."""
        return False

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from these rows alone.

        X is (rows, features): an array, a pandas or Polars frame, or a sparse matrix. y is (rows,)
        or (rows, targets). A row of weight 2 pulls on the fit as two rows would, and a row of
        weight 0 is dropped.
        """
        rows, method = self._read(X, y, sample_weight, first=True)
        summaries = self._summarize(rows, ()) if self._half_life() else ()
        self._learn(method, rows, summaries, start=self._start())
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The model is then the one that `fit` gives on all the rows so far, however
        they were cut, and in any order unless it forgets. If this raises, it is as it was."""
        if (stream := self._stream) and stream.learn_plain(X, y, sample_weight):
            return self
        with _lock_of(self):
            first = not is_fitted(self)
            rows, method = self._read(X, y, sample_weight, first=first)
            header = Header.of(rows) if first else self._header.joined(*rows.labels)
            if (stream := self._stream) and header == self._header and stream.learn(rows):
                return self
            self._end_stream()
            earlier = () if first else self._summaries(rows.X.shape[1], rows.n_targets)
            self._adopt(fit_each(method, self._summarize(rows, earlier), header.groups), header)
            if self._learns_row_by_row() and RowStream.suits(self._fits, rows):
                self._begin_stream()
        return self

    def _summarize(self, rows: Dataset, earlier: Sequence[Moments]) -> list[Moments]:
        if half_life := self._half_life():
            summaries = summarize_fading(rows, half_life, earlier, self.n_jobs)
        else:
            summaries = rows.summarize_groups(earlier, self.n_jobs)
        if not summaries[0].count:
            raise no_rows()
        return summaries

    def predict(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_`, of shape (rows,), or (rows, targets) if `coef_` is 2-D."""
        if not (stream := self._stream):
            return super().predict(X)
        if (predictions := stream.predict_plain(X)) is not None:
            return predictions
        if (predictions := stream.predict(rows := read_features(X, self))) is not None:
            return predictions
        return self._predict(rows, self.coef_)

    def merge(self, other: SummaryModel) -> Self:
        """Add the rows that another model has learned, and return this model.

        This model's parameters apply, and the other is left as it is. With a `half_life`, which
        both must share, the other's rows are the later ones.
        """
        if not isinstance(other, SummaryModel):
            raise TypeError(f"Cannot merge a {type(other).__name__}: it keeps no summary of rows.")
        require_fitted(other)
        if (half_life := self._half_life()) != (theirs := half_life_of(other._fit)):
            raise ValueError(
                f"Cannot merge rows that were learned with half_life={theirs} into a model with "
                f"half_life={half_life}. Give both the same."
            )
        header = other._header
        summaries = other._summaries(*(shape := (header.n_features, header.n_targets)))
        with _lock_of(self):
            self._end_stream()
            if is_fitted(self):
                if (own := fitted_names(self)) != (names := fitted_names(other)):
                    raise ValueError(f"Cannot merge different feature names: {own} and {names}.")
                header = self._header.joined(header.labels, header.target_labels)
                pairs = zip(self._summaries(*shape), summaries, strict=True)
                summaries = [followed_by(a, b, half_life) if half_life else a + b for a, b in pairs]
            self._adopt(fit_each(self._method(header.n_targets), summaries, header.groups), header)
        return self

    def _adopt(self, fits: list[Fit], header: Header) -> None:
        if half_life := self._half_life():
            fits = [FadingFit(fit, half_life) for fit in fits]
        super()._adopt(fits, header)

    @solved_attribute
    def _fits(self) -> list[Fit]:
        if stream := self._stream:
            return [stream.fit]
        if "_fits" not in self.__dict__:  # it is there if another thread has just ended the stream
            raise AttributeError("_fits")
        return list(self.__dict__["_fits"])

    def _begin_stream(self) -> None:
        header = self._header
        flat = header.flat or (self._squeezes_coef and header.n_targets == 1)
        self._stream = RowStream(self._fit, flat, is_named=header.names is not None)
        del self._fits

    def _end_stream(self) -> None:
        if stream := self._stream:
            self.__dict__["_fits"] = [stream.close()]
            self.__dict__.pop("_stream", None)

    def __setattr__(self, name: str, value: Any) -> None:
        """A stream checks no parameter, nor `coef_`, so a change to anything ends it."""
        self._end_stream()
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if stream := state.pop("_stream", None):
            state["_fits"] = [stream.fit]
        return state

    def _store(self, contents: stored.Contents) -> None:
        with _lock_of(self):  # other threads may go on learning
            now, contents.learns_row_by_row = copy.copy(self), self._stream is not None
        InferringModel._store(now, contents)

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        if any(fit.method.is_robust for fit in self._fits):
            raise ValueError("its loss is not that of its class")
        if contents.learns_row_by_row:
            if not (self._learns_row_by_row() and RowStream.can_hold(self._fits)):
                raise ValueError("it cannot learn row by row")
            self._begin_stream()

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
