"""From a parsed formula and a table's columns to variables and blocks of terms."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from leastwise.design import limits
from leastwise.design.formula.algebra import ExpandedTerms, Product, check_size
from leastwise.design.formula.arithmetic import Scope
from leastwise.design.formula.coding import code_blocks
from leastwise.design.formula.factors import CONSTANT, Factors
from leastwise.design.formula.mistakes import Mistake
from leastwise.design.formula.naming import variable_names
from leastwise.design.formula.syntax import REMEMBERED, Formula, Node, parse
from leastwise.design.names import ColumnFinder
from leastwise.design.schema import Kind
from leastwise.design.variables import Block, Expression, Powers, Variable
from leastwise.errors import InputError, quoted


class Specification(NamedTuple):
    """What a formula asks for. Blocks refer to variables by name."""

    target: Variable
    variables: tuple[Variable, ...]
    blocks: tuple[Block, ...]
    intercept: bool
    first_stage: tuple[Block, ...] = ()
    pooled: frozenset[str] = frozenset()  # the columns whose rare levels may become one


def bind(
    formula: Formula, find: ColumnFinder, kinds: Mapping[str, Kind], dot: Sequence[str],
    flags: Collection[str] = (),
) -> Specification:  # fmt: skip
    """The formula's meaning for a table.

    `kinds` covers the columns that it names and those in `dot`, which is what `.` stands for once
    the left side's columns are removed. `flags` are the categories that hold only true and false.
    """
    try:
        if all(map(find.get, formula.names)):
            return _bind_text(formula.text, tuple(kinds.items()), tuple(dot), frozenset(flags))
        return _bind(formula, Scope(find, kinds, flags), kinds, dot)  # to say which one it lacks
    except Mistake as mistake:
        raise mistake.within(formula.text) from None


@functools.lru_cache(maxsize=REMEMBERED)
def _bind_text(
    text: str, columns: tuple[tuple[str, Kind], ...], dot: tuple[str, ...], flags: frozenset[str]
) -> Specification:
    kinds = dict(columns)
    return _bind(parse(text), Scope(ColumnFinder([*kinds], "The table"), kinds, flags), kinds, dot)


def _bind(
    formula: Formula, scope: Scope, kinds: Mapping[str, Kind], dot: Sequence[str]
) -> Specification:
    target, kind, _ = scope.value(formula.left)
    if kind == "category":
        raise Mistake(
            f"The target must be a number, and {quoted(target.value)} is a category. "
            'To predict one of its levels, compare it with that level, as in I(x == "yes").',
            formula.left.position,
        )
    factors, left = Factors(scope), target.columns
    dot, start = [name for name in dot if name not in left], formula.right.position
    expansions = [ExpandedTerms(right, factors, dot) for right in _right_sides(formula)]
    products = [term for expansion in expansions for term in expansion.products]
    has_constant = expansions[0].intercept or bool(formula.effects)
    if not (products or has_constant):
        raise Mistake("The formula has no terms and no intercept.", start)
    widths = [len(mention.factor) for mention in factors.mentions]
    check_size(sum([math.prod([widths[factor] for factor in term]) for term in products]), start)
    if formula.endogenous:
        _check_instruments(formula.endogenous, factors, expansions)

    target_variable, variables = _variables(target, factors, products, kinds)
    try:
        blocks = [
            code_blocks(list(_terms(expansion.products, factors, variables)), has_constant)
            for expansion in expansions
        ]
    except InputError as error:
        raise Mistake(error.args[0], start) from None
    # cr() brings the constant with it, even to a formula that has no intercept.
    own, *first = (tuple([b for b in each if b.powers or b.categories]) for each in blocks)
    intercept = has_constant or len(own) < len(blocks[0])
    pooled = _pooled_columns(factors, target_variable, variables)
    return Specification(
        target_variable, tuple(variables.values()), own, intercept, next(iter(first), ()), pooled
    )


def _pooled_columns(
    factors: Factors, target: Variable, variables: Mapping[int, Variable]
) -> frozenset[str]:
    """Levels are pooled as a column is read, which no other use of it should see."""
    uses = [name for v in (target, *variables.values()) for name in v.expression.columns]
    asked = {n: variables[n].column or "" for n in factors.pooled if n in variables}
    for number, name in asked.items():
        if uses.count(name) != 1:
            message = 'rare="pool" takes a column that the formula uses in no other way.'
            raise Mistake(message, factors.pooled[number])
    return frozenset(asked.values())


def _right_sides(formula: Formula) -> list[Node]:
    """The model's; and with instruments, that of the first stages."""
    right, plus = formula.right, (("+", "+", formula.right.position),)
    added = filter(None, [formula.endogenous, formula.instruments])
    return [Node("chain", "+", right.position, (right, part), plus) for part in added] or [right]


def _check_instruments(endogenous: Node, factors: Factors, both: list[ExpandedTerms]) -> None:
    named, (model, first) = ExpandedTerms(endogenous, factors, ()).products, both
    if not named or not first.products or model.intercept != first.intercept:
        message = "Name the endogenous terms, then ~, then their instruments, as in price ~ tax."
        raise Mistake(message, endogenous.position)
    if not set(named).isdisjoint(first.products):
        message = "An endogenous term cannot also be an instrument, or stand before the first |."
        raise Mistake(message, endogenous.position)


def _variables(
    target: Expression, factors: Factors, products: list[Product], kinds: Mapping[str, Kind]
) -> tuple[Variable, dict[int, Variable]]:
    """The target, and the variable of each quantity that the products use, by its number."""
    used = {
        number: factors.mentions[factor].position
        for factor in sorted({factor for term in products for factor in term}, reverse=True)
        for number, _ in factors.mentions[factor].factor
    }
    quantities = {key: number for key, number in factors.quantities.items() if number in used}
    left = target.columns
    for (expression, _), number in quantities.items():
        # A change may be explained by where it started, as in I(after - before) ~ before.
        if left[0] in expression.columns if len(left) == 1 else expression == target:
            raise Mistake("The target cannot also be on the right side.", used[number])
    target_name, *names = variable_names({(target, False): -1} | quantities, kinds)
    return Variable(target_name, target), {
        number: Variable(
            name, expression, is_category, factors.bases.get(number),
            blank_is_level=number in factors.with_blanks,
        )
        for name, ((expression, is_category), number) in zip(names, quantities.items(), strict=True)
    }  # fmt: skip


def _terms(
    products: list[Product], factors: Factors, variables: Mapping[int, Variable]
) -> Iterator[tuple[Powers, tuple[str, ...]]]:
    """A term for each choice of one column from each factor of a product."""
    for term in products:
        for choice in product(*[factors.mentions[factor].factor for factor in term]):
            powers: dict[str, int] = {}
            categories = []
            for number, power in sorted(choice):
                if (number, power) == CONSTANT:
                    continue
                variable = variables[number]
                if variable.is_category:
                    categories.append(variable.name)
                    continue
                powers[variable.name] = total = powers.get(variable.name, 0) + power
                if total > limits.POWER:
                    raise Mistake(
                        f"This raises {quoted(variable.name)} to the power {total}, "
                        f"and the limit is {limits.POWER}.",
                        factors.mentions[term[-1]].position,
                    )
            yield tuple(powers.items()), tuple(categories)
