"""Between a live model and the structs of the newest model file."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from leastwise.design import expressions, limits
from leastwise.design.census import Census, Spread
from leastwise.design.design import Design
from leastwise.design.instants import time_zone
from leastwise.design.origins import movable_in
from leastwise.design.schema import Schema
from leastwise.design.terms import Term, summary_terms
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.calibration import Calibration
from leastwise.fitting.tables.panels.working_rows import WorkingRows
from leastwise.fitting.tables.reading.holdout import TEST_SIZE, Holdout
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.fitting.tables.repeats.fingerprint import LearnedTable
from leastwise.fitting.tables.repeats.sketch import COUNTERS, Sketch
from leastwise.fitting.tables.results import Results
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.adjustments import FirstStage
from leastwise.inference.covariance.choice import Cov
from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.solvers.solution import Solution
from leastwise.storage import version_3 as stored
from leastwise.storage.covariances import live_covariance, stored_covariance
from leastwise.storage.dependencies import live_dependencies, stored_dependency
from leastwise.storage.effects import live_effects, stored_effects

_COUNTER = np.dtype("<i8")


def to_stored(model: TableFit) -> stored.Contents:
    design, seen, solution, census = model.design, model.seen, model.fit.solution, model.seen.census
    fitted = dict(zip(design.names, solution.coef[0].tolist(), strict=True))
    fit = model.fit
    contents = {
        "intercept": model.intercept,
        "coefficients": model.coefficients,
        "terms": dict(zip(design.names, design.terms, strict=True)),
        "fitted": stored.Fitted(
            float(solution.intercept[0]), fitted, solution.rank, solution.scale
        ),
        "schema": model.schema,
        "method": model.fit.method,
        "holdout": model.holdout,
        "results": model.results,
        "calibration": model.calibration,
        "plain_quantile": solution.plain_quantile,
        "learned": model.learned,
        "sketch": stored_sketch(model.sketch),
        "covariance": fit.robust and stored_covariance(fit.robust, fit.whitening),
        "dependencies": [stored_dependency(each, design) for each in model.equation.dependencies],
        "first_stages": fit.adjustments.first_stages if fit.adjustments else (),
        "census": stored_census(census),
        "summary": seen.moments and {"terms": seen.terms, "moments": seen.moments.to_dict()},
    }
    result: stored.Contents = converted(stored.Contents, contents)
    if seen.absorbed and fit.effects:
        result.absorbed = stored_effects(seen.absorbed, fit.effects)
    return result


def from_stored(contents: stored.Contents) -> TableFit:
    """Raises ValueError or LookupError for contents that contradict themselves."""
    schema, census, method = live_settings(contents)
    design, seen = Design(schema, census, method.depends_on_origin), TermMoments(census)
    by_term = {term: contents.fitted.coefficients[name] for name, term in contents.terms.items()}
    if by_term.keys() != set(design.terms):
        raise ValueError("its terms do not go with its columns")
    if contents.summary:
        terms, moments = (
            [Term(*t) for t in contents.summary.terms],
            Moments.from_dict(contents.summary.moments),
        )
        if (moments.count, moments.n_features, moments.n_targets) != (census.rows, len(terms), 1):
            raise ValueError("its summary has the wrong size")
        if not (
            set(terms) <= set(summary_terms(schema, census))
            and set(design.terms) <= set(design.by_level(terms))
        ):
            raise ValueError("its summary does not go with its columns")
        seen = TermMoments(census, terms, moments)
    effects = None
    if schema.absorbed or schema.first_stage or contents.absorbed:
        if not (seen.moments and bool(contents.absorbed) == bool(schema.absorbed)):
            raise ValueError("its summary or its effects are missing")
        if contents.absorbed:
            absorbed, effects = live_effects(contents.absorbed, schema.absorbed, len(terms) + 1)
            seen = replace(seen, absorbed=absorbed)
    coef = np.array([by_term[term] for term in design.terms], ndmin=2)
    solution = Solution(coef, np.array([contents.fitted.intercept]), contents.fitted.rank)
    if (method.loss == "quantile") != (contents.plain_quantile is not None):
        raise ValueError("its plain quantile does not go with its loss")
    solution = replace(
        solution, scale=contents.fitted.scale, plain_quantile=contents.plain_quantile
    )
    working, cov = WorkingRows(design, seen), Cov.parse(method.cov)
    fit = Fit(method, lambda: working.moments, solution, design)
    fit.effects = effects
    if adjustments := working.adjustments():
        stages = converted(tuple[FirstStage, ...], contents.first_stages)
        fit.adjustments = replace(adjustments, first_stages=stages)
    if contents.covariance:
        fit.robust = live_covariance(contents.covariance, cov, fit.whitening)
    learned = converted(tuple[LearnedTable, ...], contents.learned)
    results = converted(Results, contents.results)
    usual = Holdout(TEST_SIZE if results.test else 0.0, "auto", None, method.seed)
    holdout = converted(Holdout, contents.holdout) if contents.holdout else usual
    calibration = converted(Calibration | None, contents.calibration)
    if calibration:
        calibration.check(design)
    elif results.intervals and results.intervals.method == "calibrated":
        raise ValueError("its calibration is missing")
    dependencies = live_dependencies(contents, design)
    sketch = live_sketch(contents.sketch)
    return TableFit(fit, seen, results, learned, sketch, holdout, None, calibration, dependencies)


def stored_census(census: Census) -> dict[str, Any]:
    return vars(census) | {"combinations": [(k, sorted(v)) for k, v in census.combinations.items()]}


def live_settings(
    contents: stored.Contents | stored.GroupContents,
) -> tuple[Schema, Census, Method]:
    schema, counted = converted(Schema, contents.schema), contents.census
    combinations = {names: frozenset(seen) for names, seen in counted.combinations}
    census = Census(
        counted.rows, converted(dict[str, Spread], counted.numbers), counted.spellings, combinations
    )
    _check(schema, census)
    if not all(len(bytes.fromhex(table.digest)) == 8 for table in contents.learned):
        raise ValueError("a digest is not one")
    method = Method(
        **msgspec.structs.asdict(contents.method),
        fit_intercept=schema.has_constant_term,
        standardise=True,
    )
    return schema, census, method


def stored_sketch(sketch: Sketch) -> bytes:
    return zlib.compress(sketch.counters.astype(_COUNTER).tobytes())


def converted(kind: Any, value: object) -> Any:
    """A live object as a stored struct with the same fields, or the other way round."""
    return msgspec.convert(msgspec.to_builtins(value, order="deterministic"), kind)


def live_sketch(sketch: bytes | None) -> Sketch:
    if sketch is None:
        return Sketch()
    size = COUNTERS * _COUNTER.itemsize
    counters = np.frombuffer(zlib.decompressobj().decompress(sketch, size), _COUNTER)
    return Sketch(counters.reshape(COUNTERS))


def _check(schema: Schema, census: Census) -> None:
    kinds: Mapping[str, Any] = {c.name: c.kind for c in schema.columns if c.kind != "key"}
    for variable in schema.variables:
        expressions.check(variable.expression, kinds)
    for column in schema.columns:
        time_zone(column.zone)
    if start := schema.searched_from:
        for variable in start.schema.variables:
            expressions.check(variable.expression, {c.name: c.kind for c in start.schema.columns})
    categories = {v.name for v in schema.features if v.is_category}
    numbers = {v.name for v in schema.variables} - categories
    moved = [v.name for v in schema.features if v.origin]
    is_consistent = (
        census.rows > 0
        and len(schema.column) == len(schema.columns)
        and len(numbers) + len(categories) == len(schema.variables)
        and schema == schema.trimmed()
        and not any(v.is_category for v in schema.essential)
        and all(v.is_category for v in schema.variables if kinds.get(v.column or "") == "category")
        and all(
            abs(column.origin) < (1e7 if column.kind == "date" else 2**63)
            and 1000 <= column.first_year < 9901
            for column in schema.columns
        )
        and (set(census.numbers), set(census.spellings)) == (numbers, categories)
        and set(census.combinations) == set(schema.crossings)
        and all(
            name in numbers and name in schema.feature and 1 <= power <= limits.POWER
            for block in schema.all_blocks
            for name, power in block.powers
        )
        and all(name in categories for block in schema.all_blocks for name, _ in block.categories)
        and all(len(block.categories) <= limits.TERMS.bit_length() for block in schema.all_blocks)
        and (not moved or moved == movable_in(schema, moved))
    )
    if not is_consistent:
        raise ValueError("its columns contradict each other")
