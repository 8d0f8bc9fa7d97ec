"""The columns of the design matrix."""

from itertools import product
from typing import NamedTuple

from leastwise.design import limits
from leastwise.design.census import Census
from leastwise.design.schema import Schema
from leastwise.errors import InputError

IS_MISSING = 0  # as a power: 1 where the number is missing, else 0


class Term(NamedTuple):
    """A product of powers of numbers, and of indicators for levels of categories."""

    powers: tuple[tuple[str, int], ...] = ()
    levels: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, name: str, power: int = 1) -> "Term":
        return cls(((name, power),))

    @property
    def alone(self) -> str | None:
        """The number that it is, if it is one."""
        return self.powers[0][0] if self.powers and self == Term.of(self.powers[0][0]) else None

    @property
    def indicator(self) -> "Term":
        """Its factors that are 0 or 1: the levels and the gaps."""
        return Term(tuple(power for power in self.powers if power[1] == IS_MISSING), self.levels)

    @property
    def degree(self) -> int:
        """How many factors it multiplies."""
        return sum(power or 1 for _, power in self.powers) + len(self.levels)


def summary_terms(schema: Schema, census: Census) -> list[Term]:
    """Every term that a model of these rows, or of more, can be built from.

    That is one for every spelling, since the base level can change and spellings can prove to be
    different levels; and a 'missing' twin for each number in a term, since the mean that fills
    its gaps can change.
    """
    terms: dict[Term, None] = {}
    numbers = [v.name for v in schema.features if not v.is_category]
    gaps = dict.fromkeys([name for name in numbers if census.numbers[name].missing])
    families = [(powers, tuple([name for name, _ in each])) for powers, each in schema.all_blocks]
    for powers, names in dict.fromkeys([*families, *[((), (name,)) for name in census.spellings]]):
        if not (names or gaps):
            terms[Term(powers)] = None
            continue
        twins = ([power, *[(power[0], IS_MISSING)] * (power[0] in gaps)] for power in powers)
        products = [*product(*twins)]
        seen = census.combinations.get(names) or product(*map(census.spellings.__getitem__, names))
        for combination in sorted(seen):
            levels = tuple(zip(names, combination, strict=True))
            for factors in products:
                terms[Term(factors, levels)] = None
        if len(terms) > limits.TERMS:
            raise InputError(
                f"The model would have more than {limits.TERMS:,} terms, which is the limit. "
                "Leave out categories or interactions with many levels."
            )
    return list(terms | dict.fromkeys(Term.of(name, IS_MISSING) for name in gaps))
