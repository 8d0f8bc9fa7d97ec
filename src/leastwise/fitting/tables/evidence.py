"""Handing a fit to the diagnostics."""

import shlex

from leastwise.design.design import Design
from leastwise.diagnostics.evidence import Evidence, RowSample, sample_size
from leastwise.diagnostics.findings import Diagnostics, Finding
from leastwise.diagnostics.scores import Scores, finite
from leastwise.fitting.tables.equation import Equation
from leastwise.fitting.tables.method import Method
from leastwise.fitting.tables.results import Check
from leastwise.fitting.tables.sample import Sample
from leastwise.kernels.arrays import Indices
from leastwise.moments.moments import Moments
from leastwise.sources.tables.hashing import file_of


def gather_evidence(
    equation: Equation,
    moments: Moments,
    method: Method,
    sample: Sample,
    train: Scores,
    test: Scores | None,
) -> Evidence:
    """``moments`` are in the equation's terms."""
    design, schema = equation.design, equation.design.schema
    small = Sample.join([sample], sample_size(len(design.terms)))
    rows = RowSample(
        design.encoder.matrix(small.rows),
        small.rows.numbers[schema.target.name],
        row_numbers(small),
        small.rows.weights(schema),
    )
    derived = [
        position
        for position, term in enumerate(design.terms)
        if len(term.powers + term.levels) > 1 or any(power > 1 for _, power in term.powers)
    ]
    return Evidence(
        design.names,
        schema.target.label,
        equation.coef,
        equation.intercept,
        moments,
        rows,
        train,
        test,
        least_squares=method.is_least_squares,
        penalised=method.penalty is not None,
        derived=derived,
    )


def row_numbers(sample: Sample) -> Indices:
    """Line numbers; the second file's line 7 is 2,000,007 (with as many zeros as it takes)."""
    files = file_of(sample.ids)
    if not files.any():
        return sample.rows.lines
    numbers: Indices = (files + 1) * 10 ** (
        len(str(sample.rows.lines.max())) + 1
    ) + sample.rows.lines
    return numbers


def checks_of(diagnostics: Diagnostics, design: Design) -> dict[str, Check]:
    """The findings, with the option that acts on each."""
    return {
        finding.check: Check(
            finding.status,
            str(finding) + _option(finding, design) * (finding.status == "warning"),
            None if finding.value is None else finite(finding.value),
            finding.terms,
        )
        for finding in diagnostics
    }


def _option(finding: Finding, design: Design) -> str:
    terms = dict(zip(design.names, design.terms, strict=True))
    concerned = [terms[name] for name in finding.terms if name in terms]  # not the target
    columns = [name for term in concerned for name, _ in (*term.powers, *term.levels)]
    if finding.check == "curvature" and columns and columns[0] not in design.levels:
        degree = next(c.degree for c in design.schema.features if c.name == columns[0])
        return f" Try --poly {shlex.quote(f'{columns[0]}={degree + 1}')}."
    if finding.check == "interaction" and len(set(columns)) == 2:
        return f" Try --interact {shlex.quote(':'.join(dict.fromkeys(columns)))}."
    return " Try --ridge auto." if finding.check == "overfitting" else ""
