"""Trying remedies for a model of plain columns, such as an estimator."""

from collections.abc import Iterator

import numpy as np

from leastwise.diagnostics.advice import Advice, best_first
from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Diagnostics
from leastwise.diagnostics.trials import BENT_FEATURES, FOLDS, MOST_TERMS, Trial, Variant
from leastwise.kernels.arrays import Floats

_Feature = tuple[str, str, str, list[Floats]]  # a check, a subject, words, and the new columns


def advice_for_columns(evidence: Evidence, found: Diagnostics) -> tuple[Advice, ...]:
    """Only plain least squares is imitated: another estimator's penalty or loss is unknown."""
    sample, count = evidence.sample, len(evidence.terms)
    if not (evidence.least_squares and found.suggests_terms and count <= MOST_TERMS):
        return ()
    is_whole = len(sample.y) == evidence.moments.count
    proviso = "" if is_whole else ", if that is always above zero"
    own, columns = frozenset(range(count)), [*sample.X.T]
    changes = []
    if (check := found.suggests_log) and sample.y.min() > 0:
        action = f"Fit the logarithm of {evidence.target}{proviso}"
        changes.append((check, evidence.target, action, Variant(own, is_log=True)))
    for check, subject, action, new in _features(evidence, found, proviso):
        variant = Variant(own.union(range(len(columns), len(columns) + len(new))))
        changes.append((check, subject, action, variant))
        columns += new
    if not changes:
        return ()
    folds = np.random.default_rng(0).permutation(len(sample.y)) % FOLDS
    X = np.column_stack(columns)
    trial = Trial(X, sample.y, sample.weights, folds, evidence.fit_intercept)
    outcomes = trial.compare(Variant(own), [variant for *_, variant in changes])
    present = None if is_whole else evidence.train.rmse
    return best_first(
        (subject, Advice(check, action, *(outcome.beside(present) if present else outcome)))
        for (check, subject, action, _), outcome in zip(changes, outcomes, strict=True)
        if outcome
    )


def _features(evidence: Evidence, found: Diagnostics, proviso: str) -> Iterator[_Feature]:
    column, warned = dict(zip(evidence.terms, evidence.sample.X.T, strict=True)), found.warned

    def centred(name: str) -> Floats:
        """With an intercept the products then span the same, and keep their digits."""
        return np.asarray(column[name] - column[name].mean() * evidence.fit_intercept)

    for name in warned.get("curvature", ())[:BENT_FEATURES]:
        if column[name].min() > 0:
            action = f"Add the logarithm of {name} as a feature{proviso}"
            yield "curvature", name, action, [np.log(column[name])]
        if not evidence.is_redundant(name):
            x = centred(name)
            yield "curvature", name, f"Add the square of {name} as a feature", [x**2]
            yield "curvature", name, f"Add the square and the cube of {name}", [x**2, x**3]
    if "interaction" in warned:
        a, b = warned["interaction"]
        action = f"Add the product of {a} and {b} as a feature"
        yield "interaction", f"{a}:{b}", action, [centred(a) * centred(b)]
