"""A summary whose columns have names, so that rows with different levels can be merged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import Term, summary_terms
from leastwise.errors import InputError
from leastwise.fitting.tables.panels.absorbed import Absorbed
from leastwise.fitting.tables.reading.resolutions import with_resolutions
from leastwise.kernels.arrays import Floats
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize

SQUARES_TOO_LARGE = (
    "The squares of some terms are too large for 64-bit numbers. "
    "Use lower powers, or rescale the largest columns."
)


class Width(NamedTuple):
    """The most terms that a summary may have. More are an error, if there is a `refusal`."""

    terms: int = 0
    refusal: str | None = None

    def allows(self, terms: Sequence[Term]) -> bool:
        if self.refusal and len(terms) > self.terms:
            raise InputError(self.refusal)
        return len(terms) <= self.terms


@dataclass(frozen=True)
class TermMoments:
    """All that is kept of some rows. There are no ``moments`` past the ``width``."""

    census: Census = field(default_factory=Census)
    terms: Sequence[Term] = ()
    moments: Moments | None = None
    width: Width = field(default_factory=Width)
    absorbed: Absorbed | None = None  # in the same terms. A sum has none until it is given one.

    @classmethod
    def of(cls, schema: Schema, width: Width, rows: Rows) -> "TermMoments":
        """Summarise at least one row, on the calling thread."""
        census = Census.of(rows, schema)
        terms = summary_terms(schema, census)
        if not width.allows(terms):
            return cls(census)
        encoder = Encoder(terms, {v.name: v.placeholder for v in schema.features})
        target = rows.numbers[schema.target.name]
        try:
            moments = summarize(encoder.compact(rows), target, rows.weights(schema), n_jobs=1)
        except ValueError:
            raise InputError(SQUARES_TOO_LARGE) from None
        return cls(census, terms, moments, width)

    def __add__(self, other: "TermMoments") -> "TermMoments":
        if not (self.census.rows and other.census.rows):
            return self if self.census.rows else other
        census = self.census + other.census
        terms = list(dict.fromkeys([*self.terms, *other.terms]))
        if self.moments is None or other.moments is None or not self.width.allows(terms):
            return TermMoments(census)
        moments = _arrange(self.moments, self.terms, terms)
        return TermMoments(
            census, terms, moments + _arrange(other.moments, other.terms, terms), self.width
        )

    def without_rows(self) -> "TermMoments":
        return replace(self, absorbed=replace(self.absorbed, held=None)) if self.absorbed else self

    def in_terms(self, terms: Sequence[Term]) -> "TermMoments":
        """With these terms, which include its own."""
        moments = self.moments and _arrange(self.moments, self.terms, terms)
        return replace(self, terms=terms, moments=moments)

    @property
    def has_gaps(self) -> bool:
        return any(spread.missing for spread in self.census.numbers.values())

    def is_in_terms_of(self, design: Design) -> bool:
        """Whether its columns are the design's as they stand."""
        return not (self.has_gaps or design.shifts) and design.by_level(self.terms) == design.terms

    def recipe(self, design: Design) -> Floats:
        """The matrix that makes a design's terms from these, but for constants."""
        if self.is_in_terms_of(design):
            return np.eye(len(self.terms))
        recipe = design.recipe(design.by_level(self.terms))
        return recipe @ design.shift_matrix(design.shifts).hi[1:, 1:] if design.shifts else recipe

    def moments_of(self, design: Design) -> Moments | None:
        """The summary of these rows in a design's terms, which may come from other rows."""
        if self.moments is None:
            return None
        terms = design.by_level(self.terms)
        if self.has_gaps or len(set(terms)) < len(terms):
            moments = self.moments.transform(design.recipe(terms))
        else:
            moments = _arrange(self.moments, terms, design.terms)
        moments = with_resolutions(moments, design)
        return _shifted(moments, design, design.shifts) if design.shifts else moments


def _shifted(moments: Moments, design: Design, shifts: Mapping[str, float]) -> Moments:
    """The summary that the design's terms would have with `shifts` added to their numbers."""
    matrix = design.shift_matrix(shifts).hi
    return moments.transform(matrix[1:, 1:], matrix[0, 1:])


def _arrange(moments: Moments, terms: Sequence[Term], wanted: Sequence[Term]) -> Moments:
    """A term that these rows lack was zero in all of them."""
    if list(terms) == list(wanted):
        return moments
    index = {term: position for position, term in enumerate(terms)}
    return moments.select(np.array([index.get(term, -1) for term in wanted], np.intp))
