"""When a fresh fit reads a long table again for its worst rows: a plain fit seldom does."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.schema import Schema
from leastwise.fitting.tables.checking.extremes import Judge, hides_far_rows, remote_columns
from leastwise.fitting.tables.repeats.fingerprint import (
    fingerprints_of,
    hash_in_place,
    learned_from,
)
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Indices
from leastwise.sources.opening import open_tables
from leastwise.sources.reopening import way_back_to
from leastwise.sources.source import together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables

LABEL = "Finding the largest misses"


def judge_of(model: TableFit) -> Judge:
    """For the rows that it learned."""
    design, sampled = model.design, model.sampled
    remote = remote_columns(design, design.census, model.fit.moments)
    judge = Judge(model.equation, model.schema, remote)
    return replace(judge, split=sampled.split, unseen_by=sampled.unseen_by) if sampled else judge


def before_closing(model: TableFit, tables: Tables, given: Any, for_report: bool) -> TableFit:
    """The pass is made now if it is asked for or warranted. Otherwise it waits for a report."""
    if not (sampled := model.sampled) or sampled.sample.has_extremes:
        return model
    if for_report or hides_far_rows(model.fit, model.equation, sampled.sample):
        return with_extremes(model, tables)
    return replace(model, sampled=sampled._replace(table=way_back_to(given)))


def before_reporting(model: TableFit) -> TableFit:
    """With the extremes of its table, if that is still to be had."""
    if model.sampled and (given := model.sampled.table()) is not None:
        # The file may have gone or the cluster closed, and a lazy frame's engine raises what it
        # likes. The page then says what it has drawn.
        with suppress(Exception), open_tables(given) as tables:
            return with_extremes(model, tables, is_checked=True)
    return model


def with_extremes(model: TableFit, tables: Tables, is_checked: bool = False) -> TableFit:
    """`tables` are those that it learned. If that `is_checked` and untrue, nothing is added."""
    sampled, schema = model.sampled, model.schema
    if not (sampled and model.fit.moments and tables.can_be_read) or sampled.sample.has_extremes:
        return model
    sample = sampled.sample
    judge, prints = judge_of(model), partial(fingerprints_of, schema, ())
    in_place = partial(_hash_at, sample.ids, schema)
    of = together(judge, prints, in_place) if is_checked else together(judge)
    farthest, *found = tables.read(LABEL, schema).reduce(of)
    if found and (
        learned_from(tables, found[0]) != model.learned
        or found[1] % 2**64 != hash_in_place(sample.rows, sample.ids, schema)
    ):
        return model
    return replace(model, sampled=sampled._replace(sample=farthest.beside(sample)))


def _hash_at(sampled: Indices, schema: Schema, batch: Batch) -> int:
    """Of the rows that are now in the sample's places. A fingerprint would miss a sort."""
    places = np.flatnonzero(np.isin(batch.ids, sampled))
    return hash_in_place(batch.rows[places], batch.ids[places], schema) if len(places) else 0
