"""The lines of `GroupEquations` as nodes. Each coefficient is looked up by the row's group."""

import functools
from collections.abc import Iterator

import numpy as np

from leastwise.design.terms import Term
from leastwise.fitting.graph.columns import Reader
from leastwise.fitting.graph.equations import restoring_none
from leastwise.fitting.graph.graph import Reason
from leastwise.fitting.graph.nodes import (
    GAP,
    Node,
    all_of,
    any_of,
    apply,
    by_code,
    lookup,
    product,
    total,
)
from leastwise.fitting.graph.ranges import filled
from leastwise.fitting.graph.terms import Terms
from leastwise.fitting.groups.answers import UNDETERMINED, UNSEEN_IN_GROUP, GroupEquations
from leastwise.kernels.arrays import Array, Floats
from leastwise.moments.noise import NEW_ROW_SLACK


class GroupLines:
    def __init__(self, equations: GroupEquations, terms: Terms, reader: Reader) -> None:
        self._equations, self._terms, self._reader = equations, terms, reader
        self._design, self._lines, self._solved = (
            equations.design,
            equations.lines,
            equations.solved,
        )
        self._keys, self._codes = reader.ids(equations.index)
        self._is_fitted = self._solved.stack.count > 0
        self._factor, self._centred = (
            functools.cache(self._as_fitted),
            functools.cache(self._less_mean),
        )

    def linear_and_reasons(self) -> tuple[Node, list[Reason]]:
        """About each group's means, as `StackSolution.predict` is. A term with levels in it leaves
        its mean in the constant, so that its family is one lookup."""
        coef, means = self._solved.line.hi[1:], self._solved.centre.hi
        constant, parts = means[-1].copy(), []
        for (powers, categories), indices in self._design.encoder.families.items():
            if not categories:
                parts.append(product([self._each(coef[j := indices[()]]), self._centred(j)]))
                continue
            which = [*indices.values()]
            constant -= (coef[which] * means[which]).sum(axis=0)
            effect = self._by_levels(categories, [*indices], coef[which], 0.0)
            parts.append(product([effect, *self._terms.factors(powers, self._factor)]))
        first = self._each(constant, GAP)
        reasons = [
            Reason(self._equations.new_group_reason, self._each(0 * constant, 1.0), first),
            *self._terms.without_rule(),
            Reason(UNSEEN_IN_GROUP, any_of(self._unseen())),
            Reason(UNDETERMINED, any_of(self._broken())),
        ]
        parts, reasons = restoring_none(
            self._design, self._terms, self._reader, [first, *parts], reasons
        )
        return total(parts), reasons

    def _each(self, values: Array, default: float = 0.0, among: Array | None = None) -> Node:
        among = self._is_fitted if among is None else among
        return by_code(self._keys, self._codes[among], values[among], default)

    def _by_levels(
        self, categories: tuple[str, ...], levels: list[tuple[str, ...]], values: Floats,
        default: float,
    ) -> Node:  # fmt: skip
        """`values` are (levels, groups)."""
        own = np.array([self._terms.codes(categories, each) for each in levels])
        at, group = np.nonzero((values != default) & self._is_fitted)
        keys = [*self._keys, *self._terms.keys(categories)]
        return by_code(keys, np.hstack([self._codes[group], own[at]]), values[at, group], default)

    def _as_fitted(self, name: str) -> Node:
        """As `Lines.encode` has a number."""
        lines, node = self._lines, self._terms.variables.number(name)
        if name in lines.offsets:
            node = apply("-", node, self._each(lines.offsets[name]))
        if self._design.census.numbers[name].missing:
            node = filled(node, self._each(np.asarray(lines.spread(name).mean)))
        return total([node, self._each(lines.shifts[name])]) if name in lines.shifts else node

    def _less_mean(self, j: int) -> Node:
        powers, pairs = self._design.terms[j]
        factors = [*self._terms.factors(powers, self._factor)]
        if pairs:
            categories, levels = zip(*pairs, strict=True)
            codes = self._terms.codes(categories, levels)
            factors.append(lookup(self._terms.keys(categories), {codes: 1.0}))
        high, low = self._solved.centre.parts[:, j]
        centred = apply("-", product(factors), self._each(high))
        with np.errstate(all="ignore"):  # the mean's rounding shows only where it dwarfs the spread
            deviation = np.sqrt(self._solved.stack.spread[j] / self._solved.stack.weight)
        matters = self._is_fitted & (np.abs(low) > 1e-13 * deviation)
        return apply("-", centred, self._each(low, among=matters)) if matters.any() else centred

    def _unseen(self) -> Iterator[Node]:
        families: dict[tuple[str, ...], dict[tuple[str, ...], Floats]] = {}
        for term, counts in self._lines.counts.items():
            if term.levels:
                categories, levels = zip(*term.levels, strict=True)
                families.setdefault(categories, {})[levels] = counts
            else:
                yield all_of([*self._terms.factors(term.powers), self._each(counts == 0)])
        for categories, own in families.items():
            yield self._by_levels(categories, [*own], np.array([*own.values()]) == 0, 0.0)

    @np.errstate(all="ignore")
    def _broken(self) -> list[Node]:
        """As in `StackSolution.predict`, with the row's leverage at its bound by the triangle
        inequality, which has one product for each term and not for each pair."""
        solved, found = self._solved, []
        which = solved.deficient
        if not len(which):
            return []
        lines, noise = solved.dependencies(which)
        start = len(noise) - len(self._design.terms)  # the constant comes first, if there is one
        roots = np.sqrt(np.abs(np.einsum("jjn->jn", solved.inverse(which).hi)))[start:]
        least = np.sqrt((1 + start) / solved.stack.weight[which])
        for j, term in enumerate(self._design.terms):
            among = ~solved.basis[j, which] & ~self._is_absent(term)[which]
            if not among.any():
                continue
            each = functools.partial(by_code, self._keys, self._codes[which[among]])
            slack = NEW_ROW_SLACK * noise[start + j, among]
            gap = total(self._products(map(each, lines.hi[start:, start + j][:, among])))
            spread = self._products(map(each, roots[:, among] * slack))
            bound = total([each(least[among] * slack), *(apply("abs", part) for part in spread)])
            found.append(apply("<", bound, apply("abs", gap)))
        return found

    def _products(self, coefficients: Iterator[Node]) -> Iterator[Node]:
        return (product([c, self._centred(j)]) for j, c in enumerate(coefficients) if c != 0)

    def _is_absent(self, term: Term) -> Array:
        """The groups that lack a term's levels or gap, where `_unseen` finds the row anyway."""
        return np.asarray(self._lines.counts.get(term.indicator, np.ones(len(self._codes))) == 0)
