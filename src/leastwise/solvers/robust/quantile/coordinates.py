"""The coordinates in which a line is searched for, which undo the columns' units and offsets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats, Indices, is_sparse
from leastwise.kernels.hashing import unit_interval
from leastwise.matrices.columns import Columns
from leastwise.moments.factor import factor_features
from leastwise.solvers.robust.plane import less_origin, origin_of
from leastwise.solvers.robust.problem import Problem

_TILT = 1e-3


@dataclass(frozen=True)
class Coordinates:
    """A row's terms are its p columns less their origins, and then a 1. A line has a coefficient
    for each, and can move in k directions: along the columns that count, and the intercept."""

    origins: Floats
    sizes: Floats
    """Each term's root mean square."""
    free: Indices
    """The k terms whose coefficients may differ from zero."""
    whitener: Floats
    """(p + 1, k): directions along which the rows are uncorrelated, and have a size of 1."""
    preference: Floats
    """Of equally good lines, the answer is the lowest at these terms. They are the mean row's,
    tilted to settle the ties of a balanced design."""
    penalties: Floats | None
    """The cost of a unit of each column's coefficient."""
    has_stiff_weights: bool
    """Whether a few rows outweigh all the others, so that the whitener suits only those."""

    @classmethod
    def of(cls, problem: Problem) -> Coordinates:
        method, moments = problem.method, problem.moments
        p, centred = moments.n_features, method.fit_intercept
        origins = origin_of(moments, centred)
        means, deviations = moments.mean[:p] - origins, moments.deviations[:p]
        sizes, free, root = np.append(np.hypot(means, deviations), 1.0), np.arange(0), np.eye(0)
        if p:
            factor = factor_features(moments, centred)
            free, root = factor.basis, factor.inverse_root() * np.sqrt(moments.weight)
        rank, penalties = len(free), None
        if method.l1:  # which chooses among redundant columns
            free = np.append(free, factor.dependent[sizes[factor.dependent] > 0]) if p else free
            penalties = method.l1 * moments.weight * problem.penalty_scales
        whitener = np.zeros((p + 1, len(free) + centred))
        whitener[free[:rank], :rank] = root
        whitener[free[rank:], np.arange(rank, len(free))] = 1 / sizes[free[rank:]]
        if centred:
            whitener[p] = -means @ whitener[:p]
            whitener[p, -1], free = 1.0, np.append(free, p)
        tilt = _TILT * deviations * unit_interval(np.arange(p, dtype=np.uint64), np.uint64(1))
        preference, is_stiff = np.append(means + tilt, 1.0), moments.heaviest is not None
        return cls(origins, sizes, free, whitener, preference, penalties, is_stiff)

    def shifted(self, X: Any) -> Any:
        """The terms but for the 1, as an array or a sparse matrix of (rows, p)."""
        return less_origin(X, self.origins)

    def terms(self, X: Any, spare: int = 0) -> Floats:
        """(p + 1, rows), and then some `spare` columns of zeros."""
        n, p = X.shape
        terms = np.zeros((p + 1, n + spare))
        terms[:p, :n] = self.shifted(Columns([X.toarray()]) if is_sparse(X) else X).T
        terms[p, :n] = 1.0
        return terms
