"""The level None, which a file has as a word and pandas reads as a gap."""

from dataclasses import replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.labels import POOLED, Labels, Spelling
from leastwise.design.rows import Mask, Rows
from leastwise.fitting.tables.predicting.equation import Equation
from leastwise.sources.table import Table

NONE = "None"


def with_none_restored(equation: Equation, rows: Rows, table: Table) -> Rows:
    """For a file's model on a frame: a gap is that level, in rows that have a rule only so."""
    names = with_none_level(equation.design) if table.is_believed else []
    for group in trials([name for name in names if name in rows.labels and rows.gaps(name).any()]):
        if (lost := _unruled(equation, rows)).any():
            lost[lost] = ~_unruled(equation, _filled(rows, group, lost).where(lost))
            rows = _filled(rows, group, lost)
    return rows


def with_none_level(design: Design) -> list[str]:
    """The pooled level takes any word, so it counts only if training had this one."""

    def has_it(name: str, rule: Spelling) -> bool:
        if rule.level(NONE) == POOLED:
            return rule.family(NONE) in map(rule.family, design.census.spellings[name])
        return rule.level(NONE) in design.levels[name]

    return [name for name, r in design.spellings.items() if not r.exact and has_it(name, r)]


def trials(names: list[str]) -> list[list[str]]:
    """The categories to restore, in the order that they are tried: each alone, and then all."""
    return [*([name] for name in names), *([names] if names[1:] else [])]


def _unruled(equation: Equation, rows: Rows) -> Mask:
    return rows.in_any(equation.without_rule(rows).values())


def _filled(rows: Rows, names: list[str], among: Mask) -> Rows:
    labels = dict(rows.labels)
    for name in names:
        codes, spellings = labels[name].codes.astype(np.intp), labels[name].spellings
        codes[among & rows.gaps(name)] = len(spellings)
        labels[name] = Labels(codes, [*spellings, NONE])
    return replace(rows, labels=labels)
