"""Which of a fit's options go with groups."""

from collections.abc import Mapping
from typing import Any

from leastwise.design.formula.syntax import parse
from leastwise.design.schema import Schema
from leastwise.errors import InputError, quoted
from leastwise.fitting.tables.options import requested_method, with_cov
from leastwise.inference.covariance.choice import Cov
from leastwise.solvers.method import Method
from leastwise.wording import option

_LOOP = "Fit the groups one at a time."
_SUMMARY = f"Groups are fitted by exact least squares, from their summaries. {_LOOP}"
_HOLD_OUT = "No rows are held out of a group. Keep some apart, and score the models on those."
_ABSORB = "For one slope with an effect for each group, absorb the key in an ordinary fit."
_OTHERS: dict[str, tuple[Any, str]] = {  # each of `fit`'s other options: its default, and why not
    "loss": ("squared", _SUMMARY),
    "quantile": (None, _SUMMARY),
    "lasso": (None, _SUMMARY),
    "solver": ("auto", _SUMMARY),
    "learning_rate": (None, _SUMMARY),
    "steps": (None, _SUMMARY),
    "auto": (False, "Search all the rows first, and then fit that model's formula by group."),
    "test_size": (0, _HOLD_OUT),
    "split": ("auto", _HOLD_OUT),
    "cv": (None, _HOLD_OUT),
    "seed": (42, _HOLD_OUT),
    "absorb": ((), _ABSORB),
    "order": (None, "The order of a group's rows does not matter."),
    "for_report": (False, "A page of groups needs no rows."),
}


def group_method(formula: Any, ridge: Any, cov: str | None, others: Mapping[str, Any]) -> Method:
    for name, value in others.items():
        if name not in _OTHERS:
            raise TypeError(f"fit_groups() got an unexpected keyword argument {name!r}")
        default, why = _OTHERS[name]
        if value not in (None, default, []) and (name, value) != ("solver", "exact"):
            asked = option(name, value if value is True else None)
            raise InputError(f"{asked} does not go with {option('by')}. {why}")
    if isinstance(formula, str) and "~" in formula:
        parsed = parse(formula)
        if parsed.effects or parsed.instruments:
            raise InputError(
                f"Effects and instruments after | do not go with {option('by')}. Write an effect "
                f"as a term, as in + C(year). {_ABSORB}"
            )
    errors = Cov.parse(cov)
    if errors.kind in ("cluster", "HAC"):
        raise InputError(f"With {option('by')}, {option('cov')} takes HC0 to HC3. {_LOOP}")
    method = requested_method("auto", ridge, None, None, None, 0)
    if method.tuned:
        raise InputError(f"With {option('by')}, {option('ridge')} takes a number. {_HOLD_OUT}")
    return with_cov(method, errors, False)


def require_groupable(method: Method, schema: Schema) -> None:
    if (target := schema.target.column) in schema.by:
        raise InputError(f"{quoted(target)} is the target, so it cannot be in {option('by')} too.")
    if len(set(schema.by)) < len(schema.by):
        raise InputError(f"{option('by')} names a column twice.")
    is_exact = method.solver == "exact" and method.penalty != "lasso" and not method.is_robust
    if not (schema.by and is_exact) or schema.absorbed or schema.first_stage or schema.clusters:
        raise InputError(f"This model does not go with {option('by')}. {_SUMMARY}")
