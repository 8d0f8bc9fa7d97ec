"""Sentences on what the model did with the data, for those who read its output."""

import re

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.labels import POOLED
from leastwise.design.pooling import FEW_ROWS
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.errors import quoted
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.results import Coverage, Results
from leastwise.sources.cells.dates import date_text
from leastwise.sources.cells.measures import units_of
from leastwise.sources.tables.counts import RowCounts
from leastwise.wording import counted, listed, option, rounded, spelled

_MOST_MERGES = 20
_OTHER_UNIT = 10  # times the mean
_CODE = re.compile(r"(-[0-9]+|9{2,}[89]?)\.0+")
_UNEXPLAINED = 5e-5  # of the target's variance: R² then prints as 1.0000


def fit_notes(design: Design, results: Results) -> list[str]:
    """All that was done with the data."""
    notes = [
        *filter(None, [results.split_note]),
        *([str(results.discounted)] if results.discounted else []),
        *skipped_note(results.rows),
        *unused_notes(design, results.set_aside),
        *design_notes(design),
        *results.notes,
    ]
    return [*map(spelled, notes)]


def design_notes(design: Design) -> list[str]:
    """Base levels, merged spellings, pooled levels, units, dates and filled gaps."""
    schema, spreads = design.schema, design.census.numbers
    numbers = [v for v in schema.features if not (v.is_category or v.name in schema.clocks)]
    notes = []
    compared = {
        name for block in schema.blocks for name, drops_base in block.categories if drops_base
    }
    if bases := [
        design.level_name(*base)
        for base in design.base.items()
        if base[0] in compared and design.varies(base[0])
    ]:
        base = "a base level" if schema.formula else "the commonest"
        notes.append(f"Each level is compared with {base}: {listed(bases, 6)}.")
    if merges := [
        f"{name} for {listed([*map(quoted, texts)], 8)}"
        for name, texts in merged_spellings(design).items()
    ]:
        notes.append(f"Spellings were read as one level: {listed(merges, _MOST_MERGES, '; ')}.")
    if pooled := [
        f"{name} ({counted(levels[POOLED].rows, 'row')})"
        for name, levels in design.levels.items()
        if design.spellings[name].common is not None and POOLED in levels
    ]:
        notes.append(
            f"Where most levels are rare, those with under {FEW_ROWS} rows are pooled as {POOLED}, "
            f"and so is any new one: {listed(pooled, 6)}. {option('categories')} keeps them all."
        )
    if units := [f"{name} ({unit})" for name, unit in units_of(schema.columns).items()]:
        notes.append(
            f"Read as numbers, in these units: {listed(units, 20)}. "
            f"{option('categories')} keeps one as levels."
        )
    for variable in numbers:
        spread = spreads[variable.name].plus(variable.origin)
        if schema.kind_of(variable) == "date" and spread.low < spread.high:
            notes.append(
                f"{variable.name} is a trend per day, counted from 1970-01-01 and seen from "
                f"{date_text(spread.low)} to {date_text(spread.high)}."
            )
    gaps = {" or ".join(v.expression.columns): n for v in numbers if (n := spreads[v.name].missing)}
    if gaps:
        notes.append(
            f"Missing numbers take the training mean, plus a term marked (missing): "
            f"{listed([f'{name} ({n:,})' for name, n in gaps.items()], 6)}. "
            f"{option('missing', 'drop')} skips such rows."
        )
    if blanks := [
        f"{name} ({seen[''].rows:,})" for name, seen in design.levels.items() if "" in seen
    ]:
        notes.append(f"A missing category is a level of its own: {listed(blanks, 6)}.")
    if schema.target.is_log:
        notes.append(
            f"The equation gives {schema.target.name}. Scores and predictions are in the "
            "original units, and a prediction is the typical (median) value."
        )
    return notes


def merged_spellings(design: Design) -> dict[str, tuple[str, ...]]:
    """The levels that were written in several ways, the commonest way first."""
    return {
        design.level_name(name, level): seen.spellings
        for name, levels in design.levels.items()
        for level, seen in levels.items()
        if len(seen.spellings) > 1 and level != POOLED
    }


def unused_notes(design: Design, set_aside: dict[str, str]) -> list[str]:
    """The columns that play no part."""
    notes = []
    if aside := [f"{name} ({why})" for name, why in set_aside.items()]:
        remedy = f" {option('categories')} adds one as levels; "
        remedy += f"{option('features')} names all the columns to use."
        notes.append(f"Set aside: {listed(aside, 20)}.{'' if design.schema.formula else remedy}")
    used = {name for term in design.terms for name, _ in (*term.powers, *term.levels)}
    if constants := [
        v.subject
        for v in design.schema.features
        if not (design.varies(v.name) or (design.schema.formula and v.name in used))
        and v.name not in design.schema.clocks
    ]:
        notes.append(f"Constant so far, and unused until they vary: {listed(constants, 20)}.")
    return notes


def design_warnings(design: Design) -> list[str]:
    """Levels that rest on few rows, or that may be sums of the others."""
    levels = [
        (name, level, each.rows)
        for name, seen in design.levels.items()
        for level, each in seen.items()
    ]
    warnings = []
    if rare := [
        f"{design.level_name(n, level)} ({rows})" for n, level, rows in levels if rows < FEW_ROWS
    ]:
        warnings.append(
            f"Levels with under {FEW_ROWS} rows have unreliable coefficients: {listed(rare, 5)}."
        )
    if totals := [
        design.level_name(name, level)
        for name, level, _ in levels
        if {"total", "subtotal"} & set(level.casefold().split()) and design.varies(name)
    ]:
        warnings.append(f"If the rows with {listed(totals)} are sums of others, remove them.")
    return warnings


def extreme_quantile(fit: Fit) -> list[str]:
    """Each coefficient takes a row on the line, which should leave some rows beyond it."""
    quantile, rank = fit.method.quantile, fit.solution.rank
    if fit.method.loss != "quantile" or fit.design is None or rank is None:
        return []
    rows, fitted = fit.design.census.rows, rank + fit.method.fit_intercept
    if (beyond := rows * min(quantile, 1 - quantile)) >= fitted:
        return []
    side = "above" if quantile > 0.5 else "below"
    return [
        f"Of {counted(rows, 'row')}, only about {beyond:.2g} should lie {side} this quantile, too "
        f"few to settle {counted(fitted, 'coefficient')}. The line follows the outermost rows, and "
        f"more new rows than that share will lie {side} it."
    ]


def missed_quantile(schema: Schema, results: Results) -> list[str]:
    """Weighted rows are left alone, since their number does not tell how far chance reaches."""
    if schema.weight or not (results.test and (scores := results.test.pinball)):
        return []
    rows, below = results.test.rows, scores.share_below
    nearest = min(max(scores.quantile, below), below + scores.share_on_line)
    if not Coverage(scores.quantile, rows, round(nearest * rows)).is_off:
        return []
    return [
        f"Of the held-out rows, {scores.percent(below)} are below the line, and not "
        f"{scores.percent(scores.quantile)}. Expect new rows to miss the quantile too: the pattern "
        "may be drifting, or the terms may be too many for the rows."
    ]


def giveaway(fit: Fit) -> list[str]:
    """Point out features from which the target can simply be worked out."""
    moments, design, coef = fit.moments, fit.design, fit.solution.coef[0]
    if moments is None or design is None:
        return []
    scatter, names = moments.scatter, design.names
    if not names or scatter[-1, -1] <= 0 or moments.count < len(names) + 3:
        return []
    spread = np.sqrt(np.maximum(scatter.diagonal(), 0))
    alone = np.abs(scatter[-1, :-1]) > np.sqrt(1 - _UNEXPLAINED) * spread[:-1] * spread[-1]
    culprits = alone & (spread[:-1] > 0)
    if not culprits.any():
        error = moments.squared_error(coef[None], fit.solution.intercept)[0]
        if error > _UNEXPLAINED * scatter[-1, -1]:
            return []
        culprits = np.abs(coef) * spread[:-1] >= min(
            0.01 * spread[-1], (np.abs(coef) * spread[:-1]).max()
        )
    ranked = sorted(np.flatnonzero(culprits), key=lambda i: -abs(coef[i]) * spread[i])
    return [
        f"R² is 1: {design.schema.target.subject} can be worked out from "
        f"{listed([quoted(names[i]) for i in ranked])}. If that gives the target "
        f"away and would not be known when predicting, leave it out"
        + ("." if design.schema.formula else f" with {option('drop')}.")
    ]


def suspected_codes(rows: Rows, schema: Schema) -> list[str]:
    """A much repeated extreme such as -200 or 9999, far from all other values."""
    suspects: dict[float, list[str]] = {}
    for variable in schema.variables:
        if not variable.column or schema.kind_of(variable) != "number":
            continue
        values = rows.numbers[variable.name] + variable.origin
        values = values[~np.isnan(values)][:: max(len(values) // 10_000, 1)]
        for code in {values.min(), values.max()} if len(values) else ():
            if not _CODE.fullmatch(f"{code:f}") or len(rest := values[values != code]) < 10:
                continue
            low, high = np.quantile(rest, [0.25, 0.75])
            gap = np.abs(rest - code).min()
            is_apart = gap > 3 * (high - low) > 0 or (code <= -9 and rest.min() >= 0 and high > low)
            if is_apart and len(values) - len(rest) >= 3:
                suspects.setdefault(float(code), []).append(variable.column)
    return [
        f"{code:.0f} occurs often, and far from the other values, in {listed(names, 4)}. "
        f"If it stands for 'missing', add {option('na', int(code))}."
        for code, names in suspects.items()
    ]


def changed_units(design: Design, new: Census) -> list[str]:
    """Columns whose new values are all far above or below the old, as 0.12 is beside 12%."""
    changed = []
    for variable in (design.schema.target, *design.schema.features):
        if variable.column and design.schema.kind_of(variable) == "number":
            a, b = (
                census.numbers[variable.name].plus(variable.origin)
                for census in (design.census, new)
            )
            small, large = sorted([a, b], key=lambda spread: spread.mean)
            if 0 < _OTHER_UNIT * small.mean < large.mean and small.low < small.high < large.low:
                changed.append(f"{variable.name} (about {rounded(b.mean)}, was {rounded(a.mean)})")
    if not changed:
        return []
    return [f"The new rows may be in other units: {listed(changed, 4)}. If so, fit again."]


def skipped_note(counts: RowCounts) -> list[str]:
    """Why rows were skipped."""
    if not counts.skipped:
        return []
    reasons = ", ".join(f"{rows:,} with {why}" for why, rows in counts.reasons.items())
    columns = ", ".join(f"{name} {rows:,}" for name, rows in counts.missing.items())
    return [
        f"Skipped {counted(counts.skipped, 'row')}: {reasons}{f' ({columns})' * bool(columns)}."
    ]
