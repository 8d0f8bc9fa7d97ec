"""A remedy that was tried and helped."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from leastwise.wording import rounded, spelled


@dataclass(frozen=True)
class Advice:
    """The errors are RMSEs in the target's units, on rows that the model did not learn."""

    check: str  # whose warning suggested it
    action: str
    rmse: float
    expected_rmse: float
    options: dict[str, Any] = field(default_factory=dict)  # for `lw.fit`, over the present ones

    def __str__(self) -> str:
        return (
            f"{spelled(self.action)}: expect an RMSE of about "
            f"{rounded(self.expected_rmse)}, against {rounded(self.rmse)} now."
        )


def best_first(tried: Iterable[tuple[object, Advice]]) -> tuple[Advice, ...]:
    """Of the remedies for each subject, the first listed that is nearly as good as any."""
    by_subject: dict[object, list[Advice]] = {}
    for subject, advice in tried:
        by_subject.setdefault(subject, []).append(advice)

    def simplest(rivals: list[Advice]) -> Advice:
        least = min(advice.expected_rmse for advice in rivals)
        return next(advice for advice in rivals if advice.expected_rmse <= 1.01 * least)

    return tuple(sorted(map(simplest, by_subject.values()), key=lambda a: a.expected_rmse))
