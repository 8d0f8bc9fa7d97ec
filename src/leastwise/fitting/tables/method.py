"""How the coefficients are found."""

import math
from dataclasses import dataclass
from typing import Literal

from leastwise.errors import InputError, quoted
from leastwise.wording import rounded

Solver = Literal["exact", "gd", "sgd"]
Strength = float | Literal["auto"]

AUTO_EXACT_TERMS = 2_000
MOST_EXACT_TERMS = 5_000
MOST_SUMMARY_CELLS = 100_000_000  # summaries × terms², at 16 bytes each

_TITLES = {"exact": "least squares", "gd": "gradient descent", "sgd": "stochastic gradient descent"}


@dataclass(frozen=True)
class Method:
    """The solver and the penalty. Penalties act on standardised terms."""

    solver: Solver = "exact"
    why: str = ""
    penalty: Literal["ridge", "lasso"] | None = None
    alpha: float = 0.0
    tuned: bool = False  # whether cross-validation chose alpha
    learning_rate: float | None = None
    steps: int | None = None
    seed: int = 0

    @classmethod
    def requested(
        cls,
        solver: str,
        ridge: Strength | None,
        lasso: Strength | None,
        learning_rate: float | None,
        steps: int | None,
        seed: int,
    ) -> "Method":
        """Check the user's options. ``auto`` starts as exact, until the terms are counted."""
        solvers: dict[str, Solver] = {"auto": "exact", "exact": "exact", "gd": "gd", "sgd": "sgd"}
        if solver not in solvers:
            raise InputError(f"--solver takes auto, exact, gd or sgd, not {quoted(solver)}.")
        if ridge is not None and lasso is not None:
            raise InputError("Choose one of --ridge and --lasso.")
        if lasso is not None and solver == "gd":
            raise InputError("--solver gd cannot fit a lasso. Leave out --solver.")
        if solver in ("auto", "exact") and (learning_rate is not None or steps is not None):
            raise InputError("--learning-rate and --steps need --solver gd or --solver sgd.")
        if learning_rate is not None and not 0 < learning_rate < math.inf:
            raise InputError("--learning-rate must be a number above 0.")
        if steps is not None and steps < 1:
            raise InputError("--steps must be at least 1.")
        strength = lasso if ridge is None else ridge
        tuned, alpha = strength == "auto", 0.0
        if strength is not None and strength != "auto":
            if isinstance(strength, str) or not 0 <= strength < math.inf:
                raise InputError("--ridge and --lasso take a number of 0 or more, or auto.")
            alpha = float(strength)
        return cls(
            solvers[solver],
            "since the terms are few enough" if solver == "auto" else "as asked",
            None if not (tuned or alpha) else "lasso" if ridge is None else "ridge",
            alpha,
            tuned,
            learning_rate,
            steps,
            seed,
        )

    @property
    def is_least_squares(self) -> bool:
        """Whether the answer is the exact, unpenalised one, for which p-values are valid."""
        return self.solver == "exact" and self.penalty is None

    @property
    def title(self) -> str:
        """A few words, such as 'Ridge (alpha 3)'."""
        if self.penalty is None:
            return _TITLES[self.solver].capitalize()
        chosen = ", chosen by cross-validation" if self.tuned else ""
        by = "" if self.solver == "exact" else f" by {_TITLES[self.solver]}"
        return f"{self.penalty.capitalize()} (alpha {rounded(self.alpha)}{chosen}){by}"
