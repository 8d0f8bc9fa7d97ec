"""When a fresh fit reads a long table again for its worst rows: a plain fit seldom does."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.errors import InputError
from leastwise.fitting.tables.checking.extremes import Judge, hides_far_rows, remote_columns
from leastwise.fitting.tables.repeats.fingerprint import fingerprints_of, learned_from
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.sources.source import together
from leastwise.sources.tables.opening import open_tables
from leastwise.sources.tables.reopening import way_back_to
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
        # The file may have gone, or the cluster closed. The page then says what it has drawn.
        with suppress(InputError, OSError, RuntimeError), open_tables(given) as tables:
            return with_extremes(model, tables, is_checked=True)
    return model


def with_extremes(model: TableFit, tables: Tables, is_checked: bool = False) -> TableFit:
    """`tables` are those that it learned. If that `is_checked` and untrue, nothing is added."""
    sampled, schema = model.sampled, model.schema
    if not (sampled and model.fit.moments and tables.can_be_read) or sampled.sample.has_extremes:
        return model
    checks = [partial(fingerprints_of, schema, ())] * is_checked
    farthest, *prints = tables.read(LABEL, schema).reduce(together(judge_of(model), *checks))
    if prints and learned_from(tables, prints[0]) != model.learned:
        return model
    return replace(model, sampled=sampled._replace(sample=farthest.beside(sampled.sample)))
