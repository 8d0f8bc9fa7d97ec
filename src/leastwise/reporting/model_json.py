"""Models and scores as plain data: what ``--json`` prints."""

from dataclasses import asdict
from typing import Any

from leastwise.design.formula.describing import formula_of
from leastwise.diagnostics.scores import finite
from leastwise.fitting.fit import Fit
from leastwise.fitting.intervals.choosing import default_method
from leastwise.fitting.tables.predicting.scoring import Scored
from leastwise.fitting.tables.remarks import merged_spellings
from leastwise.fitting.tables.results import Intervals
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.inference.summary_table import Summary
from leastwise.sources.cells.measures import units_of
from leastwise.wording import spelled

_METHOD = ("solver", "why", "penalty", "alpha", "tuned", "learning_rate", "steps", "seed")
_OVERALL = ("adjusted_r2", "residual_sd", "f_statistic", "f_p_value", "aic", "bic", "within_r2")


def model_json(model: TableFit) -> dict[str, Any]:
    fit, results, design = model.fit, model.results, model.design
    intervals = results.intervals or Intervals(default_method(model))
    scored = Scored(results.test, results.rows, model.notes, model.warnings, (), intervals)
    return scored_json(model, scored) | {
        "inference": None if fit.why_no_errors else inference_json(fit.summary(design.names)),
        "formula": formula_of(design),
        "merged_spellings": {name: [*texts] for name, texts in merged_spellings(design).items()},
        "split": results.split,
        "cv": asdict(results.cv) if results.cv else None,
        "discounted": asdict(results.discounted) if results.discounted else None,
        "search": asdict(results.search) if results.search else None,
        "method": {key: getattr(fit.method, key) for key in _METHOD} | _loss(fit),
        "columns": {c.name: c.kind for c in model.schema.columns_of(model.schema.features)},
        "units": units_of(model.schema.columns),
        "base_levels": {name: design.levels[name][key].shown for name, key in design.base.items()},
        "set_aside": results.set_aside,
        "diagnostics": {
            name: asdict(check) | {"message": spelled(check.message)}
            for name, check in results.checks.items()
        },
        "advice": [asdict(each) | {"action": spelled(each.action)} for each in results.advice],
        "files": [{"name": table.name, "rows": table.rows} for table in model.learned],
    }


def scored_json(model: TableFit, scored: Scored) -> dict[str, Any]:
    """The equation, with some rows as ``rows`` and their scores as ``test``."""
    return {
        "target": model.schema.target.name,
        "coefficients": model.coefficients,
        "intercept": model.intercept,
        "rows": {**asdict(scored.rows), "skipped": scored.rows.skipped},
        "train": asdict(model.results.train),
        "test": asdict(scored.scores) if scored.scores else None,
        "intervals": asdict(scored.intervals) if scored.intervals else None,
        "notes": [*map(spelled, scored.notes)],
        "warnings": [*map(spelled, [*scored.warnings, *scored.flattering])],
    }


def _loss(fit: Fit) -> dict[str, Any]:
    method = fit.method
    if method.loss == "huber":
        return {"loss": "huber", "epsilon": method.epsilon, "scale": fit.solution.scale}
    return {"loss": method.loss} | ({"quantile": method.quantile} if method.is_robust else {})


def inference_json(summary: Summary) -> dict[str, Any]:
    columns = summary.to_dict()
    terms = [
        {"term": term, **{key: finite(values[i]) for key, values in columns.items()}}
        for i, term in enumerate(columns.pop("term"))
    ]
    overall: dict[str, Any] = {key: finite(getattr(summary, key)) for key in _OVERALL}
    overall |= {
        "cov": summary.cov,
        "clusters": summary.clusters,
        "absorbed": summary.absorbed,
        "first_stages": [*map(asdict, summary.first_stages)],
    }
    return {"level": summary.level, "terms": terms, "df_residual": summary.df_residual, **overall}
