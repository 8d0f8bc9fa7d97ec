"""The terms that `log`, `poly` and `interact` ask for, where there is no formula."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from numbers import Integral

from leastwise.design import limits
from leastwise.design.formula.binding import Specification
from leastwise.design.formula.coding import code_blocks
from leastwise.design.formula.naming import variable_names
from leastwise.design.schema import Kind
from leastwise.design.variables import Expression, Powers, Variable
from leastwise.errors import InputError, quoted
from leastwise.sources.table import Table
from leastwise.wording import option


def specify(
    target: str, kinds: Mapping[str, Kind], logs: Sequence[str], degrees: Mapping[str, int],
    interactions: Sequence[tuple[str, ...]],
) -> Specification:  # fmt: skip
    """What the formula with these columns, logarithms, powers and products would ask for."""
    for name in [name for name in logs if kinds.get(name, "number") != "number"]:
        raise InputError(f"{option('log')} needs numbers, but {quoted(name)} is a {kinds[name]}.")
    for name, degree in degrees.items():
        if degree != 1 and kinds[name] == "category":
            raise InputError(
                f"{option('poly')} needs numbers or dates, but {quoted(name)} is a category."
            )
        if not (isinstance(degree, Integral) and 1 <= degree <= limits.POWER):
            raise InputError(
                f"{option('poly')} takes a degree from 1 to {limits.POWER} for {quoted(name)}."
            )

    columns = {name: Expression("column", value=name) for name in (target, *kinds)}
    columns |= {name: Expression("log", (columns[name],)) for name in set(logs)}
    quantities = [
        (expression, kinds.get(name) == "category") for name, expression in columns.items()
    ]
    names = zip(columns, variable_names(quantities, columns), quantities, strict=True)
    variables = {column: Variable(name, *quantity) for column, name, quantity in names}
    places = {name: place for place, name in enumerate(kinds)}

    def term(factors: Sequence[str]) -> tuple[Powers, tuple[str, ...]]:
        counts = Counter(variables[name] for name in sorted(factors, key=places.__getitem__))
        powers = tuple((v.name, count) for v, count in counts.items() if not v.is_category)
        return powers, tuple(v.name for v in counts if v.is_category)

    alone = ([name] * (power + 1) for name in kinds for power in range(degrees.get(name, 1)))
    blocks = code_blocks(map(term, [*alone, *interactions]), True)
    return Specification(variables.pop(target), tuple(variables.values()), blocks, True)


def interaction_named(names: str | Sequence[str], table: Table) -> tuple[str, ...]:
    if isinstance(names, str):
        text, parts = names, names.split(":")
        for cut in range(1, len(parts)):  # a name may itself contain a colon
            with contextlib.suppress(InputError):
                pair = [":".join(parts[:cut]), ":".join(parts[cut:])]
                return tuple(table.find(pair))
        names = parts
    else:
        text = ":".join(names)
    if len(names) < 2:
        raise InputError(
            f"{option('interact')} needs two columns, as in A:B, but got {quoted(text)}."
        )
    return tuple(table.find(names))


def with_parts(interactions: list[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
    """A:B:C brings A:B, A:C and B:C, or the fit would change with the base levels."""
    parts: dict[tuple[str, ...], tuple[str, ...]] = {}
    for names in interactions:
        if len(names) > limits.FACTORS:
            raise InputError(
                f"{option('interact')} takes at most {limits.FACTORS} columns at a time."
            )
        for size in range(2, len(names) + 1):
            for part in combinations(names, size):
                parts.setdefault(tuple(sorted(part)), part)
    return tuple(parts.values())
