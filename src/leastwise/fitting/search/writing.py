"""An equation that was found, as a formula and in words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.formula.describing import may_be_numbers
from leastwise.design.formula.writing import numeral, write, write_factor
from leastwise.design.variables import Expression, Variable
from leastwise.fitting.search.choosing import Found
from leastwise.fitting.search.dictionary import (
    ALONE,
    BasisFunction,
    Candidate,
    Dictionary,
    bounds_of,
)
from leastwise.fitting.search.inputs import CategoryInput, Input, NumberInput
from leastwise.fitting.search.plain import PlainTerm
from leastwise.sources.cells.dates import date_text


def formula_for(found: Found, dictionary: Dictionary, target: Variable, searched: int) -> str:
    """Terms are grouped by column. Predictions grow no faster than a line, since a number is
    clipped to its range wherever it is multiplied, or the target is logged."""
    inputs, is_log = dictionary.inputs, found.target.is_log
    terms: list[tuple[list[int], tuple[int, ...], str]] = [
        ([i for i, _ in term.factors], (), _plain(term, inputs, is_log, searched))
        for term in found.plain
    ]
    for candidate in found.added:
        functions = _functions(candidate, dictionary)
        factors = [_factor(f, inputs[f.input], is_log or len(functions) > 1) for f in functions]
        terms.append(([f.input for f in functions], candidate, ":".join(factors)))
    left = target.expression
    left = _call("log", left) if is_log and not target.is_log else left
    ordered = (text for *_, text in sorted(terms, key=lambda term: term[:2]))
    return f"{write(left)} ~ {' + '.join(ordered) or 1}"


def _functions(candidate: Candidate, dictionary: Dictionary) -> list[BasisFunction]:
    return [dictionary.functions[i] for i in candidate if i != ALONE]


def _call(function: str, *arguments: Expression) -> Expression:
    return Expression(function, arguments)


def _any(tests: Sequence[Expression]) -> Expression:
    """By halves, which keeps many within the limit on depth."""
    half = len(tests) // 2
    return _call("|", _any(tests[:-half]), _any(tests[-half:])) if half else tests[0]


def _constant(number: NumberInput, value: float) -> Expression:
    if number.is_date:
        return Expression("text", value=date_text(value))
    return Expression("number", value=float(value))


def _guarded(number: NumberInput, bounds: tuple[float, float] | None = None) -> Expression:
    x = number.variable.expression
    if number.gaps is not None:
        x = _call("fill", x, _constant(number, number.middle))
    if bounds and not number.is_cyclic:
        x = _call("clip", x, *(_constant(number, bound) for bound in bounds))
    return x


def _plain(term: PlainTerm, inputs: Sequence[Input], is_log: bool, searched: int) -> str:
    factors = []
    for position, power in term.factors:
        source = inputs[position]
        variable = source.variable
        if isinstance(source, CategoryInput):
            has_options = (
                variable.base is not None or variable.blank_is_level or may_be_numbers(source.shown)
            )
            factors.append(write_factor(variable) if has_options else write(variable.expression))
        elif term.kind == "missing":
            factors.append(write(_call("missing", variable.expression)))
        elif term.kind == "codes":
            known = source.values[:searched]
            known = known if source.gaps is None else known[~source.gaps[:searched]]
            values, counts = np.unique(known, return_counts=True)
            base, has_gaps = numeral(values[counts.argmax()]), source.gaps is not None
            coded = replace(variable, is_category=True, base=base, blank_is_level=has_gaps)
            factors.append(write_factor(coded))
        else:
            factors.append(
                write_factor(
                    Variable("", _guarded(source, source.fences if is_log else None)), power
                )
            )
    return ":".join(factors)


def _factor(function: BasisFunction, source: Input, is_bounded: bool) -> str:
    _, shape, at = function
    if isinstance(source, CategoryInput):
        column, spellings = source.variable.expression, source.spellings[int(at)]
        if not source.shown[int(at)]:
            return write(_call("missing", column))
        tests = [_call("==", column, Expression("text", value=text)) for text in spellings]
        return write(_call("is", _any(tests)))
    x = _guarded(source, bounds_of(function, source, is_bounded))
    if shape in ("from", "under", "equal"):
        operator = {"from": ">=", "under": "<", "equal": "=="}[shape]
        return write(_call("is", _call(operator, x, _constant(source, at))))
    if shape in ("log", "sqrt"):
        return write(_call("log1p" if at else shape, x))
    if shape in ("above", "below"):
        sides = x, _constant(source, at)
        return write(_call("hinge", *(sides if shape == "above" else sides[::-1])))
    if at or source.is_date:
        is_added = at < 0 and not source.is_date
        x = _call("+" if is_added else "-", x, _constant(source, -at if is_added else at))
    return write_factor(Variable("", x), 2 if shape == "square" else 1)


def in_words(candidates: Sequence[Candidate], dictionary: Dictionary) -> str:
    """What some terms of the same inputs do, such as "bmi bends at 30 where smoker is yes"."""
    sides = [*zip(*(_functions(candidate, dictionary) for candidate in candidates), strict=True)]
    sides.sort(key=lambda side: all(f.shape in ("level", "equal") for f in side))
    sources = [dictionary.inputs[side[0].input] for side in sides]
    names = [source.variable.name for source in sources]
    shapes = _shapes(sides[0], sources[0])
    if len(sides) == 1:
        return f"{names[0]} {shapes}"
    is_straight = all(f.shape in ("line", "level") for f in sides[0])
    if all(f.shape in ("level", "equal") for f in sides[1]):
        where = f"where {names[1]} is {_values(sides[1], sources[1], 'or')}"
        return f"{names[0]} {'has another effect' if is_straight else shapes} {where}"
    return f"the effect of {names[0]} depends on {names[1]}"


def _shapes(functions: Sequence[BasisFunction], source: Input) -> str:
    verbs = {"bends": ("above", "below"), "jumps": ("from", "under"), "stands out": ("equal",)}
    phrases = ["curves"] * any(f.shape in ("log", "sqrt", "square") for f in functions)
    for verb, shapes in verbs.items():
        if chosen := [f for f in functions if f.shape in shapes]:
            phrases.append(f"{verb} at {_values(chosen, source, 'and')}")
    return ", and ".join(phrases) or "has a slope"


def _values(functions: Sequence[BasisFunction], source: Input, joint: str) -> str:
    values = sorted({function.at for function in functions})
    if isinstance(source, CategoryInput):
        words = [source.shown[int(value)] or "missing" for value in values]
    else:
        words = [*map(date_text if source.is_date else numeral, values)]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {joint} {words[-1]}"
