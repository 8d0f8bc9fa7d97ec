"""Sentences on what the model did with the data, for those who read its output."""

import re

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.errors import quoted
from leastwise.fitting.tables.equation import Equation
from leastwise.moments.moments import Moments
from leastwise.sources.cells.dates import date_text
from leastwise.sources.tables.counts import RowCounts
from leastwise.wording import counted, listed, option, rounded

_FEW_ROWS = 10
_OTHER_UNIT = 10  # times the mean
_CODE = re.compile(r"(-[0-9]+|9{2,}[89]?)\.0+")
_UNEXPLAINED = 5e-5  # of the target's variance: R² then prints as 1.0000


def design_notes(design: Design) -> list[str]:
    """Base levels, dates and filled gaps."""
    schema, spreads = design.schema, design.census.numbers
    numbers = [column for column in schema.features if column.kind != "category"]
    notes = []
    if bases := [
        design.level_name(*base) for base in design.base.items() if _varies(design, base[0])
    ]:
        notes.append(f"Each level is compared with the commonest: {listed(bases, 6)}.")
    for column in numbers:
        spread = spreads[column.name]
        if column.kind == "date" and spread.low < spread.high:
            notes.append(
                f"{column.name} is a trend per day, counted from 1970-01-01 and seen from "
                f"{date_text(spread.low)} to {date_text(spread.high)}."
            )
    if gaps := [f"{c.name} ({n:,})" for c in numbers if (n := spreads[c.name].missing)]:
        notes.append(
            f"Missing numbers take the training mean, plus a term marked (missing): "
            f"{listed(gaps, 6)}. {option('missing', 'drop')} skips such rows."
        )
    if blanks := [
        f"{name} ({seen[''][1]:,})" for name, seen in design.levels.items() if "" in seen
    ]:
        notes.append(f"A missing category is a level of its own: {listed(blanks, 6)}.")
    if schema.target.log:
        notes.append(
            f"The equation gives {schema.target.label}. Scores and predictions are in the "
            "original units, and a prediction is the typical (median) value."
        )
    return notes


def unused_notes(design: Design, set_aside: dict[str, str]) -> list[str]:
    """The columns that play no part."""
    notes = []
    if aside := [f"{name} ({why})" for name, why in set_aside.items()]:
        notes.append(
            f"Set aside: {listed(aside, 20)}. {option('categories')} adds one as levels; "
            f"{option('features')} names all "
            "the columns to use."
        )
    if constants := [c.name for c in design.schema.features if not _varies(design, c.name)]:
        notes.append(f"Constant so far, and unused until they vary: {listed(constants, 20)}.")
    return notes


def _varies(design: Design, name: str) -> bool:
    if name in design.levels:
        return len(design.levels[name]) > 1
    return design.census.numbers[name].low < design.census.numbers[name].high


def design_warnings(design: Design) -> list[str]:
    """Levels that rest on few rows, or that may be sums of the others."""
    levels = [
        (name, level, rows)
        for name, seen in design.levels.items()
        for level, (_, rows) in seen.items()
    ]
    warnings = []
    if rare := [
        f"{design.level_name(n, level)} ({rows})" for n, level, rows in levels if rows < _FEW_ROWS
    ]:
        warnings.append(
            f"Levels with under {_FEW_ROWS} rows have unreliable coefficients: {listed(rare, 5)}."
        )
    if totals := [
        design.level_name(name, level)
        for name, level, _ in levels
        if {"total", "subtotal"} & set(level.split()) and _varies(design, name)
    ]:
        warnings.append(f"If the rows with {listed(totals)} are sums of others, remove them.")
    return warnings


def giveaway(equation: Equation, moments: Moments) -> list[str]:
    """Point out features from which the target can simply be worked out."""
    scatter, names = moments.scatter, equation.design.names
    if not names or scatter[-1, -1] <= 0 or moments.count < len(names) + 3:
        return []
    spread = np.sqrt(np.maximum(scatter.diagonal(), 0))
    alone = np.abs(scatter[-1, :-1]) > np.sqrt(1 - _UNEXPLAINED) * spread[:-1] * spread[-1]
    culprits = alone & (spread[:-1] > 0)
    if not culprits.any():
        error = moments.squared_error(equation.coef[None], equation.intercept)[0]
        if error > _UNEXPLAINED * scatter[-1, -1]:
            return []
        culprits = np.abs(equation.coef) * spread[:-1] >= min(
            0.01 * spread[-1], (np.abs(equation.coef) * spread[:-1]).max()
        )
    ranked = sorted(np.flatnonzero(culprits), key=lambda i: -abs(equation.coef[i]) * spread[i])
    return [
        f"R² is 1: {equation.design.schema.target.name} can be worked out from "
        f"{listed([quoted(names[i]) for i in ranked])}. If that gives the target "
        f"away and would not be known when predicting, leave it out with {option('drop')}."
    ]


def suspected_codes(rows: Rows, schema: Schema) -> list[str]:
    """A much repeated extreme such as -200 or 9999, far from all other values."""
    suspects: dict[float, list[str]] = {}
    for column in schema.columns:
        if column.kind != "number" or column.log:
            continue
        values = rows.numbers[column.name]
        values = values[~np.isnan(values)][:: max(len(values) // 10_000, 1)]
        for code in {values.min(), values.max()} if len(values) else ():
            if not _CODE.fullmatch(f"{code:f}") or len(rest := values[values != code]) < 10:
                continue
            low, high = np.quantile(rest, [0.25, 0.75])
            gap = np.abs(rest - code).min()
            is_apart = gap > 3 * (high - low) > 0 or (code <= -9 and rest.min() >= 0 and high > low)
            if is_apart and len(values) - len(rest) >= 3:
                suspects.setdefault(float(code), []).append(column.name)
    return [
        f"{code:.0f} occurs often, and far from the other values, in {listed(names, 4)}. "
        f"If it stands for 'missing', add {option('na', int(code))}."
        for code, names in suspects.items()
    ]


def changed_units(design: Design, new: Census) -> list[str]:
    """Columns whose new values are all far above or below the old, as 0.12 is beside 12%."""
    changed = []
    for column in (design.schema.target, *design.schema.features):
        if column.kind == "number" and not column.log:
            a, b = design.census.numbers[column.name], new.numbers[column.name]
            small, large = sorted([a, b], key=lambda spread: spread.mean)
            if 0 < _OTHER_UNIT * small.mean < large.mean and small.low < small.high < large.low:
                changed.append(f"{column.name} (about {rounded(b.mean)}, was {rounded(a.mean)})")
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
