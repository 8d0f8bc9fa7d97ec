"""An overview of a table's groups, as text or as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from leastwise.design.formula.describing import formula_of
from leastwise.diagnostics.scores import finite
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.table import GroupTable
from leastwise.fitting.tables.predicting.scoring import Scored
from leastwise.kernels.arrays import Array
from leastwise.reporting.model_text import note_lines
from leastwise.text import paragraph, table
from leastwise.wording import counted, listed, rounded, spelled

_MOST_TERMS = 30
_SHARES = {"least": 0.0, "25%": 0.25, "median": 0.5, "75%": 0.75, "greatest": 1.0}


def quartiles_of(values: Array) -> tuple[int, list[float]]:
    """How many groups have a value, and how those are spread."""
    known = values[~np.isnan(values)]
    return len(known), np.quantile(known if len(known) else [np.nan], [*_SHARES.values()]).tolist()


def groups_text(groups: GroupTable, fold: bool) -> str:
    fit, results = groups.fit, groups.fit.results
    title = (
        f"{fit.method.title} for {fit.schema.target.name}, by {listed(fit.schema.by)}: "
        f"{counted(len(fit.index), 'group')}, {results.rows.used:,} of "
        f"{counted(results.rows.read, 'row')} used"
    )
    names = ["(intercept)"] * fit.schema.intercept + fit.design.names
    shown = [*zip(names, groups.values, strict=True)][: _MOST_TERMS if fold else None]
    rows = [["", "groups", *_SHARES]]
    for name, values in [
        *shown,
        ("Rows", fit.summaries.tallied.stack.count),
        ("R²", groups.r2),
        ("Residual sd", groups.residual_sd),
    ]:
        count, quartiles = quartiles_of(values)
        rows.append([name, f"{count:,}", *map(rounded, quartiles)])
    lines = table(rows)
    more = [f"and {len(names) - len(shown):,} more terms"] * (len(shown) < len(names))
    lines[-3:-3] = [*more, ""]
    return "\n".join([paragraph(title), "", *lines, *note_lines(groups.notes)])


def groups_json(groups: GroupTable) -> dict[str, Any]:
    """The overview. The table itself may have millions of rows."""

    def spread(values: Array) -> dict[str, Any]:
        count, quartiles = quartiles_of(values)
        return {"groups": count, **dict(zip(_SHARES, map(finite, quartiles), strict=True))}

    fit = groups.fit
    return scored_groups_json(fit, Scored(None, fit.results.rows, fit.notes, fit.warnings)) | {
        "formula": formula_of(fit.design),
        "coefficients": dict(zip(groups.terms, map(spread, groups.values), strict=True)),
        "r2": spread(groups.r2),
        "residual_sd": spread(groups.residual_sd),
        "reasons": groups.reason_counts,
        "method": {key: getattr(fit.method, key) for key in ("penalty", "alpha", "cov")},
        "set_aside": fit.results.set_aside,
        "files": [{"name": each.name, "rows": each.rows} for each in fit.learned],
    }


def scored_groups_json(fit: GroupFit, scored: Scored) -> dict[str, Any]:
    return {
        "target": fit.schema.target.name,
        "by": [*fit.schema.by],
        "groups": len(fit.index),
        "rows": {**asdict(scored.rows), "skipped": scored.rows.skipped},
        "test": asdict(scored.scores) if scored.scores else None,
        "notes": [*map(spelled, scored.notes)],
        "warnings": [*map(spelled, scored.warnings)],
    }
