"""Choosing the length of the equation, its penalty and its target, by repeating the whole
selection in folds of the searched rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.fitting.search.dictionary import Candidate, Dictionary
from leastwise.fitting.search.forward import MOST_TERMS, SIGNIFICANT_MERIT, Path, select
from leastwise.fitting.search.plain import PlainTerm, coded_terms
from leastwise.fitting.search.pruning import WORTHS, eliminate, shortest
from leastwise.fitting.search.ridge import Normal
from leastwise.kernels.arrays import Floats, Indices
from leastwise.kernels.threads import in_parallel, thread_count

_PENALTIES = (10, 3, 1, 0.3, 0.1, 0.02)  # times the prior's
_RAISED = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)  # penalties, for each row
_EQUAL = 0.002  # of the squared error: equations this close are equally good
_HARMLESS = 0.01  # of the squared error: the most that pruning may risk
_LEFT_NOISE = 0.1  # the share of the noise that an average of equations is taken to keep
_THREADED = 50_000  # values of plain terms, from which each form of the target gets a thread
_LOG_LIKELIHOOD = 5  # by which a logged target must lead, to be tried


class InnerFold(NamedTuple):
    weights: Floats  # 0 for the rows that it does not learn from
    tested: Indices


def inner_folds(keys: Floats, weights: Floats, is_ordered: bool) -> list[InnerFold]:
    """Cut the rows by their keys. In a time order, a fold learns only from earlier rows.

    More rows need fewer folds.
    """
    count = len(keys)
    folds = 5 if count < 1500 else 3 if count < 6000 else 1
    if is_ordered:
        edges = np.quantile(
            keys, np.linspace(0.6 if folds > 1 else 0.75, 1, folds + 1), method="lower"
        )
        parts = [(keys <= a, (keys > a) & (keys <= b)) for a, b in pairwise(edges)]
    else:
        places = np.argsort(np.argsort(keys)) % (folds if folds > 1 else 4)
        parts = [(places != fold, places == fold) for fold in range(folds)]
    return [InnerFold(weights * a, np.flatnonzero(b)) for a, b in parts if a.sum() > 1 and b.any()]


class Target(NamedTuple):
    """What is fitted, standardised, and the way back to what is scored."""

    values: Floats
    mean: float
    deviation: float
    is_log: bool

    @classmethod
    def of(cls, actual: Floats, is_log: bool) -> "Target":
        values = np.log(actual) if is_log else actual
        mean, deviation = float(values.mean()), float(values.std()) or 1.0
        return cls((values - mean) / deviation, mean, deviation, is_log)

    def restored(self, fitted: Floats) -> Floats:
        values = fitted * self.deviation + self.mean
        return np.exp(np.minimum(values, 300)) if self.is_log else values


@dataclass(frozen=True)
class Found:
    """An equation, and the weighted squared errors of the folds that chose it."""

    plain: list[PlainTerm]
    added: list[Candidate]
    target: Target
    alpha: float
    errors: Floats
    plain_errors: Floats  # of all the plain terms, and no others
    out_of_fold: Floats  # the fitted values that gave `errors`, standardised as the target is


def stacked(terms: Sequence[PlainTerm], rows: int) -> Floats:
    """The constant and the terms, on the first rows."""
    return np.vstack([np.ones(rows), *(term.values[:, :rows] for term in terms)])


class _Attempt(NamedTuple):
    """One form of the target, its plain terms, and the path on all the searched rows."""

    target: Target
    plain: list[PlainTerm]
    path: Path
    dictionary: Dictionary


class Chooser:
    """Searches the rows that have `weights`. A given `alpha` is not tuned."""

    def __init__(
        self, dictionary: Dictionary, actual: Floats, weights: Floats, folds: list[InnerFold],
        alpha: float | None,
    ) -> None:  # fmt: skip
        self._dictionary, self._actual, self._weights = dictionary, actual, weights
        self._folds, self._alpha = folds, alpha
        self._tested = np.concatenate([fold.tested for fold in folds])

    def best(self, plains: Mapping[bool, list[PlainTerm]]) -> Found:
        """`plains` has the plain terms by whether the target is logged, for each way allowed."""
        is_large = any(
            sum(term.values.size for term in terms) > _THREADED for terms in plains.values()
        )
        each: Any = (
            in_parallel if is_large and thread_count() > 1 else lambda run, jobs: [*map(run, jobs)]
        )
        attempts = each(
            lambda log: self._attempt(Target.of(self._actual, log), plains[log]), [*plains]
        )
        if len(attempts) > 1 and _log_lead(*attempts) < _LOG_LIKELIHOOD:
            attempts.pop()
        found: list[Found] = each(self._validated, attempts)
        first, *logged = found
        # The likelihood has spoken for the logarithm, so it need only not clearly lose. But one
        # wild exponential is never a clear loss, so it must also clearly beat the plain terms,
        # pruned or not.
        rivals = [first.plain_errors] if first.added else [first.plain_errors, first.errors]
        for other in logged:
            if all(_is_clear(rival - other.errors) for rival in rivals):
                return first if _is_clear(other.errors - first.errors) else other
        return first

    def _attempt(self, target: Target, plain: list[PlainTerm]) -> _Attempt:
        y, weights = target.values, self._weights

        def begun(terms: list[PlainTerm]) -> Path:
            normal = Normal.of(X := stacked(terms, len(y)), y, weights)
            return Path(X, normal, alpha := normal.best_alpha(X, y, weights), alpha)

        path = begun(plain)
        residuals = y - path.normal.solve(path.alpha) @ path.plain
        if coded := [*coded_terms(self._dictionary.inputs, residuals, weights)]:
            path = begun(plain := [*plain, *coded])
        dictionary = self._dictionary.apart()
        return _Attempt(target, plain, select(dictionary, path, y, weights, weights), dictionary)

    def _in_fold(self, attempt: _Attempt, fold: InnerFold) -> Path:
        """The selection again, from the plain terms."""
        start, y, out = attempt.path.cut(0), attempt.target.values, fold.weights == 0
        gram = start.normal.gram - Normal.of(start.plain[:, out], y[out], self._weights[out]).gram
        start = replace(start, normal=Normal.of(start.plain, y, fold.weights, gram))
        return select(
            attempt.dictionary, start, y, fold.weights, self._weights, len(attempt.path.added)
        )

    def _errors(self, target: Target, fitted: Iterable[Floats]) -> Floats:
        """For each tested row, and each column of the folds' fitted values."""
        misses = target.restored(np.vstack([*fitted])) - self._actual[self._tested, None]
        errors: Floats = self._weights[self._tested, None] * misses**2
        return errors

    def _validated(self, attempt: _Attempt) -> Found:
        target, plain, path, dictionary = attempt
        paths = [self._in_fold(attempt, fold) for fold in self._folds]
        length, alpha, plain_errors = self._length_and_alpha(attempt, paths)
        path, paths = path.cut(length), [each.cut(length) for each in paths]
        coefs = [
            eliminate(each, alpha, plain, fold.weights, WORTHS)[1]
            for fold, each in zip(self._folds, paths, strict=True)
        ]
        level = _pruning(self._errors(target, self._fitted(paths, coefs)))
        if length and len(self._tested) == len(self._weights):
            path = self._consensus(attempt, path, paths, alpha)
        path, left = shortest(
            path, alpha, plain, self._weights, WORTHS[: level + 1], dictionary, target.values
        )
        chosen = [coef[:, level, None] for coef in coefs]
        if self._alpha is None and sum(term.size for term in plain) > MOST_TERMS:
            used = [np.union1d(0, np.flatnonzero(coef[:, level])) for coef in coefs]
            alpha, chosen = self._retuned(target, paths, used, alpha)
        errors = self._errors(target, fitted := self._fitted(paths, chosen))[:, 0]
        return Found(
            [term for i, term in enumerate(plain) if i in left],
            [term for i, term in enumerate(path.added, len(plain)) if i in left],
            target, alpha, errors, plain_errors, np.vstack(fitted)[:, 0],
        )  # fmt: skip

    def _fitted(self, paths: list[Path], coefs: list[Floats]) -> list[Floats]:
        folds = zip(self._folds, paths, coefs, strict=True)
        return [path.matrix(fold.tested).T @ coef for fold, path, coef in folds]

    def _retuned(
        self, target: Target, paths: list[Path], used: list[Indices], alpha: float
    ) -> tuple[float, list[Floats]]:
        """The columns that the limit shuts out become noise, which calls for a larger penalty."""
        rows = len(self._weights)
        alphas = [alpha, *(rows * share for share in _RAISED if rows * share > alpha)]
        coefs = [np.zeros((len(path.normal.right), len(alphas))) for path in paths]
        for path, terms, coef in zip(paths, used, coefs, strict=True):
            coef[terms] = np.transpose([*map(path.normal.only(terms).solve, alphas)])
        best = _first_equal(self._errors(target, self._fitted(paths, coefs)).sum(axis=0))
        return alphas[best], [coef[:, best, None] for coef in coefs]

    def _length_and_alpha(self, attempt: _Attempt, paths: list[Path]) -> tuple[int, float, Floats]:
        """And the errors of the plain terms alone."""
        path = attempt.path
        tested = [each.matrix(f.tested).T for f, each in zip(self._folds, paths, strict=True)]
        lengths = [np.minimum(np.arange(len(path.added) + 1), len(each.added)) for each in paths]
        alphas = [path.alpha, *(path.prior * factor for factor in _PENALTIES)]
        alphas = alphas if self._alpha is None else [self._alpha]
        table = [
            self._errors(attempt.target, (
                X @ each.normal.nested(alpha, len(path.plain))[:, at]
                for X, each, at in zip(tested, paths, lengths, strict=True)
            ))
            for alpha in alphas
        ]  # fmt: skip
        totals = np.array([errors.sum(axis=0) for errors in table])
        totals[1:, 0] = np.inf  # the plain terms have their own penalty
        best = int(totals[:, length := _first_equal(totals.min(axis=0))].argmin())
        plain = table[0][:, 0]
        # The folds share the sample's accidents, so terms that might be chance must win by more.
        margin = 1 if path.merit > SIGNIFICANT_MERIT else 2
        # What the other penalty gains by itself is no credit to the new terms.
        gains = (table[i][:, 0] - table[best][:, length] for i in (0, best))
        is_clear = all(_is_clear(each, margin) for each in gains)
        return (length, alphas[best], plain) if is_clear else (0, alphas[0], plain)

    def _consensus(self, attempt: _Attempt, path: Path, others: list[Path], alpha: float) -> Path:
        """Terms that describe the average of the folds' equations, in which the accidents of any
        one selection fade, as in Breiman and Shang's born-again trees (1996)."""
        average = np.mean([p.normal.solve(alpha) @ p.matrix() for p in (path, *others)], axis=0)
        y = attempt.target.values
        noise = _LEFT_NOISE * float(self._weights @ (y - average) ** 2) / len(y)
        start, weights, most = path.cut(0), self._weights, min(2 * len(path.added), MOST_TERMS)
        start = replace(start, normal=Normal.of(start.plain, average, weights, start.normal.gram))
        path = select(attempt.dictionary, start, average, weights, weights, most, noise)
        return replace(path, normal=Normal.of(path.matrix(), y, weights, path.normal.gram))


def _log_lead(plain: _Attempt, logged: _Attempt) -> float:
    """The log-likelihood ratio of Box and Cox (1964)."""

    def log_spread(target: Target, path: Path) -> float:
        error = path.normal.squares - path.normal.solve(path.prior) @ path.normal.right
        return math.log(max(float(error), 1e-300)) / 2 + math.log(target.deviation)

    lead = log_spread(plain.target, plain.path) - log_spread(logged.target, logged.path)
    return len(plain.target.values) * (lead - logged.target.mean)


def _is_clear(gains: Floats, margin: float = 1) -> bool:
    """Whether the rows' gains are positive by more than so many standard errors."""
    return bool(gains.mean() > margin * gains.std() / len(gains) ** 0.5)


def _first_equal(totals: Floats) -> int:
    """The first that is as good as the best."""
    return int((totals <= totals.min() * (1 + _EQUAL)).argmax())


def _pruning(errors: Floats) -> int:
    """The last column that is as good as the best, of those clearly not much worse than the first.

    On few rows, the least error alone would often pick a pruning that was only lucky.
    """
    gains = errors[:, :1] + _HARMLESS * errors[:, 0].mean() - errors
    safe = [0, *(i for i in range(1, errors.shape[1]) if _is_clear(gains[:, i]))][::-1]
    return safe[_first_equal(errors.sum(axis=0)[safe])]
