"""What the command line reads of an estimator's file."""

import numpy as np

from leastwise.fitting.estimator_line import EstimatorLine
from leastwise.storage.estimators import version_3 as stored
from leastwise.storage.estimators.fits import live_equation, live_fits, live_header
from leastwise.storage.estimators.values import live_value


def live_line(contents: stored.Contents) -> EstimatorLine:
    header, (coef, intercept) = live_header(contents), live_equation(contents)
    coef, fits = np.atleast_2d(coef), live_fits(contents) if contents.fits else []
    if fits and len(coef) != header.n_targets:
        raise ValueError("its coefficients do not go with its targets")
    targets = [f"y{j}" for j in range(len(coef))]
    if len(labels := header.target_labels or []) == len(coef):
        targets = [
            label if isinstance(label, str) else targets[j] for j, label in enumerate(labels)
        ]
    name = contents.estimator.name
    return EstimatorLine(name, header.names, targets, coef, np.full(len(coef), intercept), fits)


def shown_parameters(contents: stored.Contents) -> dict[str, object]:
    """With a splitter as the text that would make it."""

    def splitter(name: str, parameters: dict[str, object]) -> str:
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in parameters.items())})"

    return {k: live_value(v, splitter) for k, v in contents.estimator.parameters.items()}
