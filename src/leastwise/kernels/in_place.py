"""Accumulators that are too large to copy for every batch."""

import copy
from abc import ABC, abstractmethod
from typing import Self


class GrowsInPlace(ABC):
    """`+=` changes it, and shares nothing with the other. `+` leaves both as they are, as a
    scheduler that may run a task again requires."""

    @abstractmethod
    def __iadd__(self, other: Self, /) -> Self: ...

    def __add__(self, other: Self, /) -> Self:
        return copy.deepcopy(self).__iadd__(other)
