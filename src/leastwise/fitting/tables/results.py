"""What a fit found out, apart from its coefficients. The model file keeps it for ``show``."""

from dataclasses import dataclass, field

from leastwise.diagnostics.advice import Advice
from leastwise.diagnostics.scores import Scores
from leastwise.diagnostics.search_record import SearchRecord
from leastwise.sources.tables.counts import RowCounts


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
