"""What each part of an equation bought, measured on rows that its coefficients did not learn."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from leastwise.diagnostics.search_record import SearchStep
from leastwise.fitting.search.choosing import Found, InnerFold, Target, stacked
from leastwise.fitting.search.dictionary import ALONE, Candidate, Dictionary
from leastwise.fitting.search.plain import PlainTerm, standardised
from leastwise.fitting.search.ridge import Normal
from leastwise.fitting.search.writing import in_words
from leastwise.kernels.arrays import Floats
from leastwise.wording import counted, listed

_MOST_STEPS = 10
_LOG = -1  # in place of a term: the target is logged


def steps_of(
    found: Found,
    dictionary: Dictionary,
    plains: Mapping[bool, list[PlainTerm]],
    actual: Floats,
    weights: Floats,
    searched: int,
    folds: Sequence[InnerFold],
    target: str,
    was_log: bool,
) -> tuple[float, float, tuple[SearchStep, ...]]:
    """The RMSE of the mean and of the plain model, and the steps from there, the largest first.

    The rows after the `searched` ones are for the `folds` to test.
    """
    coded, plain = [term for term in found.plain if term.kind == "codes"], plains[was_log]
    terms, added = [*plain, *coded], _added(found, dictionary, weights[:searched])
    targets = {log: Target.of(actual, log) for log in {was_log, found.target.is_log}}
    X = {log: np.vstack([stacked([*plains[log], *coded], len(actual)), *added]) for log in targets}
    parts = {
        log: [(Normal.of(X[log], y.values, f.weights), X[log][:, f.tested]) for f in folds]
        for log, y in targets.items()
    }
    rows = np.concatenate([fold.tested for fold in folds])

    def rmse(predicted: Floats) -> float:
        return float(np.average((predicted - actual[rows]) ** 2, weights=weights[rows]) ** 0.5)

    def error(state: set[int], alpha: float) -> float:
        used, log = np.array(sorted(state - {_LOG})), was_log or _LOG in state
        fitted = [n.only(used).solve(alpha) @ x[used] for n, x in parts[log]]
        return rmse(targets[log].restored(np.concatenate(fitted)))

    start, changes = _changes(found, dictionary, terms, len(plain))
    if found.target.is_log != was_log:
        changes[f"the logarithm of {target} is fitted"] = {_LOG}
    own = (
        X[was_log][: len(start), :searched],
        targets[was_log].values[:searched],
        weights[:searched],
    )
    first = error(start, Normal.of(*own).best_alpha(*own) if changes else found.alpha)
    steps, state, before = list[SearchStep](), start, first
    gains = dict.fromkeys(changes, np.inf)
    while changes and len(steps) < _MOST_STEPS - (len(changes) > 1):
        # Gains seldom grow, so only the leaders are measured again (Minoux, 1978).
        fresh: set[str] = set()
        while (best := max(changes, key=gains.__getitem__)) not in fresh:
            gains[best] = before - error(state ^ changes[best], found.alpha)
            fresh.add(best)
        steps.append(SearchStep(best, before, before := before - gains[best]))
        state = state ^ changes.pop(best)
    if changes:
        after = error(state ^ set().union(*changes.values()), found.alpha)
        steps.append(SearchStep(counted(len(changes), "smaller step"), before, after))
    means = [np.full(len(f.tested), f.weights @ actual / f.weights.sum()) for f in folds]
    return rmse(np.concatenate(means)), first, tuple(steps)


def _added(found: Found, dictionary: Dictionary, weights: Floats) -> list[Floats]:
    floors = dictionary.least_deviations(found.added)
    pairs = zip(found.added, floors, strict=True)
    return [
        standardised(dictionary.exact(term, found.target.is_log)[None], weights, floor)
        for term, floor in pairs
    ]


def _changes(
    found: Found, dictionary: Dictionary, terms: list[PlainTerm], plain: int
) -> tuple[set[int], dict[str, set[int]]]:
    """The rows of the plain model's terms, and those that each step adds or removes."""
    ends = np.cumsum([1, *(len(term.values) for term in terms)]).tolist()
    spans = [set(range(start, end)) for start, end in pairwise(ends)]
    names = [each.variable.name for each in dictionary.inputs]
    kept = {(term.kind, term.factors) for term in found.plain}
    by_inputs: dict[object, dict[int, Candidate]] = {}
    for row, candidate in enumerate(found.added, ends[-1]):
        functions = [dictionary.functions[i] for i in candidate if i != ALONE]
        inputs = tuple((f.input, f.at if f.shape == "level" else None) for f in functions)
        by_inputs.setdefault(inputs, {})[row] = candidate
    changes: dict[str, set[int]] = {}
    for each in by_inputs.values():
        changes.setdefault(in_words([*each.values()], dictionary), set()).update(each)
    for term, span in zip(terms[plain:], spans[plain:], strict=True):
        changes[f"{names[term.factors[0][0]]} is a category"] = span
    gone = [i for i, term in enumerate(terms) if (term.kind, term.factors) not in kept]
    if gone:
        what = [
            f"the gaps of {name}" if terms[i].kind == "missing" else name
            for i in gone
            for name in [names[terms[i].factors[0][0]]]
        ]
        changes[f"no plain term for {listed(what, 3)}"] = set().union(*(spans[i] for i in gone))
    return set(range(ends[plain])), changes
