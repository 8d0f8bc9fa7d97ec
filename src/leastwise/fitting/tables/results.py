"""What a fit found out, apart from its coefficients. The model file keeps it for ``show``."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from leastwise.diagnostics.advice import Advice
from leastwise.diagnostics.scores import Scores
from leastwise.diagnostics.search_record import SearchRecord
from leastwise.sources.tables.counts import RowCounts
from leastwise.wording import counted, listed, option, rounded

IntervalMethod = Literal["classical", "calibrated"]


@dataclass(frozen=True)
class CrossValidation:
    """Each fold of the training rows, scored by a model of the other folds."""

    overall: Scores
    folds: tuple[Scores, ...]


@dataclass(frozen=True)
class Check:
    """The verdict of one diagnostic."""

    status: str
    message: str
    value: float | None = None
    terms: tuple[str, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """How many unseen rows got an interval of this level, and how many lay within theirs."""

    level: float
    rows: int
    covered: int

    @property
    def is_off(self) -> bool:
        """Whether it misses its level by over three points, and by over three standard errors."""
        deviation = (self.level * (1 - self.level) / self.rows) ** 0.5
        return bool(abs(self.covered / self.rows - self.level) > max(0.03, 3 * deviation))

    def describe(self, noun: str) -> str:
        """A sentence, in which `noun` names one of the rows."""
        share = self.covered / self.rows
        verdict = f", which is clearly too {'few' if share < self.level else 'many'}"
        return (
            f"At {self.level:.0%}, they covered {self.covered:,} of "
            f"{counted(self.rows, noun)} ({share:.1%}){verdict * self.is_off}."
        )


@dataclass(frozen=True)
class Intervals:
    """The prediction intervals that a model gives by default, if any."""

    method: IntervalMethod | None
    objection: str = ""  # to classical ones, if it has those and its errors do not suit them
    coverage: Coverage | None = None  # of the rows that `Results.test` scores

    def __str__(self) -> str:
        if self.method is None:
            return ""
        text = f"Prediction intervals are {self.method}"
        if not self.objection:
            return f"{text}."
        if self.method == "calibrated":
            return f"{text}, since {self.objection}."
        return f"{text}, but {self.objection}: {option('method', 'calibrated')} allows for that."


@dataclass(frozen=True)
class Discounted:
    """Huber's loss multiplies the weight of a row beyond the `limit` by `limit / |residual|`."""

    limit: float  # on the scale that was fitted
    rows: int
    far: int  # those beyond `FAR` limits
    farthest: tuple[int, ...]  # the numbers of some of those, the worst first
    labels: tuple[str, ...]  # theirs, such as "b.csv, line 702"

    FAR: ClassVar[int] = 5

    def __str__(self) -> str:
        if not self.rows:
            return "No row is far enough from the fit to be discounted."
        text = (
            f"Discounted {counted(self.rows, 'row')} over {rounded(self.limit)} from the fit: "
            "the farther off, the less a row counts."
        )
        if not self.labels:
            return f"{text} None counts for under a fifth."
        shown, by_table = self.labels[:5], defaultdict(list)
        for label in shown:
            prefix, _, number = label.rpartition(" ")
            by_table[prefix].append(number)
        which = "; ".join(f"{p}{'s' * (len(n) > 1)} {listed(n)}" for p, n in by_table.items())
        if self.far == len(shown):
            return f"{text} Only {which} count{'s' * (self.far == 1)} for under a fifth."
        return f"{text} {self.far:,} count for under a fifth, and the farthest are {which}."


@dataclass(frozen=True)
class Results:
    """``train`` covers every row used; ``test`` comes from a model that never saw its rows."""

    rows: RowCounts
    train: Scores
    test: Scores | None = None
    split: str = "none"  # random, last, new (the rows of an update) or none
    split_note: str = ""
    cv: CrossValidation | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    advice: tuple[Advice, ...] = ()
    search: SearchRecord | None = None
    intervals: Intervals | None = None
    discounted: Discounted | None = None

    @property
    def tested(self) -> str:
        """What to call a row that `test` scores."""
        return "new row" if self.split == "new" else "held-out row"
