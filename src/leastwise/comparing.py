"""Questions about several models."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.dispatch import model_within
from leastwise.errors import InputError, quoted
from leastwise.inference.hypotheses import FTest
from leastwise.inference.summary_table import Summary
from leastwise.reporting.comparison import Comparison, Entry


def compare(*models: Any, names: Sequence[str] | None = None) -> Comparison:
    """Models side by side. Print it, or use `.to_markdown()`, `.to_latex()` or `.to_frame()`.

    Each is a `Model`, a fitted estimator or a summary. They may come in one list, or in one dict
    from `names` to models.
    """
    if len(models) == 1 and isinstance(models[0], Mapping | list | tuple):
        if isinstance(given := models[0], Mapping):
            names, given = names or [*given], [*given.values()]
        models = tuple(given)
    names = [f"({j + 1})" for j in range(len(models))] if names is None else [*map(str, names)]
    if not models or len(names) != len(models):
        raise InputError(
            "Give at least one model to compare, and if you name them, a name for each."
        )
    return Comparison([*map(_entry, names, models)])


def _entry(name: str, model: Any) -> Entry:
    if (inner := model_within(model)) is not None:
        schema, method = inner._fitted.schema, inner._fitted.fit.method
        return Entry(
            name,
            schema.target.name,
            "2SLS" if schema.first_stage else method.title,
            inner.summary(),
            inner._fitted.results.train.pinball,
        )
    if isinstance(model, Summary):
        if model.quantile:
            return Entry(name, "", f"Quantile {model.quantile:.12g}", model)
        return Entry(name, "", "Least squares" if model.cov else "", model)
    if not hasattr(model, "summary") or not isinstance(summary := model.summary(), Summary):
        raise InputError(f"A {quoted(type(model).__name__)} has no summary to compare.")
    return Entry(name, "", model._fit.method.title, summary)


def anova(smaller: Any, larger: Any) -> FTest:
    """An F test of whether the terms that one model adds to another explain anything.

    Both must be fitted to the same rows. It uses the larger model's kind of errors.
    """
    from leastwise.fitting.tables.checking.anova import nested_test

    first, second = map(model_within, (smaller, larger))
    if first is None or second is None:
        raise InputError(
            'anova takes two models from lw.fit. For an estimator, use summary().test("x0, x1").'
        )
    return nested_test(first._fitted, second._fitted)
