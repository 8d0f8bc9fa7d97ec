"""X, y and weights as a `Source`. Subclasses hold them on a Dask cluster or on a device."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, ClassVar, Self

import numpy as np

from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.matrices.checks import require_finite
from leastwise.matrices.predict import predict
from leastwise.matrices.rescale import rescale, rescale_sparse
from leastwise.moments.column_statistics import ColumnStatistics, column_statistics
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.choose import target_groups
from leastwise.sources.arrays.inputs import as_matrix
from leastwise.sources.source import A

Selection = slice | Indices

_GATHERED_VALUES = 1 << 21


@dataclass(slots=True)
class Dataset:
    """Rows in memory, which are their own one batch. Only small results come back from rows that
    are held anywhere else, and their predictions stay with them."""

    X: Any
    """(rows, features). In memory, `Columns` or a sparse matrix."""
    y: Any = None
    """(rows,) or (rows, targets), as the caller gave it."""
    weights: Any = None
    names: list[str] | None = None
    labels: tuple[list[Any] | None, list[Any] | None] = (None, None)
    """Of the columns of X and of y, whether or not they are strings."""

    is_in_memory: ClassVar[bool] = True

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def __getitem__(self, rows: Selection) -> Self:
        X, y, weights = (None if v is None else v[rows] for v in (self.X, self.y, self.weights))
        return replace(self, X=X, y=y, weights=weights)

    @property
    def n_targets(self) -> int:
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    @property
    def weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def flattened(self) -> Self:
        """With the one column of y as (rows,)."""
        return replace(self, y=self.y[:, 0])

    def split_targets(self) -> list[Self]:
        """These rows with each of the `target_groups`."""
        groups = target_groups(self.X.shape[1], self.n_targets)
        return [self] if len(groups) == 1 else [replace(self, y=self.y[:, g]) for g in groups]

    def arrays(self, purpose: str = "This method") -> tuple[Any, Any, Floats | None]:
        """X, y as (rows, targets) and the weights, for a purpose that needs them in memory."""
        return self.X, self.y if self.y is None else as_matrix(self.y), self.weights

    def require_finite(self) -> None:
        """Rows that are not in memory are checked as each batch is read, and not here."""
        for values, what in ((self.X, "X"), (self.y, "y")):
            if self.is_in_memory and values is not None:
                require_finite(values, what)

    def reduce(self, of: Callable[[Dataset], A]) -> A:
        return of(self)

    def summarize(self, onto: Moments | None = None, n_jobs: int | None = None) -> Moments:
        """The summary of these rows, together with those of `onto`."""
        return summarize(self.X, self.y, self.weights, onto=onto, n_jobs=n_jobs)

    def summarize_groups(
        self, onto: Sequence[Moments] = (), n_jobs: int | None = None
    ) -> list[Moments]:
        """As `summarize`, for each of the `target_groups`."""
        parts = self.split_targets()
        if len(parts) == 1:
            return [self.summarize(onto[0] if onto else None, n_jobs)]
        try:
            return [part.summarize(earlier, n_jobs) for part, earlier in zip_longest(parts, onto)]
        except ValueError:
            self.require_finite()  # to give the target its number among all
            raise

    def summarize_each(self, parts: Iterable[Selection], n_jobs: int | None) -> Iterator[Moments]:
        """The summary of each selection. Scattered rows are gathered a batch at a time."""
        step = max(_GATHERED_VALUES // self.X.shape[1], 16 * self.X.shape[1])
        for rows in parts:
            batches: list[Selection] = [rows]
            if not isinstance(rows, slice) and len(rows) > step:
                batches = list(np.array_split(rows, -(-len(rows) // step)))
            try:
                each = (self[batch].summarize(n_jobs=n_jobs) for batch in batches)
                yield sum(each, next(each))
            except ValueError:
                self.require_finite()  # to give the row its number in the whole table
                raise

    def statistics(self) -> ColumnStatistics:
        return column_statistics(self.X, self.weights)

    def predict(
        self, coef: Floats, intercept: Any, n_jobs: int | None = None, origin: Floats | None = None
    ) -> Any:
        """`(X - origin) @ coef.T + intercept`, where `coef` has one or two axes."""
        lines = coef.reshape(-1, self.X.shape[1])
        predictions = predict(self.X, lines, intercept, True, n_jobs=n_jobs, origin=origin)
        return predictions[:, 0] if coef.ndim == 1 else predictions

    def rescale(self, mean: Floats, scale: Floats, inverse: bool, in_place: bool = False) -> Any:
        """`(X - mean) / scale`, or its inverse."""
        if not is_sparse(self.X):
            return rescale(self.X, mean, scale, inverse=inverse, in_place=in_place)
        if mean.any():
            raise ValueError("Centring would fill in a sparse matrix. Pass with_mean=False.")
        return rescale_sparse(self.X, scale, inverse=inverse, in_place=in_place)


def not_in_memory(purpose: str, place: str, remedy: str) -> TypeError:
    return TypeError(
        f"{purpose} needs the rows in memory, and will not collect a {place}. Use a model "
        f"that works from a summary, such as LinearRegression or Lasso, or {remedy}."
    )
