"""Forward selection of hinges and their products, after Friedman's MARS (1991).

Each round scores every candidate roughly with one product of matrices, and then chooses among the
best few by their exact gains, as a pivoted Cholesky factorisation.
"""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.fitting.search.dictionary import ALONE, FEWEST_ROWS, Candidate, Dictionary
from leastwise.fitting.search.plain import standardised
from leastwise.fitting.search.ridge import Normal
from leastwise.kernels.arrays import Array, Floats, Indices

MOST_TERMS = 100
SIGNIFICANT_MERIT = 10  # a merit that the best of many useless terms seldom has
_SLIGHT = 0.03  # of the prior: the penalty of a term that is in, lest copies be added to share it
_ROUNDS = (3, 4, 6, 8, 12, 16, 24, 27)  # the most terms that each adds
_PARENTS = 12  # of each kind: factors of the first terms, of the latest, and strong plain ones
_CURVES, _PRODUCTS = (10, 4), (24, 2)  # the inputs or pairs that are tried exactly, and their forms
_PRODUCT_NULL_GAIN = 3
_OVERSHOOT = -4  # a path runs on past a merit of zero, and validation cuts it back
_STALE = 100  # a round ends when merits fall this far, since a new screening may know better
_PRIOR_TERMS = 50  # among which a new term is expected to share what can be explained
_ROUNDING = 1e-5  # of a standardised sum of squares, in single precision
_EXACT = 1e-10  # of the target's variance: less is rounding


@dataclass(frozen=True)
class Path:
    """A fit to the plain terms and to those that were added, in order."""

    plain: Floats  # a row for the constant, and one for each plain term
    normal: Normal
    alpha: float  # the penalty of the plain terms
    prior: float  # and of the others
    added: tuple[Candidate, ...] = ()
    values: tuple[Floats, ...] = ()  # of each added term
    merit: float = -np.inf  # the greatest that any had

    def matrix(self, rows: Indices | slice = slice(None)) -> Floats:
        return np.vstack([self.plain[:, rows], *(values[rows] for values in self.values)])

    def cut(self, length: int) -> "Path":
        """With at most so many added terms."""
        normal = self.normal.only(slice(len(self.plain) + length))
        return replace(self, normal=normal, added=self.added[:length], values=self.values[:length])


def select(
    dictionary: Dictionary, path: Path, y: Floats, weights: Floats, scale: Floats,
    most: int = MOST_TERMS, known_noise: float | None = None,
) -> Path:  # fmt: skip
    """Add terms by their merit: their gain in variances of the noise, less its null gain.

    Rows whose weight is 0 have no say. `scale` has every row's weight, to standardise by. With a
    `known_noise`, the path keeps its prior, and ends where the null gains take over.
    """
    count, fixed, total = int(np.count_nonzero(weights)), len(path.plain), path.normal.total
    strengths, values = _strengths(dictionary, y, weights), np.empty((0, len(y)))
    of_functions, rough = dictionary.null_gains(weights > 0), path.plain.astype(np.float32)
    for turn, limit in enumerate(_ROUNDS):
        penalties = np.repeat([path.alpha, _SLIGHT * path.prior], [fixed, len(values)])
        inverse = np.linalg.inv(path.normal.penalised(penalties))
        # Tukey's twicing: else the residuals hold what the penalty took from the strong terms.
        coef = inverse @ path.normal.right
        coef += inverse @ (path.normal.right - path.normal.gram @ coef)
        residuals = y - coef[:fixed] @ path.plain - coef[fixed:] @ values
        error = float(weights @ residuals**2)
        allowed = min(limit, min(most, count // 4) - len(values))
        if error <= _EXACT * max(total, 1) or allowed <= 0 or not dictionary.functions:
            break
        noise = known_noise or error / max(count - len(coef), count / 2)
        if not known_noise:
            path = replace(
                path, prior=_PRIOR_TERMS * noise * count / max(total - error, total / 20)
            )
        parents = _parents(dictionary, path.added, strengths, every_line=turn == 1)
        pool = _screen(dictionary, weights * residuals, parents, of_functions, noise * count)
        if not (pool := [candidate for candidate in pool if candidate not in path.added]):
            break
        # The pool is compared in single precision, and only the chosen are summed in double.
        terms = dictionary.terms(pool)
        C = standardised(terms, scale, dictionary.least_deviations(pool) * np.ptp(terms, axis=1))
        weighted = C * weights.astype(np.float32)
        across = np.vstack([rough @ weighted.T, values.astype(np.float32) @ weighted.T])
        schur = C @ weighted.T - across.T @ (inverse @ across)
        schur[np.diag_indices(len(pool))] += max(_SLIGHT * path.prior, _ROUNDING * count)
        first, second = np.array(pool).T
        null_gains = of_functions[first] + np.where(
            second == ALONE, 0, of_functions[second] + _PRODUCT_NULL_GAIN
        )
        right, least = weighted @ residuals.astype(np.float32), 1 if known_noise else _OVERSHOOT
        gains = right**2 / np.maximum(schur.diagonal(), _ROUNDING * count)
        squares, unit = C * weighted, weights.sum() / error
        noises = noise * _inflation(squares, residuals**2 * unit)
        if not turn and (gains / noises - null_gains).max() < SIGNIFICANT_MERIT:
            # On few rows a dominant term hides as its own noise, so that is measured without it.
            # Done always, this would favour terms that rest on a few outliers.
            after = residuals - (right / (squares.sum(axis=1) + 1e-15))[:, None] * C
            noises = np.minimum(noises, noise * _inflation(squares, after**2 * unit))
        # Where lines explain nothing, the prior would otherwise silence even a plain curve.
        sure = gains[gains / noises - null_gains > SIGNIFICANT_MERIT / 2].max(initial=_EXACT)
        prior = min(path.prior, _PRIOR_TERMS * noise * count / sure)
        chosen = _greedy(schur, right, noises, null_gains, allowed, least, prior)
        if chosen:
            new = C[[*chosen]].astype(np.float64)
            exact = new * weights
            borders = np.vstack([path.plain @ exact.T, values @ exact.T])
            normal, values = (
                path.normal.bordered(borders, new @ exact.T, exact @ y),
                np.vstack([values, new]),
            )
            added = (*path.added, *(pool[i] for i in chosen))
            merit = max(path.merit, *chosen.values())
            path = replace(path, normal=normal, added=added, values=tuple(values), merit=merit)
        if turn and (not chosen or (turn > 1 and max(chosen.values()) < 1)):
            break
    return path


def _inflation(squares: Array, variances: Floats) -> Floats:
    """How much noisier than the rest each term's rows are, or infinity if they are too few."""
    sums = squares.sum(axis=1) + 1e-15
    support = sums**2 / (np.einsum("ij,ij->i", squares, squares) + 1e-15)  # Kish's effective size
    return np.where(
        support >= FEWEST_ROWS - 2,
        np.maximum(np.vecdot(squares, variances.astype(np.float32)) / sums, 1),
        np.inf,
    )


def _strengths(dictionary: Dictionary, y: Floats, weights: Floats) -> Indices:
    """The lines and levels, from the one that says most about the target."""
    plain = np.flatnonzero((dictionary.shapes == "line") | (dictionary.shapes == "level"))
    centred = weights * (y - weights @ y / weights.sum())
    return plain[
        np.argsort(-np.abs(dictionary.values[plain] @ centred.astype("f4")), kind="stable")
    ]


def _parents(
    dictionary: Dictionary, added: tuple[Candidate, ...], strengths: Indices, every_line: bool
) -> Indices:
    """The functions whose products are tried. Once, that is every line, however weak alone."""
    factors = [*dict.fromkeys(i for candidate in added for i in candidate if i != ALONE)]
    parents = [*factors[:_PARENTS], *factors[-_PARENTS:], *strengths[:_PARENTS]]
    if every_line:
        parents += [*strengths[dictionary.shapes[strengths] == "line"], *strengths[: 8 * _PARENTS]]
    return np.unique(np.array(parents, np.intp))


def _screen(
    dictionary: Dictionary, residuals: Floats, parents: Indices, null_gains: Floats, unit: float
) -> list[Candidate]:
    """The likeliest terms, by their correlation with the weighted residuals."""
    values = dictionary.values
    scaled = (residuals / unit**0.5).astype(np.float32)
    sums = np.vstack([scaled, values[parents] * scaled]) @ values.T
    alone = dictionary.beyond_lines(sums[:1]) ** 2 / (dictionary.novelty + 0.01) - null_gains
    alone[:, dictionary.novelty < 1e-4] = -np.inf
    paired = (
        sums[1:] ** 2 / (dictionary.spreads(parents) + 0.01)
        - null_gains
        - null_gains[parents, None]
    )
    paired[dictionary.input_of[parents, None] == dictionary.input_of] = -np.inf
    paired[:, dictionary.shapes == "square"] = paired[
        dictionary.shapes[parents] == "square"
    ] = -np.inf
    pairs = ((int(parents[row]), i) for row, i in _best(dictionary, paired, *_PRODUCTS))
    curves = ((i, ALONE) for _, i in _best(dictionary, alone, *_CURVES))
    return [*dict.fromkeys([*curves, *((min(pair), max(pair)) for pair in pairs)])]


def _best(dictionary: Dictionary, scores: Floats, cells: int, forms: int) -> list[tuple[int, int]]:
    """A few functions of each of the best inputs, so that near copies do not fill the list."""
    peaks, best = np.maximum.reduceat(scores, dictionary.starts, axis=1), []
    for cell in np.argsort(-peaks, axis=None, kind="stable")[:cells].tolist():
        row, run = divmod(cell, peaks.shape[1])
        start = int(dictionary.starts[run])
        part = scores[row, start : dictionary.ends[run]]
        order = [*np.argsort(-part, kind="stable")[:forms].tolist(), 0]  # and the line
        best += [(row, start + i) for i in order if part[i] > -np.inf]
    return best


def _greedy(
    schur: Floats,
    right: Array,
    noises: Floats,
    null_gains: Floats,
    most: int,
    least: float,
    prior: float,
) -> dict[int, float]:
    """The candidates that gain most, each given those before it, and their merits."""
    chosen, factor = dict[int, float](), np.empty((most, len(right)))
    pivots = schur.diagonal().copy()
    for step in range(most):
        gains = right**2 / ((np.abs(pivots) + prior) * noises)
        merits = np.where((gains > 1) & (pivots > 0), gains - null_gains, -np.inf)
        if merits[best := int(merits.argmax())] < least:
            break
        if merits[best] > _STALE:
            # So strong a term is itself the noise of its rows, and owes nothing to the prior, which
            # would favour a square over the hinge that it imitates. So the plain gains decide.
            strong = np.flatnonzero(merits > _STALE / 2)
            best = int(strong[(right[strong] ** 2 / pivots[strong]).argmax()])
            least = max(least, merits[best] / _STALE)
        root = pivots[best] ** 0.5
        factor[step] = (schur[best] - factor[:step, best] @ factor[:step]) / root
        right = right - factor[step] * (right[best] / root)
        pivots -= factor[step] ** 2
        pivots[best], chosen[best] = 0.0, float(merits[best])
    return chosen
