"""How a descent went."""

from leastwise.kernels.arrays import Floats, Indices
from leastwise.reporting.figures.style import (
    HOVER_NUMBER,
    Spec,
    curve,
    new_figure,
)


def loss_curve(steps: Indices, losses: Floats) -> Spec:
    """The loss after each iteration of a descent."""
    trace = curve(steps, losses, f"Iteration %{{x:,}}<br>Loss %{{y:{HOVER_NUMBER}}}")
    figure = new_figure([trace], "Iteration", "Loss")
    if 0 < 100 * losses.min() < losses.max():
        figure["layout"]["yaxis"] |= {"type": "log"}
        figure["layout"]["yaxis"]["title"]["text"] = "Loss (log scale)"
    return figure
