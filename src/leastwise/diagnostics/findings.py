"""The result of checking a fit: data, with a plain verdict."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from leastwise.diagnostics.advice import Advice
from leastwise.wording import spelled

Status = Literal["ok", "warning", "skipped"]

# Each check's title when it passes, and when it warns.
_TITLES = {
    "baseline": ("Better than {rival}", "No better than {rival}"),
    "overfitting": ("Holds up on held-out rows", "Does worse on held-out rows"),
    "curvature": ("A straight line suits the data", "The data bends"),
    "interaction": ("Features act separately", "Two features act together"),
    "influence": ("No single row steers the fit", "A few rows steer the fit"),
    "unequal_variance": ("Errors are of even size", "Errors are uneven in size"),
    "serial_correlation": ("Errors do not run in streaks", "Neighbouring rows err together"),
    "collinearity": ("Features can be told apart", "Some features overlap"),
}
_CHANCE = 0.005  # A bound: the true rate of false alarms is several times lower.


@dataclass(frozen=True)
class Finding:
    """One check's verdict. docs/reference/diagnostics.md says what `value` measures."""

    check: str
    status: Status
    message: str
    advice: str = ""
    value: float | None = None
    terms: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    rival: str | None = None  # the guess that the baseline check compares with
    labels: tuple[str, ...] = ()  # of `rows`, such as "b.csv, line 702"

    @property
    def title(self) -> str:
        """The verdict in a few words."""
        if self.status == "skipped":
            return f"{self.check.replace('_', ' ').capitalize()} not checked"
        return _TITLES[self.check][self.status == "warning"].format(rival=self.rival or "the mean")

    def __str__(self) -> str:
        return f"{self.title}. {self.message} {self.advice}".strip()


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Every check's finding, the gravest kinds first. Index it by a check's name."""

    findings: tuple[Finding, ...]
    advice: tuple[Advice, ...] = ()  # the remedies that were tried and helped, best first

    def advised(self, advice: Sequence[Advice]) -> "Diagnostics":
        """With these remedies, each also in the finding that suggested it."""

        def told(finding: Finding) -> Finding:
            own = (str(each) for each in advice if each.check == finding.check)
            return replace(finding, advice=" ".join([finding.advice, *own]).strip())

        return Diagnostics(tuple(map(told, self)), tuple(advice)) if advice else self

    def spelled(self) -> "Diagnostics":
        """With each option in the advice as this reader would type it."""
        told = (
            replace(each, advice=spelled(each.advice)) if each.advice else each for each in self
        )
        return Diagnostics(tuple(told), self.advice)

    @property
    def warned(self) -> dict[str, tuple[str, ...]]:
        """The terms of each check that warns."""
        return {finding.check: finding.terms for finding in self.warnings}

    @property
    def suggests_penalty(self) -> str | None:
        """The check that found too many coefficients for the rows, if one did."""
        return next((c for c in ("overfitting", "collinearity") if self.warned.get(c) == ()), None)

    @property
    def suggests_log(self) -> str | None:
        """The check whose warning the target's logarithm may cure, if there is one."""
        return next((c for c in ("curvature", "unequal_variance") if c in self.warned), None)

    @property
    def suggests_terms(self) -> bool:
        """Whether any warning may be cured by other terms, or another form of the target."""
        return not self.warned.keys().isdisjoint(("curvature", "unequal_variance", "interaction"))

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """The findings that need attention."""
        return tuple(finding for finding in self if finding.status == "warning")

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The findings by check, ready for JSON."""
        return {finding.check: {"title": finding.title, **asdict(finding)} for finding in self}

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, check: str) -> Finding:
        return {finding.check: finding for finding in self}[check]

    def __repr__(self) -> str:
        return "\n".join(
            textwrap.fill(f"{finding.status:9}{finding}", 80, subsequent_indent=" " * 9)
            for finding in self
        )


def beyond_chance(share: float, used: float, free: float, tries: int = 1) -> bool:
    """Is this `share` of the squares, in `used` of `used + free` directions, too much for noise?

    That share follows a beta distribution. Chernoff's bound on its tail holds at every size, and
    spares the command line an import of SciPy. `tries` is how many such shares were looked at.
    """
    if used <= 0 or free <= 0:
        return False
    expected = used / (used + free)
    if not share > expected:
        return False
    rest = max(1 - share, 1e-16)
    log_bound = used * math.log(share / expected) + free * math.log(rest / (1 - expected))
    return log_bound / 2 < math.log(_CHANCE / tries)
