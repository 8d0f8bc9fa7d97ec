"""Between the live fits to a table's groups and the structs of a model file."""

from typing import Any

import numpy as np
import polars as pl

from leastwise.design.design import Design
from leastwise.design.shifting import needing_origins
from leastwise.design.terms import Term
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.keys import KEY_TYPES
from leastwise.fitting.groups.options import require_groupable
from leastwise.fitting.groups.robust_errors import Meats
from leastwise.fitting.groups.summaries import GroupSummaries, Tallied
from leastwise.fitting.groups.tallying import kept_terms, tallied_terms
from leastwise.fitting.tables.repeats.fingerprint import LearnedTable
from leastwise.fitting.tables.results import Results
from leastwise.inference.covariance.choice import Cov
from leastwise.kernels.double_double import DoubleDouble
from leastwise.moments.stacks.stack import MomentStack
from leastwise.moments.stacks.triangles import entry
from leastwise.storage import version_3 as stored
from leastwise.storage.arrays import packed, unpacked
from leastwise.storage.conversion import (
    converted,
    live_settings,
    live_sketch,
    stored_census,
    stored_sketch,
)
from leastwise.storage.ids import live_ids, stored_ids
from leastwise.storage.version_1 import Learned
from leastwise.storage.version_2 import Census

_COUNT, _FLAG = "<i8", "<u1"


def stored_groups(fit: GroupFit) -> stored.GroupContents:
    own, meats = fit.summaries.tallied, fit.meats
    tallied = _stored_stack(own)
    tallied.low, tallied.high = packed(own.low), packed(own.high)
    tallied.tallies = [(term, packed(sums)) for term, sums in own.tallies.items()]
    types: dict[str, Any] = {
        name: dtype.categories.to_list() if isinstance(dtype, pl.Enum) else type(dtype).__name__
        for name, dtype in fit.key_types.items()
    }
    groups = stored.Groups(
        stored_ids(fit.index), types, fit.frame_kind, [*own.terms], tallied,
        {name: packed(each) for name, each in fit.offsets.items()},
        meats and _stored_meats(meats),
    )  # fmt: skip
    return stored.GroupContents(
        converted(stored.Schema, fit.schema), converted(stored.Method, fit.method),
        converted(stored.Results, fit.results), converted(tuple[Learned, ...], fit.learned),
        stored_sketch(fit.sketch), converted(Census, stored_census(fit.design.census)), groups,
    )  # fmt: skip


def _stored_meats(meats: Meats) -> stored.Meats:
    scores, lone_rows = _stored_stack(meats.scores), _stored_stack(meats.lone_rows)
    return stored.Meats(scores, lone_rows, packed(meats.is_current, _FLAG))


def _stored_stack(tallied: Tallied) -> stored.Tallied:
    stack = tallied.stack
    return stored.Tallied(
        packed(stack.triangles.parts), packed(stack.count, _COUNT), stack.resolution[:, 0].tolist()
    )


def live_groups(contents: stored.GroupContents) -> GroupFit:
    """Raises ValueError or LookupError for contents that contradict themselves."""
    (schema, census, method), groups = live_settings(contents), contents.groups
    require_groupable(method, schema)
    index = live_ids({name: groups.ids[name] for name in schema.by})
    terms, n = [Term(*term) for term in groups.terms], len(index)
    own = groups.tallied
    low, high = (unpacked(each, len(terms) + 1, n) for each in (own.low, own.high))
    tallies = {Term(*term): unpacked(sums, n) for term, sums in own.tallies}
    tallied = Tallied(terms, _live_stack(own, terms, n), low, high, tallies)
    design, kept = Design(schema, census), kept_terms(schema, census)
    numbers = (term for term in kept if term.degree == 1 and not term.levels)
    is_consistent = (
        len(set(terms)) == len(terms)
        and set(terms) <= set(kept)
        and {*design.terms, *numbers} <= set(design.by_level(terms))
        and tallies.keys() == set(tallied_terms(schema, census))
        and tallied.stack.count.sum() == census.rows
        and groups.offsets.keys() == set(needing_origins(schema))
        and groups.types.keys() <= set(schema.by)
        and (groups.meats is None) == Cov.parse(method.cov).is_classical
    )
    if not is_consistent:
        raise ValueError("its summaries do not go with its columns")
    meats = None
    if groups.meats:
        scores, lone_rows = (
            Tallied(terms, _live_stack(each, terms, n), low, high, {})
            for each in (groups.meats.scores, groups.meats.lone_rows)
        )
        meats = Meats(scores, lone_rows, unpacked(groups.meats.is_current, n, dtype=_FLAG) > 0)
    return GroupFit(
        design, method, GroupSummaries(index, tallied),
        {name: unpacked(each, n) for name, each in groups.offsets.items()}, meats,
        converted(Results, contents.results), converted(tuple[LearnedTable, ...], contents.learned),
        live_sketch(contents.sketch), {k: _live_type(v) for k, v in groups.types.items()},
        groups.frame,
    )  # fmt: skip


def _live_stack(tallied: stored.Tallied, terms: list[Term], n: int) -> MomentStack:
    stack = MomentStack(
        DoubleDouble(unpacked(tallied.triangles, 2, entry(len(terms) + 2, 0), n)),
        unpacked(tallied.count, n, dtype=_COUNT),
        np.reshape(tallied.resolution, (len(terms) + 1, 1)),
    )
    if stack.count.min() < 0 or (np.sign(stack.weight) != np.sign(stack.count)).any():
        raise ValueError("a group's weight does not go with its count")
    return stack


def _live_type(kind: str | list[str]) -> pl.DataType:
    return KEY_TYPES[kind]() if isinstance(kind, str) else pl.Enum([*dict.fromkeys(kind)])
