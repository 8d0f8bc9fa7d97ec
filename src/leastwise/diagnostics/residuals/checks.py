"""Which of the checks of residuals apply to a fit."""

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Finding
from leastwise.diagnostics.residuals.influence import influence
from leastwise.diagnostics.residuals.sample import Residuals, from_own_line
from leastwise.diagnostics.residuals.serial_correlation import serial_correlation
from leastwise.diagnostics.residuals.shape import Response, curvature, interaction
from leastwise.diagnostics.residuals.unequal_variance import unequal_variance
from leastwise.moments.medians import typical_size

_CHECKS = ("curvature", "interaction", "influence", "unequal_variance", "serial_correlation")
_MOST_TIED = 0.1  # Of the rows, on the line of a quantile.


def check_residuals(evidence: Evidence) -> list[Finding]:
    """A finding for each kind of pattern that errors can show."""
    if min(evidence.moments.count - evidence.parameters, len(evidence.sample.y)) < 4:
        return _skipped("There are too few rows to tell a pattern from chance.")
    residuals = Residuals.of(evidence)
    if _are_rounding(residuals, evidence):
        if residuals.rows.is_clipped.any():
            return _skipped(
                "Most rows lie exactly on the fit, which leaves too few errors to study."
            )
        return _skipped("The features give the target exactly, which leaves no errors to study.")
    if evidence.train.pinball:
        shape = _shape_of_quantile(residuals, evidence, evidence.train.pinball.quantile)
        uneven = Finding("unequal_variance", "skipped", "A quantile does not assume even errors.")
    else:
        shape = _shape(residuals, Response(residuals.rows.error), evidence)
        is_straight = all(finding.status == "ok" for finding in shape)
        uneven = unequal_variance(residuals, evidence, is_straight)
    return [*shape, influence(residuals, evidence), uneven, serial_correlation(residuals, evidence)]


def _skipped(reason: str) -> list[Finding]:
    return [Finding(check, "skipped", reason) for check in _CHECKS]


def _are_rounding(residuals: Residuals, evidence: Evidence) -> bool:
    spread, size = evidence.spread[-1], evidence.moments.mean[-1]
    if evidence.robust:
        size = np.median(evidence.sample.y)
        spread = typical_size(evidence.sample.y - size)
    least = evidence.moments.weight * max(1e-6 * spread, 1e-13 * abs(size)) ** 2
    return not (residuals.total > least and np.count_nonzero(residuals.rows.error))


def _shape(residuals: Residuals, response: Response, evidence: Evidence) -> list[Finding]:
    return [curvature(residuals, response), interaction(residuals, response, evidence)]


def _shape_of_quantile(residuals: Residuals, evidence: Evidence, quantile: float) -> list[Finding]:
    """The middle of the rows may bend where a quantile is straight, and the other way round. So
    its shape is judged only by the side of the line on which each row lies."""
    gaps = from_own_line(evidence, evidence.sample)
    is_off = np.abs(gaps) > 1e-9 * typical_size(gaps)
    if np.count_nonzero(~is_off) > evidence.parameters + _MOST_TIED * len(gaps):
        return _skipped("Too many rows are tied on the line to tell its shape.")[:2]
    slopes = (quantile - (gaps < 0)) * is_off * residuals.root_weight
    sides = Response(slopes, "the variation in which side rows lie on")
    least = sides.least_share * 4 * quantile * (1 - quantile)  # Few rows lie beyond an extreme one.
    return _shape(residuals, sides._replace(least_share=least), evidence)
