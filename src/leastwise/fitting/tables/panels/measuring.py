"""The passes that measure a table fit's errors, and the strength of its instruments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from leastwise.design.keys import KeyIndex
from leastwise.design.rows import Rows
from leastwise.design.schema import Key, Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.effects import Levels, codes_of, without_singletons
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.panels.absorbed import Held
from leastwise.fitting.tables.panels.working_rows import ABSORBED_LEVERAGE, Observer, WorkingRows
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.newey_west import TiedTimes
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.covariance.sandwich import sandwich
from leastwise.inference.covariance.scores import Observed, Read
from leastwise.inference.first_stages import Measure, first_stage
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.in_place import GrowsInPlace
from leastwise.kernels.numbering import Codes
from leastwise.solvers.absorbing.structure import is_nested
from leastwise.solvers.exact.two_stage import Mixing
from leastwise.sources.roles.assembling import keys_named
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables, TableSource
from leastwise.wording import option


def with_errors(
    fit: Fit, working: WorkingRows, tables: Tables, sample: Sample, is_complete: bool
) -> Fit:
    """With the errors that its method asks for. `is_complete` if no row was skipped."""
    schema, cov = working.design.schema, Cov.parse(fit.method.cov)
    if cov.is_classical:
        return with_first_stages(fit, working)
    if not (working.design.terms or fit.method.fit_intercept):
        raise InputError(f"The model has no terms, so {option('cov')} has nothing to measure.")
    source = tables.read("Measuring the errors", schema, any_size=is_complete)
    held = _held(working)
    if held and cov.leverage_power and schema.absorbed[1:]:
        held = _with_leverage(held[0], held[1], schema), held[1]

    def read(mixing: Mixing | None = None) -> Read:
        observer = working.observer(mixing, bool(cov.leverage_power))
        if held:
            return lambda of: of(_Runs(observer, *held))
        return lambda of: source.reduce(partial(_of_batch, of, observer, is_complete))

    def measure(stage: Uncertainty, mixing: Mixing) -> RobustCovariance:
        return sandwich(robust.cov, stage, read(mixing), nested=nested)

    cov = replace(cov.by(keys_named(cov.keys, tables)), is_timed=bool(schema.order))
    nested = 0
    if cov.kind == "cluster" and working.absorbed:
        nested = _nested_parameters(working.absorbed.levels, cov.ways, source, sample, held)
    units = _units(working, sample) if cov.kind == "HAC" else []
    for each in [cov.by((name,) for name in names) for names in units] or [cov]:
        try:
            robust = fit.measure_errors(each, read(), nested=nested)
        except TiedTimes:
            continue
        return with_first_stages(fit.with_errors(robust), working, measure)
    assert schema.order
    raise InputError(
        f"Several rows{' of one unit' * bool(schema.clusters)} have the same "
        f"{quoted(schema.order.column)}, so neither comes first. If this is a panel, name the "
        f"column of its units, as in {option('cov', f'HAC:{cov.lags}:firm')}."
    )


def _held(working: WorkingRows) -> Held | None:
    """The rows that absorbing has at hand, with numbers for the clusters' ids, since text is slow
    to look up again and again."""
    if not (working.absorbed and working.absorbed.held):
        return None
    (rows, codes), clusters = working.absorbed.held, working.design.schema.clusters
    known = {
        each.index.names: own for each, own in zip(working.absorbed.levels, codes, strict=True)
    }

    def numbered(name: str) -> pl.Series:
        own = known[name,] if (name,) in known else KeyIndex([name]).add(rows.keys)
        return pl.Series(own.astype(np.int64))

    slow = [name for name in clusters if rows.keys[name].dtype != pl.Int64]
    return replace(rows, keys=rows.keys | {name: numbered(name) for name in slow}), codes


def _with_leverage(rows: Rows, codes: Sequence[Codes], schema: Schema) -> Rows:
    from leastwise.solvers.absorbing.leverage import leverage_of_effects

    leverage = leverage_of_effects(codes, rows.weights(schema))
    return replace(rows, numbers=rows.numbers | {ABSORBED_LEVERAGE: leverage})


def with_first_stages(fit: Fit, working: WorkingRows, measure: Measure | None = None) -> Fit:
    """Without a way to `measure` them, a robust test of each is absent."""
    if not ((stages := working.stages) and fit.adjustments):
        return fit
    cov, absorbed = Cov.parse(fit.method.cov), fit.adjustments.absorbed
    found = tuple(
        first_stage(stages, term, working.design.names[term], absorbed, cov, measure)
        for term in stages.endogenous.tolist()
    )
    fit.adjustments = replace(fit.adjustments, first_stages=found)
    return fit


def _nested_parameters(
    levels: Sequence[Levels], clusters: Sequence[Key], source: TableSource, sample: Sample,
    held: Held | None,
) -> int:  # fmt: skip
    """Those of the effects whose levels each lie within one cluster. As in fixest and reghdfe,
    they cost no degrees of freedom, since the clusters' number allows for them."""
    names = [each.index.names for each in levels]

    def lies_within(place: int, cluster: Key) -> bool:
        if set(cluster) <= set(names[place]):
            return True
        if held:
            return is_nested_in(*held, place, cluster)
        is_in_sample = is_nested_in(sample.rows, codes_of(levels, sample.rows), place, cluster)
        if sample.is_complete or not is_in_sample:
            return is_in_sample
        pairs = source.reduce(partial(_Distinct, (*names[place], *cluster), levels))
        return pairs.count == levels[place].count

    def is_nested_in(rows: Rows, codes: Sequence[Codes], place: int, cluster: Key) -> bool:
        outer = (
            codes[names.index(cluster)] if cluster in names else KeyIndex(cluster).add(rows.keys)
        )
        return is_nested(codes[place], outer, without_singletons(levels, codes))

    return sum(
        effect.parameters
        for place, effect in enumerate(levels)
        if effect.is_counted and any(lies_within(place, cluster) for cluster in clusters)
    )


def _without_singletons(levels: Sequence[Levels], rows: Rows) -> Rows:
    """Their keys alone."""
    has_any = any(each.count < len(each.index) for each in levels)
    kept = without_singletons(levels, codes_of(levels, rows)) if has_any else None
    return rows.only(()) if kept is None else rows.only(()).where(kept)


class _Distinct(GrowsInPlace):
    """The combinations of some ids in the rows that are not singletons."""

    def __init__(self, names: Key, levels: Sequence[Levels], batch: Batch) -> None:
        rows = _without_singletons(levels, batch.rows)
        self._index = KeyIndex.of({name: rows.keys[name] for name in names})

    @property
    def count(self) -> int:
        return len(self._index)

    def __iadd__(self, other: Self) -> Self:
        self._index.add(other._index.keys())
        return self


def _units(working: WorkingRows, sample: Sample) -> list[Key]:
    """What may be the units of a panel, to be tried in turn until no times are tied."""
    schema = working.design.schema
    if schema.clusters or not working.absorbed:
        return [schema.clusters]
    levels = sorted(working.absorbed.levels, key=lambda each: -each.count)
    if schema.order:
        return [(), *(each.index.names for each in levels)]
    codes = codes_of(levels, sample.rows)[0]
    if not levels[1:] and np.count_nonzero(np.diff(codes)) + 1 == len(np.unique(codes)):
        return [levels[0].index.names]  # the rows come a unit at a time
    example = option("cov", f"HAC:4:{levels[0].index.names[0]}")
    raise InputError(
        "Newey–West's errors must not run across the units of a panel. Give the rows' times with "
        f"{option('order')}, or name the units, as in {example}."
    )


@dataclass(frozen=True)
class _Runs:
    """A batch whose terms are worked out a run at a time."""

    observer: Observer
    rows: Rows
    codes: Sequence[Codes] = ()

    @property
    def width(self) -> int:
        return self.observer.width

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, run: slice) -> Observed:
        return self.observer(self.rows[run], [own[run] for own in self.codes])

    def as_stored(self, run: slice) -> Observed | None:
        return self.observer.as_stored(self.rows[run], [own[run] for own in self.codes])


def _of_batch(
    of: Callable[[_Runs], Any], observer: Observer, is_complete: bool, batch: Batch
) -> Any:
    return of(_Runs(observer, batch.read if is_complete else batch.rows))
