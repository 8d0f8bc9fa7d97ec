"""The steps of fitting every group, and of adding rows to them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.keys import KeyIndex
from leastwise.design.origins import without_shared_origins
from leastwise.design.schema import Schema
from leastwise.design.terms import summary_terms
from leastwise.diagnostics.scores import Scores
from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.groups.collecting import collect
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.options import require_groupable
from leastwise.fitting.groups.origins import GroupOrigins, find_origins
from leastwise.fitting.groups.robust_errors import Meats, measure_meats
from leastwise.fitting.groups.summaries import GroupSummaries
from leastwise.fitting.groups.tallying import Learning
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.reading.knots import with_knots
from leastwise.fitting.tables.reading.spellings import with_levels_settled
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.term_moments import SQUARES_TOO_LARGE, TermMoments
from leastwise.fitting.tables.repeats.fingerprint import learned_from
from leastwise.fitting.tables.repeats.refusing import refuse_repeats, repeated_tables
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.training import require_bases
from leastwise.inference.covariance.choice import Cov
from leastwise.matrices.checks import UNDERFLOW, out_of_range
from leastwise.solvers.method import Method
from leastwise.sources.frames.outputs import FrameKind
from leastwise.sources.roles.assigning import Roles
from leastwise.sources.tables.batches import Reading
from leastwise.sources.tables.tables import Tables
from leastwise.wording import counted


def train_groups(
    tables: Tables, roles: Roles, method: Method, key_types: Mapping[str, pl.DataType],
    frame_kind: FrameKind,
) -> GroupFit:  # fmt: skip
    method, cov = replace(method, fit_intercept=roles.schema.intercept), Cov.parse(method.cov)
    require_groupable(method, roles.schema)
    schema = with_knots(without_shared_origins(roles.schema), tables, Split())
    origins = find_origins(tables, schema)
    if cov.is_classical:
        tables.expect_last_pass()
    source = tables.read("Fitting", schema, any_size=True)
    summaries, (reading, census, prints) = collect(source, schema.by, Learning(origins))
    _require_rows(reading)
    design, learned = _design(schema, census, summaries), learned_from(tables, prints)
    require_bases(Fit(method, None, design=design))
    results = Results(
        reading.counts, _unscored(census), set_aside=roles.set_aside,
        notes=(*reading.notes, *roles.notes),
        warnings=(*reading.warnings, *repeated_tables(learned)),
    )  # fmt: skip
    sketch = sum((fingerprint.sketch for fingerprint in prints.values()), Sketch())
    fit = GroupFit(
        design, method, summaries, origins.of_groups(summaries.index), None, results, learned,
        sketch, key_types, frame_kind,
    )  # fmt: skip
    if cov.is_classical:
        return fit
    return replace(fit, meats=measure_meats(tables, fit.index, fit.lines(), cov))


def updated_groups(old: GroupFit, tables: Tables, allow_repeats: bool = False) -> GroupFit:
    """The fits to the old rows and these."""
    schema, origins = old.schema, _keeping_origins(old, tables)
    if allow_repeats:
        tables.expect_last_pass()
    learning = Learning(origins, [1, *(table.rows for table in old.learned)])
    source = tables.read("Updating", schema, any_size=True)
    new, (reading, census, prints) = collect(source, schema.by, learning)
    _require_rows(reading)
    touched = old.index.find(new.index.keys())[new.tallied.stack.count > 0]
    touched = touched[touched >= 0]
    # A row's hash leaves out its keys, but a row of a new group repeats no old one.
    if not allow_repeats and (len(touched) or len(prints) > 1):
        known = old if len(touched) else replace(old, learned=(), sketch=Sketch())
        refuse_repeats(known, tables, prints, census)
    summaries, whole = old.summaries + new, old.design.census + census
    design, added = _design(schema, whole, summaries), len(summaries.index) - len(old.index)
    meats, terms = None, summaries.tallied.terms
    if old.meats:
        scores, lone_rows, is_current = old.meats.take(
            np.r_[: len(old.index), [-1] * added].astype(np.intp)
        )
        is_current[touched if design.spellings == old.design.spellings else slice(None)] = False
        meats = Meats(scores.in_terms(terms), lone_rows.in_terms(terms), is_current)
    results = Results(
        old.results.rows + reading.counts, _unscored(whole), set_aside=old.results.set_aside,
        split_note=f"The last update added {counted(census.rows, 'row')}, and "
        f"{counted(added, 'new group')}.",
        notes=tuple(reading.notes),
        warnings=(*reading.warnings, *remarks.changed_units(old.design, census)),
    )  # fmt: skip
    return replace(
        old, design=design, summaries=summaries, meats=meats,
        offsets=origins.of_groups(summaries.index), results=results,
        learned=old.learned + learned_from(tables, prints),
        sketch=sum((fingerprint.sketch for fingerprint in prints.values()), old.sketch),
    )  # fmt: skip


def _keeping_origins(old: GroupFit, tables: Tables) -> GroupOrigins:
    """Only a group that has no rows yet gets new ones."""
    new = find_origins(tables, old.schema)
    if not new.offsets:
        return new
    index, kept = KeyIndex.of(old.index.keys()), np.flatnonzero(old.summaries.tallied.stack.count)
    index.add(new.index.keys())
    offsets = new.of_groups(index)
    for name, each in offsets.items():
        each[kept] = old.offsets[name][kept]
    return GroupOrigins(index, offsets)


def _require_rows(reading: Reading) -> None:
    if not reading.counts.used:
        notes = remarks.skipped_note(reading.counts)
        raise InputError(" ".join(["There is no row to learn.", *notes]))


def _unscored(census: Census) -> Scores:
    """Each group has scores of its own."""
    return Scores(census.rows, None, None, None, None, None)


def _design(schema: Schema, census: Census, summaries: GroupSummaries) -> Design:
    tallied, seen = summaries.tallied, TermMoments(census)
    for j, place in enumerate(tallied.stack.diagonal_entries):
        spread = tallied.stack.triangles.hi[place]
        if not np.isfinite(spread.max()):
            raise InputError(SQUARES_TOO_LARGE)
        if spread.min() < UNDERFLOW:
            varies = tallied.low[j] < tallied.high[j]
            if (varies & (spread < UNDERFLOW)).any():
                name = tallied.terms[j].alone if j < len(tallied.terms) else schema.target.name
                raise InputError(str(out_of_range(name or "a product", too_large=False)))
    if census.mixed:  # all the rows together tell whether spellings differ
        terms = summary_terms(schema, census)
        seen = TermMoments(census, terms, tallied.in_terms(terms).stack.total().moments(0))
    design = Design(with_levels_settled(schema, seen), census)
    if not (design.terms or schema.intercept):
        raise InputError("The model has no terms and no intercept, so there is nothing to fit.")
    return design
