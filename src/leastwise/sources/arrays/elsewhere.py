"""Rows that are not in this process's memory, and should stay where they are."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

if TYPE_CHECKING:
    from leastwise.kernels.arrays import Array, Floats
    from leastwise.moments.column_statistics import ColumnStatistics
    from leastwise.moments.moments import Moments

T = TypeVar("T")

_DASK_PACKAGES = {"dask", "dask_expr"}
_DEVICE_PACKAGES = {"cupy", "torch", "array_api_strict"}


class Elsewhere(ABC):
    """One column or a table, on a cluster or a GPU. Only small results come back from it."""

    place: str
    """What it is, for messages."""
    remedy: str
    """How a user brings it into memory."""
    shape: tuple[Any, ...]
    """The number of rows is NaN until `len` has counted them."""
    names: Sequence[str] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def refuse(self, what: str) -> NoReturn:
        raise TypeError(
            f"{what} needs the rows in memory, and will not collect a {self.place}. Use a model "
            f"that works from a summary, such as LinearRegression or Lasso, or {self.remedy}."
        )

    def in_memory(self) -> Array | None:
        """A NumPy view, if the values turn out to be in this process after all."""
        return None

    def collect(self, what: str) -> Array:
        """The values, for a method that needs them in memory, if that moves nothing."""
        values = self.in_memory()
        return self.refuse(what) if values is None else values

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.refuse("This method")

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Any) -> Self: ...

    @abstractmethod
    def reshaped(self, ndim: int) -> Self:
        """One column, as (rows,) or (rows, 1)."""

    @abstractmethod
    def beside(self, values: Any, what: str) -> Self:
        """Targets or weights for these rows, held as they are."""

    @abstractmethod
    def reduce(self, measure: Callable[..., T], *others: Self | None) -> T:
        """Add up `measure(block, *other blocks)` over NumPy blocks of the same rows."""

    @abstractmethod
    def summarize(self, y: Self, weights: Self | None) -> Moments: ...

    @abstractmethod
    def statistics(self, weights: Self | None) -> ColumnStatistics: ...

    @abstractmethod
    def predict(self, coef: Floats, intercept: Any) -> Any:
        """`X @ coef.T + intercept` as the caller's kind of array. `coef` has one or two axes."""

    @abstractmethod
    def rescale(self, mean: Floats, scale: Floats, inverse: bool) -> Any:
        """`(X - mean) / scale`, or its inverse, as the caller's kind of array."""


@functools.cache
def _package_of(kind: type) -> str:
    """The package that this type is from, or of those that matter here, the one it builds on."""
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    return next((p for p in packages if p in _DASK_PACKAGES | _DEVICE_PACKAGES), packages[0])


def find(values: object, what: str = "X") -> Elsewhere | None:
    """Wrap a Dask collection or a device array. Their modules load only when one arrives."""
    kind: type = type(values)
    package = _package_of(kind)
    if package in _DASK_PACKAGES:
        from leastwise.sources.arrays.on_dask import Partitioned

        return Partitioned.of(values, what)
    if package in _DEVICE_PACKAGES:
        from leastwise.sources.arrays.on_device import OnDevice

        return OnDevice(values, what)
    return values if package == "leastwise" and isinstance(values, Elsewhere) else None
