"""Giving a fresh model its diagnostics, and what its report draws."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.rows import Mask
from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.evidence import Evidence
from leastwise.diagnostics.report_data import Predictions, ReportData
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.evidence import checks_of, gather_evidence, row_numbers
from leastwise.fitting.tables.remarks import unused_notes
from leastwise.fitting.tables.sample import Sample
from leastwise.fitting.tables.split import HELD_OUT, Split
from leastwise.model import Model
from leastwise.wording import listed


def examine(model: Model, sample: Sample, split: Split, unseen_by: Equation | None) -> Model:
    """``unseen_by`` is the equation that never saw the held-out rows."""
    results = model.results
    if model.moments is None:
        return model
    evidence = gather_evidence(
        model.equation, model.moments, model.method, sample, results.train, results.test
    )
    checks = checks_of(diagnose(evidence), model.equation.design)
    model = replace(model, results=replace(results, checks=checks))
    return replace(
        model, report_data=partial(_report_data, model, evidence, sample, split, unseen_by)
    )


def _report_data(
    model: Model, evidence: Evidence, sample: Sample, split: Split, unseen_by: Equation | None
) -> ReportData:
    equation, results = model.equation, model.results
    held = (split.groups(sample.rows, sample.ids) == HELD_OUT) & (unseen_by is not None)
    measurements = [
        position
        for position, term in enumerate(equation.design.terms)
        if not term.levels and [power for _, power in term.powers] == [1]
    ]
    unused = unused_notes(equation.design, results.set_aside)  # the page names no such column
    diagnosed = {check.message for check in results.checks.values()}  # the page lists these itself
    return ReportData(
        evidence,
        model.schema.target.name,
        training=_predictions(equation, sample, ~held),
        held_out=_predictions(unseen_by, sample, held) if unseen_by else None,
        intervals=model.summary().conf_int()[1:] if model.uncertainty else None,
        numeric=measurements,
        loss_curve=equation.losses or None,
        method=model.method.title,
        source=listed([file.name for file in model.learned], 3),
        rows_skipped=results.rows.skipped,
        notes=[note for note in model.notes if note not in unused],
        cautions=[warning for warning in model.warnings if warning not in diagnosed],
    )


def _predictions(equation: Equation, sample: Sample, among: Mask) -> Predictions:
    """Those of the chosen rows that the equation can answer."""
    predicted, _ = equation.predict(sample.rows)
    actual = sample.rows.as_written(equation.design.schema.target)
    everything = Predictions(actual, predicted, row_numbers(sample))
    return everything.take(np.flatnonzero(among & ~np.isnan(predicted)))
