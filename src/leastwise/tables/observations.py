"""A table's observations, numbered, without the rows that only decorate it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .errors import InputError
from .parser import Parsed, Parser
from .pipeline import map_ahead
from .rows import Mask, Rows
from .schema import Schema
from .table import Loader
from .totals import RunningTotals, empty_rows, labelled_totals, repeated_headers

TOTALS, HEADERS, REMARKS = "totals", "the header again", "remarks"


@dataclass(frozen=True)
class Observations:
    """Consecutive rows of data."""

    rows: Rows
    first: int  # how many come before them in the file
    share: float  # of the file
    unreadable: Mask  # rows with a feature that could not be read
    left_out: dict[str, list[int]] = field(default_factory=dict)  # lines, by what they hold


def read_observations(
    parser: Parser, loaders: Iterator[Loader], schema: Schema, threads: int, *, strict: bool
) -> Iterator[Observations]:
    """An unreadable target or weight is an error; if ``strict``, so is an unreadable feature."""
    table = parser.table

    def clean(load: Loader) -> tuple[Parsed, Observations]:
        parsed = parser.parse(load())
        return parsed, _without_decoration(parser, parsed, schema, strict)

    batches = map_ahead(clean, loaders, threads)
    if not table.typed_by_hand:
        yield from (replace(found, first=int(found.rows.lines[0]) - 1) for _, found in batches)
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
        line = int(last.rows.lines[-1])
        if totals.ends_in_total(parsed, int(np.searchsorted(parsed.batch.lines, line))):
            left_out = {**last.left_out, TOTALS: [*last.left_out.get(TOTALS, []), line]}
            last = Observations(
                last.rows[:-1], last.first, last.share, last.unreadable[:-1], left_out
            )
        yield last


def _without_decoration(
    parser: Parser, parsed: Parsed, schema: Schema, strict: bool
) -> Observations:
    batch, keep, left_out = parsed.batch, np.ones(len(parsed.rows), bool), {}
    if parser.table.typed_by_hand:
        empty = empty_rows(parsed, schema.target.name)
        headers = repeated_headers(parsed, schema.target.name)
        totals = labelled_totals(parsed, empty) & ~headers
        keep = ~(empty | headers | totals)
        left_out = {
            TOTALS: batch.lines[totals].tolist(),
            HEADERS: batch.lines[headers].tolist(),
            REMARKS: batch.remarks,
        }
    unreadable = np.zeros(len(keep), bool)
    for fault in parsed.faults:
        positions = fault.positions[keep[fault.positions]]
        if len(positions) and (strict or fault.column in (schema.target, schema.weight)):
            raise InputError(parser.explain(fault, batch, int(positions[0])))
        unreadable[positions] = True
    return Observations(parsed.rows.where(keep), 0, batch.share, unreadable[keep], left_out)
