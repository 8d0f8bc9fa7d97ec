"""What a model computes from its columns, and how it multiplies the results. All plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from leastwise.kernels.caching import cached_property

Powers = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Spline:
    """A basis of curves. Until its knots are learned, each curve stands for its argument."""

    kind: Literal["bs", "cr"]
    degree: int
    inner_count: int
    inner: tuple[float, ...] | None = None
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class Expression:
    """A tree. A leaf is a "column", "number" or "text", and `value` is its name or value.

    For a spline, `value` is the curve's position in the basis.
    """

    function: str
    arguments: tuple[Expression, ...] = ()
    value: float | str | None = None
    spline: Spline | None = None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, each once."""
        if self.function == "column":
            return (str(self.value),)
        return tuple(dict.fromkeys(name for part in self.arguments for name in part.columns))


@dataclass(frozen=True)
class Variable:
    """A number or a level for each row, such as `log(age)` or `smoker`."""

    name: str
    expression: Expression
    is_category: bool = False
    base: str | None = None  # the level that the user chose to measure the others against
    # Subtracted from each value, so that the powers of a year or a date keep their digits.
    origin: float = 0.0
    # Stands in for a missing number until the mean is known. Any value gives the same model,
    # but a typical one keeps the summary well conditioned. It is measured from the origin.
    placeholder: float = 0.0
    blank_is_level: bool = False  # for this category, even where other gaps drop their rows

    @classmethod
    def of_column(cls, name: str, is_category: bool = False) -> Variable:
        return cls(name, Expression("column", value=name), is_category)

    @cached_property
    def column(self) -> str | None:
        """The column that it is, if it is one."""
        return str(self.expression.value) if self.expression.function == "column" else None

    @property
    def is_log(self) -> bool:
        return self.expression.function == "log"

    @property
    def subject(self) -> str:
        """What it is about: `price`, for `log(price)`."""
        inner = self.expression.arguments[0] if self.is_log else None
        return str(inner.value) if inner and inner.function == "column" else self.name


class Block(NamedTuple):
    """A product of numbers, with a term for each combination of its categories' levels."""

    powers: Powers = ()
    categories: tuple[tuple[str, bool], ...] = ()  # each with whether its base level has no term
