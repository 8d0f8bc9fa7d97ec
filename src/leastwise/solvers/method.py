"""How the coefficients are found: plain settings, which can be saved."""

from dataclasses import dataclass
from typing import Literal

from leastwise.wording import rounded

Solver = Literal["exact", "gd", "sgd"]
Loss = Literal["squared", "huber", "quantile"]

_TITLES = {"exact": "least squares", "gd": "gradient descent", "sgd": "stochastic gradient descent"}


@dataclass(frozen=True)
class Method:
    """With r the residuals and w the weights, each penalty minimises:

    ridge: Σ w·r² + alpha·‖coef‖²
    lasso: Σ w·r² / 2Σw + alpha·l1_ratio·‖coef‖₁ + alpha·(1 − l1_ratio)·‖coef‖² / 2

    The other losses are in `solvers/robust/`. Huber's takes a ridge, and a quantile's a lasso.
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
    cov: str = "nonrobust"  # the kind of errors, which changes no coefficient
    loss: Loss = "squared"
    epsilon: float = 1.35  # the scales from the line at which Huber's loss turns linear
    quantile: float = 0.5  # the share of the rows that the quantile loss leaves below the line

    @property
    def is_robust(self) -> bool:
        """Whether the loss is one that no summary settles, so that it takes passes over rows."""
        return self.loss != "squared"

    @property
    def depends_on_origin(self) -> bool:
        """Whether measuring a term from another origin would change the predictions."""
        return self.solver != "exact" or self.penalty is not None or self.positive

    @property
    def is_least_squares(self) -> bool:
        """Whether the answer is the exact, unpenalised one, for which p-values are valid."""
        return not (self.depends_on_origin or self.is_robust)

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
        if self.is_robust:
            name = "Huber regression" if self.loss == "huber" else f"Quantile {self.quantile:.12g}"
            return f"{name} ({self.penalty}, alpha {rounded(self.alpha)})" if self.penalty else name
        if self.penalty is None:
            return _TITLES[self.solver].capitalize()
        chosen = ", chosen by cross-validation" if self.tuned else ""
        by = "" if self.solver == "exact" else f" by {_TITLES[self.solver]}"
        return f"{self.penalty.capitalize()} (alpha {rounded(self.alpha)}{chosen}){by}"
