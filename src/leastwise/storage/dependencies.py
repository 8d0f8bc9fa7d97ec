"""A design's dependencies in a model file. To find them again would take a factorisation."""

import numpy as np

from leastwise.design.design import Design
from leastwise.design.terms import Term
from leastwise.fitting.tables.predicting.equation import Dependency
from leastwise.storage import version_3 as stored


def stored_dependency(each: Dependency, design: Design) -> stored.Dependency:
    coefficients = {design.names[j]: float(each.coef[j]) for j in np.flatnonzero(each.coef)}
    return stored.Dependency(coefficients, each.intercept, each.tolerance, each.names)


def live_dependencies(contents: stored.Contents, design: Design) -> tuple[Dependency, ...] | None:
    """Raises LookupError for a term that the model lacks."""
    positions = {term: j for j, term in enumerate(design.terms)}

    def live(each: stored.Dependency) -> Dependency:
        coef = np.zeros(len(positions))
        for name, value in each.coefficients.items():
            coef[positions[Term(*contents.terms[name])]] = value
        return Dependency(coef, each.intercept, each.tolerance, each.names)

    return None if contents.dependencies is None else tuple(map(live, contents.dependencies))
