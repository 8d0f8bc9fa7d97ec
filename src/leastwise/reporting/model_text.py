"""Models and scores as text."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from leastwise.diagnostics.scores import Scores
from leastwise.diagnostics.search_record import SearchRecord
from leastwise.fitting.tables.results import Intervals
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.moments.error_sums import against_guessing
from leastwise.reporting.term_sizes import rounding_in, weakest_levels
from leastwise.text import paragraph, table
from leastwise.wording import counted, listed, on_command_line, rounded, spelled


def score_lines(scores: Mapping[str, Scores]) -> list[str]:
    """A row for each set of rows, and the last one's verdict against guessing."""
    label, last = list(scores.items())[-1]
    lines = _pinball_lines(scores) if last.pinball else _squared_lines(scores)
    if last.error is not None and (baseline := last.baseline_error):
        error = _unless_rounding(last.error, last) or 0.0
        name = last.error_name if last.pinball or last.medians else "error"
        lines += ["", f"{label}: {against_guessing(error, baseline, last.rival, name)}."]
    return lines


def _pinball_lines(scores: Mapping[str, Scores]) -> list[str]:
    rows = [["", "rows", "pinball loss", "plain quantile's", "below line", "on line", "MAE"]]
    for label, s in scores.items():
        if p := s.pinball:
            losses = map(rounded, (_unless_rounding(p.loss, s), p.baseline_loss))
            shares = (p.percent(share) for share in (p.share_below, p.share_on_line))
            rows.append(
                [label, f"{s.rows:,}", *losses, *shares, rounded(_unless_rounding(s.mae, s))]
            )
    return table(rows)


def _squared_lines(scores: Mapping[str, Scores]) -> list[str]:
    rows = [["", "rows", "MAE", "RMSE", "R²", "RMSE of the mean"]]
    for label, s in scores.items():
        r2 = f"{s.r2:z.4f}" if s.r2 is not None and s.r2 > -1000 else rounded(s.r2)
        mae = "~" * s.mae_is_estimate + rounded(_unless_rounding(s.mae, s))
        rmse = rounded(_unless_rounding(s.rmse, s))
        rows.append([label, f"{s.rows:,}", mae, rmse, r2, rounded(s.baseline_rmse)])
    lines = table(rows)
    if medians := [
        f"{rounded(s.medians.error)} ({k[0].lower()}{k[1:]})"
        for k, s in scores.items()
        if s.medians
    ]:
        lines.append(paragraph(f"Far rows swamp the RMSE. The median error is {listed(medians)}."))
    if any(s.mae_is_estimate for s in scores.values()):
        lines.append("~ MAE is an estimate from a sample of the rows.")
    return lines


def _unless_rounding(error: float | None, scores: Scores) -> float | None:
    return error and error * (error > 1e-12 * (scores.baseline_error or 0))


def note_lines(notes: Iterable[str]) -> list[str]:
    """A list, after an empty line."""
    lines = [paragraph(spelled(note), "- ") for note in notes]
    return ["", *lines] if lines else []


def interval_lines(intervals: Intervals | None, noun: str) -> list[str]:
    """Which kind a model has, and how many rows of those that `noun` names they covered."""
    if intervals is None or intervals.method is None:
        return []
    coverage = intervals.coverage.describe(noun) if intervals.coverage else ""
    return ["", paragraph(spelled(f"{intervals} {coverage}"))]


def model_text(model: TableFit, fold: bool = False) -> str:
    """The coefficients come first, so that the scores stay on the screen after 300 of them."""
    results, method = model.results, model.fit.method
    title = (
        f"{model.title} for {model.schema.target.name}: "
        f"{counted(len(model.coefficients), 'term')}, "
        f"{results.rows.used:,} of {counted(results.rows.read, 'row')} used"
    )
    scores = {"All rows": results.train}
    if results.cv:
        scores[f"{len(results.cv.folds)}-fold CV"] = results.cv.overall
    if results.test:
        scores["New rows" if results.split == "new" else "Held out"] = results.test
    notes = [f"Solver: {method.solver}, {method.why}.", *model.notes]
    lines = [paragraph(title), "", *_coefficient_lines(model, fold), ""]
    if results.search:
        lines += [*_search_lines(results.search), ""]
    lines += [*score_lines(scores), *interval_lines(results.intervals, results.tested)]
    lines += note_lines(notes)
    if results.advice:
        lines += ["", "Changes that helped when tried, each by itself:"]
        lines += note_lines(map(str, results.advice))[1:]
    return "\n".join(lines)


def _search_lines(search: SearchRecord) -> list[str]:
    rows = [
        ["What each step bought, in RMSE", "before", "after"],
        ["Always guessing the mean", "", rounded(search.mean_rmse)],
        *([s.what, rounded(s.before), rounded(s.after)] for s in search.progress),
    ]
    return [*table(rows), "", paragraph(search.measurement)]


def _coefficient_lines(model: TableFit, fold: bool) -> list[str]:
    reason, start = model.fit.why_no_errors, int(not model.schema.has_constant_term)
    summary = None if reason else model.fit.summary(model.design.names)
    is_zero, is_exact = rounding_in(model, summary)
    names, values = ["(intercept)", *model.design.names][start:], model.line[start:] * ~is_zero
    rows = [[name, rounded(value, 6)] for name, value in zip(names, values, strict=True)]
    head, notes = ["", "coefficient"], [reason]
    if summary:
        errors = summary.stderr * ~is_exact
        bounds = np.where(is_exact[:, None], values[:, None], summary.conf_int())
        p_values = np.where(is_exact & is_zero, np.nan, summary.p_value)
        head += ["std err", "95% from", "to", "p"]
        columns = errors, bounds, p_values, summary.identified
        for row, error, ends, p, identified in zip(rows, *columns, strict=True):
            row[0] += "" if identified else " †"
            row += [rounded(error), *map(rounded, ends), "<0.001" if p < 0.001 else rounded(p, 2)]
        notes = [" ".join(summary.method_notes), *summary.notes]
    if weak := weakest_levels(model) if fold else {}:
        rows = [row for place, row in enumerate(rows, start - 1) if place not in weak]
        notes.insert(0, _folding_note(Counter(weak.values())))
    below = (line for note in notes if note for line in ("", paragraph(note)))
    return [*table([head, *rows]), *below]


def _folding_note(levels: Counter[str]) -> str:
    categories = listed([f"{name} ({count:,})" for name, count in levels.most_common()], 4)
    how = "add --json, or send the output to a file or a pager, as with '| more'"
    how = how if on_command_line.get() else "print the model"
    return (
        f"Not shown: {counted(levels.total(), 'weaker level')} of {categories}. To see all, {how}."
    )
