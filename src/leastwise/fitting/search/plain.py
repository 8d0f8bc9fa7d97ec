"""The terms that the search starts from: the plain model's, and codes and seasons as categories."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from leastwise.design.design import FAR
from leastwise.design.schema import Schema
from leastwise.fitting.search.inputs import CategoryInput, Input, NumberInput
from leastwise.fitting.tables.options import LEAST_DEVIATION
from leastwise.kernels.arrays import Array, Floats, Indices

_LEVEL_TERMS = 600  # in all. The search overlooks the rarer levels, which the fit does have.
_FEWEST_CODES, _MOST_CODES = 4, 1000


class PlainTerm(NamedTuple):
    """Terms that stay or go together, such as the levels of a category."""

    kind: str  # "block", "missing" or "codes"
    factors: tuple[tuple[int, int], ...]  # each input, and its power
    values: Floats  # a row for each term, standardised as the penalty has it
    is_kept: bool = False  # since the user named it
    size: int = 1  # toward the limit on terms


def standardised(values: Array, weights: Floats, least_deviation: float | Floats = 0.0) -> Array:
    """Each row of values, by its first entries: those that have `weights`, whose mean is 1."""
    count, weights = len(weights), weights.astype(values.dtype, copy=False)
    centred: Array = values - (values[:, :count] @ weights / count)[:, None]
    deviations = np.sqrt(centred[:, :count] ** 2 @ weights / count)
    deviations[deviations <= 100 * np.finfo(values.dtype).eps * np.abs(values[:, 0])] = (
        np.inf
    )  # a constant
    centred /= np.maximum(deviations, least_deviation).astype(values.dtype)[:, None]
    return centred


def plain_terms(
    schema: Schema, inputs: Sequence[Input], weights: Floats, named: Sequence[str], is_clipped: bool
) -> list[PlainTerm]:
    """The schema's blocks of these inputs, and a mark for the gaps of each number."""
    place = {each.variable.name: position for position, each in enumerate(inputs)}
    counts = [np.bincount(c.codes[: len(weights)]) for c in inputs if isinstance(c, CategoryInput)]
    ranked = np.sort(np.concatenate([np.zeros(_LEVEL_TERMS + 1), *counts]))
    fewest, terms = ranked[-_LEVEL_TERMS - 1] + 1, []
    for powers, categories in schema.blocks:
        pairs = [*powers, *((name, 1) for name, _ in categories)]
        if not all(name in place for name, _ in pairs):
            continue
        factors = tuple((place[name], power) for name, power in pairs)
        values = np.ones((1, 1))
        for position, power in factors:
            part = _values(inputs[position], power, len(weights), fewest, is_clipped)
            values = (values[:, None] * part[None]).reshape(-1, part.shape[1])
        is_kept = any(
            c in named for name, _ in pairs for c in schema.feature[name].expression.columns
        )
        size = 0 if len(pairs) == len(categories) == 1 else len(values)
        values = standardised(values, weights, 0.0 if powers else LEAST_DEVIATION)
        if len(values):
            terms.append(PlainTerm("block", factors, values, is_kept, size))
    for position, each in enumerate(inputs):
        if isinstance(each, NumberInput) and each.gaps is not None and not each.is_cyclic:
            values = standardised(each.gaps[None] * 1.0, weights, LEAST_DEVIATION)
            terms.append(PlainTerm("missing", ((position, 1),), values))
    return terms


def without_constants(plains: Mapping[bool, list[PlainTerm]]) -> dict[bool, list[PlainTerm]]:
    """Each form of the target keeps the same terms, though clipping may make one constant."""
    stay = [
        any(term.is_kept or term.values.any() for term in forms)  # a constant is all zeros
        for forms in zip(*plains.values(), strict=True)
    ]
    return {log: [*compress(terms, stay)] for log, terms in plains.items()}


def _values(source: Input, power: int, searched: int, fewest: float, is_clipped: bool) -> Floats:
    if isinstance(source, CategoryInput):
        base = next((code for code, shown in enumerate(source.shown) if shown), 0)
        return _indicators(source.codes, searched, base, fewest)
    is_far = source.is_date or abs(source.middle) > FAR * (source.high - source.low)
    return (
        (source.clipped if is_clipped else source.values)[None] - source.middle * is_far
    ) ** power


def _indicators(codes: Indices, searched: int, base: int, fewest: float) -> Floats:
    levels = np.flatnonzero(np.bincount(codes[:searched]) >= fewest)
    indicators: Floats = (codes == levels[levels != base, None]) * 1.0
    if len(new := searched + np.flatnonzero(~np.isin(codes[searched:], codes[:searched]))):
        indicators[:, new] = indicators[:, :searched].mean(axis=1, keepdims=True)  # as a fit does
    return indicators


def coded_terms(inputs: Sequence[Input], residuals: Floats, weights: Floats) -> Iterator[PlainTerm]:
    """The numbers and parts of the calendar whose values are better taken as levels.

    The mean residuals of their values must differ by far more than chance. For a number they must
    also be ragged, by von Neumann's ratio of successive differences: hinges suit a smooth run.
    """
    count, total = len(weights), float(weights @ residuals**2)
    for position, each in enumerate(inputs):
        if isinstance(each, CategoryInput) or each.is_date or (each.values % 1).any():
            continue
        distinct, codes = np.unique(each.values, return_inverse=True)
        rows, mass, sums = (
            np.bincount(codes[:count], w, len(distinct))
            for w in (None, weights, weights * residuals)
        )
        mass, means = mass[rows > 0], sums[rows > 0] / mass[rows > 0]
        levels = len(means)
        if not _FEWEST_CODES <= levels <= min(_MOST_CODES, count / 4):
            continue
        between = float(mass @ means**2)
        noise = max(total - between, 1e-10 * count) / (count - levels)
        # Twice what chance gives is the price of fitting the levels; the rest is a margin.
        # Each level is measured against its own residuals, so that a lone outlier proves nothing.
        own = np.bincount(codes[:count], (weights * residuals) ** 2, len(distinct))
        if sums**2 @ (1 / np.maximum(own, 1e-300)) < 2 * levels + 2 * math.log(count):
            continue
        ragged = np.diff(means) ** 2 @ (1 / (1 / mass[1:] + 1 / mass[:-1]))
        if each.is_cyclic or ragged - levels * noise > (between - levels * noise) / 2:
            indicators = _indicators(codes, count, int(rows.argmax()), 1)
            values = standardised(indicators, weights, LEAST_DEVIATION)
            yield PlainTerm("codes", ((position, 1),), values, size=0)
