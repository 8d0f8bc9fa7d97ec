"""Trying Huber's loss on the sample, so that a warning names it only where it would matter.

A row moves least squares in just one direction. So with many terms, the trial moves the line only
along those of the worst rows, and still costs little.
"""

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.kernels.arrays import Floats, Indices
from leastwise.matrices.columns import Columns
from leastwise.moments.medians import typical_size
from leastwise.moments.summarize import summarize
from leastwise.solvers.choose import solve_robust
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk, InMemory

_TRIAL = Method(loss="huber", fit_intercept=False, steps=50, tol=0.01)
_FEW_TERMS, _WORST_ROWS = 50, 10
_CHANGE = 2.0  # Standard errors by which predictions move.
_DISCOUNTED = 3.0  # Deviations between a row and the trial's line.


def huber_changes_fit(
    evidence: Evidence, errors: Floats, leverage: Floats, culprits: Indices
) -> bool:
    """Whether it discounts some of these sampled rows, and clearly moves their predictions; or with
    no `culprits`, all the predictions. It follows a row whose features are far off, as least
    squares does. `errors` are those of least squares, times the roots of the weights."""
    weights, count = evidence.sample.weights, len(errors)
    roots = np.ones(count) if weights is None else np.sqrt(weights)
    worst = np.union1d(culprits[:_WORST_ROWS], np.argsort(-(errors**2) * leverage)[:_WORST_ROWS])
    X, y = _moves(evidence, worst, errors * roots), errors / roots
    line = solve_robust(_TRIAL, summarize(X, y, weights), InMemory(Chunk(Columns([X]), y, weights)))
    changes = roots * (X @ line.coef[0])
    deviation = typical_size(residuals := errors - changes)
    far = culprits[np.abs(residuals[culprits]) > _DISCOUNTED * deviation]
    judged = far if len(culprits) else np.arange(count)
    variance = deviation**2 * leverage[judged].sum() * evidence.moments.count / count
    return bool(changes[judged] @ changes[judged] > _CHANGE**2 * variance)


def _moves(evidence: Evidence, rows: Indices, weighted_errors: Floats) -> Floats:
    """How the sample's predictions change along some orthogonal directions, a column each. They
    span those of these rows, of any intercept, and of whatever rows the sample lacks."""
    fit = evidence.exact_fit
    centred, whitener = fit.centred(evidence.sample.X), fit.whitener
    directions = [*fit.whiten(centred[rows])]
    if fit.fit_intercept:
        directions.append(np.eye(1, whitener.shape[1])[0])
    if len(centred) < evidence.moments.count:
        directions.append(weighted_errors @ centred @ whitener)
    size = whitener.shape[1]
    basis = np.eye(size) if size <= _FEW_TERMS else np.linalg.qr(np.transpose(directions))[0]
    moves: Floats = centred @ (whitener @ basis)
    return moves + basis[:1] * fit.moments.weight**-0.5 if fit.fit_intercept else moves
