"""The report's figures one by one, as Plotly figures. The options are those of `report`."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from plotly.graph_objects import Figure

from leastwise.dispatch import model_within
from leastwise.examining import Options, examine
from leastwise.fitting.by_column.effects import named_effect
from leastwise.fitting.report_data import ReportData, thinned_curve
from leastwise.reporting.figures import coefficients as by_term
from leastwise.reporting.figures import descent, effects, errors, ridge
from leastwise.reporting.figures.coefficients import MOST_COEFFICIENTS
from leastwise.reporting.figures.style import Spec, label

__all__ = [
    "coefficients",
    "effect",
    "loss_curve",
    "normal_quantiles",
    "predicted_vs_actual",
    "residuals",
    "ridge_trade_off",
]


def predicted_vs_actual(
    model: Any, X: Any = None, y: ArrayLike | None = None, **options: Unpack[Options]
) -> Figure:
    """Training and held-out rows, with the dashed line of perfect prediction."""
    return _figure(errors.predicted_vs_actual(examine(model, X, y, **options)))


def residuals(
    model: Any, X: Any = None, y: ArrayLike | None = None, **options: Unpack[Options]
) -> Figure:
    """Residuals against fitted values: a level, even band is good."""
    return _figure(errors.residuals(_without_refit(model, X, y, options)))


def normal_quantiles(
    model: Any, X: Any = None, y: ArrayLike | None = None, **options: Unpack[Options]
) -> Figure:
    """The residuals against those of a normal curve: dots along the line are good."""
    return _figure(errors.normal_quantiles(_without_refit(model, X, y, options)))


def coefficients(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    standardised: bool = True,
    most: int = MOST_COEFFICIENTS,
    **options: Unpack[Options],
) -> Figure:
    """The `most` strongest coefficients, with 95% intervals where they are valid."""
    return _figure(by_term.coefficients(_without_refit(model, X, y, options), standardised, most))


def effect(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    *,
    column: str | None = None,
    by: str | None = None,
    **options: Unpack[Options],
) -> Figure:
    """The prediction along a `column`, by default the strongest, with its band and the rows'
    partial residuals. It has several lines `by` another column, by default any that interacts."""
    data = _without_refit(model, X, y, options)
    found = named_effect(data.by_column, column, by)
    every_row = np.arange(len(data.drawn.labels))
    figure = _figure(effects.effect(found, data.target, data.drawn.labels, every_row))
    return figure.update_layout(legend_title_text=label(found.by.column.name) if found.by else "")


def ridge_trade_off(
    model: Any, X: Any = None, y: ArrayLike | None = None, **options: Unpack[Options]
) -> Figure:
    """RMSE against ‖w‖ as a ridge penalty grows: a ridge model's own, or else one on the
    standardised features."""
    data = _without_refit(model, X, y, options)
    if data.ridge is None:
        raise ValueError(
            "There are no coefficients to shrink: the features or y never vary, or the model is "
            "not one of least squares."
        )
    return _figure(ridge.ridge_trade_off(data.ridge, data.evidence.target))


def loss_curve(model: Any, X: Any = None, y: ArrayLike | None = None) -> Figure:
    """The loss after each iteration of a fitted descent model. It needs no rows."""
    estimator = getattr(model, "_final_estimator", model)
    if (inner := model_within(model)) is not None:
        if (curve := thinned_curve(inner._fitted.fit.solution.losses)) is None:
            raise ValueError(
                "This model has no loss curve. Fit it with solver='gd' or 'sgd'. "
                "A model file does not keep the curve."
            )
        return _figure(descent.loss_curve(*curve))
    curve = thinned_curve(getattr(estimator, "loss_curve_", None))
    if curve is None:
        raise ValueError(
            f"This {type(estimator).__name__} has no loss curve. "
            "Fit a GradientDescentRegressor or an SGDRegressor for at least one step."
        )
    return _figure(descent.loss_curve(*curve))


def _without_refit(model: Any, X: Any, y: ArrayLike | None, options: Options) -> ReportData:
    options["test_size"] = 0
    return examine(model, X, y, **options)


def _figure(spec: Spec) -> Figure:
    # The page supplies a background, but a notebook's may be too dark for Plotly's text.
    return Figure(spec).update_layout(template="none", paper_bgcolor="white")
