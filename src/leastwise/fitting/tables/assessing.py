"""Scoring equations on groups of rows: from their summaries where that is exact."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.diagnostics.scores import Misses
from leastwise.fitting.tables.passes import Passes
from leastwise.fitting.tables.sample import Sample
from leastwise.fitting.tables.scan import Plan, Tally, Trial


def assess(
    trials: Sequence[Trial], tally: Tally, sample: Sample, passes: Passes, plan: Plan
) -> list[Misses]:
    """Each trial's errors on exactly the rows that it can answer.

    A summary cannot leave out the rows that have no rule, nor undo a logarithm. Then the rows
    are read again.
    """
    results: dict[int, Misses] = {}
    groups = plan.split.groups(sample.rows, sample.ids)
    for position, trial in enumerate(trials):
        equation, schema = trial.equation, plan.schema
        summary = tally.summary(None if trial.group is None else [trial.group])
        if schema.target.log or not equation.design.covers(summary.census):
            continue
        if (moments := summary.moments_of(equation.design)) is None:
            continue
        rows = sample.rows if trial.group is None else sample.rows.where(groups == trial.group)
        actual, weights = rows.as_written(schema.target), rows.weights(schema)
        gaps = np.abs(actual - equation.linear(rows))
        mae = float(np.average(gaps, weights=weights)) if len(rows) else math.nan
        results[position] = equation.misses_on(moments, mae, not sample.is_complete)

    if remaining := [position for position in range(len(trials)) if position not in results]:
        again = Plan(plan.schema, plan.options, plan.split, threads=plan.threads)
        misses = passes.run("Scoring", replace(again, trials=[trials[i] for i in remaining])).misses
        results |= {old: misses.get(new, Misses()) for new, old in enumerate(remaining)}
    return [results[position] for position in range(len(trials))]
