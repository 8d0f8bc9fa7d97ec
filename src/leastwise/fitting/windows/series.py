"""Rows as the arrays that windows are cut from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.design.census import Census
from leastwise.design.rows import Mask, Rows
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.kernels.threads import in_parallel, split_rows
from leastwise.sources.tables.batches import Reading


class TimedRows(NamedTuple):
    """What is needed of a batch."""

    position: int
    rows: Rows
    usable: Mask
    times: Array | None
    has_time: Mask
    census: Census
    reading: Reading


@dataclass(frozen=True)
class Series:
    """Every array has the rows along its last axis."""

    values: Floats
    """(parts, columns, n): the weight, the terms and the target. A second part holds what rounding
    took from the first. A row that is not learned has no weight, and a gap is zero."""
    has_terms: Mask
    groups: Array
    times: Array | None
    has_time: Mask

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: Indices) -> "Series":
        arrays = (None if each is None else take_rows(each, rows) for each in vars(self).values())
        return Series(*arrays)  # type: ignore[arg-type]

    @classmethod
    def concatenate(cls, parts: Sequence["Series"]) -> "Series":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        arrays = (None if each[0] is None else np.concatenate(each, axis=-1) for each in fields)
        return cls(*arrays)  # type: ignore[arg-type]


def take_rows(values: Array, rows: Indices) -> Array:
    """Along the last axis, on all threads: scattered rows wait on the memory."""
    out = np.empty((*values.shape[:-1], len(rows)), values.dtype)

    def take(share: slice) -> None:
        for line in np.ndindex(values.shape[:-1]):
            values[line].take(rows[share], out=out[line][share], mode="clip")  # "raise" would copy

    in_parallel(take, split_rows(len(rows), 1e-9 * out.size))
    return out


def sorted_rows(groups: Array, times: Array | None, has_time: Mask) -> Indices | None:
    """The rows that have a time, by group and then by time, with ties as they came. None if that
    is all of them, as they are."""
    order = None if has_time.all() else np.flatnonzero(has_time)
    by_group = _sorted_by(groups, order)
    if times is None or rise_in_each_group(*(_taken(each, by_group) for each in (groups, times))):
        return by_group
    return _sorted_by(groups, _sorted_by(times, order))


def rise_in_each_group(groups: Array, times: Array) -> bool:
    """Whether no time is before the last, among rows that are sorted by group."""
    falls = np.flatnonzero(times[1:] < times[:-1])
    return bool((groups[falls] != groups[falls + 1]).all())


def _taken(values: Array, order: Indices | None) -> Array:
    return values if order is None else values[order]


def _sorted_by(values: Array, order: Indices | None) -> Indices | None:
    values = _taken(values, order)
    if not (values[1:] < values[:-1]).any():
        return order
    if values.dtype.kind == "i" and values.min() >= 0:  # NumPy sorts narrow integers by radix
        values = values.astype(np.min_scalar_type(values.max()))
    ranked = np.argsort(values, kind="stable")
    return ranked if order is None else order[ranked]
