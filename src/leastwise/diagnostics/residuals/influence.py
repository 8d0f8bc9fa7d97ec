"""Is some row both a true outlier and able to move the fit?"""

from dataclasses import replace

import numpy as np

from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.extremes import largest
from leastwise.diagnostics.findings import Finding, beyond_chance
from leastwise.diagnostics.residuals.sample import Residuals, RowErrors, against_fit, from_own_line
from leastwise.kernels.arrays import Floats, Indices
from leastwise.wording import listed, rounded

_MOST_DFFITS = 2.0  # Standard errors by which a row moves its own prediction (Belsley et al. 1980).
_ERROR_SHARE = 0.25  # Of the squared error, held by one row.
_TURNING = 0.8, 0.2  # The leverage that can turn a robust line: of a row far from it, and near it.
_NAMED = 3  # Rows, in a warning.


def influence(residuals: Residuals, evidence: Evidence) -> Finding:
    own, others = residuals.rows, evidence.suspects
    rows, sampled = evidence.moments.count, len(own.error)
    if others:
        own = RowErrors(*map(np.append, own, against_fit(evidence, others)[1]))
    (error, leverage, is_clipped), df = own, rows - evidence.parameters - 1
    rest = 1 - leverage
    # Of the squared error, saved by dropping the row.
    share = np.minimum(error * error / (rest * residuals.total), 1 - 1e-16)
    dffits = np.sqrt(df * share * leverage / ((1 - share) * rest))
    if evidence.robust:  # only a row's features can have turned the line
        is_followed = leverage > np.where(is_clipped, *_TURNING)
        dffits, share = dffits * is_followed, share * is_followed
    suspects = ((dffits > _MOST_DFFITS) | (share > _ERROR_SHARE)).nonzero()[0]
    suspects, tries = suspects[(-dffits[suspects]).argsort()], rows if others else sampled
    places = suspects[[beyond_chance(share[row], 1, df, tries) for row in suspects]]
    if len(places):
        inside = places[places < sampled]
        is_by_features = not len(inside) and leverage[places[0]] > _TURNING[1]
        advice = _advice_on_far_rows(residuals, evidence, None if is_by_features else inside)
        named, lines, labels = _named(evidence, places)
        message = named[0].upper() + named[1:] if named.startswith("row ") else named
        message += (
            " lies far from the rest, and changes the fit by itself."
            if len(places) == 1
            else " lie far from the rest, and each changes the fit by itself."
        )
        worst = float(dffits[suspects].max())
        return Finding("influence", "warning", message, advice, worst, rows=lines, labels=labels)

    if sampled < rows and (extreme := _extreme_outside_sample(residuals, evidence)):
        message = (
            f"A few rows hold extreme values of {listed(extreme)}: all rows together vary far "
            f"more than a sample of {sampled:,} does."
        )
        is_target = extreme == (evidence.target,)
        advice = _advice_on_far_rows(residuals, evidence, places if is_target else None)
        found = Finding("influence", "warning", message, advice, terms=extreme)
        if not others:
            return found
        named, lines, labels = _named(evidence, _farthest(np.abs(error) if is_target else leverage))
        message += f" The farthest {'is' if len(lines) == 1 else 'are'} {named}."
        return replace(found, message=message, rows=lines, labels=labels)
    scope = "" if sampled == rows else f" in a sample of {sampled:,}"
    scope += ", or among the farthest of all," if others else ""
    message = f"No row{scope} is far enough from the rest to change the fit by itself."
    if evidence.robust:
        message = (
            f"This loss limits the pull of far targets, and no row{scope} turns it by its features."
        )
    return Finding("influence", "ok", message, value=float(dffits.max()))


def _farthest(sizes: Floats) -> Indices:
    """The first few, but none that is small beside the largest."""
    return largest(np.where(sizes >= sizes.max() / 10, sizes, np.nan), _NAMED)


def _named(evidence: Evidence, places: Indices) -> tuple[str, tuple[int, ...], tuple[str, ...]]:
    """A phrase for some rows of the sample and the suspects; their numbers; and their labels."""
    found: dict[int, tuple[int, str, float]] = {}
    start = 0
    for rows in filter(None, [evidence.sample, evidence.suspects]):
        own = places[(start <= places) & (places < start + len(rows.y))] - start
        if len(own):
            numbers = rows.row[own].tolist()
            labels, misses = (
                rows.describe(own)
                if rows.describe
                else ([f"row {number}" for number in numbers], from_own_line(evidence, rows)[own])
            )
            found |= dict(zip(own + start, zip(numbers, labels, misses, strict=True), strict=True))
        start += len(rows.y)
    lines, names, sizes = zip(*map(found.__getitem__, places), strict=True)
    phrases = [f"{n} (missed by {rounded(abs(s))})" for n, s in zip(names, sizes, strict=True)]
    return listed(phrases, _NAMED), lines, names


def _advice_on_far_rows(residuals: Residuals, evidence: Evidence, places: Indices | None) -> str:
    """`places` are of the sampled rows at fault. None stands for features outside the sample."""
    advice = "Look for typing mistakes, or codes such as -999 that stand for a missing value."
    if evidence.robust:
        return f"{advice} This loss discounts far targets, but not far features."
    if evidence.huber and places is not None:
        from leastwise.diagnostics.residuals.huber_trial import huber_changes_fit

        if huber_changes_fit(evidence, residuals.rows.error, residuals.rows.leverage, places):
            advice += (
                f" {evidence.huber} discounts such rows, and clearly changed the fit when tried."
            )
    return advice


def _extreme_outside_sample(residuals: Residuals, evidence: Evidence) -> tuple[str, ...]:
    """The summary has seen every row, so it betrays the wild values that the sample missed."""
    X = evidence.sample.X
    names = [
        evidence.terms[term]
        for term in np.flatnonzero(evidence.spread[:-1] > 10 * X.std(axis=0)).tolist()
        if np.ptp(np.percentile(X[:, term], [25, 75])) > 0  # A mostly constant column is no guide.
    ]
    expected = residuals.rows.error @ residuals.rows.error / len(X) * evidence.moments.count
    if residuals.total > 2 * expected and not names:
        names.append(evidence.target)
    return tuple(names)
