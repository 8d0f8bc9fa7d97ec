"""The intervals that a request gets from a model, or why it gets none."""

import math
from typing import cast, get_args

from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.intervals.bounds import Bounds, IntervalKind
from leastwise.fitting.intervals.calibration import FEWEST_ERRORS, Calibration
from leastwise.fitting.tables.results import IntervalMethod
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.covariance.choice import CLASSICAL
from leastwise.inference.distributions import check_level
from leastwise.wording import counted, option

_USUAL_LEVEL = 0.95


def why_no_intervals(schema: Schema) -> str | None:
    """Of either method."""
    if schema.first_stage:
        return (
            "Instruments estimate what a change would do, and that equation is not made to "
            "predict. For intervals, fit the formula without them."
        )
    return None


def why_no_classical(model: TableFit, kind: IntervalKind = "observation") -> str | None:
    effects = model.schema.absorbed
    if effects[1:]:
        return "The error of a sum of several absorbed effects is not known."
    if effects and kind == "mean" and model.fit.method.cov != CLASSICAL:
        return f"{option('cov')} measures the errors of the terms, and not of an absorbed effect."
    return why_no_intervals(model.schema) or model.fit.why_no_inference


def has_classical(model: TableFit) -> bool:
    fit = model.fit
    return bool(not why_no_classical(model) and fit.df_residual and not fit.errors().is_absent)


def chosen_method(model: TableFit, objection: str) -> IntervalMethod | None:
    """A formula's are classical, as in R, whatever the `objection` to those. So are those of a
    model whose calibration would refuse the usual level."""
    if not has_classical(model):
        return "calibrated" if model.calibration else None
    is_able = model.calibration and model.calibration.highest_level >= _USUAL_LEVEL
    return "calibrated" if objection and is_able and not model.schema.formula else "classical"


def default_method(model: TableFit) -> IntervalMethod | None:
    """A model from an earlier release has no record of its intervals."""
    intervals = model.results.intervals
    return intervals.method if intervals else chosen_method(model, "")


def needs_calibrating(model: TableFit, kind: str, method: str | None) -> bool:
    """Whether a fresh fit must be `examined` before `bounds_for` can answer."""
    if kind == "mean" or method == "classical":
        return False
    return bool(method) or not (model.schema.formula and has_classical(model))


def bounds_for(
    model: TableFit,
    level: float,
    kind: IntervalKind = "observation",
    method: IntervalMethod | None = None,
) -> Bounds:
    check_level(level)
    if cast(object, kind) not in get_args(IntervalKind):
        raise InputError(f"{option('kind')} takes observation or mean, not {quoted(kind)}.")
    if cast(object, method) not in (None, *get_args(IntervalMethod)):
        raise InputError(f"{option('method')} takes classical or calibrated, not {quoted(method)}.")
    if reason := why_no_intervals(model.schema):
        raise InputError(f"This model has no prediction interval. {reason}")
    if method is None and kind == "observation":
        method = default_method(model) or ("calibrated" if why_no_classical(model) else "classical")
    if method != "calibrated":
        if reason := why_no_classical(model, kind):
            which = "interval for the mean" if kind == "mean" else "classical interval"
            raise InputError(
                f"This model has no {which}. {reason} "
                + f"{option('method', 'calibrated')} bounds a new observation."
                * bool(model.calibration or model.sampled)
            )
        return Bounds(model.fit, model.equation, level, kind, None, model.leverage)
    if kind == "mean":
        raise InputError(
            "Calibrated intervals are for a new observation, since no error shows where the mean "
            f"was. For {option('kind', 'mean')}, leave out {option('method')}."
        )
    otherwise = f" Or use {option('method', 'classical')}." * has_classical(model)
    if model.calibration is None:
        raise InputError(f"{_why_uncalibrated(model)}{otherwise}")
    if level > model.calibration.highest_level + 1e-12:
        raise InputError(f"{_why_too_high(model.calibration, level)}{otherwise}")
    return Bounds(model.fit, model.equation, level, kind, model.calibration, model.leverage)


def _why_uncalibrated(model: TableFit) -> str:
    start = f"This model has no {'calibrated' if has_classical(model) else 'prediction'} interval."
    if model.results.intervals is None:
        return (
            f"{start} A model from an earlier release has none, and nor has one of many groups. "
            "Fit it again, by itself."
        )
    if model.fit.moments is None:
        return (
            f"{start} With this many terms, calibrating takes {FEWEST_ERRORS} held-out rows. "
            f"Use a larger {option('test_size')}."
        )
    return (
        f"{start} Calibrating takes {FEWEST_ERRORS} rows that the others can predict. "
        "Fit it to more rows."
    )


def _why_too_high(calibration: Calibration, level: float) -> str:
    needed = math.ceil(2 / (1 - level) - 1 - 1e-6)
    digits = len(str(calibration.rows))
    highest = math.floor(calibration.highest_level * 10**digits) / 10**digits
    return (
        f"A calibrated {100 * level:.10g}% interval takes the errors of {needed:,} rows, and this "
        f"model has those of {counted(calibration.rows, 'row')}. "
        f"Ask for a level of at most {highest:g}."
    )
