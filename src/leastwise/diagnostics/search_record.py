"""What a search for terms bought, step by step."""

from dataclasses import dataclass, replace

from leastwise.wording import counted, rounded


@dataclass(frozen=True)
class SearchStep:
    """A part of a searched equation, and the RMSE without and with it."""

    what: str
    before: float
    after: float


@dataclass(frozen=True)
class SearchRecord:
    """What a search bought. The RMSEs are those of `held_out` rows, or if none, of its folds."""

    rows: int
    held_out: int
    mean_rmse: float
    plain_rmse: float
    repeated_rmse: float  # always in its folds, each of which chose terms of its own
    steps: tuple[SearchStep, ...]
    ranges: dict[str, tuple[float, float]]  # of each number in all the rows, before any clip

    @property
    def progress(self) -> list[SearchStep]:
        """From always guessing the mean to the plain model, and then each step."""
        plain = SearchStep("The plain model", self.mean_rmse, self.plain_rmse)
        return [plain, *(replace(step, what=f"+ {step.what}") for step in self.steps)]

    @property
    def measurement(self) -> str:
        """Which rows were searched, and which the errors are of."""
        how = f"Measured on {counted(self.held_out, 'held-out row')} that the search never saw."
        if not self.held_out:
            how = (
                "Measured in folds of the searched rows, which flatters the steps. With the terms "
                f"chosen anew in each fold, the RMSE is {rounded(self.repeated_rmse)}."
            )
        return f"Searched {counted(self.rows, 'row')}. {how}"
