"""The checks that look for patterns in the errors of a sample of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leastwise.diagnostics.evidence import Evidence, RowSample
from leastwise.diagnostics.extremes import largest
from leastwise.diagnostics.findings import Finding, beyond_chance
from leastwise.inference.ranks import ranks_of
from leastwise.kernels.arrays import Array, Floats, Indices
from leastwise.matrices.columns import Columns
from leastwise.moments.medians import typical_size
from leastwise.wording import listed, option, rounded

_CHECKS = ("curvature", "interaction", "influence", "unequal_variance", "serial_correlation")
_BEND_SHARE = 0.04  # Of the squared error, removed by a bend.
_MOST_TIED = 0.1  # Of the rows, on the line of a quantile.
_PAIRED_TERMS = 8
_SPREAD_RATIO = 1.6  # Between the errors at a column's two ends.
_STREAK = 0.3  # Correlation between the errors of neighbours.
_PULL = 2.0  # Standard errors by which a row moves its own prediction.
_ERROR_SHARE = 0.25  # Of the squared error, held by one row.
_NEAR = 4.0  # Deviations from a robust line.
_TURNING = 0.8, 0.2  # The leverage that can turn a robust line: of a row far from it, and near it.
_NAMED = 3  # Rows, in a warning.
_RUN_VALUES = 1 << 15  # So that the work on a run of columns stays in the cache.


@dataclass(frozen=True)
class _Residuals:
    """The sampled rows' errors under least squares, each multiplied by the root of its weight. For
    a robust loss, the targets that are far from its line are first drawn in."""

    error: Floats
    root_weight: Floats
    room: Floats  # One minus the leverage: the share of a row's noise that stays in its error.
    columns: Floats  # The prediction, then each term that varies; standardised over the sample.
    names: list[str]  # Of the terms among `columns`.
    strength: Floats  # The size of those terms' standardised coefficients.
    total: float  # Squared error over all rows, sampled or not.
    free: float  # The sample's degrees of freedom.
    is_drawn_in: Array
    whole: str = "the squared error"  # What a bend explains a share of.
    least_share: float = _BEND_SHARE

    def runs(self, count: int) -> Iterator[slice]:
        """This many columns, a few at a time."""
        return _runs(count, _RUN_VALUES // len(self.error))

    @property
    def even(self) -> Floats:
        """The errors, rescaled to have one variance when the noise has."""
        return self.error / np.sqrt(self.room)


def check_residuals(evidence: Evidence) -> list[Finding]:
    """A finding for each kind of pattern that errors can show."""
    reason = "There are too few rows to tell a pattern from chance."
    if min(evidence.moments.count - evidence.parameters, len(evidence.sample.y)) >= 4:
        residuals = _residuals(evidence)
        spread, size = evidence.spread[-1], evidence.moments.mean[-1]
        if evidence.robust:
            size = np.median(evidence.sample.y)
            spread = typical_size(evidence.sample.y - size)
        rounding = max(1e-6 * spread, 1e-13 * abs(size))
        if residuals.total > evidence.moments.weight * rounding**2 and residuals.error.any():
            if evidence.train.pinball:
                return _of_quantile(residuals, evidence, evidence.train.pinball.quantile)
            shape = [_curvature(residuals), _interaction(residuals, evidence)]
            straight = all(finding.status == "ok" for finding in shape)
            return [
                *shape,
                _influence(residuals, evidence),
                _unequal_variance(residuals, evidence, straight),
                _serial_correlation(residuals, evidence),
            ]
        reason = "The features give the target exactly, which leaves no errors to study."
        if residuals.is_drawn_in.any():
            reason = "Most rows lie exactly on the fit, which leaves too few errors to study."
    return [Finding(check, "skipped", reason) for check in _CHECKS]


def _of_quantile(residuals: _Residuals, evidence: Evidence, quantile: float) -> list[Finding]:
    """The middle of the rows may bend where a quantile is straight, and the other way round. So
    its shape is judged only by the side of the line on which each row lies."""
    gaps = _gaps(evidence, evidence.sample)
    is_off = np.abs(gaps) > 1e-9 * typical_size(gaps)
    if np.count_nonzero(~is_off) > evidence.parameters + _MOST_TIED * len(gaps):
        reason = "Too many rows are tied on the line to tell its shape."
        shape = [Finding(check, "skipped", reason) for check in _CHECKS[:2]]
    else:
        slopes = (quantile - (gaps < 0)) * is_off * residuals.root_weight
        whole = "the variation in which side rows lie on"
        least = _BEND_SHARE * 4 * quantile * (1 - quantile)  # Few rows lie beyond an extreme one.
        sides = replace(residuals, error=slopes, whole=whole, least_share=least)
        shape = [_curvature(sides), _interaction(sides, evidence)]
    uneven = Finding("unequal_variance", "skipped", "A quantile does not assume even errors.")
    streaks = _serial_correlation(residuals, evidence)
    return [*shape, _influence(residuals, evidence), uneven, streaks]


def _residuals(evidence: Evidence) -> _Residuals:
    sample, count = evidence.sample, len(evidence.sample.y)
    weights = _weights(sample)
    fitted, error, room, is_drawn_in = _against_fit(evidence, sample)
    total = float(evidence.exact_fit.squared_error.hi[0])
    if evidence.robust:
        total = float(weights @ error**2) * evidence.moments.count / count

    varying = np.flatnonzero((sample.X[0] != sample.X).any(axis=0))
    columns = np.empty((count, 1 + len(varying)), order="F")
    columns[:, 0] = _unit(fitted)
    for run in _runs(len(varying), _RUN_VALUES // count):
        columns[:, 1:][:, run] = _unit(sample.X[:, varying[run]])
    columns *= np.sqrt(count)
    return _Residuals(
        error=error * np.sqrt(weights),
        root_weight=np.sqrt(weights),
        room=room,
        columns=columns,
        names=[evidence.terms[term] for term in varying.tolist()],
        strength=np.abs(_coef(evidence) * evidence.spread[:-1])[varying],
        total=total,
        free=float(room.sum()),
        is_drawn_in=is_drawn_in,
    )


def _weights(rows: RowSample) -> Floats:
    return np.ones(len(rows.y)) if rows.weights is None else rows.weights


def _coef(evidence: Evidence) -> Floats:
    """A penalty or an unfinished descent leaves a trend in the errors, which is not the data's."""
    return evidence.coef if evidence.robust else evidence.exact_fit.coef.hi[0]


def _gaps(evidence: Evidence, rows: RowSample) -> Floats:
    """From the model's own line."""
    return rows.y - rows.X @ evidence.coef - evidence.intercept


def _against_fit(evidence: Evidence, rows: RowSample) -> tuple[Floats, Floats, Floats, Array]:
    """The rows' centred predictions, unweighted errors, `room` and `is_drawn_in`."""
    fit, coef, weights, count = evidence.exact_fit, _coef(evidence), _weights(rows), len(rows.y)
    fitted, error, leverage = np.empty((3, count))
    for run in _runs(count, max(4 * _RUN_VALUES // (len(coef) + 1), 256)):
        centred = fit.centred(Columns([rows.X[run], rows.y[run]]))
        fitted[run], whitened = centred[:, :-1] @ coef, fit.whiten(centred)
        error[run] = centred[:, -1] - fitted[run]
        leverage[run] = weights[run] * np.vecdot(whitened, whitened)
    is_drawn_in = np.zeros(count, bool)
    if evidence.robust:
        error, is_drawn_in = _drawn_in(evidence, rows)
    return fitted, error, np.maximum(1 - leverage, 1e-12), is_drawn_in


def _drawn_in(evidence: Evidence, rows: RowSample) -> tuple[Floats, Array]:
    """The errors of least squares on targets that are held near a robust line, and which were."""
    sample, fit, weights = evidence.sample, evidence.exact_fit, _weights(rows)
    centre = np.median(usual := _gaps(evidence, sample))
    own = (usual if rows is sample else _gaps(evidence, rows)) - centre
    limit = _NEAR * typical_size((usual - centre) * np.sqrt(_weights(sample))) / np.sqrt(weights)
    error = own.clip(-limit, limit)
    if len(own) == evidence.moments.count:
        whitened = fit.whiten(fit.centred(Columns([rows.X])))
        error -= whitened @ (weights * error @ whitened)
    return error, np.abs(own) > np.maximum(limit, 1e-12 * np.abs(rows.y))


def _curvature(residuals: _Residuals) -> Finding:
    """Would a square or a cube of one column explain the errors?"""
    share = np.empty(residuals.columns.shape[1])
    for run in residuals.runs(len(share)):
        tame = _tame(columns := residuals.columns[:, run])
        square = tame * tame
        share[run] = _explained(residuals, [columns], [square, square * tame], len(share))
    bent = [column for column in np.argsort(-share) if share[column] > residuals.least_share]
    if not bent:
        return Finding("curvature", "ok", "The errors show no clear bend.")
    names = tuple(residuals.names[column - 1] for column in bent if column)
    # A term is more use to the reader than the prediction, unless it explains clearly less.
    best = next((column for column in bent if column and share[column] > 0.8 * share[bent[0]]), 0)
    along = residuals.names[best - 1] if best else "the prediction"
    message = (
        f"The errors follow a curve along {along}, which accounts for "
        f"{share[best]:.0%} of {residuals.whole}."
    )
    advice = "Predictions are too high in some ranges, and too low in others."
    return Finding("curvature", "warning", message, advice, float(share[best]), names)


def _interaction(residuals: _Residuals, evidence: Evidence) -> Finding:
    """Would the product of two of the strongest terms explain the errors?"""
    strongest = 1 + np.argsort(-residuals.strength)[:_PAIRED_TERMS]
    first, second = (np.sort(strongest)[side] for side in np.triu_indices(len(strongest), 1))
    share = np.empty(len(first))
    for run in residuals.runs(len(share)):
        known = [residuals.columns[:, side[run]] for side in (first, second)]
        a, b = map(_tame, known)
        # The squares are set aside, or a bend in one of two related terms would pass for a product.
        share[run] = _explained(residuals, [*known, a * a, b * b], [a * b], len(share))
    for pair in np.flatnonzero(share > residuals.least_share):
        share[pair] *= _are_crossed(
            evidence, *(residuals.names[s[pair] - 1] for s in (first, second))
        )
    if share.max(initial=0) <= residuals.least_share:
        return Finding("interaction", "ok", "No strong feature's effect depends on another's.")
    best = share.argmax()
    names = (residuals.names[first[best] - 1], residuals.names[second[best] - 1])
    message = (
        f"The effect of {names[0]} depends on {names[1]}, which accounts for "
        f"{share[best]:.0%} of {residuals.whole}."
    )
    advice = "Neither has one coefficient that suits all the rows."
    return Finding("interaction", "warning", message, advice, float(share[best]), names)


def _are_crossed(evidence: Evidence, *names: str) -> bool:
    """False if the product is one of the two, as it is for a level and a slope within it."""
    a, b = (evidence.sample.X[:, evidence.terms.index(name)] for name in names)
    return not (np.array_equal(a * b, a) or np.array_equal(a * b, b))


def _explained(residuals: _Residuals, known: list[Floats], new: list[Floats], tries: int) -> Floats:
    """For each column, the share of squared error that `new` explains beyond `known`.

    The share is zero where chance could account for it.
    """
    weight = residuals.root_weight[:, None]
    basis = [weight / np.linalg.norm(weight)]
    for part in known + new:
        basis.append(_orthogonal(part * weight, basis))
    error = _orthogonal(residuals.error[:, None], basis[:1])
    share = np.square([error[:, 0] @ part for part in basis[-len(new) :]]).sum(axis=0)
    free = residuals.free - len(new)
    real = np.array([beyond_chance(one, len(new), free, tries) for one in share], dtype=bool)
    if not real.any():
        return np.zeros(len(real))
    # Large errors at a column's ends mimic a pattern, so weigh it against the noise where it lies.
    pattern = np.sum([part * (error.T @ part) for part in basis[-len(new) :]], axis=0)
    clear = share > 4 * np.linalg.norm(pattern * (error - pattern), axis=0)
    return np.where(real & clear, share, 0.0)


def _influence(residuals: _Residuals, evidence: Evidence) -> Finding:
    """Is some row both a true outlier and able to move the fit?"""
    rows, sampled, others = evidence.moments.count, len(residuals.error), evidence.suspects
    error, room, is_drawn_in = _with_suspects(residuals, evidence)
    free = rows - evidence.parameters - 1
    share = np.minimum(error**2 / room / residuals.total, 1 - 1e-16)  # Saved by dropping the row.
    pull = np.sqrt(free * share / (1 - share) * np.abs(1 - room) / room)
    if evidence.robust:  # only a row's features can have turned the line
        is_followed = 1 - room > np.where(is_drawn_in, *_TURNING)
        pull, share = pull * is_followed, share * is_followed
    suspects = np.flatnonzero((pull > _PULL) | (share > _ERROR_SHARE))
    suspects, tries = suspects[np.argsort(-pull[suspects])], rows if others else sampled
    places = suspects[[beyond_chance(share[row], 1, free, tries) for row in suspects]]
    if len(places):
        inside = places[places < sampled]
        is_by_features = not len(inside) and 1 - room[places[0]] > _TURNING[1]
        advice = _advice_on_far_rows(residuals, evidence, None if is_by_features else inside)
        named, lines, labels = _named(evidence, places)
        message = named[0].upper() + named[1:] if named.startswith("row ") else named
        message += (
            " lies far from the rest, and changes the fit by itself."
            if len(places) == 1
            else " lie far from the rest, and each changes the fit by itself."
        )
        worst = float(pull[suspects].max())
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
        named, lines, labels = _named(evidence, _farthest(np.abs(error) if is_target else 1 - room))
        message += f" The farthest {'is' if len(lines) == 1 else 'are'} {named}."
        return replace(found, message=message, rows=lines, labels=labels)
    scope = "" if sampled == rows else f" in a sample of {sampled:,}"
    scope += ", or among the farthest of all," if others else ""
    message = f"No row{scope} is far enough from the rest to change the fit by itself."
    if evidence.robust:
        message = (
            f"This loss limits the pull of far targets, and no row{scope} turns it by its features."
        )
    return Finding("influence", "ok", message, value=float(pull.max()))


def _with_suspects(residuals: _Residuals, evidence: Evidence) -> tuple[Floats, Floats, Array]:
    """`error`, `room` and `is_drawn_in`: of the sample, and then of the suspects outside it."""
    if not (others := evidence.suspects):
        return residuals.error, residuals.room, residuals.is_drawn_in
    _, error, room, is_drawn_in = _against_fit(evidence, others)
    return (
        np.append(residuals.error, error * np.sqrt(_weights(others))),
        np.append(residuals.room, room),
        np.append(residuals.is_drawn_in, is_drawn_in),
    )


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
                else ([f"row {number}" for number in numbers], _gaps(evidence, rows)[own])
            )
            found |= dict(zip(own + start, zip(numbers, labels, misses, strict=True), strict=True))
        start += len(rows.y)
    lines, names, sizes = zip(*map(found.__getitem__, places), strict=True)
    phrases = [f"{n} (missed by {rounded(abs(s))})" for n, s in zip(names, sizes, strict=True)]
    return listed(phrases, _NAMED), lines, names


def _advice_on_far_rows(residuals: _Residuals, evidence: Evidence, places: Indices | None) -> str:
    """`places` are of the sampled rows at fault. None stands for features outside the sample."""
    advice = "Look for typing mistakes, or codes such as -999 that stand for a missing value."
    if evidence.robust:
        return f"{advice} This loss discounts far targets, but not far features."
    if evidence.huber and places is not None:
        from leastwise.diagnostics.huber_trial import huber_changes_fit

        if huber_changes_fit(evidence, residuals.error, 1 - residuals.room, places):
            advice += (
                f" {evidence.huber} discounts such rows, and clearly changed the fit when tried."
            )
    return advice


def _extreme_outside_sample(residuals: _Residuals, evidence: Evidence) -> tuple[str, ...]:
    """The summary has seen every row, so it betrays the wild values that the sample missed."""
    X = evidence.sample.X
    names = [
        evidence.terms[term]
        for term in np.flatnonzero(evidence.spread[:-1] > 10 * X.std(axis=0)).tolist()
        if np.ptp(np.percentile(X[:, term], [25, 75])) > 0  # A mostly constant column is no guide.
    ]
    expected = residuals.error @ residuals.error / len(X) * evidence.moments.count
    if residuals.total > 2 * expected and not names:
        names.append(evidence.target)
    return tuple(names)


def _unequal_variance(residuals: _Residuals, evidence: Evidence, straight: bool) -> Finding:
    """Do the errors grow towards one end of a column, or towards both?"""
    # The fit passes through a row that is alone in its category.
    usable = slice(None) if (has_room := residuals.room > 0.01).all() else has_room
    size, count = np.abs(residuals.even[usable]), residuals.columns.shape[1]
    # A bend also leaves large errors at both ends, and has its own warning.
    forms = (np.positive, np.abs) if straight else (np.positive,)
    ranks, shares = _unit(ranks_of(size)), np.empty((len(forms), count))
    for run in residuals.runs(count):
        tame = _tame(residuals.columns[usable, run])
        shares[:, run] = [(ranks @ _unit(form(tame))) ** 2 for form in forms]
    share, free = shares.ravel(), min(residuals.free, len(size) - 2)

    def values(column: int) -> Floats:
        return np.asarray(forms[column // count](_tame(residuals.columns[usable, column % count])))

    ratios = {
        column: _size_ratio(size, values(column))
        for column in np.argsort(-share).tolist()
        if beyond_chance(share[column], 1, free, len(share))
    }
    uneven = [column for column, ratio in ratios.items() if ratio > _SPREAD_RATIO]
    if not uneven:
        return Finding("unequal_variance", "ok", "The errors do not clearly fan out.")
    best = 0 if 0 in uneven else uneven[0]
    along = residuals.names[best % count - 1] if best % count else "the predictions"
    where = (
        f"one end of {along} and the other"
        if best < count
        else f"the middle of {along} and its ends"
    )
    message = (
        f"Errors differ {ratios[best]:,.1f}-fold in size between {where}, "
        "so intervals may be too narrow or too wide."
    )
    advice = "That alone does not bias the coefficients"
    if (cov := evidence.cov) is None:
        advice += "."
    elif cov.is_classical:
        robust = option("cov", "HC1" if evidence.absorbed else "HC3")
        advice += f", but their p-values are less sure. {robust} allows for it."
    else:
        advice += ", and their errors allow for it."
    names = dict.fromkeys(residuals.names[c % count - 1] for c in uneven if c % count)
    return Finding("unequal_variance", "warning", message, advice, ratios[best], tuple(names))


def _size_ratio(size: Floats, values: Floats) -> float:
    """Compare the mean size at the two ends of `values`. It is 1 if an end has too few rows."""
    low, high = np.percentile(values, [25, 75])
    ends = [values <= low, values >= high] if low < high else [values == low, values != low]
    if min(end.sum() for end in ends) < max(5, 0.05 * len(size)):
        return 1.0
    small, large = sorted(size[end].mean() for end in ends)
    return float(large / max(small, 1e-6 * large))


def _serial_correlation(residuals: _Residuals, evidence: Evidence) -> Finding:
    """Does one row's error foretell the next one's?"""
    first = np.flatnonzero(np.diff(evidence.sample.row) == 1)
    if len(first) < 10:
        return Finding("serial_correlation", "skipped", "There are too few neighbouring rows.")
    ranks = ranks_of(residuals.error)
    correlation = float(_unit(ranks[first]) @ _unit(ranks[first + 1]))
    free = len(first) * residuals.free / len(ranks) - 2
    message = f"The correlation between one row's error and the next is {correlation:.2f}."
    # Taking out a level's mean leaves its rows' errors opposed.
    strength = correlation if evidence.absorbed else abs(correlation)
    if strength < _STREAK or not beyond_chance(correlation**2, 1, free):
        return Finding("serial_correlation", "ok", message, value=correlation)
    cov = evidence.cov
    if cov and cov.kind in ("cluster", "HAC") and evidence.test is None:
        message += " The coefficients' errors allow for related rows."
        return Finding("serial_correlation", "ok", message, value=correlation)
    advice = (
        "If the rows are in time order or in groups, the intervals and a random hold-out flatter "
        "the model. Sorting by the target does this too, harmlessly."
    )
    if cov and cov.kind not in ("cluster", "HAC"):
        lags = int(4 * (evidence.moments.count / 100) ** (2 / 9))  # Newey and West (1994)
        in_time, in_groups = option("cov", f"HAC:{lags}"), option("cov", "cluster:COLUMN")
        advice += f" For honest errors, use {in_time} in time order, or {in_groups} for groups."
    return Finding("serial_correlation", "warning", message, advice, correlation)


def _runs(count: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, count, step))


def _tame(columns: Floats) -> Floats:
    """Standardised columns with far-off values drawn in, since one odd row is not a pattern."""
    return np.clip(columns, -3, 3)


def _orthogonal(columns: Floats, basis: list[Floats]) -> Floats:
    """Each column less its part along that column of each of `basis`; of unit length, or zero."""
    columns = np.array(columns, order="F")
    before, along = np.vecdot(columns.T, columns.T), np.empty_like(columns)
    for part in basis:
        columns -= np.multiply(part, np.vecdot(part.T, columns.T), out=along)
    after = np.vecdot(columns.T, columns.T)
    columns *= np.where(after > 1e-24 * before, after, np.inf) ** -0.5
    return columns


def _unit(columns: Floats) -> Floats:
    """Centred and of unit length, so that a dot product is a correlation."""
    shape = (len(columns), 1)[: columns.ndim]
    return _orthogonal(columns, [np.full(shape, max(len(columns), 1) ** -0.5)])
