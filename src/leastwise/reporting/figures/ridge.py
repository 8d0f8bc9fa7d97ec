"""What a ridge penalty does to the coefficients and the error."""

from leastwise.diagnostics.ridge_trade_off import RidgeTradeOff
from leastwise.fitting.report_data import ReportData
from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures.coefficients import figure_by_term
from leastwise.reporting.figures.style import Spec, curve, label, new_figure


def ridge_trade_off(path: RidgeTradeOff, target: str) -> Spec:
    """The error that ridge regression pays for smaller coefficients."""
    hover = "α = %{customdata:,.3~g}<br>‖w‖ %{x:,.5~g}<br>RMSE %{y:,.5~g}"
    trace = curve(path.norm, path.rmse, hover) | {"customdata": path.alpha.tolist()}
    size = "Size of the coefficients, ‖w‖ (shrinking\N{NO-BREAK SPACE}→)"
    figure = new_figure([trace], size, f"RMSE in {label(target)}")
    figure["layout"]["xaxis"]["range"] = [1.04 * path.norm[0], -0.04 * path.norm[0]]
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
