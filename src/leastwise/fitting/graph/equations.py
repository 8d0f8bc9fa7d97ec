"""An `Equation` as nodes: its sum, its absorbed effects and its dependencies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.effects import Effects
from leastwise.fitting.graph.columns import Reader, text_of
from leastwise.fitting.graph.graph import Reason
from leastwise.fitting.graph.nodes import (
    GAP,
    Level,
    Node,
    all_of,
    any_of,
    apply,
    by_code,
    cases,
    negated,
    product,
    total,
    with_levels,
)
from leastwise.fitting.graph.terms import Terms
from leastwise.fitting.tables.predicting.equation import Dependency, Equation
from leastwise.fitting.tables.predicting.none_level import NONE, trials, with_none_level


def linear_and_reasons(
    equation: Equation, terms: Terms, reader: Reader
) -> tuple[Node, list[Reason]]:
    """`Equation.linear` and `Equation.without_rule`."""
    strict, design = equation.strict or equation, equation.design
    encoder = design.encoder
    parts = terms.parts(encoder, equation.coef, equation.shares, is_value=True)
    ties = (Reason(d.reason, broken(d, strict.design, terms)) for d in strict.dependencies)
    reasons = [*terms.without_rule(), *ties]
    if equation.effects:
        effects, why = _absorbed(equation.effects, reader, 0.0 if equation.strict else GAP)
        parts, reasons = [*parts, effects], [*reasons, *why]
        if other := equation.for_new_levels:
            between = total([other.intercept, *terms.parts(encoder, other.coef, other.shares)])
            parts = [cases([(why[0].condition, between)], total(parts))]
    else:
        parts.append(float(equation.intercept))
    parts, reasons = restoring_none(design, terms, reader, parts, reasons, bool(equation.strict))
    return total(parts), reasons


def _absorbed(effects: Effects, reader: Reader, unknown: float) -> tuple[Node, list[Reason]]:
    constant: Node = float(effects.constant)  # added in the order of `Effects`, to round as it does
    ids = [reader.ids(each.index) for each in effects.levels]
    parts = [
        by_code(*own, values, unknown) for own, values in zip(ids, effects.values, strict=True)
    ]
    reasons = [
        Reason(each.new_reason, by_code(*own, np.zeros(len(each.index)), 1.0), part)
        for each, own, part in zip(effects.levels, ids, parts, strict=True)
    ]
    for (i, j), (first, second) in effects.parts.items():
        apart = apply("!=", by_code(*ids[i], first, GAP), by_code(*ids[j], second, GAP))
        reasons.append(Reason(effects.apart_reason(i, j), apart))
    return reduce(lambda sum_, part: total([sum_, part]), parts, constant), reasons


def broken(dependency: Dependency, design: Design, terms: Terms) -> Node:
    parts = terms.parts(design.encoder, dependency.coef)
    size = total([1.0, *(apply("abs", part) for part in parts)])
    gap = apply("abs", total([*parts, dependency.intercept]))
    return apply("<", product([dependency.tolerance, size]), gap)


def restoring_none(
    design: Design, terms: Terms, reader: Reader, parts: Sequence[Node], reasons: Sequence[Reason],
    averages: bool = False,
) -> tuple[list[Node], list[Reason]]:  # fmt: skip
    """As in `none_level`: a gap is the level None, in rows that have a rule only so."""
    names = [name for name in with_none_level(design) if name not in design.schema.instruments]
    restored = {name: _restored(design, terms, reader, name) for name in names}
    own = [*parts, *(reason.condition for reason in reasons)]

    def tried(group: Sequence[str], nodes: Sequence[Node]) -> list[Node]:
        return with_levels(nodes, {terms.variables.level(name): restored[name] for name in group})

    if not (averages or any("" in design.levels[name] for name in names)):  # nothing is lost
        nodes = tried(names, [*own, *(reason.gap for reason in reasons)])
        conditions, gaps = nodes[len(parts) : len(own)], nodes[len(own) :]
        return nodes[: len(parts)], [*map(Reason, (r.text for r in reasons), conditions, gaps)]
    differs = np.array([new is not old for new, old in zip(tried(names, own), own, strict=True)])
    if not differs.any():
        return [*parts], [*reasons]
    in_parts, in_reasons = differs[: len(parts)], differs[len(parts) :]
    first = [
        total(part for part, changes in zip(parts, in_parts, strict=True) if changes),
        any_of(r.condition for r, changes in zip(reasons, in_reasons, strict=True) if changes),
    ]
    others = [tried(group, first) for group in trials(names)]
    lost = (r.condition for r, changes in zip(reasons, in_reasons, strict=True) if not changes)
    stays = any_of([negated(first[1]), *(lost if averages else ())])
    chosen = cases([(stays, first[0]), *((negated(no), part) for part, no in others)], first[0])
    unhelped = all_of(no for _, no in others)
    kept = [p for p, changes in zip(parts, in_parts, strict=True) if not changes]
    kept.insert(int(in_parts.argmax()), chosen)  # in its place, so that the sum rounds as it did
    return kept, [
        Reason(r.text, all_of([r.condition, unhelped])) if changes else r
        for r, changes in zip(reasons, in_reasons, strict=True)
    ]


def _restored(design: Design, terms: Terms, reader: Reader, name: str) -> Level:
    level, column = terms.variables.level(name), design.schema.feature[name].column or name
    none, source = level.code_of(NONE), reader.input(column)
    return replace(
        level,
        code_of=lambda c: (
            level.code_of(c) if reader.spelling(column, text_of(source, c)).strip() else none
        ),
    )
