"""A target or weights that are given beside a table, and not in it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.design.schema import Column, Schema
from leastwise.design.variables import Expression, Variable
from leastwise.errors import InputError
from leastwise.sources.arrays.inputs import as_matrix, read_targets, read_weights
from leastwise.sources.tables.positions import RowIndex
from leastwise.sources.tables.tables import Tables
from leastwise.wording import listed

SAMPLE_WEIGHT = "(sample weight)"


def with_values(
    tables: Tables, target: str, y: Any, weight: str, weights: Any, features: Collection[str]
) -> Tables:
    """The tables with `y` and `weights`, where they are given, as columns of these names."""
    if y is None and weights is None:
        return tables
    index, columns = RowIndex.of(tables, list(features)), {}
    if y is not None:
        targets = as_matrix(read_targets(y))
        if targets.shape[1] > 1:
            raise InputError(f"y should be a 1d array, but has {targets.shape[1]} targets.")
        columns[target] = targets[:, 0].astype(np.float64)
    if (values := read_weights(weights, len(index))) is not None:
        columns[weight] = values
    return index.with_columns(columns, features)


def target_column(columns: Collection[str]) -> str:
    """The column that `y` stands for, given those that the target is made from."""
    if len(columns) != 1:
        raise InputError(
            f"The target is made from {listed([*columns] or ['no column'])}, so y cannot stand "
            "for it. Put those columns in the table, and leave out y."
        )
    return next(iter(columns))


def supplied(schema: Schema, tables: Tables, y: Any, weights: Any) -> tuple[Schema, Tables]:
    """For a fitted model. `y` and `weights` take the place of its target's and weight's columns."""
    if weights is not None:
        weight = Variable(SAMPLE_WEIGHT, Expression("column", value=SAMPLE_WEIGHT))
        name = schema.weight.name if schema.weight else weight.name
        columns = (*schema.columns, Column(SAMPLE_WEIGHT))
        schema = replace(schema, weight=replace(weight, name=name), columns=columns).trimmed()
    elif schema.weight and schema.weight.column == SAMPLE_WEIGHT:  # which no table has
        schema = replace(schema, weight=None).trimmed()
    if (fewer := schema.for_predicting()) is not schema:
        table = tables.open(0, [column.name for column in fewer.columns[1:]])
        extra = schema.column.keys() - fewer.column.keys()
        schema = schema if all(map(table.find.get, extra)) else fewer
    target = "" if y is None else target_column(schema.target.expression.columns)
    features = [column.name for column in schema.columns_to_predict(schema.features)]
    return schema, with_values(tables, target, y, SAMPLE_WEIGHT, weights, features)
