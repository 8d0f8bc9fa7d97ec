"""The user's options for a table, as a `Method` and a `Holdout`."""

import math
from dataclasses import replace
from numbers import Real
from typing import Literal, cast

from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.reading.holdout import TEST_SIZE, Holdout
from leastwise.inference.covariance.choice import SANDWICH, Cov
from leastwise.solvers.method import Method, Solver
from leastwise.wording import option

Strength = float | Literal["auto"]
UNASKED = "since the terms are few enough"
LEAST_DEVIATION = 0.3  # that of a level which a tenth of the rows have


def requested_method(
    solver: Solver | Literal["auto"], ridge: Strength | None, lasso: Strength | None,
    learning_rate: float | None, steps: int | None, seed: int,
) -> Method:  # fmt: skip
    """``auto`` starts as exact, until the terms are counted."""
    penalties, rate = f"{option('ridge')} and {option('lasso')}", option("learning_rate")
    if solver not in ("auto", "exact", "gd", "sgd"):
        raise InputError(f"{option('solver')} takes auto, exact, gd or sgd, not {quoted(solver)}.")
    if ridge is not None and lasso is not None:
        raise InputError(f"Choose one of {penalties}.")
    if lasso is not None and solver == "gd":
        raise InputError(
            f"{option('solver', 'gd')} cannot fit a lasso. Leave out {option('solver')}."
        )
    if solver in ("auto", "exact") and (learning_rate is not None or steps is not None):
        raise InputError(f"{rate} and {option('steps')} need {option('solver')} gd or sgd.")
    learning_rate = None if learning_rate is None else _number("learning_rate", learning_rate)
    steps, seed = None if steps is None else _whole("steps", steps), _whole("seed", seed)
    if learning_rate is not None and not 0 < learning_rate < math.inf:
        raise InputError(f"{rate} must be a number above 0.")
    if steps is not None and steps < 1:
        raise InputError(f"{option('steps')} must be at least 1.")
    strength = lasso if ridge is None else ridge
    tuned, alpha = isinstance(strength, str) and strength == "auto", 0.0
    if strength is not None and not tuned:
        if not (isinstance(strength, Real) and 0 <= float(strength) < math.inf):
            raise InputError(f"{penalties} take a number of 0 or more, or auto.")
        alpha = float(strength)
    return Method(
        "exact" if solver == "auto" else solver,
        UNASKED if solver == "auto" else "as asked",
        None if not (tuned or alpha) else "lasso" if ridge is None else "ridge",
        alpha, tuned, learning_rate, steps, seed, standardise=True,
        least_deviation=LEAST_DEVIATION if tuned or alpha else 0.0,
    )  # fmt: skip


def with_loss(method: Method, loss: str, quantile: float | None, auto: bool) -> Method:
    """The method with the loss that was asked for, if the other options allow it."""
    if loss not in ("squared", "huber"):
        raise InputError(
            f"{option('loss')} takes squared or huber, not {quoted(loss)}. For the least absolute "
            f"errors, use {option('quantile', 0.5)}."
        )
    if quantile is not None:
        if loss == "huber":
            raise InputError(f"Choose one of {option('loss', 'huber')} and {option('quantile')}.")
        if not 0 < (quantile := _number("quantile", quantile)) < 1:
            raise InputError(f"{option('quantile')} must be above 0 and below 1, such as 0.9.")
        method = replace(method, loss="quantile", quantile=quantile)
    elif loss == "huber":
        method = replace(method, loss="huber")
    else:
        return method
    asked, suited = loss_option(method), "ridge" if method.loss == "huber" else "lasso"
    if auto:
        raise InputError(
            f"{option('auto', True)} searches by least squares, so it does not go with {asked}. "
            f"Search first, and then fit the model's formula with {asked}."
        )
    if method.solver != "exact":
        raise InputError(f"{asked} has a solver of its own. Leave out {option('solver')}.")
    if method.tuned or method.penalty not in (None, suited):
        raise InputError(f"The only penalty that {asked} takes is {option(suited)} with a number.")
    return replace(method, why="in several passes over the rows")


def loss_option(method: Method) -> str:
    """The option that asks for a robust method's loss, for a message."""
    is_huber = method.loss == "huber"
    return option("loss", "huber") if is_huber else option("quantile", method.quantile)


def with_cov(method: Method, cov: Cov, auto: bool) -> Method:
    """Errors other than the classical, for a method that has any."""
    if cov.is_classical and method.is_robust and not method.penalty:
        return replace(method, cov=SANDWICH)
    if cov.is_classical:
        return method
    if cov.kind == "cluster" and not cov.keys:
        raise InputError(f"Name the column to cluster by, as in {option('cov', 'cluster:firm')}.")
    if auto or method.depends_on_origin:
        cause = option("auto", True) if auto else option(method.penalty or "solver")
        raise InputError(
            f"A model with {cause} has no standard errors, so it takes no {option('cov')}."
        )
    return replace(method, cov=str(cov))


def may_absorb(method: Method) -> bool:
    """Whether a category of too many levels is absorbed, though nobody asked. A penalty is meant
    for its levels too, so it keeps them as terms."""
    return method.why == UNASKED and method.is_least_squares


def require_suited(method: Method, schema: Schema) -> None:
    """Effects and instruments are worked out from a summary, and by least squares."""
    if schema.absorbed and (method.is_robust or method.solver == "sgd"):
        asked = loss_option(method) if method.is_robust else option("solver", "sgd")
        raise InputError(
            f"Effects after | are absorbed by exact least squares, so they do not go with "
            f"{asked}. Write them as terms, as in + C(firm)."
        )
    if schema.absorbed and method.tuned:
        raise InputError(f"With absorbed effects, give {option(method.penalty or '')} a number.")
    if schema.first_stage and not method.is_least_squares:
        asked = loss_option(method) if method.is_robust else option(method.penalty or "solver")
        raise InputError(f"Instruments need exact least squares, so they do not go with {asked}.")


def requested_holdout(
    test_size: float | None, split: Literal["auto", "random", "last"], cv: int | None, seed: int,
    has_formula: bool,
) -> Holdout:  # fmt: skip
    """A formula holds nothing out unless it is asked to."""
    if test_size is None:
        test_size = 0.0 if has_formula and split == "auto" else TEST_SIZE
    cv = None if cv is None else _whole("cv", cv)
    return Holdout(_number("test_size", test_size), split, cv, seed)


def _number(name: str, value: object) -> float:
    """Python's own, since a model file cannot hold NumPy's."""
    if not isinstance(value, Real):
        raise InputError(f"{option(name)} takes a number, not {quoted(value)}.")
    return float(value)


def _whole(name: str, value: object) -> int:
    if not (isinstance(value, Real) and value % 1 == 0):
        raise InputError(f"{option(name)} takes a whole number, not {quoted(value)}.")
    return int(cast(int, value))
