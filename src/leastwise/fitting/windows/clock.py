"""The order column as times that compare and subtract exactly."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import polars as pl

from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Column, Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.windows.window import SECOND, Span
from leastwise.kernels.arrays import Array, Floats
from leastwise.sources.cells.durations import SECONDS
from leastwise.sources.table import Table
from leastwise.wording import option

_DAY = 86_400 * SECOND
_NEAR = 10_000  # days from the origin, within which float64 days hold every microsecond


@dataclass(frozen=True)
class Clock:
    """Dates, durations and integers become whole ticks from the column's origin. Typed dates and
    integers are read as keys, and so never pass through a float. Other numbers stay floats."""

    column: Column
    variable: str
    tick: int  # nanoseconds, or 0 if the column is not one of times

    @classmethod
    def of(cls, schema: Schema, table: Table) -> "Clock | None":
        if schema.order is None:
            return None
        column = schema.column[str(schema.order.column)]
        dtype = table.type_of(*table.find([column.name]))
        is_time = column.kind == "date" or column.unit == SECONDS
        is_exact = dtype.is_integer() or (column.kind == "date" and dtype == pl.Datetime)
        tick = 1 if dtype == pl.Datetime and getattr(dtype, "time_unit", "") == "ns" else 1000
        column = replace(column, is_key=column.is_key or is_exact)
        return cls(column, schema.order.name, tick * is_time)

    def reading(self, schema: Schema) -> Schema:
        """The schema whose rows `read` takes."""
        columns = tuple((schema.column | {self.column.name: self.column}).values())
        order = schema.order and replace(schema.order, origin=self.column.origin)
        return replace(schema, columns=columns, order=order)

    def read(self, rows: Rows) -> tuple[Array, Mask]:
        """Each row's time, and whether it has one."""
        values, keys = rows.numbers[self.variable], rows.keys.get(self.column.name)
        has_time = ~np.isnan(values)
        dtype = pl.Null if keys is None else keys.dtype
        if keys is not None and dtype == pl.Datetime and self.column.kind == "date":
            ticks = keys.dt.epoch("ns" if self.tick == 1 else "us").fill_null(0).to_numpy()
            return ticks - int(self.column.origin) * _DAY // self.tick, has_time
        if keys is not None and dtype == pl.Int64 and not self.tick:
            return keys.fill_null(0).to_numpy() - int(self.column.origin), has_time
        values = np.where(has_time, values, 0.0)
        if not self.tick:
            return values, has_time
        unit = (_DAY if self.column.kind == "date" else SECOND) // 1000  # microseconds
        whole, part = np.divmod(values, 1)
        grain = np.where(np.abs(values) * unit < _NEAR * _DAY / 1000, 1, 1000)
        rest = np.rint(part * unit / grain).astype(np.int64) * grain
        return (whole.astype(np.int64) * unit + rest) * (1000 // self.tick), has_time

    def values(self, times: Floats) -> Floats:
        """As the column has them: days since 1970 UTC, seconds, or its own numbers."""
        unit = (_DAY if self.column.kind == "date" else SECOND) / self.tick if self.tick else 1
        return times / unit + self.column.origin

    def ticks(self, span: Span) -> Fraction:
        return span.length / (self.tick or 1)

    def limit(self, span: Span, times: Array) -> float:
        """What the difference of two of these times stays below, if they are within the span."""
        ticks = self.ticks(span)
        if times.dtype.kind != "f":
            return min(math.ceil(ticks), 2**63 - 1)
        # 1000.3 − 1000 is less than 0.3, but is on the edge as it was written.
        blur = 2 * math.ulp(abs(self.column.origin) + float(np.abs(times).max()))
        return float(ticks) - min(blur, 1e-4 * float(ticks))


def require_clock(clock: Clock | None, span: Span | None) -> None:
    if not span:
        return
    if not clock:
        raise InputError(f"A span needs {option('order')}: the column with each row's time.")
    name = quoted(clock.column.name)
    if span.is_time and not clock.tick:
        raise InputError(
            f"A span of time needs dates, but {name} holds numbers. Convert them, or give the "
            "span in those numbers, as in 3600i."
        )
    if clock.tick and not span.is_time:
        raise InputError(f"{name} holds times, so give the span a unit, as in 30d or 12h.")
