"""The report on a model of each group."""

from typing import Any

import numpy as np

from leastwise.design.formula.describing import formula_of
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.table import REASONS, GroupTable
from leastwise.reporting.figures.across_groups import MOST_ROWS, across_groups
from leastwise.reporting.group_list import GroupNames, group_list
from leastwise.reporting.groups import quartiles_of
from leastwise.reporting.shell import Page, lists_within
from leastwise.wording import listed, recording_cuts

MOST_TERMS = 12


def features_first(terms: int, intercept: bool) -> list[int]:
    """The places of the terms that a page shows."""
    return [*range(intercept, terms), *range(intercept)][:MOST_TERMS]


class GroupReport(Page):
    """The page about the coefficients across groups."""

    def __init__(self, fit: GroupFit) -> None:
        super().__init__("groups.html", fit.schema.target.name)
        self._fit = fit

    def _context(self) -> dict[str, Any]:
        fit, names = self._fit, GroupNames(self._fit.index)
        table = GroupTable.of(fit, errors=not fit.method.penalty)
        terms, counts = table.terms, fit.summaries.tallied.stack.count
        shown = features_first(len(terms), fit.schema.intercept)
        columns = [*((terms[j], table.values[j]) for j in shown), ("R²", table.r2)]
        errors = [table.inference and (table.inference[0][j], table.df_residual) for j in shown]
        cards = [
            across_groups(title, values, names, own)
            for (title, values), own in zip(columns, [*errors, None], strict=True)
        ]
        columns = [("Rows", counts), *columns, ("Residual sd", table.residual_sd)]
        listing = group_list(names, columns)
        with recording_cuts(cut_lists := dict[str, str]()):
            notes, cautions = table.notes, fit.warnings
        first = table.values[shown[0]]
        return {
            "fit": fit,
            "formula": formula_of(fit.design),
            "by": listed(fit.schema.by),
            "source": listed([each.name for each in fit.learned], 3),
            "terms": len(terms),
            "shown": len(shown),
            "spreads": [(title, *quartiles_of(values)) for title, values in columns],
            "signs": [int(np.count_nonzero(sign * first > 0)) for sign in (1, -1)],
            "notes": notes,
            "cautions": cautions,
            "has_rows": len(fit.index) <= MOST_ROWS,
            "cards": cards,
            "listing": listing,
            "reasons": [(*REASONS, "")[why] for why in table.reasons[listing.codes]],
            "payload": {
                "figures": [card.figure for card in cards],
                "cutLists": lists_within([*notes, *cautions], cut_lists),
            },
        }
