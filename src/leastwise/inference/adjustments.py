"""What sets a fit with absorbed effects or instruments apart from plain least squares.

Such a fit is least squares on *working rows*: the table's, less their effects, and with each
endogenous term replaced by its first stage. Its summary is theirs, and this holds the rest.
"""

from dataclasses import dataclass, field

from leastwise.wording import rounded

WEAK = 10.0  # a first stage's F (Staiger and Stock 1997)


@dataclass(frozen=True)
class FirstStage:
    """How strongly the instruments move one endogenous term, apart from the other such terms
    (Sanderson and Windmeijer 2016). The test uses the model's own kind of errors."""

    term: str
    f_statistic: float | None
    p_value: float | None
    df: int
    partial_r2: float
    is_weak: bool

    def __str__(self) -> str:
        return (
            f"First stage of {self.term}: F {rounded(self.f_statistic)} on {self.df:,} "
            f"degree{'s' * (self.df != 1)} of freedom, partial R² {self.partial_r2:.4f}."
        )


@dataclass(frozen=True)
class Adjustments:
    total: float
    """The real target's sum of squares, about its mean if the model has a constant."""
    spread: float
    """The same about its mean in any case."""
    within: float | None = None
    """What the effects leave of that."""
    absorbed: int = 0
    """The parameters that the effects stand for."""
    levels: dict[str, int] = field(default_factory=dict)
    first_stages: tuple[FirstStage, ...] = ()

    @property
    def warnings(self) -> list[str]:
        return [
            f"The instruments for {stage.term} are weak: its first stage has an F below {WEAK:g}. "
            "The coefficients may be far off, and their intervals too narrow."
            for stage in self.first_stages
            if stage.is_weak
        ]
