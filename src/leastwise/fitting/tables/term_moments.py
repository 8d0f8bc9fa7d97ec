"""A summary whose columns have names, so that rows with different levels can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.terms import Encoder, Term, summary_terms
from leastwise.errors import InputError
from leastwise.matrices.columns import resolution_of
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.wording import option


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

    @classmethod
    def of(cls, schema: Schema, width: Width, rows: Rows) -> "TermMoments":
        """Summarise at least one row, on the calling thread."""
        census = Census.of(rows, schema)
        terms = summary_terms(schema, census)
        if not width.allows(terms):
            return cls(census)
        encoder = Encoder(terms, {column.name: column.placeholder for column in schema.features})
        target = rows.numbers[schema.target.name]
        try:
            moments = summarize(encoder.compact(rows), target, rows.weights(schema), n_jobs=1)
        except ValueError:
            raise InputError(
                "The squares of some terms are too large for 64-bit numbers. "
                f"Use a lower {option('poly')}, or rescale the largest columns."
            ) from None
        if coarse := {column.name for column in schema.features if column.float32}:
            is_coarse = [any(p and name in coarse for name, p in term.powers) for term in terms]
            single = resolution_of(np.dtype(np.float32))
            moments = replace(
                moments, resolution=np.where([*is_coarse, False], single, moments.resolution)
            )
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

    def moments_of(self, design: Design) -> Moments | None:
        """The summary of these rows in a design's terms, which may come from other rows."""
        if self.moments is None:
            return None
        if any(spread.missing for spread in self.census.numbers.values()):
            return self.moments.transform(design.recipe(self.terms))
        return _arrange(self.moments, self.terms, design.terms)


def _arrange(moments: Moments, terms: Sequence[Term], wanted: Sequence[Term]) -> Moments:
    """A term that these rows lack was zero in all of them."""
    if list(terms) == list(wanted):
        return moments
    index = {term: position for position, term in enumerate(terms)}
    return moments.select(np.array([index.get(term, -1) for term in wanted], np.intp))
