"""Placing the knots of splines among the training rows."""

from dataclasses import replace
from functools import partial

from leastwise.design import splines
from leastwise.design.census import Spread
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable
from leastwise.errors import InputError
from leastwise.fitting.tables.reading.sample import Sampler
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.sources.source import ByKey, Together
from leastwise.sources.tables.batches import Batch
from leastwise.sources.tables.tables import Tables

_SAMPLED_ROWS = 1_000_000  # up to which the knots are exact quantiles


def with_knots(schema: Schema, tables: Tables, split: Split) -> Schema:
    """It takes a pass. The rows that are held out have no say."""
    keys = {
        v.name: (v.expression.arguments, spline)
        for v in schema.features
        if (spline := v.expression.spline) and not splines.is_learned(spline)
    }
    if not keys:
        return schema
    curves = {key: name for name, key in keys.items()}  # any one has the argument's values
    of = partial(_values, [*curves.values()], split, Sampler(_SAMPLED_ROWS))
    candidates, spreads = tables.read("Placing the knots", schema).reduce(of)
    sample, learned = candidates.sample().rows, {}
    for key, name in curves.items():
        spread, values = spreads.get(name, Spread()), sample.numbers[name][~sample.gaps(name)]
        try:
            learned[key] = splines.learn(key[1], values, spread.low, spread.high)
        except InputError as error:
            raise InputError(f"{name.rpartition('[')[0]}: {error.args[0]}") from None

    def placed(variable: Variable) -> Variable:
        if variable.name not in keys:
            return variable
        return replace(
            variable, expression=replace(variable.expression, spline=learned[keys[variable.name]])
        )

    return replace(schema, features=tuple(map(placed, schema.features)))


def _values(names: list[str], split: Split, sampler: Sampler, batch: Batch) -> Together:
    training, read = batch.usable.copy(), batch.read.only(names)
    training[batch.usable] = split.groups(batch.rows, batch.ids) != HELD_OUT
    rows = read.where(training)
    spreads = ByKey((name, Spread.of(rows.numbers[name], None)) for name in names if len(rows))
    return Together([sampler.of(read, batch.first_id, training), spreads])
