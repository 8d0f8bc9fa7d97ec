"""A table's observations, numbered, without the rows that only decorate it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from leastwise.design.names import name_key
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Indices
from leastwise.kernels.pipeline import map_ahead
from leastwise.sources.cells.parser import Parsed, Parser
from leastwise.sources.layout.totals import RunningTotals, labelled_totals
from leastwise.sources.table import Cells, Loader
from leastwise.sources.tables.odd_cells import OddCells
from leastwise.wording import option

TOTALS, HEADERS, REMARKS = "totals", "the header again", "remarks"


@dataclass(frozen=True)
class Observations:
    """Consecutive rows of data."""

    rows: Rows
    first: int  # how many come before them in the file
    share: float  # of the file
    unreadable: Mask  # rows with a feature that could not be read
    left_out: dict[str, list[int]] = field(default_factory=dict)  # lines, by what they hold
    odd: OddCells = field(default_factory=OddCells)


def read_observations(
    parser: Parser, loaders: Iterator[Loader], schema: Schema, threads: int, *, strict: bool,
    lenient: bool = False,
) -> Iterator[Observations]:  # fmt: skip
    """A ragged line, or an unreadable target or weight, is an error; if ``strict``, so is an
    unreadable feature. If ``lenient``, such lines are left out and such cells are gaps."""
    table = parser.table

    def clean(load: Loader) -> tuple[Parsed, Observations]:
        parsed = parser.parse(load())
        return parsed, _without_decoration(parser, parsed, schema, strict, lenient)

    def no_rows() -> Cells:
        return Cells(pl.DataFrame(schema=dict.fromkeys(parser.columns, pl.String)), range(0), 0)

    batches = map_ahead(clean, chain([next(loaders, no_rows)], loaders), threads)
    if not table.typed_by_hand:
        for _, found in batches:
            yield replace(found, first=int(sum(found.rows.lines[:1])) - table.first_line)
        return

    totals = RunningTotals(schema)
    count, held = 0, None
    for parsed, found in batches:
        if len(found.rows):
            totals.add(found.rows)
            if held:
                yield held[1]
            held = parsed, replace(found, first=count)
            count += len(found.rows)
        else:
            yield found
    if held:
        parsed, last = held
        ends = totals.at_the_foot(parsed, last.rows)
        if head := totals.at_the_head():
            if last.first:  # it has been learned by now
                raise InputError(
                    f"{table.place(head)} is the total of the rows below. "
                    f"Leave it out with {option('rows', f'{head + 1}:')}."
                )
            ends[0] = True
        left_out = {
            **last.left_out,
            TOTALS: last.left_out[TOTALS] + np.asarray(last.rows.lines)[ends].tolist(),
        }
        yield replace(
            last, rows=last.rows.where(~ends), unreadable=last.unreadable[~ends], left_out=left_out
        )


def _without_decoration(
    parser: Parser, parsed: Parsed, schema: Schema, strict: bool, lenient: bool
) -> Observations:
    batch, unreadable = parsed.batch, np.zeros(len(parsed.rows), bool)
    is_odd = parsed.faults or parsed.flagged or parsed.conversions or batch.ragged
    if not (parser.table.typed_by_hand or is_odd):
        return Observations(parsed.rows, 0, batch.share, unreadable)
    keep, left_out = ~unreadable, {}
    if parser.table.typed_by_hand:
        target = schema.columns[0].name
        filled = filled_cells(batch, parsed.rows.gaps(target))
        headers = _repeated_headers(parser, parsed, target)
        totals = labelled_totals(parsed, schema) & ~headers
        remarks = np.zeros(len(keep), bool)
        for fault in parsed.faults:  # a footnote, which a spreadsheet pads with empty cells
            remarks[fault.positions] = (filled[fault.positions] == 1) & ~totals[fault.positions]
        keep = ~((filled == 0) | headers | totals | remarks)
        lines = np.asarray(batch.lines)
        left_out = {
            TOTALS: lines[totals].tolist(),
            HEADERS: lines[headers].tolist(),
            REMARKS: batch.remarks + lines[remarks].tolist(),
        }
    odd = OddCells.of(parser, parsed, keep)
    if not lenient:
        needed = schema.columns if strict else schema.columns_of(schema.essential)
        if batch.ragged or any(column.name in odd.unreadable for column in needed):
            raise odd.error()
        for fault in parsed.faults:
            unreadable[fault.positions] = True
        odd = replace(odd, unreadable={})  # their rows are skipped, and reported as such
    return Observations(parsed.rows.where(keep), 0, batch.share, unreadable[keep], left_out, odd)


def filled_cells(batch: Cells, doubtful: Mask) -> Indices:
    """How many cells hold more than a rule of dashes. Rows not in doubt count as full."""
    filled = np.full(len(doubtful), batch.cells.width + len(batch.ready))
    if doubtful.any():
        cells = batch.cells.filter(doubtful)
        filled[doubtful] = sum(
            (
                column.str.contains(r"[^\s=_+:-]").fill_null(False)
                if column.dtype == pl.String
                else column.is_not_null()
            ).to_numpy()
            for column in cells
        )
    return filled


def _repeated_headers(parser: Parser, parsed: Parsed, target: str) -> Mask:
    """The header once more, as where files were joined. Its columns must not have moved."""
    repeated = np.zeros(len(parsed.rows), bool)
    for fault in parsed.faults:
        if fault.column.name == target:
            cells = fault.cells.gather(fault.positions)
            repeated[fault.positions] = [_is_name(str(cell), target) for cell in cells]
    titles = dict(zip(parser.table.names, parser.table.titles, strict=True))
    for position in np.flatnonzero(repeated).tolist():
        for name in parser.columns:
            cell = str(parsed.batch.cells[name][position] or "")
            if not _is_name(cell, titles[name]):
                line = int(parsed.batch.lines[position])
                raise InputError(
                    f"{parser.table.place(line)} is another header, with {quoted(cell)} in place "
                    f"of {quoted(name)}. Read one table, with {option('rows', f':{line - 1}')} or "
                    f"{option('rows', f'{line}:')}."
                )
    return repeated


def _is_name(cell: str, name: str) -> bool:
    """A header may be a comment."""
    return name_key(cell.lstrip("#")) == name_key(name.lstrip("#"))
