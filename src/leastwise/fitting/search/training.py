"""The steps of a fit whose terms are searched for: sample, search, and fit them to all the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.census import Census
from leastwise.design.formula.binding import bind
from leastwise.design.formula.syntax import parse
from leastwise.design.names import ColumnFinder
from leastwise.design.schema import Schema, SearchStart
from leastwise.diagnostics.scores import Misses
from leastwise.errors import InputError, quoted
from leastwise.fitting.search.forward import MOST_TERMS
from leastwise.fitting.search.searching import Search, sample_size
from leastwise.fitting.tables import remarks
from leastwise.fitting.tables.options import LEAST_DEVIATION
from leastwise.fitting.tables.reading.holdout import FEWEST_ROWS, Holdout
from leastwise.fitting.tables.reading.sample import Sample, Sampler
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.fitting.tables.results import CrossValidation
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.training import misses_of_fold, train
from leastwise.kernels.threads import blas_threads
from leastwise.solvers.method import Method
from leastwise.sources.roles.assigning import Roles
from leastwise.sources.roles.habits import with_habits
from leastwise.sources.source import together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables
from leastwise.wording import listed, option


def search_and_train(
    tables: Tables, roles: Roles, start: SearchStart, method: Method, holdout: Holdout
) -> TableFit:
    """No search sees the held-out rows, and each fold is scored after a search of the others."""
    plain = start.schema
    split = holdout.split(tables, plain, method.penalty == "lasso" and method.tuned)
    sample, table = _sampled(tables, start)
    groups = split.groups(sample.rows, sample.ids)
    held = (groups == HELD_OUT) & (len(groups) >= FEWEST_ROWS)
    folds = np.unique(groups[groups != HELD_OUT]).tolist() if holdout.cv else []
    if holdout.cv and len(folds) < 2:
        raise InputError(f"There are too few rows for {option('cv')}.")
    given = None if start.tunes_ridge or method.penalty == "lasso" else method.alpha

    def search(done: int, fold: int) -> tuple[Search, Schema, Method, Split]:
        if tables.progress:
            tables.progress("Searching", len(sample.ids), done / (len(folds) + 1))
        searched = ~held if fold == HELD_OUT else ~held & (groups != fold)
        with blas_threads(1):  # so that the number of cores cannot break a tie another way
            found = Search(start, sample, table, split, searched, held, given)
        how = method
        if start.tunes_ridge:
            how = replace(
                method, penalty="ridge", alpha=found.alpha, tuned=False,
                least_deviation=LEAST_DEVIATION,
            )  # fmt: skip
        schema, its_split = _with_clock(_schema_of(found.formula, start, tables), split)
        return found, schema, how, its_split

    scored = [
        misses_of_fold(tables, *search(done, fold)[1:], fold) for done, fold in enumerate(folds)
    ]
    found, schema, how, split = search(len(folds), HELD_OUT)
    model = train(tables, replace(roles, schema=schema), how, replace(holdout, cv=None), split)
    model.fit.method = replace(model.fit.method, tuned=method.tuned or start.tunes_ridge)

    scores = tuple(fold.scores() for fold in scored if fold.rows)
    known = " ".join(remarks.giveaway(model.fit))
    warnings = [
        text for column, text in found.leaking_columns().items() if quoted(column) not in known
    ]
    if found.hits_term_limit:
        warnings.append(
            f"The search keeps at most {MOST_TERMS} terms, and more columns than that seem to "
            f"matter. {option('ridge', 'auto')} without {option('auto', True)} uses them all."
        )
    results = replace(
        model.results,
        cv=CrossValidation(sum(scored, Misses()).scores(), scores) if scores else None,
        warnings=(*model.results.warnings, *warnings),
        notes=(*model.results.notes, *_left_out(plain, schema)),
        search=found.record(),
    )
    sampled = model.sampled and model.sampled._replace(search=found.out_of_fold())
    return replace(model, results=results, holdout=holdout, sampled=sampled)


def _left_out(plain: Schema, found: Schema) -> list[str]:
    names = (name for block in found.blocks for name, _ in (*block.powers, *block.categories))
    used = found.columns_of(map(found.feature.__getitem__, names))
    unused = [column.name for column in plain.columns_of(plain.features) if column not in used]
    return [f"The search left out {listed(unused, 20)}."] if unused else []


def _sampled(tables: Tables, start: SearchStart) -> tuple[Sample, Census]:
    """The census also covers rows with a gap that are dropped: the equation may not need it."""
    plain, drops = start.schema, start.schema.missing == "drop"
    source = tables.read("Sampling", replace(plain, missing="fill") if drops else plain)
    candidates, table = source.reduce(
        together(Sampler(sample_size(start)), partial(_census, plain))
    )
    sample = candidates.sample()
    if not drops:
        return sample, table
    whole = ~sample.rows.in_any(map(sample.rows.gaps, sample.rows.numbers))
    numbers = {name: replace(spread, missing=0) for name, spread in table.numbers.items()}
    return Sample(sample.rows.where(whole), sample.ids[whole]), replace(table, numbers=numbers)


def _census(schema: Schema, batch: Batch) -> Census:
    return Census.of(batch.rows, schema) if len(batch.rows) else Census()


def _schema_of(formula: str, start: SearchStart, tables: Tables) -> Schema:
    """By way of its text, so that the formula is sure to mean the same when the user gives it."""
    plain = start.schema
    kinds = {column.name: column.kind for column in plain.columns}
    asked = bind(parse(formula), ColumnFinder([*kinds], "the table"), kinds, [])
    schema = replace(
        plain, target=asked.target, features=asked.variables, blocks=asked.blocks, formula=formula
    )
    schema = replace(schema, columns=schema.columns_of(schema.variables))
    placed = with_habits(schema, tables.open(0, [*schema.column]), tables)
    # The columns are read as they were for the search.
    return replace(placed, columns=schema.columns, searched_from=start)


def _with_clock(schema: Schema, split: Split) -> tuple[Schema, Split]:
    """The date that orders the rows is read even if no term needs it."""
    if not (clock := split.clock) or not schema.searched_from:
        return schema, split
    if own := schema.feature.get(clock.name):
        shift = clock.origin - own.origin
        edges = tuple(edge + shift for edge in split.edges)
        return schema, replace(split, cutoff=split.cutoff + shift, edges=edges, clock=own)
    plain, schema = schema.searched_from.schema, replace(schema, features=(*schema.features, clock))
    return replace(schema, columns=plain.columns_of(schema.variables)), split
