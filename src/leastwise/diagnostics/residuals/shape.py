"""Would a bend, or the product of two terms, explain the errors? These are tests for added
variables, like Ramsey's (1969) RESET."""

import functools
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Finding, beyond_chance
from leastwise.diagnostics.residuals.sample import Residuals
from leastwise.kernels.arrays import Floats, Indices

_PAIRED_TERMS = 8
_BENT_AT_ONCE = 16  # Columns. The products of each with the others are wasted.
_RIDGE = 1e-12  # Of a column's squares: above their rounding, so that a redundant one adds nothing.
_LEAST_PIVOT = 1e-3  # Of a column's length. Products lose the digits of a smaller new part.
_REDUNDANT = 1e-12  # Of a column's length: a smaller new part may be only its rounding.


class Response(NamedTuple):
    """What a pattern is to explain, with each row times the root of its weight."""

    values: Floats
    title: str = "the squared error"
    least_share: float = 0.04  # Of its squares, for a warning.


def curvature(residuals: Residuals, response: Response) -> Finding:
    """Tries the square and the cube of each column."""
    count, share = len(residuals.columns), list[float]()
    for start in range(0, count, _BENT_AT_ONCE):
        run = slice(start, start + _BENT_AT_ONCE)
        square = residuals.squares[run]
        powers = [residuals.columns[run], square, square * residuals.clipped[run]]
        sets = np.arange(3 * len(square)).reshape(3, -1).T
        share += _explained(residuals, response, powers, sets, 2, count)
    bent = sorted(filter(share.__getitem__, range(count)), key=share.__getitem__, reverse=True)
    if not bent:
        return Finding("curvature", "ok", "The errors show no clear bend.")
    names = tuple(residuals.names[column - 1] for column in bent if column)
    # A term is more use to the reader than the prediction, unless it explains clearly less.
    best = next((column for column in bent if column and share[column] > 0.8 * share[bent[0]]), 0)
    along = residuals.names[best - 1] if best else "the prediction"
    message = (
        f"The errors follow a curve along {along}, which accounts for "
        f"{share[best]:.0%} of {response.title}."
    )
    advice = "Predictions are too high in some ranges, and too low in others."
    return Finding("curvature", "warning", message, advice, share[best], names)


def interaction(residuals: Residuals, response: Response, evidence: Evidence) -> Finding:
    """Tries the product of each two of the strongest terms."""
    terms = np.sort((-residuals.strength).argsort()[:_PAIRED_TERMS])
    sets, clipped = _pairs(len(terms)), residuals.clipped.take(1 + terms, axis=0)
    first, second = sets[:, 0], sets[:, 1]
    products = clipped.take(first, axis=0) * clipped.take(second, axis=0)
    columns = [residuals.columns[1 + terms], residuals.squares[1 + terms], products]
    shares = _explained(residuals, response, columns, sets, 1, len(sets))
    for pair in sorted(range(len(sets)), key=shares.__getitem__, reverse=True):
        if not shares[pair]:
            break
        names = tuple(residuals.names[term] for term in terms[sets[pair, :2]])
        if _are_crossed(evidence, *names):
            message = (
                f"The effect of {names[0]} depends on {names[1]}, which accounts for "
                f"{shares[pair]:.0%} of {response.title}."
            )
            advice = "Neither has one coefficient that suits all the rows."
            return Finding("interaction", "warning", message, advice, shares[pair], names)
    return Finding("interaction", "ok", "No strong feature's effect depends on another's.")


@functools.cache
def _pairs(count: int) -> Indices:
    """For each pair, its places among so many terms, their squares and the products. The squares
    are set aside, or a bend in one of two related terms would pass for a product."""
    pairs = enumerate(combinations(range(count), 2), 2 * count)
    sets = [(a, b, count + a, count + b, product) for product, (a, b) in pairs]
    return np.array(sets, np.intp).reshape(-1, 5)


def _are_crossed(evidence: Evidence, *names: str) -> bool:
    """False if the product is one of the two, as it is for a level and a slope within it."""
    a, b = (evidence.sample.X[:, evidence.terms.index(name)] for name in names)
    return not (np.array_equal(a * b, a) or np.array_equal(a * b, b))


def _explained(
    residuals: Residuals, response: Response, columns: list[Floats], sets: Indices, new: int,
    tries: int,
) -> list[float]:  # fmt: skip
    """For each set of the columns, the share of the response that its last `new` explain beyond
    the others and a constant. It is zero if it is small, or if chance could account for it.

    With the response last, a Cholesky factor's last row has its part along each column in turn.
    """
    roots = residuals.root_weight
    table, weights = np.concatenate([*columns, [response.values / roots]]), roots * roots
    table -= (table @ weights / weights.sum())[:, None]
    table *= roots
    products = table @ table.T
    norms = np.sqrt(products.diagonal())
    norms[norms == 0] = np.inf
    products /= norms * norms[:, None]
    products.flat[:: len(products) + 1] = 1 + _RIDGE
    sets = np.concatenate([sets, np.full((len(sets), 1), len(table) - 1)], axis=1)
    factors = np.linalg.cholesky(products[sets[:, :, None], sets[:, None]])
    # One vast value makes a column's powers all alike, but for the last digits.
    if (is_lost := factors.diagonal(0, 1, 2)[:, :-1].min(axis=1) < _LEAST_PIVOT).any():
        factors[is_lost] = _factors_from_rows(table[sets[is_lost]] / norms[sets[is_lost], None])
    parts = factors[:, -1, -1 - new : -1]

    def is_clear(place: int, share: float) -> bool:
        """Large errors at a column's ends mimic a pattern, so weigh it against the noise there."""
        own = table[sets[place]] / norms[sets[place], None]
        pattern = parts[place] @ np.linalg.inv(factors[place])[-1 - new : -1] @ own
        return bool(share > 4 * np.linalg.norm(pattern * (own[-1] - pattern)))

    return [
        share
        if share > response.least_share
        and beyond_chance(share, new, residuals.df - new, tries)
        and is_clear(place, share)
        else 0.0
        for place, share in enumerate(np.vecdot(parts, parts).tolist())
    ]


def _factors_from_rows(sets: Floats) -> Floats:
    """The same factors by modified Gram-Schmidt (Björck 1967), which squares nothing. `sets` is
    (sets, columns, rows), and is overwritten."""
    factors = np.tile(np.eye(sets.shape[1]), (len(sets), 1, 1))
    for j in range(sets.shape[1] - 1):
        column, later = sets[:, j : j + 1], sets[:, j + 1 :]
        lengths = np.sqrt(np.vecdot(column, column))
        is_new = lengths > _REDUNDANT
        column /= np.where(is_new, lengths, np.inf)[..., None]
        factors[:, j, j : j + 1] = np.where(is_new, lengths, 1)
        factors[:, j + 1 :, j] = along = np.vecdot(later, column)
        later -= along[..., None] * column
    return factors
