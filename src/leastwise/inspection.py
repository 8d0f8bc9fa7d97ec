"""Check a fitted model, or make its report."""

from typing import TYPE_CHECKING, Any, Unpack, cast

from numpy.typing import ArrayLike

from leastwise.diagnostics.findings import Diagnostics
from leastwise.dispatch import has_groups
from leastwise.examining import Options, diagnostics_of, examine

if TYPE_CHECKING:
    from leastwise.reporting.shell import Page


def report(
    model: Any, X: Any = None, y: ArrayLike | None = None, **options: Unpack[Options]
) -> "Page":
    """An interactive page about a fitted model. It has `save(path)`, and shows in notebooks.

    Parameters
    ----------
    model : A `Model`, a fitted linear estimator of one target, or a pipeline that ends in one. It
        is not changed. A fresh `Model` brings a sample of its rows, and may be given alone. What
        `fit_groups` returns is always given alone.
    X, y, sample_weight : The rows that it was fitted to, or others. A `Model` finds its target and
        weights in the table X, unless they are given.
    X_test, y_test : Rows that it has not seen.
    test_size, random_state : Without `X_test`, this share of the rows (0.2 by default; 0 for
        none) is scored by a copy of the model fitted to the rest. By default a `Model` keeps the
        held-out score of its own fit.
    feature_names, target : Names for the columns, where X and y have none.
    """
    from leastwise.reporting.page import Report

    if has_groups(model) and X is None and y is None and not options:
        return cast("Page", model.report())
    return Report(examine(model, X, y, **options))


def diagnose(
    model: Any, X: Any = None, y: ArrayLike | None = None, **options: Unpack[Options]
) -> Diagnostics:
    """Check a fitted model for the faults that mislead. The parameters are those of `report`.

    Print the result for the verdicts, read its `warnings`, or index it by a check's name.
    """
    return diagnostics_of(model, X, y, **options)
