"""What the estimators that take steps share: their start, their record and their progress."""

import time
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from leastwise.estimators.base import LinearModel
from leastwise.estimators.validation import (
    Header,
    check_number,
    read_rows,
    remember_columns,
    with_one_target,
)
from leastwise.solvers.descent.progress import Descent, Line, Watcher
from leastwise.sources.arrays.dataset import Dataset
from leastwise.sources.arrays.inputs import real_array
from leastwise.storage.arrays import packed
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.learners import live_lines, stored_lines
from leastwise.storage.estimators.values import required

_SECONDS_BETWEEN_LINES = 0.5


class IterativeModel(LinearModel):
    fit_intercept: bool
    verbose: int
    _header: Header

    def _read(self, X: Any, y: Any, sample_weight: ArrayLike | None, first: bool = True) -> Dataset:
        rows = read_rows(self, X, y, sample_weight, first=first)
        return with_one_target(rows)

    def _start(self, default: Line, coef: ArrayLike | None, intercept: ArrayLike | None) -> Line:
        """The default line, with whichever parts the caller gave in their place."""
        if coef is not None:
            default = default._replace(coef=_finite("coef_init", coef, len(default.coef)))
        if intercept is not None:
            default = default._replace(intercept=float(_finite("intercept_init", intercept, 1)[0]))
            if default.intercept and not self.fit_intercept:
                raise ValueError("intercept_init needs fit_intercept=True.")
        return default

    def _watcher(self, noun: str) -> Watcher | None:
        """Prints every report at verbose=2. At 1, the first few and then two a second."""
        if not isinstance(self.verbose, np.bool_):
            check_number("verbose", self.verbose, whole=True)
        last, printed = 0.0, 0

        def show(done: int, loss: float) -> None:
            nonlocal last, printed
            if self.verbose > 1 or printed < 10 or time.monotonic() > last + _SECONDS_BETWEEN_LINES:
                print(f"{noun} {done:,}: loss {loss:.8g}", flush=True)
                last, printed = time.monotonic(), printed + 1

        return show if self.verbose else None

    def _adopt(self, run: Descent, rows: Dataset) -> None:
        remember_columns(self, Header.of(rows))
        self.coef_, self.intercept_ = run.line.coef.copy(), np.float64(run.line.intercept)
        self.loss_curve_, self.n_iter_ = run.losses, len(run.losses)
        self.n_rows_evaluated_ = run.rows_evaluated
        self._path = run.path

    def _store(self, contents: stored.Contents) -> None:
        super()._store(contents)
        contents.descent = stored.Descent(
            packed(np.array(self.loss_curve_)),
            int(self.n_iter_),
            int(self.n_rows_evaluated_),
            None if self._path is None else stored_lines(self._path),
        )

    def _restore(self, contents: stored.Contents) -> None:
        super()._restore(contents)
        run = required(contents.descent, "descent")
        self.loss_curve_ = np.frombuffer(run.losses, "<f8").tolist()
        self.n_iter_, self.n_rows_evaluated_ = run.n_iter, run.rows_evaluated
        self._path = None if run.path is None else live_lines(run.path, self.n_features_in_)

    @property
    def coef_path_(self) -> Any:
        """With `record_path`, a row of coefficients for the start, and for each step or epoch."""
        return np.array([line.coef for line in self._kept_path()])

    @property
    def intercept_path_(self) -> Any:
        """The intercept for each row of `coef_path_`."""
        return np.array([line.intercept for line in self._kept_path()])

    def _kept_path(self) -> list[Line]:
        path: list[Line] | None = getattr(self, "_path", None)
        if path is None:
            raise AttributeError("The path is kept only by a fit with record_path=True.")
        return path


def warn_if_short(run: Descent, remedy: str) -> None:
    if run.shortfall:
        warnings.warn(f"{run.shortfall} {remedy}", ConvergenceWarning, stacklevel=3)


def _finite(name: str, values: ArrayLike, size: int) -> Any:
    array = real_array(values, name).astype(np.float64).ravel()
    if len(array) != size or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold {size} finite number(s), not {values!r}.")
    return array


def check_positive(name: str, value: Any) -> float:
    check_number(name, value)
    if not value:
        raise ValueError(f"{name} must be above 0, not {value!r}.")
    return float(value)
