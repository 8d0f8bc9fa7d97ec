"""The role of each column in a model. It is fixed by ``fit`` and kept in the model file."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "date", "category"]
Missing = Literal["fill", "drop", "error"]
Notation = Literal[".", ",", "day-first", "month-first", "year-first"]
FIRST_YEAR = 1950


@dataclass(frozen=True)
class Column:
    """A column that the model reads."""

    name: str
    kind: Kind = "number"
    log: bool = False
    degree: int = 1
    # Stands in for a missing number until the mean is known. Any value gives the same model,
    # but a typical one keeps the summary well conditioned.
    placeholder: float = 0.0
    # How the first file wrote it, for a later file that is too short to tell.
    notation: Notation | None = None
    # A two-digit year is this year, or one of the 99 that follow.
    first_year: int = FIRST_YEAR
    # Stored in 32 bits, so that differences below their rounding mean nothing.
    float32: bool = False
    # The first file's percent or currency sign; "" for bare numbers.
    unit: str | None = None
    # The first file's words for yes and no, which other such words then stand for.
    yes_no: tuple[str, str] | None = None
    # A date is read as days since this day, which keeps its microseconds.
    origin: float = 0.0
    # The time zone in which a date has its month, weekday and hour. None is UTC.
    zone: str | None = None

    @property
    def label(self) -> str:
        """The name of the value that enters the model."""
        return f"log({self.name})" if self.log else self.name


@dataclass(frozen=True)
class Schema:
    """What is predicted from what."""

    target: Column
    features: tuple[Column, ...]
    interactions: tuple[tuple[str, ...], ...] = ()
    weight: Column | None = None
    missing: Missing = "fill"
    na: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """Every column that learning needs."""
        return (self.target, *self.features, *([self.weight] if self.weight else []))
