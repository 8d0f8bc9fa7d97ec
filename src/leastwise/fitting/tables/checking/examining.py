"""Giving a fresh model its diagnostics, and what its report draws."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.formula.describing import formula_of
from leastwise.design.pooling import FEW_ROWS
from leastwise.design.rows import line_array
from leastwise.design.schema import Schema
from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.drawn_rows import Predictions
from leastwise.diagnostics.evidence import Evidence, RowSample, sample_size
from leastwise.diagnostics.findings import Diagnostics
from leastwise.diagnostics.method_record import MethodRecord
from leastwise.diagnostics.ridge_trade_off import Penalty
from leastwise.diagnostics.scores import Scores, finite
from leastwise.fitting.by_column.view import ColumnView
from leastwise.fitting.evidence import evidence_of
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibrating import calibrated
from leastwise.fitting.report_data import ReportData
from leastwise.fitting.report_of_fit import report_data_of
from leastwise.fitting.tables.checking.advising import advice_for
from leastwise.fitting.tables.checking.extremes import Judge
from leastwise.fitting.tables.checking.rereading import judge_of
from leastwise.fitting.tables.panels.working_rows import WorkingRows
from leastwise.fitting.tables.predicting.scoring import with_training_scores
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.remarks import suspected_codes, unused_notes
from leastwise.fitting.tables.results import Check
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.kernels.arrays import Floats, Indices
from leastwise.moments.moments import Moments
from leastwise.solvers.solution import Solution
from leastwise.wording import listed, recording_cuts, spelled


def examined(model: TableFit, advises: bool = True) -> TableFit:
    """A fresh fit with the findings and intervals that its sample gives, which are slow to make."""
    if model.sampled is None:
        return model
    sampled, sample = model.sampled, model.sampled.sample
    results = with_training_scores(model.results, model.fit, model.equation, sample)
    model = replace(model, results=results)
    warnings = (*results.warnings, *suspected_codes(sample.rows, model.schema))
    if model.fit.moments:
        found = findings_of(model, sample)
        advises &= not (model.schema.searched_from or model.fit.adjustments)
        advice = advice_for(model, sampled, found) if advises else ()
        results = replace(results, checks=as_checks(found), advice=advice)
    return calibrated(replace(model, results=replace(results, warnings=warnings)), sampled)


def findings_of(model: TableFit, sample: Sample) -> Diagnostics:
    """The sample is of the rows that the model learned."""
    return diagnose(_own_evidence(model, sample))


def as_checks(found: Diagnostics) -> dict[str, Check]:
    """The findings as they are kept."""
    return {
        f.check: Check(f.status, str(f), None if f.value is None else finite(f.value), f.terms)
        for f in found
    }


def _own_evidence(model: TableFit, sample: Sample) -> Evidence:
    return evidence_from(model, judge_of(model), sample, model.results.train, model.results.test)


def evidence_from(
    model: TableFit, judge: Judge, sample: Sample, train: Scores, test: Scores | None,
    others: Moments | None = None,
) -> Evidence:  # fmt: skip
    """The sample is of the rows that were learned, or else of these `others`."""
    design, schema = model.design, judge.schema
    small = sample.at_most(sample_size(len(design.terms)))
    rows, suspects = _row_sample(model, judge, small), None
    if sample.has_extremes and not small.is_complete:
        far = judge.suspects(replace(sample.extremes or sample, names=sample.names))
        suspects = _row_sample(model, judge, far.where(~np.isin(far.ids, small.ids)))
    splines = {  # and a search's hinges, which are the pieces of one
        v.name
        for v in schema.features
        if v.expression.spline or (schema.searched_from and not (v.column or v.is_category))
    }
    derived = [
        j
        for j, term in enumerate(design.terms)
        if term.degree > 1 or splines & dict(term.powers).keys()
    ]
    evidence = evidence_of(
        model.fit, design.names, schema.target.name, rows, train, test, derived, others
    )
    return replace(evidence, refuses_new_mixes=bool(model.equation.dependencies), suspects=suspects)


def _row_sample(model: TableFit, judge: Judge, sample: Sample) -> RowSample:
    design, schema, effects = model.design, judge.schema, model.fit.effects
    sample = sample.where(effects.kept(sample.rows)) if effects else sample
    if model.fit.adjustments and len(sample.ids):
        working = WorkingRows(design, model.seen).observer()(sample.rows)
        X, y = working.X.to_array(), working.y
    else:
        X, y = design.encoder.matrix(sample.rows), sample.rows.numbers[schema.target.name]

    def describe(places: Indices) -> tuple[list[str], Floats]:
        chosen = sample.take(places)
        return chosen.labels(), judge.misses(chosen.rows)

    return RowSample(X, y, line_array(sample.rows.lines), sample.rows.weights(schema), describe)


def _as_reported(model: TableFit, evidence: Evidence) -> Evidence:
    """The same evidence, with each number measured from zero."""
    design = model.design
    if not design.origins:
        return evidence
    moved = _shifted(evidence, design, design.origins)
    return replace(moved, coef=model.line[1:], intercept=model.intercept)


def _shifted(evidence: Evidence, design: Design, shifts: Mapping[str, float]) -> Evidence:
    """The same model, with `shifts` added to its numbers."""
    matrix, keeps_constant = design.shift_matrix(shifts).hi, not design.schema.absorbed
    matrix[0, 1:] *= keeps_constant
    sample = replace(evidence.sample, X=evidence.sample.X @ matrix[1:, 1:] + matrix[0, 1:])
    back = design.shift_matrix({name: -shift for name, shift in shifts.items()}).hi
    line = back @ np.append(evidence.intercept, evidence.coef)
    moments = evidence.moments.transform(matrix[1:, 1:], matrix[0, 1:])
    return replace(
        evidence, coef=line[1:], intercept=line[0] * keeps_constant, moments=moments, sample=sample,
        suspects=None,
    )  # fmt: skip


def _centred(model: TableFit, evidence: Evidence, drawn: Predictions) -> ReportData | None:
    """In the terms on which a penalty would act, if any is a product about a mean."""
    design, fit = model.design, model.fit
    shifts = Design(design.schema, design.census, as_named=True).shifts if design.origins else {}
    if all(shift == design.schema.feature[name].origin for name, shift in shifts.items()):
        return None
    if not design.shifts:
        evidence = _shifted(evidence, design, shifts)
        line = Solution(evidence.coef[None], np.array([evidence.intercept]))
        fit = Fit(fit.method, evidence.moments, line)
    return report_data_of(fit, evidence, target=design.schema.target.subject, training=drawn)


def report_data(model: TableFit) -> ReportData | None:
    """For a fit that has been `examined`. None without its sample, or without a summary."""
    if model.sampled is None or model.fit.moments is None:
        return None
    sample = model.sampled.sample
    training = judge_of(model).predictions(sample, model.results.train.rows)
    return shown(model, _own_evidence(model, sample), sample, training=training)


def shown(model: TableFit, evidence: Evidence, sample: Sample, **fields: Any) -> ReportData:
    """What the page shows of a model. `fields` add to what it says of the rows that it learned."""
    design, results, schema = model.design, model.results, model.schema
    # The page lists the checks itself, and names no column that plays no part.
    omitted = [
        *unused_notes(design, results.set_aside),
        *(c.message for c in results.checks.values()),
        str(results.discounted),
    ]
    omitted = [*map(spelled, omitted)]
    with recording_cuts(cut_lists := dict[str, str]()):
        notes, warnings = model.notes, model.warnings
    coverage = results.intervals and results.intervals.coverage
    if coverage and coverage.is_off and coverage.covered < coverage.level * coverage.rows:
        warnings.append(f"Prediction intervals are too narrow. {coverage.describe('held-out row')}")
    own: dict[str, Any] = {
        "source": listed([table.name for table in model.learned], 3),
        "rows_skipped": results.rows.skipped,
        "notes": [*_working_notes(schema), *(note for note in notes if note not in omitted)],
        "method": model.title,
        "method_record": _method_record(model),
        "advice": results.advice,
        "search": results.search,
        "cautions": [warning for warning in warnings if warning not in omitted],
    }
    plain = {j: name for j, term in enumerate(design.terms) if (name := term.alone)}
    return report_data_of(
        model.fit,
        _as_reported(model, evidence),
        as_fitted=evidence,
        centred=_centred(model, evidence, fields["training"]),
        target=schema.target.subject,
        is_log=schema.target.is_log,
        numeric=[*plain],
        dates=_dates(design, [*plain]),
        logs={j for j, name in plain.items() if schema.feature[name].is_log},
        rare=_rare(design),
        penalty=_penalty(model),
        view_of=partial(ColumnView.of, model, sample, fields.get("rows_label") != "Given rows"),
        cut_lists=cut_lists,
        **own | fields,
    )


def _penalty(model: TableFit) -> Penalty | None:
    if model.fit.method.penalty != "ridge":
        return None
    return Penalty(model.fit.method.alpha, model.fit.penalty_scales)


def _rare(design: Design) -> dict[int, int]:
    """For a term that a rare level or gap is a factor of, the rows that have it."""
    found = {}
    for j, (gaps, levels) in enumerate(term.indicator for term in design.terms):
        counts = [design.census.numbers[name].missing for name, _ in gaps]
        counts += [design.levels[name][level].rows for name, level in levels]
        if min(counts, default=FEW_ROWS) < FEW_ROWS:
            found[j] = min(counts)
    return found


def _dates(design: Design, plain: list[int]) -> dict[int, str | None]:
    """The time zone of each term that is a date. Less its absorbed effects, a date is a span."""
    schema = design.schema
    variables = {j: schema.feature[design.terms[j].powers[0][0]] for j in plain}
    return {
        j: schema.column[variable.column].zone
        for j, variable in variables.items()
        if variable.column and schema.kind_of(variable) == "date" and not schema.absorbed
    }


def _method_record(model: TableFit) -> MethodRecord:
    schema, results = model.schema, model.results
    coverage = results.intervals and results.intervals.coverage
    return MethodRecord(
        formula=formula_of(model.design) if schema.formula else "",
        discounted=str(results.discounted or ""),
        intervals=str(results.intervals or ""),
        coverage=coverage.describe(results.tested) if coverage else "",
    )


def _working_notes(schema: Schema) -> list[str]:
    changes = ["less their absorbed effects"] * bool(schema.absorbed)
    if schema.first_stage:
        changes.append("with each endogenous term as the instruments predict it")
    if not changes:
        return []
    return [f"The checks, and the figures of terms, are of the rows {listed(changes)}."]
