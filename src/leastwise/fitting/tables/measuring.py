"""The passes that measure a table fit's errors, and the strength of its instruments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from leastwise.design.rows import Rows
from leastwise.errors import InputError, quoted
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.working_rows import Observer, WorkingRows
from leastwise.inference.covariance.choice import Cov
from leastwise.inference.covariance.newey_west import TiedTimes
from leastwise.inference.covariance.robust import RobustCovariance
from leastwise.inference.covariance.sandwich import sandwich
from leastwise.inference.covariance.scores import Observed, Read
from leastwise.inference.first_stages import Measure, first_stage
from leastwise.inference.uncertainty import Uncertainty
from leastwise.solvers.exact.two_stage import Mixing
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables
from leastwise.wording import option


def with_errors(fit: Fit, working: WorkingRows, tables: Tables, is_complete: bool) -> Fit:
    """With the errors that its method asks for. `is_complete` if no row was skipped."""
    schema, cov = working.design.schema, Cov.parse(fit.method.cov)
    if cov.is_classical:
        return with_first_stages(fit, working)
    if not fit.require_moments().n_features and not fit.method.fit_intercept:
        raise InputError(f"The model has no terms, so {option('cov')} has nothing to measure.")
    source = tables.read("Measuring the errors", schema, any_size=is_complete)

    def read(mixing: Mixing | None = None) -> Read:
        observer = working.observer(mixing)
        return lambda of: source.reduce(partial(_of_batch, of, observer, is_complete))

    def measure(stage: Uncertainty, mixing: Mixing) -> RobustCovariance:
        return sandwich(robust.cov, stage, read(mixing), nested=nested)

    nested = 0
    for cov in _with_units(replace(cov, keys=schema.clusters), working):  # noqa: B020
        try:
            robust = fit.measure_errors(cov, read(), nested=nested)
        except TiedTimes:
            continue
        return with_first_stages(fit.with_errors(robust), working, measure)
    assert schema.order
    raise InputError(
        f"Several rows{' of one unit' * bool(schema.clusters)} have the same "
        f"{quoted(schema.order.column)}, so neither comes first. If this is a panel, name the "
        f"column of its units, as in {option('cov', f'HAC:{cov.lags}:firm')}."
    )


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


def _with_units(cov: Cov, working: WorkingRows) -> Iterator[Cov]:
    """Newey–West's errors for one series; or if times repeat, within an absorbed effect."""
    yield cov


@dataclass(frozen=True)
class _Runs:
    """A batch whose terms are worked out a run at a time."""

    observer: Observer
    rows: Rows

    @property
    def width(self) -> int:
        return self.observer.width

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, run: slice) -> Observed:
        return self.observer(self.rows[run])


def _of_batch(
    of: Callable[[_Runs], Any], observer: Observer, is_complete: bool, batch: Batch
) -> Any:
    return of(_Runs(observer, batch.read if is_complete else batch.rows))
