"""Expanding the operators between terms (Wilkinson and Rogers, 1973), as R does."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

from leastwise.design import limits
from leastwise.design.formula.arguments import constant, whole_number
from leastwise.design.formula.factors import Factors
from leastwise.design.formula.functions import COMPARISONS, LOGICAL
from leastwise.design.formula.mistakes import Mistake
from leastwise.design.formula.syntax import Node

Product = tuple[int, ...]  # of factors, by their numbers in rising order
Sum = dict[Product, None]  # an ordered set

_FACTORS = 32  # in one product
_STEPS = 20 * limits.TERMS  # terms made along the way, repeats and removed ones included


def check_size(terms: int, position: int) -> None:
    """Refuse an expansion of this many terms if it is too many."""
    if terms > limits.TERMS:
        message = f"This expands to more than {limits.TERMS:,} terms, which is the limit."
        raise Mistake(message, position)


class ExpandedTerms:
    """The products that a right side stands for, in R's order, and whether it has an intercept."""

    def __init__(self, right: Node, factors: Factors, dot: Sequence[str]) -> None:
        self._factors, self._dot, self._steps = factors, dot, 0
        self.intercept = True
        self.products = sorted(self._sum(right, 1), key=len)

    def _spend(self, steps: int, position: int) -> None:
        self._steps += steps
        if self._steps > _STEPS:
            raise Mistake("This expands to too many terms, counting its repeats.", position)

    def _sum(self, node: Node, sign: int) -> Sum:
        """`sign` is -1 in what is being removed, and 0 in a product."""
        operator = node.text if node.kind == "chain" else node.kind
        if operator == "negative" and not sign:
            hint = "Put the whole term in parentheses to remove it, or write I(-x) to negate."
            raise Mistake(f"A factor cannot be removed from a product. {hint}", node.position)
        if operator in ("+", "-", "negative"):
            terms: Sum = {}
            self._add(terms, node, sign, is_removed=False)
            return terms
        if operator == "number" and constant(node) in (0, 1):
            if not sign:
                raise Mistake("0 and 1 can only be added or subtracted.", node.position)
            self.intercept = (constant(node) == 1) == (sign > 0)
            return {}
        if operator == ".":
            self._spend(len(self._dot), node.position)
            return {(self._factors.of_column(name, node.position),): None for name in self._dot}
        if operator == "^":
            order = whole_number(node.parts[1], "Outside I(), a power", 1, limits.TERMS)
            return self._power(self._sum(node.parts[0], 0), order, node.operators[0][2])
        if operator in (":", "*", "/", "%in%"):
            return self._crossed(node)
        if operator in LOGICAL and operator not in COMPARISONS:
            position = node.operators[0][2] if node.operators else node.position
            raise Mistake(f"{operator} is logic only inside I().", position)
        factor = self._factors.of(node)
        if operator == "call":  # a few characters can make a hundred curves
            self._spend(len(self._factors.mentions[factor].factor), node.position)
            check_size(len(self._factors.quantities), node.position)
        return {(factor,): None}

    def _add(self, terms: Sum, node: Node, sign: int, is_removed: bool) -> None:
        if node.kind == "negative":
            signed: Iterable[tuple[str, Node]] = [("-", node.parts[0])]
        else:
            signed = zip(["+", *[token[0] for token in node.operators]], node.parts, strict=True)
        for operator, part in signed:
            removes = is_removed != (operator == "-")
            if part.kind == "negative":
                self._add(terms, part, sign, removes)
            elif removes:
                for term in self._sum(part, -sign):
                    terms.pop(term, None)
            else:
                terms |= self._sum(part, sign)
                check_size(len(terms), part.position)

    def _crossed(self, node: Node) -> Sum:
        operands = [self._sum(part, 0) for part in node.parts]
        _check_crossing(node, operands)
        terms = operands[0]
        for (operator, _, position), right in zip(node.operators, operands[1:], strict=True):
            products = self._products(
                [_union(terms)] if operator == "/" else terms,
                [_union(right)] if operator == "%in%" else right,
                position,
            )
            if operator in ("*", "/"):
                self._spend(len(terms), position)
                products = terms | (right if operator == "*" else {}) | products
            terms = products
            check_size(len(terms), position)
        return terms

    def _products(self, left: Sum | list[Product], right: Sum | list[Product], at: int) -> Sum:
        self._spend(len(left) * len(right), at)
        terms: Sum = {}
        for one in left:
            for other in right:
                terms[product := tuple(sorted({*one, *other}))] = None
                if len(product) > _FACTORS:
                    raise Mistake(f"A term may have at most {_FACTORS} factors.", at)
            check_size(len(terms), at)
        return terms

    def _power(self, base: Sum, order: int, position: int) -> Sum:
        # Terms with a factor of their own give a different product for each choice among them.
        uses = Counter(chain.from_iterable(base))
        distinct = sum(any(uses[factor] == 1 for factor in term) for term in base)
        _check_choices(distinct, order, position)
        terms, newest = dict(base), list(base)
        for _ in range(order - 1):
            newest = [term for term in self._products(newest, base, position) if term not in terms]
            if not newest:
                break
            terms |= dict.fromkeys(newest)
            check_size(len(terms), position)
        return terms


def _union(terms: Sum) -> Product:
    return tuple(set(chain.from_iterable(terms)))


def _check_choices(terms: int, most: int, position: int) -> None:
    """Refuse if there are too many ways to choose up to `most` of these terms."""
    for size in accumulate(math.comb(terms, k + 1) for k in range(min(most, terms))):
        check_size(size, position)


def _check_crossing(node: Node, operands: list[Sum]) -> None:
    """Count a product before it is built: exactly if its operands share no factor."""
    factors = [factor for operand in operands for factor in _union(operand)]
    if len(factors) == len(set(factors)):
        size = len(operands[0])
        for (operator, _, position), right in zip(node.operators, operands[1:], strict=True):
            more = len(right)
            sizes = {":": size * more, "*": size * more + size + more, "/": size + more}
            check_size(size := sizes.get(operator, size), position)
    elif all(operator in (":", "*") for operator, _, _ in node.operators):
        shared = set(operands[0]).intersection(*operands[1:])
        _check_choices(sum(len(term) == 1 for term in shared), len(operands), node.position)
