"""Each group's own census, from its sums."""

import numpy as np

from leastwise.design.census import Census, Spread
from leastwise.design.schema import Schema
from leastwise.design.terms import IS_MISSING, Term
from leastwise.fitting.groups.summaries import Tallied


def spread_of(tallied: Tallied, name: str) -> Spread:
    """A feature's in each group, so that its fields are arrays."""
    stack, j, gaps = tallied.stack, tallied.terms.index(Term.of(name)), Term.of(name, IS_MISSING)
    low, high, means = tallied.low[j], tallied.high[j], stack.triangles[stack.mean_entries[j]].hi
    has_values, share = low <= high, np.ones(len(stack))
    if gaps in tallied.terms:
        share = (-stack.triangles[stack.mean_entries[tallied.terms.index(gaps)]] + 1.0).hi
    low, high = np.where(has_values, low, 0.0), np.where(has_values, high, 0.0)
    mean = np.clip(means / np.where(share > 0, share, 1.0), low, high)
    missing = tallied.tallies.get(gaps, np.zeros(len(stack)))
    return Spread(missing, stack.weight * share * has_values, mean, low, high)  # type: ignore[arg-type]


def own_census(schema: Schema, whole: Census, group: Tallied) -> Census:
    """Of one group that has rows. The weights have the range of the `whole` table's."""
    tallies = {term: float(sums[0]) for term, sums in group.tallies.items()}
    weight, target = float(group.stack.weight[0]), schema.target.name
    ends, mean = np.append(group.low[-1], group.high[-1]), float(group.stack.mean[-1, 0])
    if schema.target.is_log:
        ends, mean = np.exp(ends), tallies[Term.of(target)] / weight
    numbers = whole.numbers | {target: Spread(0, weight, mean, *ends.tolist())}
    for name in numbers.keys() & schema.feature.keys():
        missing, *others = (float(each[0]) for each in vars(spread_of(group, name)).values())
        numbers[name] = Spread(int(missing), *others)
    seen: dict[tuple[str, ...], dict[tuple[str, ...], int]] = {}
    for term, rows in tallies.items():
        if term.levels and rows:
            names, texts = zip(*term.levels, strict=True)
            seen.setdefault(names, {})[texts] = int(rows)
    spellings = {n: {text: rows for (text,), rows in seen[n,].items()} for n in whole.spellings}
    combinations = {names: frozenset(seen[names]) for names in whole.combinations}
    return Census(int(group.stack.count[0]), numbers, spellings, combinations)
