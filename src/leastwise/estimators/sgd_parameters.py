"""Turn SGDRegressor's parameters into options, and object to any that would be ignored."""

import warnings
from typing import Any

import numpy as np

from leastwise.estimators.iterative import check_positive
from leastwise.estimators.validation import check_choice, check_flag, check_number
from leastwise.solvers.descent.objective import LOSSES, Objective
from leastwise.solvers.descent.sgd import SGDOptions
from leastwise.solvers.descent.sgd_scheduled import SCHEDULES, Schedule

_USUAL_ALPHA, _USUAL_RATE, _USUAL_EPSILON = 1e-4, 0.01, 0.1  # scikit-learn's


def options_for(model: Any) -> SGDOptions:
    _check(model)
    penalty, name = model.penalty, model.learning_rate
    if penalty == "auto":
        penalty = None if model.alpha is None else "l2"
    if name == "auto" and model.eta0 is not None:
        name = "invscaling"
    alpha = _USUAL_ALPHA if model.alpha is None else float(model.alpha)
    if name == "optimal" and not alpha:
        raise ValueError('learning_rate="optimal" is worked out from alpha, which must be above 0.')
    if name in ("pa1", "pa2") and model.loss != "epsilon_insensitive":
        raise ValueError(f'learning_rate="{name}" works only with loss="epsilon_insensitive".')
    if penalty == "elasticnet" or model.l1_ratio is not None:
        check_number("l1_ratio", model.l1_ratio, 0, 1)
    _warn_of_unused(model, penalty, name)

    strength = alpha if penalty else 0.0
    l1_share = float(model.l1_ratio if penalty == "elasticnet" else penalty == "l1")
    objective = Objective(strength * l1_share, strength * (1 - l1_share), bool(model.fit_intercept))
    rate, epsilon = model.eta0 or _USUAL_RATE, None if name == "auto" else _USUAL_EPSILON
    return SGDOptions(
        objective.with_loss(model.loss, epsilon if model.epsilon is None else float(model.epsilon)),
        None if name == "auto" else Schedule.named(name, rate, model.power_t, alpha),
        model.max_iter,
        model.tol,
        model.n_iter_no_change,
        int(model.average),
    )


def _check(model: Any) -> None:
    check_choice("loss", model.loss, LOSSES)
    check_choice("penalty", model.penalty, ("auto", None, "l2", "l1", "elasticnet"))
    check_choice("learning_rate", model.learning_rate, ("auto", *SCHEDULES))
    for name in ("fit_intercept", "shuffle", "early_stopping", "warm_start", "record_path"):
        check_flag(name, getattr(model, name))
    for name in ("alpha", "tol"):
        if getattr(model, name) is not None:
            check_number(name, getattr(model, name))
    for name in ("max_iter", "n_iter_no_change"):
        check_number(name, getattr(model, name), 1, whole=True)
    if model.eta0 is not None:
        check_positive("eta0", model.eta0)
    if model.epsilon is not None:
        (check_positive if model.loss == "huber" else check_number)("epsilon", model.epsilon)
    check_number("power_t", model.power_t)
    check_number("validation_fraction", model.validation_fraction, 0, 1)
    if not isinstance(model.average, np.bool_):
        check_number("average", model.average, whole=True)


def _warn_of_unused(model: Any, penalty: str | None, schedule: str) -> None:
    needs = {
        "alpha": (model.alpha and not penalty and schedule != "optimal", "a penalty"),
        "l1_ratio": (
            model.l1_ratio not in (0.15, None) and penalty != "elasticnet",
            'penalty="elasticnet"',
        ),
        "epsilon": (
            model.epsilon not in (_USUAL_EPSILON, None) and model.loss == "squared_error",
            "another loss",
        ),
        "eta0": (model.eta0 and schedule == "optimal", "another learning_rate"),
        "power_t": (
            model.power_t != 0.25 and schedule != "invscaling",
            'learning_rate="invscaling"',
        ),
        "validation_fraction": (
            model.validation_fraction != 0.1 and not model.early_stopping,
            "early_stopping=True",
        ),
        "n_iter_no_change": (model.n_iter_no_change != 5 and model.tol is None, "a tol"),
        "early_stopping": (model.early_stopping and model.tol is None, "a tol"),
    }
    for name, (unused, need) in needs.items():
        if unused:
            message = f"{name}={getattr(model, name)!r} takes effect only with {need}."
            warnings.warn(message, UserWarning, stacklevel=4)
