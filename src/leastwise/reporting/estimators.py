"""A saved estimator or scaler, as text or as plain data."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from leastwise.diagnostics.scores import finite
from leastwise.fitting.estimator_line import EstimatorLine
from leastwise.inference.summary_table import Summary, number_text
from leastwise.reporting.model_json import inference_json
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.fits import live_header
from leastwise.storage.estimators.lines import live_line, shown_parameters
from leastwise.storage.estimators.scaling import live_scaling
from leastwise.storage.estimators.values import live_array
from leastwise.text import paragraph, printable, text_table

_LONGEST_VALUE = 80


@dataclass(frozen=True)
class EstimatorOverview:
    """The text, and what ``--json`` prints beside the estimator's name and parameters."""

    sections: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, contents: stored.Contents) -> Self:
        name, parameters = contents.estimator.name, shown_parameters(contents)
        settings = ", ".join(f"{key}={_short(value)}" for key, value in parameters.items())
        overview = cls(
            [paragraph(f"{name}({settings})")],
            {"estimator": name, "parameters": _plain(parameters)},
        )
        if contents.tuning:
            overview.data["alpha"] = _plain(alpha := live_array(contents.tuning.alpha))
            overview.sections.append(f"Cross-validation chose alpha {_short(alpha)}.")
        if contents.estimator.header or name != "FixedRegressor":
            header = live_header(contents)
            overview.data["features"] = header.names
            if name == "StandardScaler":
                overview._add_scaling(contents)
            else:
                overview._add_line(live_line(contents))
        return overview

    @property
    def text(self) -> str:
        return "\n\n".join(self.sections)

    def _add_scaling(self, contents: stored.Contents) -> None:
        statistics, used = live_scaling(contents)
        names = _names(live_header(contents).names, len(statistics.weight))
        columns = {"weight": statistics.weight} | {
            title: np.full(len(names), values, np.float64)
            for title, values in zip(("mean", "variance", "scale"), used, strict=True)
            if values is not None
        }
        self.sections.append(_table(names, columns))
        self.data.update({k: dict(zip(names, _plain(v), strict=True)) for k, v in columns.items()})

    def _add_line(self, line: EstimatorLine) -> None:
        names, each = _names(line.names, line.coef.shape[1]), {}
        summaries: list[Summary | None] = [*_summaries(line, names)] or [None] * len(line.coef)
        for j, (target, summary) in enumerate(zip(line.targets, summaries, strict=True)):
            values = {"coef": np.append(line.intercept[j], line.coef[j])}
            table = _table(["(intercept)", *names], values) if summary is None else str(summary)
            self.sections.append(f"{printable(target)}:\n{table}" if line.targets[1:] else table)
            each[target] = {
                "coefficients": dict(zip(names, line.coef[j].tolist(), strict=True)),
                "intercept": float(line.intercept[j]),
                "inference": inference_json(summary) if summary and summary.cov else None,
            }
        self.data.update({"targets": each} if line.targets[1:] else each[line.targets[0]])


def _summaries(line: EstimatorLine, names: list[str]) -> list[Summary]:
    """For each target, unless the fits cannot give them, or the line was changed by hand."""
    fits = line.fits
    if not fits or fits[0].moments is None:
        return []
    if fits[0].method.is_robust and not (fits[0].robust or fits[0].why_no_errors):
        return []
    found = np.vstack([np.c_[fit.solution.intercept, fit.solution.coef] for fit in fits])
    if not np.array_equal(found, np.c_[line.intercept, line.coef]):
        return []
    return [fit.summary(names, target=j) for fit in fits for j in range(len(fit.solution.coef))]


def _names(names: list[str] | None, count: int) -> list[str]:
    return names or [f"x{j}" for j in range(count)]


def _table(names: list[str], columns: dict[str, Any]) -> str:
    rows = zip(names, *columns.values(), strict=True)
    cells = [[name, *(number_text(value, ".6g") for value in values)] for name, *values in rows]
    return text_table([["", *columns], *cells], [])


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.random.RandomState):
        return "RandomState"
    return finite(value) if isinstance(value, float) else value


def _short(value: Any) -> str:
    text = repr(value if type(value) is float else _plain(value))
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
