"""A fit to all the rows, and one without each group of the split that is to be scored."""

import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from leastwise.errors import InputError
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.panels.absorbing import Absorber
from leastwise.fitting.tables.panels.working_rows import WorkingRows
from leastwise.fitting.tables.predicting.scoring import Group
from leastwise.fitting.tables.reading.holdout import FEWEST_ROWS
from leastwise.fitting.tables.reading.passes import table_passes
from leastwise.fitting.tables.reading.replay import Replay
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.split import HELD_OUT, Split
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.fitting.tables.solving import solve_working, tune
from leastwise.solvers.method import Method
from leastwise.sources.tables.tables import TableSource
from leastwise.wording import option


def total_of(parts: dict[Group, TermMoments], groups: Collection[int]) -> TermMoments:
    return sum((parts[group] for group in sorted(groups)), TermMoments())


def learn_groups(
    source: TableSource,
    split: Split,
    parts: dict[Group, TermMoments],
    sample: Sample,
    method: Method,
    cross_validate: bool,
    absorber: Absorber | None = None,
) -> dict[Group, tuple[Fit, WorkingRows]]:
    """Each fit comes with the rows that it learned."""
    schema, groups = source.reader.schema, [group for group in parts if group is not None]
    folds = sorted(set(groups) - {HELD_OUT})
    held = parts.get(HELD_OUT, TermMoments()).census.rows
    if cross_validate and len(folds) < 2:
        raise InputError(f"There are too few rows for {option('cv')}.")

    def tuned(groups: Collection[int]) -> Method:
        return tune(schema, [parts[group] for group in groups], method)

    def learn(
        groups: Collection[int], how: Method, total: TermMoments | None = None
    ) -> tuple[Fit, WorkingRows]:
        rows = partial(replay.rows, groups) if replay else None
        passes = partial(passes_of, groups) if passes_of else None
        total = total or total_of(parts, groups)
        total = absorber(groups, total) if absorber else total
        working = WorkingRows.of(schema, total, how)
        return solve_working(working, how, rows, passes), working

    final, replay, passes_of = tuned(folds), None, None
    with ExitStack() as cleanup:
        if method.is_robust:
            values = parts[None].census.rows * (len(parts[None].terms) + 1)
            passes_of = table_passes(source, split, sample, values, cleanup)
        elif method.solver == "sgd" or parts[None].moments is None:
            file = cleanup.enter_context(tempfile.TemporaryFile(prefix="leastwise-"))
            replay = Replay(replace(source, label="Preparing the rows"), split, file)
        fits: dict[Group, tuple[Fit, WorkingRows]] = {None: learn(groups, final, parts[None])}
        if held >= 2 and parts[None].census.rows >= max(FEWEST_ROWS, held + 2):
            fits[HELD_OUT] = learn(folds, final)
        for fold in folds if cross_validate else ():
            others = [other for other in folds if other != fold]
            fits[fold] = learn(others, tuned(others))
    return fits
