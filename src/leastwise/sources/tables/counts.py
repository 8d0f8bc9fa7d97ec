"""What became of the rows: used, skipped or unanswered, and why."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from leastwise.design.formula.writing import numeral
from leastwise.design.limits import LARGEST
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable
from leastwise.errors import InputError, quoted
from leastwise.sources.cells.parser import Fault
from leastwise.sources.table import Cells, Table
from leastwise.wording import counted, option


@dataclass(frozen=True)
class RowCounts:
    """A skipped row has one reason, but may lack values in several columns."""

    read: int = 0
    used: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)  # by column, in the rows skipped for it

    @property
    def skipped(self) -> int:
        """Rows that were read and not used."""
        return self.read - self.used

    def with_any_features(self) -> "RowCounts":
        """As if a row needed only its target and its weight."""
        reasons = {why: n for why, n in self.reasons.items() if why in ("no target", "no weight")}
        return RowCounts(self.read, self.read - sum(reasons.values()), reasons)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.read + other.read,
            self.used + other.used,
            dict(Counter(self.reasons) + Counter(other.reasons)),
            dict(Counter(self.missing) + Counter(other.missing)),
        )


@dataclass(frozen=True)
class Occurrences:
    """How often each thing happened, and where it first did."""

    found: dict[str, tuple[int, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, masks: dict[str, Mask], rows: Rows, table: Table) -> "Occurrences":
        """From the rows in which each thing happened."""
        return cls(
            {
                what: (int(np.count_nonzero(mask)), table.place(rows.lines[mask.argmax()]))
                for what, mask in masks.items()
                if mask.any()
            }
        )

    @classmethod
    def of_lines(cls, lines: dict[str, list[int]], table: Table) -> "Occurrences":
        """From the lines on which each thing happened."""
        return cls({what: (len(at), table.place(min(at))) for what, at in lines.items() if at})

    @classmethod
    def of_faults(cls, faults: list[Fault], batch: Cells, table: Table) -> "Occurrences":
        """From the cells that could not be read."""
        found = {}
        for fault in faults:
            column, first = fault.column, int(fault.positions[0])
            place = f"{table.place(batch.lines[first])}: {quoted(fault.cells[first])}"
            found[f"{quoted(column.name)} is not a {column.kind}"] = len(fault.positions), place
        return cls(found)

    def __add__(self, other: "Occurrences") -> "Occurrences":
        found = dict(self.found)
        for what, (count, place) in other.found.items():
            earlier, first_place = found.get(what, (0, place))
            found[what] = earlier + count, first_place
        return Occurrences(found)

    def sentences(self, template: str, noun: str = "row") -> list[str]:
        """``template`` may use ``{count}`` and ``{what}``. The first place follows."""
        return [
            template.format(count=counted(count, noun), what=what)
            + f" ({'first at ' * (count > 1)}{place})."
            for what, (count, place) in self.found.items()
        ]


def usable_rows(
    rows: Rows, schema: Schema, table: Table, unreadable: Mask
) -> tuple[Mask, RowCounts]:
    """The rows that can be learned from or scored."""
    faults = {"no target": np.isnan(rows.numbers[schema.target.name])}
    if schema.weight:
        weights = rows.numbers[schema.weight.name]
        if (negative := weights < 0).any():
            raise InputError(
                f"{table.place(rows.lines[negative.argmax()])}, column "
                f"{quoted(schema.weight.column)}: a weight cannot be negative."
            )
        faults["no weight"] = ~(weights > 0)
    faults["an unreadable cell"] = unreadable
    for name in schema.required_keys:
        if rows.keys[name].null_count():
            faults[f"no {name}"] = rows.keys[name].is_null().to_numpy()
    if schema.order and schema.order.name in rows.numbers:
        faults[f"no {schema.order.column}"] = rows.gaps(schema.order.name)
    usable, reasons = np.ones(len(rows), bool), {}
    for reason, mask in faults.items():
        reasons[reason] = int(np.count_nonzero(mask & usable))
        usable &= ~mask
    gaps = {} if schema.missing == "fill" else missing_values(rows, schema, table, usable)
    if gaps:
        lacking = np.logical_or.reduce(list(gaps.values()))
        reasons["a missing number" if schema.blank_is_level else "a missing value"] = int(
            np.count_nonzero(lacking)
        )
        usable &= ~lacking
    by_column = {name: int(np.count_nonzero(mask)) for name, mask in gaps.items()}
    return usable, RowCounts() + RowCounts(
        len(rows), int(np.count_nonzero(usable)), reasons, by_column
    )


def missing_values(rows: Rows, schema: Schema, table: Table, among: Mask) -> dict[str, Mask]:
    """Where each feature has a gap, by its columns. The policy may refuse the first."""
    gaps = {}
    for variable in schema.features:
        if variable.name in rows.numbers:
            mask = np.isnan(rows.numbers[variable.name]) & among
        elif variable.name in rows.labels and not (
            schema.blank_is_level or variable.blank_is_level
        ):
            level = schema.spelling_of(variable.name).level
            mask = ~rows.labels[variable.name].mask(level) & among
        else:
            continue
        if mask.any():
            gaps[" or ".join(variable.expression.columns)] = mask
    if gaps and schema.missing == "error":
        name = min(gaps, key=lambda name: gaps[name].argmax())
        raise InputError(
            f"{table.place(rows.lines[gaps[name].argmax()])}, column {quoted(name)}: the value is "
            f"missing, which {option('missing', 'error')} refuses. Fill it in, or "
            f"use {option('missing', 'fill')} or drop."
        )
    return gaps


def refuse_undefined(variable: Variable, cells: Rows, row: int, table: Table) -> NoReturn:
    """For a row, of columns, in which a variable has no value."""
    place, (name, *others) = table.place(cells.lines[row]), variable.expression.columns
    if others or name not in cells.numbers:
        raise InputError(
            f"{place}: {variable.name} has no finite value. Correct or remove the row."
        )
    number = float(cells.numbers[name][row])
    value = numeral(number) if math.isfinite(number) else str(number)
    is_plain_log = variable.subject != variable.name
    problem = "has no logarithm" if is_plain_log else f"gives no finite value for {variable.name}"
    if variable.column:
        problem = f"is too large: the limit is {LARGEST:g}"
    raise InputError(
        f"{place}, column {quoted(name)}: {quoted(value)} {problem}. "
        f"Correct it, or treat it as missing with {option('na', value)}."
    )
