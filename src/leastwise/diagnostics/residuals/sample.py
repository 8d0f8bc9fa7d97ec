"""The errors that the checks study, and the columns along which they look for patterns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.diagnostics.evidence import Evidence, RowSample
from leastwise.kernels.arrays import Array, Floats
from leastwise.matrices.columns import row_blocks
from leastwise.moments.medians import typical_size

_NEAR = 4.0  # Deviations from a robust line, within which targets are held.
_CLIP = 3.0  # Deviations from a column's mean, since one odd row is not a pattern.


class RowErrors(NamedTuple):
    """Under least squares. For a robust loss, the targets are first clipped to near its line."""

    error: Floats  # Times the root of the row's weight.
    leverage: Floats  # Short of 1.
    is_clipped: Array


@dataclass(frozen=True)
class Residuals:
    """Of the sampled rows."""

    rows: RowErrors
    root_weight: Floats
    columns: Floats  # (columns, rows): the prediction, then each term that varies; standardised.
    clipped: Floats  # The same, with far values drawn in.
    squares: Floats  # Of the clipped. Zero for a column of two values, which cannot bend.
    names: list[str]  # Of the terms among `columns`.
    strength: Floats  # The size of those terms' standardised coefficients.
    total: float  # Squared error over all rows, sampled or not.
    df: float  # The sample's degrees of freedom.

    @classmethod
    def of(cls, evidence: Evidence) -> "Residuals":
        sample, count = evidence.sample, len(evidence.sample.y)
        fitted, rows = against_fit(evidence, sample)
        total = float(evidence.exact_fit.squared_error.hi[0])
        if evidence.robust:
            total = float(rows.error @ rows.error) * evidence.moments.count / count
        columns = np.empty((1 + sample.X.shape[1], count))
        columns[0], columns[1:] = fitted, sample.X.T
        low, high = columns.min(axis=1, keepdims=True), columns.max(axis=1, keepdims=True)
        can_bend = ((low < columns) & (columns < high)).any(axis=1, keepdims=True)
        varying = (low < high)[1:].nonzero()[0]
        if 1 + len(varying) < len(columns):
            columns, can_bend = (each[np.append(0, 1 + varying)] for each in (columns, can_bend))
        columns = normalised(columns, count**0.5)
        clipped = columns.clip(-_CLIP, _CLIP)
        return cls(
            rows,
            np.sqrt(_weights(sample)),
            columns,
            clipped,
            np.square(clipped) * can_bend,
            [evidence.terms[term] for term in varying.tolist()],
            np.abs(_coef(evidence) * evidence.spread[:-1])[varying],
            total,
            count - float(rows.leverage.sum()),
        )


def against_fit(evidence: Evidence, rows: RowSample) -> tuple[Floats, RowErrors]:
    """The rows' centred predictions, and their errors."""
    fit, coef, weights, count = evidence.exact_fit, _coef(evidence), _weights(rows), len(rows.y)
    fitted, leverage = np.empty((2, count))
    for run in row_blocks(count, len(coef)):
        centred = fit.centred(rows.X[run])
        fitted[run], whitened = centred @ coef, fit.whiten(centred)
        leverage[run] = np.einsum("nr,nr->n", whitened, whitened)
    hi, lo = fit.centre.parts[:, -1]
    error, is_clipped = rows.y - hi - lo - fitted, np.zeros(count, bool)
    if evidence.robust:
        error, is_clipped = _near_robust_line(evidence, rows)
    leverage = np.minimum(weights * leverage, 1 - 1e-12)
    return fitted, RowErrors(error * np.sqrt(weights), leverage, is_clipped)


def from_own_line(evidence: Evidence, rows: RowSample) -> Floats:
    """The model's own errors."""
    return rows.y - rows.X @ evidence.coef - evidence.intercept


def normalised(values: Floats, length: float = 1.0) -> Floats:
    """Each row centred and of this length, or zero if it is constant but for rounding. The dot
    product of two of length 1 is their correlation."""
    count = values.shape[-1] or 1
    sums = values.sum(axis=-1, keepdims=True)
    centred: Floats = values - sums / count
    norms = np.sqrt(np.vecdot(centred, centred))[..., None]
    centred *= length / np.where(norms > np.abs(sums) * (1e-12 / count**0.5), norms, np.inf)
    return centred


def _weights(rows: RowSample) -> Floats:
    return np.ones(len(rows.y)) if rows.weights is None else rows.weights


def _coef(evidence: Evidence) -> Floats:
    """A penalty or an unfinished descent leaves a trend in the errors, which is not the data's."""
    return evidence.coef if evidence.robust else evidence.exact_fit.coef.hi[0]


def _near_robust_line(evidence: Evidence, rows: RowSample) -> tuple[Floats, Array]:
    """The errors of least squares on targets that are clipped near that line, and which were."""
    sample, fit, weights = evidence.sample, evidence.exact_fit, _weights(rows)
    centre = np.median(usual := from_own_line(evidence, sample))
    own = (usual if rows is sample else from_own_line(evidence, rows)) - centre
    limit = _NEAR * typical_size((usual - centre) * np.sqrt(_weights(sample))) / np.sqrt(weights)
    error = own.clip(-limit, limit)
    if len(own) == evidence.moments.count:
        whitened = fit.whiten(fit.centred(rows.X))
        error -= whitened @ (weights * error @ whitened)
    return error, np.abs(own) > np.maximum(limit, 1e-12 * np.abs(rows.y))
