"""The level None, which a file has as a word and pandas reads as a gap."""

from dataclasses import replace

import numpy as np

from leastwise.design.labels import Labels
from leastwise.design.rows import Mask, Rows
from leastwise.fitting.tables.equation import Equation
from leastwise.sources.tables.table import Table

_NONE = "None"


def with_none_restored(equation: Equation, rows: Rows, table: Table) -> Rows:
    """For a file's model on a frame: a gap is that level, in rows that have a rule only so."""
    design = equation.design
    names = [
        name
        for name, rule in (design.spellings.items() if table.is_believed else ())
        if not rule.exact and rule.level(_NONE) in design.levels[name]
        if name in rows.labels and rows.gaps(name).any()
    ]
    for group in [*([name] for name in names), *([names] if names[1:] else [])]:
        if (lost := _unruled(equation, rows)).any():
            lost[lost] = ~_unruled(equation, _filled(rows, group, lost).where(lost))
            rows = _filled(rows, group, lost)
    return rows


def _unruled(equation: Equation, rows: Rows) -> Mask:
    return rows.in_any(equation.without_rule(rows).values())


def _filled(rows: Rows, names: list[str], among: Mask) -> Rows:
    labels = dict(rows.labels)
    for name in names:
        codes, spellings = labels[name].codes.astype(np.intp), labels[name].spellings
        codes[among & rows.gaps(name)] = len(spellings)
        labels[name] = Labels(codes, [*spellings, _NONE])
    return replace(rows, labels=labels)
