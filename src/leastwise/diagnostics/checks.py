"""Check a fit for the faults that make its numbers misleading.

A check warns only when the effect is both large enough to matter and too large to be chance. The
first keeps it quiet on a million rows, the second on ten.
"""

from dataclasses import replace

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.findings import Diagnostics, Finding, beyond_chance
from leastwise.diagnostics.residuals.checks import check_residuals
from leastwise.inference.uncertainty import row_norms
from leastwise.kernels.arrays import Indices
from leastwise.moments.factor import spans_constant
from leastwise.wording import listed, rounded

_LEAST_GAIN = 0.02  # Share of the guess's loss that a useful model removes.
_OVERFIT_RATIO = 1.25  # Held-out error over training error.
_INFLATION = 10.0
_EXACT_INFLATION = 1e10
_SETTLED = 10.0  # Standard errors between a coefficient and zero.


def diagnose(evidence: Evidence, rows_label: str = "All rows") -> Diagnostics:
    """Run every check. The cost depends on the terms and the sample, not on the number of rows.

    `rows_label` names the rows of `evidence.train`, as the table of scores does.
    """
    return Diagnostics(
        (
            _baseline(evidence, rows_label.lower()),
            _overfitting(evidence, rows_label.lower()),
            *check_residuals(evidence),
            _collinearity(evidence),
        )
    )


def _baseline(evidence: Evidence, scored: str) -> Finding:
    if evidence.spread[-1] == 0:
        message = f"{evidence.target} is the same in every row, so there is nothing to explain."
        return Finding("baseline", "warning", message, "Check that it is the right column.")
    if evidence.instrumented:
        return Finding(
            "baseline", "skipped", "Instruments aim at an effect, and not at the best fit."
        )
    scores = evidence.test or evidence.train
    error, baseline = scores.error, scores.baseline_error
    rows, fitted = evidence.moments.count, evidence.parameters
    if error is None or not baseline or (evidence.test is None and rows < fitted + 3):
        return Finding("baseline", "skipped", "There are too few rows to tell skill from luck.")

    left = (error / baseline) ** (1 if scores.pinball else 2)
    fails = left > 1 - _LEAST_GAIN
    # A few held-out rows can be lucky or unlucky, so then the training rows have a say.
    if evidence.test is None or (evidence.test_rows < 100 and left > 0.5):
        fails = fails or _gain_is_luck(evidence)
    if fails and evidence.test and evidence.test_rows < 30 and _trained_well(evidence):
        return Finding("baseline", "skipped", "Too few rows were held out to tell.")

    message = (
        f"On {'held-out rows' if evidence.test else scored} the {scores.error_name} is "
        f"{rounded(error)}, against {rounded(baseline)} for always guessing {scores.rival}."
    )
    found = Finding("baseline", "ok", message, value=error / baseline, rival=scores.rival)
    if not fails:
        return found
    if left <= 1 - _LEAST_GAIN:
        message += " Luck could explain a gain of that size."
    advice = "Do not rely on this model: these features, as they are, say little about the target."
    is_uneven = error == scores.rmse and scores.mae and error > 3 * scores.mae
    if evidence.test and is_uneven and (evidence.train.gain or 0) > 0.5:
        advice = (
            f"A few huge misses cause that, since the MAE is only {rounded(scores.mae)}. Look at "
            "the largest, and do not rely on this model for rows like those."
        )
    return replace(found, status="warning", message=message, advice=advice)


def _gain_is_luck(evidence: Evidence) -> bool:
    """Each coefficient soaks up some noise in the training rows, and adds as much in new ones."""
    rows, fitted, r2 = evidence.moments.count, evidence.parameters, evidence.train.gain
    is_optimum = evidence.least_squares or (evidence.robust and not evidence.penalised)
    if not is_optimum or rows <= fitted or r2 is None:
        return False
    return (1 - r2) * (rows + fitted) / (rows - fitted) * (rows - 1) / (rows + 1) > 1 - _LEAST_GAIN


def _trained_well(evidence: Evidence) -> bool:
    rows, fitted, r2 = evidence.moments.count, evidence.parameters, evidence.train.gain or 0.0
    convincing = rows < fitted + 10 or beyond_chance(r2, fitted - 1, rows - fitted)
    return convincing and r2 > 0.25 and _overfitting(evidence).status != "warning"


def _overfitting(evidence: Evidence, scored: str = "all rows") -> Finding:
    seen, unseen = evidence.train.error, evidence.test.error if evidence.test else None
    if (seen is None or unseen is None) and evidence.fits_anything:
        message = "With as many coefficients as rows, the model would fit any target exactly."
        return Finding("overfitting", "warning", message, "Only other rows can test it.")
    if seen is None or unseen is None:
        return Finding("overfitting", "skipped", "No rows were held out.")
    message = (
        f"The {evidence.train.error_name} is {rounded(unseen)} on held-out rows "
        f"and {rounded(seen)} on {scored}."
    )
    baseline = evidence.train.baseline_error
    if not baseline or evidence.spread[-1] == 0 or unseen <= 1e-6 * baseline:
        return Finding("overfitting", "ok", message)
    ratio = unseen / max(seen, 1e-12 * baseline)
    held, free = float(evidence.test_rows), max(evidence.moments.count - evidence.parameters, 1.0)
    share = ratio**2 * held / (ratio**2 * held + free)
    if pinball := evidence.train.pinball:  # the few rows beyond the line carry most of its loss
        telling = 4 * pinball.quantile * (1 - pinball.quantile)
        held, free = telling * held, telling * free
    elif evidence.train.medians:  # which are less sure than an RMSE
        held, free = held / 3, free / 3
    # Errors of real data have heavier tails than the normal curve, so count each row as a half.
    if ratio < _OVERFIT_RATIO or not beyond_chance(share, held / 2, max(free / 2, 1)):
        return Finding("overfitting", "ok", message, value=ratio)
    advice = "The model has learned noise, or the held-out rows differ from the rest."
    return Finding("overfitting", "warning", message, advice, ratio)


def _collinearity(evidence: Evidence) -> Finding:
    if evidence.penalised:
        return Finding("collinearity", "skipped", "The penalty steadies overlapping features.")
    if evidence.instrumented:
        return Finding("collinearity", "skipped", "The first stages measure that for instruments.")
    own_constant = _term_for_intercept(evidence)
    centred = evidence.fit_intercept or bool(own_constant)
    judged = sorted({*range(len(evidence.terms))}.difference(evidence.derived, own_constant))
    spectrum = evidence.spectrum_of(np.array(judged, np.intp), centred)
    count = len(spectrum.columns)
    if count < 2:
        return Finding("collinearity", "ok", "There are no two features to overlap.")
    rows = evidence.moments.count - centred
    if count > rows:
        message = (
            f"{evidence.moments.count:,} rows cannot settle {count:,} coefficients: "
            "many different answers fit equally well."
        )
        return Finding("collinearity", "warning", message, "No coefficient can be read alone.")

    inflation = spectrum.vectors**2 @ (1 / np.maximum(spectrum.values, 1e-15))
    free = rows - int(np.count_nonzero(spectrum.independent)) + 1
    order = (-np.log(inflation)).round(6).argsort(kind="stable")  # a pair ties, but for rounding
    overlapping = [
        term
        for term in order[inflation[order] > _INFLATION]
        if inflation[term] > _EXACT_INFLATION
        or beyond_chance(1 - 1 / inflation[term], count - 1, free, count)
    ]
    worst = float(inflation.max())
    if not overlapping:
        return Finding("collinearity", "ok", "No feature merely repeats the others.", value=worst)
    names = tuple(evidence.terms[spectrum.columns[term]] for term in overlapping)
    is_extreme = inflation[overlapping].min() > _EXACT_INFLATION
    if is_extreme and _are_settled(evidence, spectrum.columns[overlapping]):
        message = f"{listed(names)} are nearly alike, but the data settles their coefficients."
        return Finding("collinearity", "ok", message, value=worst, terms=names)
    message = (
        f"{listed(names)} can be largely worked out from the other features, so "
        f"{'its coefficient is' if len(names) == 1 else 'their separate coefficients are'} "
        + (
            "unreliable."
            if worst > _EXACT_INFLATION
            else f"up to {worst**0.5:,.0f} times less sure."
        )
    )
    advice = "Predictions are not harmed where these features go together as they do here"
    if evidence.refuses_new_mixes:
        advice += ", but a row with a new mix of their levels gets no prediction"
    advice += ". Read their coefficients together, not one by one."
    return Finding("collinearity", "warning", message, advice, worst, names)


def _term_for_intercept(evidence: Evidence) -> list[int]:
    """Where the terms span a constant, the one that an intercept could replace."""
    if evidence.fit_intercept or not spans_constant(evidence.moments):
        return []
    factor = evidence.exact_fit.factor
    mean = evidence.moments.exact_mean[None, factor.basis]
    return [int(factor.basis[np.abs(factor.solve(mean).hi * mean.hi).argmax()])]


def _are_settled(evidence: Evidence, terms: Indices) -> bool:
    """Whether the small differences between these terms carry signal, as start and end times do."""
    fit = evidence.exact_fit
    errors = row_norms(fit.whitener[terms]) * fit.residual_sd[0]
    is_clear = np.abs(fit.coef.hi[0, terms]) > _SETTLED * errors
    return bool(is_clear.all()) and not np.isin(terms, fit.redundant).any()
