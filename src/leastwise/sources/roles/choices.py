"""What the user asked of a table's columns, before any is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import cast

from leastwise.design.names import title_of
from leastwise.design.schema import Missing
from leastwise.errors import InputError, quoted
from leastwise.wording import option


@dataclass(frozen=True)
class Choices:
    """What the user asked for, with names as typed: a formula, or a target."""

    formula: str | None = None
    target: str | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    categories: Sequence[str] = ()
    weight: str | None = None
    log: Sequence[str] = ()
    poly: Mapping[str, int] = field(default_factory=dict)
    interact: Sequence[str | Sequence[str]] = ()  # "A:B", or the names apart
    missing: Missing | None = None
    split_by_date: bool = False  # if the model reads one
    auto: bool = False  # whether a search will add to the terms
    absorb: Sequence[str] = ()  # "firm", or "firm:year"
    clusters: Sequence[str] = ()
    order: str | None = None
    by: Sequence[str] = ()
    may_absorb: bool = False  # a category of too many levels, unasked

    def __post_init__(self) -> None:
        if self.missing not in (None, "fill", "drop", "error"):
            raise InputError(
                f"{option('missing')} takes fill, drop or error, not {quoted(self.missing)}."
            )
        if (self.formula is None) == (self.target is None):
            raise InputError(
                f"Give either {option('target')} or {option('formula')}, as in 'price ~ area'."
            )
        if self.auto not in (False, True):
            raise InputError(f"{option('auto')} takes True or False, not {quoted(self.auto)}.")
        if self.auto and self.formula is not None:
            raise InputError(
                f"A formula names all its terms, so it takes no {option('auto', True)}. Give "
                f"{option('target')}, and any terms to keep with {option('interact')} and the like."
            )
        if self.auto and self.absorb:
            raise InputError(f"{option('auto', True)} does not go with {option('absorb')}.")
        is_label = isinstance(cast(object, self.target), Real | tuple)  # as a frame's may be
        text = self.target if self.formula is None else self.formula
        if not (is_label or isinstance(text, str)):
            raise InputError(f"A target or a formula is text, not {quoted(text)}.")
        if not isinstance(cast(object, self.weight), str | Real | tuple | None):
            raise InputError(f"{option('weight')} takes a column's name. Put the weights in one.")
        if not isinstance(cast(object, self.poly), Mapping):
            raise InputError(f"{option('poly')} takes degrees, as in {option('poly', {'x': 2})}.")
        if (text := self.formula) is not None and "~" not in text:
            raise InputError(
                f"A formula has the target, then ~, then the terms, as in price ~ area + town. "
                f"To predict a column from all the others, use {option('target', text[:60])}."
            )
        for name in ("features", "log", "poly", "interact") if self.formula is not None else ():
            if getattr(self, name):
                raise InputError(f"A formula names all its terms, so it takes no {option(name)}.")

    @property
    def weights(self) -> list[str]:
        return [] if self.weight in (None, "") else [title_of(self.weight)]

    @property
    def orders(self) -> list[str]:
        return [] if self.order is None else [title_of(self.order)]
