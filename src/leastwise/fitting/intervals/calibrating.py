"""Giving a model its calibration, choosing its default intervals, and testing them."""

from copy import copy
from dataclasses import replace

import numpy as np

from leastwise.fitting.intervals.bounds import REPORTED_LEVEL, Bounds
from leastwise.fitting.intervals.calibration import FEWEST_ERRORS, Calibration
from leastwise.fitting.intervals.choosing import (
    bounds_for,
    chosen_method,
    default_method,
    has_classical,
    why_no_intervals,
)
from leastwise.fitting.intervals.classical import objection
from leastwise.fitting.intervals.leverage import Leverage
from leastwise.fitting.intervals.unseen import UnseenErrors, held_out_errors, left_out_errors
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.fitting.tables.reading.holdout import by_latest_date
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.fitting.tables.results import Coverage, Intervals
from leastwise.fitting.tables.table_fit import Sampled, TableFit
from leastwise.inference.covariance.choice import CLASSICAL

_MOST_ROWS, _ENOUGH_ROWS, _MOST_CELLS = 20_000, 2_000, 2_000_000
_RELEARNED_ROWS = 200


def calibrated(model: TableFit, sampled: Sampled) -> TableFit:
    """A fresh fit that has its checks, with its intervals.

    As with the scores, their coverage is that of a twin which never saw the held-out rows.
    """
    if why_no_intervals(model.schema):
        return _with_intervals(model, None, "")
    sample = _thinned(model, sampled.sample)
    held = sampled.split.groups(sample.rows, sample.ids) == HELD_OUT
    order = _time_order(model, sample, sampled.split)
    twin = sampled.unseen_by.strict if sampled.unseen_by else None
    if model.leverage is None:
        return _by_held_out_rows(model, twin, sample.where(held))
    model = _calibrated_on(model, left_out_errors(model.leverage, sample, order, sampled.search))
    if not (twin and sampled.unseen_fit and (method := default_method(model))):
        return model
    fit, seen = sampled.unseen_fit
    fit, calibration = copy(fit), None
    fit.method = replace(fit.method, cov=CLASSICAL)  # only the whole fit has measured any other
    leverage = Leverage(fit, seen)
    if method == "calibrated":
        calibration = _learned(
            left_out_errors(leverage, sample.where(~held), order, sampled.search)
        )
    if not (calibration if method == "calibrated" else fit.df_residual):
        return model
    bounds = Bounds(fit, twin, REPORTED_LEVEL, calibration=calibration, leverage=leverage)
    return _covering(model, bounds.coverage(sample.rows.where(held)))


def recalibrated(old: TableFit, new: TableFit, sample: Sample) -> TableFit:
    """After an update, from a sample of its rows. The old calibration stays, unless they are as
    many as it had, or it clearly fails them and they are enough to replace it."""
    if (intervals := old.results.intervals) is None or why_no_intervals(old.schema):
        return new
    coverage, sample = tested_intervals(old, sample).coverage, _thinned(new, sample)
    rows, known = len(sample.ids), old.calibration.rows if old.calibration else 0
    has_failed = coverage and coverage.is_off and intervals.method == "calibrated"
    new = _with_intervals(new, old.calibration, intervals.objection)
    if new.leverage and (rows >= known or (has_failed and rows >= _RELEARNED_ROWS)):
        order = _time_order(new, sample, Split())
        unseen = left_out_errors(new.leverage, sample, order)
        new = _calibrated_on(new, unseen, intervals.objection)
    return _covering(new, coverage)


def tested_intervals(model: TableFit, sample: Sample) -> Intervals:
    """The model's default intervals, with their coverage of a bounded number of these rows."""
    intervals = model.results.intervals or Intervals(default_method(model))
    if intervals.method is None:
        return intervals
    coverage = bounds_for(model, REPORTED_LEVEL).coverage(_thinned(model, sample).rows)
    return replace(intervals, coverage=coverage)


def _calibrated_on(model: TableFit, unseen: UnseenErrors, known: str = "") -> TableFit:
    """An objection to classical intervals may be `known` already."""
    if len(unseen.errors) < FEWEST_ERRORS:
        return _with_intervals(model, model.calibration, known)
    if has_classical(model) and not known:
        known = objection(model.results.checks, unseen)
    return _with_intervals(model, _learned(unseen), known)


def _with_intervals(model: TableFit, calibration: Calibration | None, against: str) -> TableFit:
    model = replace(model, calibration=calibration)
    intervals = Intervals(chosen_method(model, against), against)
    return replace(model, results=replace(model.results, intervals=intervals))


def _by_held_out_rows(model: TableFit, twin: Equation | None, held: Sample) -> TableFit:
    """Split conformal prediction, since no row can be left out of a fit that has no summary.

    Half of the rows test what the other half would give.
    """
    if twin is None:
        return _with_intervals(model, None, "")
    model = _calibrated_on(model, held_out_errors(twin, held.rows))
    first = np.arange(len(held.ids)) % 2 == 0
    if half := _learned(held_out_errors(twin, held.rows.where(first))):
        bounds = Bounds(model.fit, twin, REPORTED_LEVEL, calibration=half)
        return _covering(model, bounds.coverage(held.rows.where(~first)))
    return model


def _learned(unseen: UnseenErrors) -> Calibration | None:
    if len(unseen.errors) < FEWEST_ERRORS:
        return None
    return Calibration.learn(unseen.errors, unseen.covariates, unseen.has_drift)


def _covering(model: TableFit, coverage: Coverage | None) -> TableFit:
    assert model.results.intervals is not None
    intervals = replace(model.results.intervals, coverage=coverage)
    return replace(model, results=replace(model.results, intervals=intervals))


def _thinned(model: TableFit, sample: Sample) -> Sample:
    terms = max(len(model.design.terms), 1)
    return sample.at_most(min(_MOST_ROWS, max(_ENOUGH_ROWS, _MOST_CELLS // terms)))


def _time_order(model: TableFit, sample: Sample, split: Split) -> Split | None:
    """The order in which new rows will follow these, unless the user said that they will not."""
    if split.order != "random":
        return split
    if model.holdout.how == "random":
        return None
    return by_latest_date(model.schema, sample)
