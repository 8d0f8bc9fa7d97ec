"""What a ridge penalty does to the coefficients and the error."""

from leastwise.diagnostics.report_data import ReportData
from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures.coefficients import figure_by_term
from leastwise.reporting.figures.style import (
    Spec,
    curve,
    new_figure,
)


def ridge_trade_off(alpha: Floats, norm: Floats, rmse: Floats) -> Spec:
    """The error that ridge regression pays for smaller coefficients."""
    hover = "α = %{customdata:,.3~g}<br>‖w‖ %{x:,.5~g}<br>RMSE %{y:,.5~g}"
    trace = curve(norm, rmse, hover) | {"customdata": alpha.tolist()}
    figure = new_figure(
        [trace], "Size of the coefficients, ‖w‖ (shrinking →)", "RMSE on these rows"
    )
    figure["layout"]["xaxis"]["range"] = [1.04 * norm[0], -0.04 * norm[0]]
    return figure


def ridge_bars(data: ReportData, terms: Indices, unpenalised: Floats) -> Spec:
    """Pale bars for the coefficients with no penalty, over which the page draws the shrunk ones."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": unpenalised.tolist(),
        "y": list(range(len(terms))),
        "marker": {"color": "rgba(133,139,149,0.3)"},
        "width": 0.6,
        "hoverinfo": "skip",
    }
    return figure_by_term(trace, data, terms, "Standardised coefficient")
