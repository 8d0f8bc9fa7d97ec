"""A design's terms and rules as nodes. This follows `Encoder.combine` and `design.rules`."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product as combinations

from leastwise.design import rules
from leastwise.design.design import Design
from leastwise.design.encoder import Encoder, effect_of
from leastwise.design.terms import IS_MISSING
from leastwise.design.variables import Powers, Variable
from leastwise.errors import quoted
from leastwise.fitting.graph.columns import Reader
from leastwise.fitting.graph.graph import Reason
from leastwise.fitting.graph.nodes import (
    GAP,
    UNKNOWN,
    Level,
    Node,
    all_of,
    any_of,
    apply,
    less,
    lookup,
    negated,
    product,
)
from leastwise.fitting.graph.ranges import filled, missing
from leastwise.fitting.graph.variables import Variables
from leastwise.kernels.arrays import Floats
from leastwise.wording import option

_NO_LEVEL = "\x00"  # stands for any that is not one


class Terms:
    """Unless it `averages`, a gap or a level that has no rule gives a gap."""

    def __init__(self, design: Design, reader: Reader, averages: bool = False) -> None:
        self._design, self._schema, self._reader = design, design.schema, reader
        self.variables, self._averages = Variables(design, reader), averages
        self.features = [v for v in self._schema.features if v.name not in self._schema.instruments]
        self.factor = functools.cache(self._factor)
        self._gaps: dict[tuple[str, ...], Node] = {}  # for levels that never were, or never met

    def keys(self, categories: Sequence[str]) -> list[Level]:
        return [*map(self.variables.level, categories)]

    def codes(self, categories: Sequence[str], levels: Sequence[str]) -> tuple[int, ...]:
        pairs = zip(categories, levels, strict=True)
        return tuple(self.variables.codes[name][level] for name, level in pairs)

    def _factor(self, name: str) -> Node:
        design, node = self._design, self.variables.number(name)
        if self._averages or design.census.numbers[name].missing:
            node = filled(node, float(design.means[name]))
        return less(node, -design.shifts.get(name, 0.0))

    def factors(
        self, powers: Powers, factor: Callable[[str], Node] | None = None
    ) -> Iterator[Node]:
        for name, power in powers:
            if power == IS_MISSING:
                yield missing(self.variables.number(name))
            else:
                node = (factor or self.factor)(name)
                yield node if power == 1 else apply("^", node, float(power))

    def parts(
        self, encoder: Encoder, coef: Floats,
        shares: Mapping[str, Mapping[str, float]] | None = None, is_value: bool = False,
    ) -> list[Node]:  # fmt: skip
        """They add up to `encoder.combine`. If it `is_value`, they show what has no rule."""
        parts = []
        for (powers, categories), indices in encoder.families.items():
            effects = {levels: float(coef[index]) for levels, index in indices.items()}
            if not any(effects.values()):
                continue
            if not categories:
                effect: Node = effects[()]
            elif shares:
                effect = self._averaged(categories, effects, [shares[name] for name in categories])
            elif is_value:
                effects = dict.fromkeys(self._seen(categories), 0.0) | effects
                effect = self._table(categories, effects, GAP)
                self._gaps |= dict.fromkeys([categories, *((name,) for name in categories)], effect)
            else:
                effect = self._table(categories, effects)
            parts.append(product([effect, *self.factors(powers)]))
        return parts

    def _seen(self, categories: tuple[str, ...]) -> list[tuple[str, ...]]:
        if categories[1:]:
            return sorted(self._design.combinations[categories])
        return [(level,) for level in self._design.levels[categories[0]]]

    def _table(
        self,
        categories: Sequence[str],
        values: Mapping[tuple[str, ...], float],
        default: float = 0.0,
    ) -> Node:
        entries = {self.codes(categories, levels): value for levels, value in values.items()}
        return lookup(self.keys(categories), entries, default)

    def _averaged(
        self, categories: tuple[str, ...], effects: Mapping[tuple[str, ...], float],
        shares: Sequence[Mapping[str, float]],
    ) -> Node:  # fmt: skip
        effect, entries = effect_of(effects, shares), dict[tuple[int, ...], float]()
        choices = [self._choices(name) for name in categories]
        for levels in self._seen(categories):
            for some in combinations(*((level, _NO_LEVEL) for level in levels)):
                own = (each[level] for each, level in zip(choices, some, strict=True))
                entries |= dict.fromkeys(combinations(*own), effect(some))
        return lookup(self.keys(categories), entries, 0.0 if categories[1:] else entries[UNKNOWN,])

    def _choices(self, name: str) -> dict[str, list[int]]:
        """The codes of each level, and those that are none."""
        codes = self.variables.codes[name]
        unknown = [UNKNOWN, *[self.variables.gap_code(name)] * ("" not in codes)]
        return {level: [code] for level, code in codes.items()} | {_NO_LEVEL: unknown}

    def faults(self) -> Iterator[Reason]:
        """Columns that are too large, and variables that have no value."""
        for column in self._schema.columns_of(self.features):
            if column.kind != "category":
                why, name = rules.undefined_reason(Variable.of_column(column.name)), column.name
                yield Reason(why, self._reader.too_large(name), self._reader.bounded(name))
        for variable in self.features:
            yield Reason(rules.undefined_reason(variable), *self.variables.undefined(variable))

    def without_rule(self) -> Iterator[Reason]:
        design, schema = self._design, self._schema
        for variable in self.features:
            if (name := variable.name) in schema.clocks:
                continue
            if variable.is_category:
                gap = self._gaps.get((name,), 0.0)
                yield Reason(rules.new_level_reason(name), self._has(name, UNKNOWN), gap)
                if "" not in design.levels[name]:
                    yield Reason(rules.gap_reason(schema, variable), self._is_gap(variable), gap)
            elif not (spread := design.census.numbers[name]).missing:
                why = rules.gap_reason(schema, variable)
                yield Reason(why, self._is_gap(variable), self.variables.number(name))
            elif not spread.weight:
                yield Reason(rules.value_reason(variable), negated(self._is_gap(variable)))
        for names in design.combinations:
            if schema.instruments.isdisjoint(names):
                met = self._table(names, dict.fromkeys(self._seen(names), 0.0), 1.0)
                known = (self._table([n], dict.fromkeys(self._seen((n,)), 1.0)) for n in names)
                why = rules.unmet_reason(names)
                yield Reason(why, all_of([met, *known]), self._gaps.get(names, 0.0))

    def refusals(self) -> Iterator[Reason]:
        """As `missing_values` has them."""
        schema = self._schema
        if schema.missing != "error" or self._averages:
            return
        readable = negated(any_of(fault.condition for fault in self.faults()))
        for variable in self.features:
            if not (variable.is_category and (schema.blank_is_level or variable.blank_is_level)):
                name = quoted(" or ".join(variable.expression.columns))
                why = f"{name} is missing, which {option('missing', 'error')} refuses"
                yield Reason(why, all_of([self._is_gap(variable), readable]))

    def _is_gap(self, variable: Variable) -> Node:
        if variable.is_category:
            return self._has(variable.name, self.variables.gap_code(variable.name))
        return missing(self.variables.number(variable.name))

    def _has(self, name: str, code: int) -> Node:
        return lookup(self.keys([name]), {(code,): 1.0})
