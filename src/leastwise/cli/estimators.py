"""What 'show' and 'predict' do for the file of an estimator. They do not load scikit-learn."""

from typing import Any

import msgspec

from leastwise.errors import InputError
from leastwise.fitting.estimator_line import EstimatorLine, LineAnswerer
from leastwise.fitting.tables.predicting.answers import Unknown
from leastwise.reporting.estimators import EstimatorOverview
from leastwise.sources.read_options import ReadOptions
from leastwise.storage.estimators.lines import live_line
from leastwise.storage.estimators.version_3 import Contents
from leastwise.storage.model_file import UnsuitedError
from leastwise.wording import option


def overview_of(body: dict[str, Any]) -> EstimatorOverview:
    return EstimatorOverview.of(msgspec.convert(body, Contents))


def line_of(body: dict[str, Any]) -> EstimatorLine:
    contents = msgspec.convert(body, Contents)
    if contents.estimator.name == "StandardScaler":
        raise UnsuitedError(
            "A StandardScaler makes no predictions. In Python, use lw.load(path).transform(X)."
        )
    if contents.estimator.name == "FixedRegressor" and not contents.estimator.header:
        raise UnsuitedError("This FixedRegressor knows no columns. Fit it to a data frame first.")
    return live_line(contents)


def line_answerer(
    line: EstimatorLine, options: ReadOptions, unknown: Unknown, interval: float | None,
    method: str | None, kind: str | None, explain: bool,
) -> LineAnswerer:  # fmt: skip
    if explain or method == "calibrated":
        asked = option("explain") if explain else option("method", method)
        raise InputError(f"{asked} needs a model from 'leastwise fit', and this is a {line.name}.")
    return LineAnswerer(line, options, unknown, interval, kind or "observation")
