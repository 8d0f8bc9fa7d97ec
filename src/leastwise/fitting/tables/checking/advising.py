"""Trying remedies on a fresh fit's sample, and keeping those that help."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.encoder import Encoder
from leastwise.design.origins import movable
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING
from leastwise.design.variables import Block, Powers
from leastwise.diagnostics.advice import Advice, best_first
from leastwise.diagnostics.findings import Diagnostics
from leastwise.diagnostics.trials import FOLDS, MOST_TERMS, Outcome, Trial, Variant
from leastwise.fitting.tables.checking.remedies import Remedy, remedies
from leastwise.fitting.tables.options import LEAST_DEVIATION
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.table_fit import Sampled, TableFit
from leastwise.kernels.arrays import Indices
from leastwise.wording import option

_ROWS, _ROWS_A_TERM = 4000, 8  # whichever is more
_MOST_NEW_TERMS = 100


def advice_for(model: TableFit, sampled: Sampled, found: Diagnostics) -> tuple[Advice, ...]:
    """Nothing is tried on a lasso of a given strength, which a trial cannot imitate."""
    method, terms = model.fit.method, len(model.design.terms)
    is_given_lasso = method.penalty == "lasso" and not method.tuned
    if method.is_robust:  # the trials are by least squares
        return ()
    if is_given_lasso or terms > MOST_TERMS or not (found.suggests_terms or found.suggests_penalty):
        return ()
    sample = sampled.sample.at_most(max(_ROWS, _ROWS_A_TERM * terms))
    folds = _folds(sample, sampled)
    changes = [r for r in remedies(model, found, sample.rows) if _is_modest(r, model.design)]
    tried = [*_try(model, sample, folds, changes)] if changes else []
    # A penalty would do more for a part of the rows than it does for them all.
    if (check := found.suggests_penalty) and sample.is_complete and not method.tuned:
        penalty = Remedy(check, None, f"Use {option('ridge', 'auto')}", {"ridge": "auto"})
        tried += _try(model, sample, folds, [penalty], tuned=True)
    return best_first(tried)


def _is_modest(remedy: Remedy, design: Design) -> bool:
    sizes = ([len(design.levels[name]) for name, _ in block.categories] for block in remedy.added)
    return sum(map(math.prod, sizes)) <= _MOST_NEW_TERMS


def _folds(sample: Sample, sampled: Sampled) -> Indices:
    """The fit's own held-out rows, and folds of the others in the same order."""
    split = sampled.split if sampled.unseen_by else replace(sampled.split, cutoff=np.inf)
    if split.order == "random":
        split = Split.at_random(1 - min(split.cutoff, 1), FOLDS, split.seed)
    else:
        split = split.in_folds(split.keys(sample.rows, sample.ids), FOLDS)
    return split.groups(sample.rows, sample.ids)


def _try(
    model: TableFit, sample: Sample, folds: Indices, changes: Sequence[Remedy], tuned: bool = False
) -> Iterator[tuple[object, Advice]]:
    """The changes that help, each by itself. If `tuned`, they come with a ridge penalty."""
    schema, method = model.schema, model.fit.method
    is_penalised = tuned or method.penalty is not None
    design, rows = _with_every_change(model, sample.rows, changes, is_penalised)
    X = _encoder(model.schema, design, is_penalised).matrix(rows)
    by_block: dict[tuple[Powers, tuple[str, ...]], list[int]] = {}
    for position, (powers, levels) in enumerate(design.terms):
        by_block.setdefault((powers, (*dict(levels),)), []).append(position)

    def columns(blocks: Sequence[Block]) -> frozenset[int]:
        keys = ((powers, (*dict(categories),)) for powers, categories in blocks)
        return frozenset(position for key in keys for position in by_block.get(key, ()))

    own = set(model.design.terms)
    # The term for a column's gaps may now be named after its logarithm.
    own |= {term for term in design.terms if IS_MISSING in dict(term.powers).values()}
    kept = frozenset(j for j, term in enumerate(design.terms) if term in own)
    present = Variant(kept, schema.target.is_log, method.tuned)
    variants = [
        Variant(
            kept - columns(change.removed) | columns(change.added),
            present.is_log or change.logs_target,
            present.tuned or tuned,
        )
        for change in changes
    ]
    trial = Trial(
        X, rows.actual(schema), rows.weights(schema), folds, schema.intercept,
        ordered=model.sampled is not None and model.sampled.split.order != "random",
        alpha=method.alpha * len(rows) / design.census.rows,
        indicators=design.indicators, least_deviation=LEAST_DEVIATION * is_penalised,
        categories=[np.array(js) for (powers, _), js in by_block.items() if not powers],
    )  # fmt: skip
    for change, outcome in zip(changes, trial.compare(present, variants), strict=True):
        if outcome and (errors := _on_all_rows(model, sample, outcome)).after < errors.before:
            yield change.subject, Advice(change.check, change.action, *errors, change.options)


def _encoder(present: Schema, wider: Design, is_penalised: bool) -> Encoder:
    """About their means, products keep their digits. A penalty takes only far numbers so."""
    multiplied = {name for term in wider.terms if term.degree > 1 for name, _ in term.powers}
    shifts = wider.shifts | {
        name: -wider.means[name]
        for name in movable(present.blocks, present.intercept, multiplied & present.feature.keys())
        if not is_penalised or wider.is_far(name)
    }
    return Encoder(wider.terms, wider.means, wider.spellings, shifts)


def _on_all_rows(model: TableFit, sample: Sample, outcome: Outcome) -> Outcome:
    """Beside the error that the fit reports, where that is of new rows or as good as such."""
    results, is_whole = model.results, sample.is_complete
    present = (results.test or results.train).rmse
    if present is None or (is_whole and results.test is None):
        return outcome
    is_imitated = is_whole and model.fit.method.penalty != "lasso"
    return Outcome(present, outcome.after) if is_imitated else outcome.beside(present)


def _with_every_change(
    model: TableFit, rows: Rows, changes: Sequence[Remedy], as_named: bool
) -> tuple[Design, Rows]:
    """One design that has the model's terms and all the new ones, and its rows."""
    schema, census = model.schema, model.design.census
    new = dict(change.variable for change in changes if change.variable)
    wider = replace(
        schema,
        features=(*schema.features, *new),
        blocks=tuple(dict.fromkeys([*schema.blocks, *(b for c in changes for b in c.added)])),
    )
    rows = replace(rows, numbers=rows.numbers | {v.name: values for v, values in new.items()})
    sampled = Census.of(rows, wider)
    census = replace(
        census,
        numbers=sampled.numbers | census.numbers,
        combinations=sampled.combinations | census.combinations,
    )
    return Design(wider, census, as_named), rows
