"""What a report says of how a model was fitted, in the sentences that the terminal prints."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.inference.adjustments import FirstStage


@dataclass(frozen=True)
class MethodRecord:
    """Whatever does not apply is empty."""

    formula: str = ""
    discounted: str = ""  # the rows that Huber's loss counts for less
    effects: str = ""
    within_r2: float | None = None
    first_stages: Sequence[FirstStage] = ()
    errors: str = ""  # the kind of standard errors
    intervals: str = ""  # the kind of prediction intervals
    coverage: str = ""  # of the rows that the model's own fit held out
