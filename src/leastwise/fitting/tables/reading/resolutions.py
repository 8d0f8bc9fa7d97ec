"""How much of each term is rounding, from the types and origins of its columns."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.terms import Term
from leastwise.design.variables import Variable
from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import EXACT, FLOAT32_RESOLUTION, FLOAT64_RESOLUTION, LARGEST_WHOLE
from leastwise.moments.moments import Moments
from leastwise.moments.noise import noise_level


def with_resolutions(moments: Moments, design: Design) -> Moments:
    def measures(variable: Variable) -> tuple[float, float, float]:
        spread, alone = design.census.numbers[variable.name], Term.of(variable.name)
        variance = ((spread.high - spread.low) / 6) ** 2
        if alone in design.terms:
            variance = moments.scatter.diagonal()[design.terms.index(alone)] / moments.weight
        return variable.origin, spread.mean, variance

    moved = [variable.name for variable in design.schema.features if variable.origin]
    resolution = term_resolutions(design, moments.resolution, measures, moved)
    return moments if resolution is moments.resolution else replace(moments, resolution=resolution)


def term_resolutions(
    design: Design, seen: Floats, measures: Callable[[Variable], tuple[Any, Any, Any]],
    moved: Collection[str],
) -> Floats:  # fmt: skip
    """The kernels saw float64 values, those that are `moved` from origins. But the columns were
    rounded before. `measures` gives a number's origin, mean and variance, or arrays of them."""
    errors, exact, schema = {}, set(), design.schema
    has_odd_column = any(column.float32 or column.kind == "date" for column in schema.columns)
    for variable in schema.features:
        is_moved = variable.name in moved
        if variable.is_category or not (has_odd_column or is_moved):
            continue
        columns, spread = schema.columns_of([variable]), design.census.numbers[variable.name]
        is_date, is_coarse = schema.kind_of(variable) == "date", any(c.float32 for c in columns)
        is_whole = variable.column and columns[0].whole
        is_wide = is_moved and max(-spread.low, spread.high) >= LARGEST_WHOLE
        is_exact = is_date or (is_whole and is_wide)
        if not (is_exact or is_coarse or (is_moved and not is_whole)):
            continue
        origin, mean, variance = measures(variable)
        stored = mean + origin - (columns[0].origin if variable.column else 0)
        squares, size = np.asarray(variance + stored**2), variance + mean**2
        if is_exact:
            noise = EXACT**2 * squares / 4  # half a unit in the last place
            exact.add(Term.of(variable.name))
        else:
            resolution = FLOAT32_RESOLUTION if is_coarse else FLOAT64_RESOLUTION
            noise = noise_level(squares, variance, resolution)
        errors[variable.name] = np.sqrt(noise / (size + (size == 0)))
    if not errors:
        return seen
    resolutions = [*seen]
    for j, term in enumerate(design.terms):
        error = reduce(np.hypot, (k * errors.get(name, 0.0) for name, k in term.powers), 0.0)
        resolutions[j] = np.maximum(error, EXACT if term in exact else seen[j])
    return np.array(np.broadcast_arrays(*resolutions))
