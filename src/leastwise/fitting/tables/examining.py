"""Giving a fresh model its diagnostics, and what its report draws."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Mask
from leastwise.diagnostics.checks import diagnose
from leastwise.diagnostics.evidence import Evidence, RowSample, sample_size
from leastwise.diagnostics.findings import Finding
from leastwise.diagnostics.report_data import Predictions, ReportData
from leastwise.diagnostics.scores import finite
from leastwise.fitting.evidence import evidence_of, report_data_of
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.remarks import unused_notes
from leastwise.fitting.tables.results import Check
from leastwise.fitting.tables.sample import Sample
from leastwise.fitting.tables.split import HELD_OUT, Split
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.wording import listed, option, spelled


def with_checks(
    model: TableFit, sample: Sample, split: Split, unseen_by: Equation | None
) -> TableFit:
    """``unseen_by`` is the equation that never saw the held-out rows."""
    if model.fit.moments is None:
        return model
    model = replace(model, results=replace(model.results, checks=checks_of(model, sample)))
    return replace(model, report_data=partial(_report_data, model, sample, split, unseen_by))


def checks_of(model: TableFit, sample: Sample) -> dict[str, Check]:
    """The findings, with the option that acts on each."""
    return {
        finding.check: Check(
            finding.status,
            str(finding) + _remedy(finding, model.equation.design) * (finding.status == "warning"),
            None if finding.value is None else finite(finding.value),
            finding.terms,
        )
        for finding in diagnose(_evidence(model, sample))
    }


def _evidence(model: TableFit, sample: Sample) -> Evidence:
    design, schema, results = model.equation.design, model.schema, model.results
    small = Sample.join([sample], sample_size(len(design.terms)))
    X, y = design.encoder.matrix(small.rows), small.rows.numbers[schema.target.name]
    rows = RowSample(X, y, small.row_numbers, small.rows.weights(schema))
    derived = [position for position, term in enumerate(design.terms) if term.degree > 1]
    return evidence_of(
        model.fit, design.names, schema.target.label, rows, results.train, results.test, derived
    )


def _remedy(finding: Finding, design: Design) -> str:
    terms = dict(zip(design.names, design.terms, strict=True))
    concerned = [terms[name] for name in finding.terms if name in terms]  # not the target
    columns = [name for term in concerned for name, _ in (*term.powers, *term.levels)]
    if finding.check == "curvature" and columns and columns[0] not in design.levels:
        degree = next(c.degree for c in design.schema.features if c.name == columns[0])
        return f" Try {option('poly', {columns[0]: degree + 1})}."
    if finding.check == "interaction" and len(set(columns)) == 2:
        return f" Try {option('interact', ':'.join(dict.fromkeys(columns)))}."
    return f" Try {option('ridge', 'auto')}." if finding.check == "overfitting" else ""


def _report_data(
    model: TableFit, sample: Sample, split: Split, unseen_by: Equation | None
) -> ReportData:
    design, results = model.equation.design, model.results
    held = (split.groups(sample.rows, sample.ids) == HELD_OUT) & (unseen_by is not None)
    # The page lists the checks itself, and names no column that plays no part.
    omitted = [
        *unused_notes(design, results.set_aside),
        *(c.message for c in results.checks.values()),
    ]
    omitted = [*map(spelled, omitted)]
    return report_data_of(
        model.fit,
        _evidence(model, sample),
        target=model.schema.target.name,
        training=_predictions(model.equation, sample, ~held),
        held_out=_predictions(unseen_by, sample, held) if unseen_by else None,
        numeric=[
            j
            for j, term in enumerate(design.terms)
            if [p for _, p in term.powers] == [1] == [term.degree]
        ],
        source=listed([table.name for table in model.learned], 3),
        rows_skipped=results.rows.skipped,
        notes=[note for note in model.notes if note not in omitted],
        cautions=[warning for warning in model.warnings if warning not in omitted],
    )


def _predictions(equation: Equation, sample: Sample, among: Mask) -> Predictions:
    """Those of the chosen rows that the equation can answer."""
    predicted, _ = equation.predict(sample.rows)
    actual = sample.rows.as_written(equation.design.schema.target)
    everything = Predictions(actual, predicted, sample.row_numbers)
    return everything.take(np.flatnonzero(among & ~np.isnan(predicted)))
