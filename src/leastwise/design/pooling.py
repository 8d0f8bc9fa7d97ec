"""Rare levels as one, in a category that has little else but rare levels."""

from dataclasses import replace

import numpy as np

from leastwise.design.census import Census
from leastwise.design.schema import Column, Schema
from leastwise.kernels.arrays import Indices

RARE_ROWS = 5  # a level with fewer is rare
FEW_ROWS = 10  # and one with fewer has an unreliable coefficient
_FEW_LEVELS = 12
_FEWEST_REPLICATES = 3
_BALANCED = 0.8  # of the levels


def are_mostly_rare(rows: Indices) -> bool:
    """Given each level's rows. A trial or a panel with each level three times is exempt."""
    rare = rows[rows < RARE_ROWS]
    if len(rows) <= _FEW_LEVELS or 2 * len(rare) <= len(rows):
        return False
    return bool(np.bincount(rare)[_FEWEST_REPLICATES:].max(initial=0) < _BALANCED * len(rows))


def with_rare_levels_pooled(schema: Schema, census: Census) -> Schema:
    """It starts afresh, so a level that an update makes common gets its own term."""

    def pooled(column: Column) -> Column:
        if not (column.may_pool and column.name in census.spellings):
            return column
        rule, rows = column.spelling._replace(common=None), dict[str, int]()
        for text, count in census.spellings[column.name].items():
            if level := rule.level(text):
                rows[level] = rows.get(level, 0) + count
        if are_mostly_rare(np.array([*rows.values()], np.intp)):
            rule = rule._replace(common=frozenset(k for k, n in rows.items() if n >= FEW_ROWS))
        return replace(column, spelling=rule)

    columns = tuple(map(pooled, schema.columns))
    return schema if columns == schema.columns else replace(schema, columns=columns)
