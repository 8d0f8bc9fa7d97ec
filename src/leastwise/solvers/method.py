"""How the coefficients are found: plain settings, which can be saved."""

from dataclasses import dataclass
from typing import Literal

from leastwise.wording import rounded

Solver = Literal["exact", "gd", "sgd"]

_TITLES = {"exact": "least squares", "gd": "gradient descent", "sgd": "stochastic gradient descent"}


@dataclass(frozen=True)
class Method:
    """With r the residuals and w the weights, each penalty minimises:

    ridge: Σ w·r² + alpha·‖coef‖²
    lasso: Σ w·r² / 2Σw + alpha·l1_ratio·‖coef‖₁ + alpha·(1 − l1_ratio)·‖coef‖² / 2
    """

    solver: Solver = "exact"
    why: str = ""  # the reason for that solver, for the user
    penalty: Literal["ridge", "lasso"] | None = None
    alpha: float = 0.0
    tuned: bool = False  # whether cross-validation chooses alpha
    learning_rate: float | None = None
    steps: int | None = None  # the most steps, epochs, or passes of the lasso
    seed: int = 0
    fit_intercept: bool = True
    standardise: bool = False  # whether penalties and steps act on standardised columns
    least_deviation: float = 0.0  # by which an indicator is then divided, however rare it is
    positive: bool = False
    l1_ratio: float = 1.0
    tol: float = 1e-10  # the lasso's duality gap, as a share of its objective
    target_alphas: tuple[float, ...] = ()  # for ridge, in place of the one alpha

    @property
    def is_least_squares(self) -> bool:
        """Whether the answer is the exact, unpenalised one, for which p-values are valid."""
        return self.solver == "exact" and self.penalty is None and not self.positive

    @property
    def l1(self) -> float:
        """The strength of the penalty on ‖coef‖₁."""
        return self.alpha * self.l1_ratio if self.penalty == "lasso" else 0.0

    def ridge_alpha(self, weight: float) -> float | tuple[float, ...]:
        """Where `l1` is zero, the alpha of the same problem as ridge, for rows of this weight."""
        return self.alpha * weight if self.penalty == "lasso" else self.target_alphas or self.alpha

    @property
    def title(self) -> str:
        """A few words, such as 'Ridge (alpha 3)'."""
        if self.penalty is None:
            return _TITLES[self.solver].capitalize()
        chosen = ", chosen by cross-validation" if self.tuned else ""
        by = "" if self.solver == "exact" else f" by {_TITLES[self.solver]}"
        return f"{self.penalty.capitalize()} (alpha {rounded(self.alpha)}{chosen}){by}"
