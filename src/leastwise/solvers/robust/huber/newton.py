"""The passes that take Huber's fit from least squares to its minimum. Each finds the gradient from
the rows' own residuals, so no rounding in the curvature reaches the answer."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from leastwise.kernels.arrays import Floats
from leastwise.matrices.columns import EXACT
from leastwise.moments.factor import factor_features
from leastwise.solvers.exact import least_squares
from leastwise.solvers.robust.huber.steps import (
    LEAST_RATIO,
    LEAST_SCALE,
    Curvature,
    Slopes,
    Step,
    Stepper,
)
from leastwise.solvers.robust.huber.sums import (
    Point,
    Products,
    Run,
    Sums,
    extremes_inside,
    in_runs,
    products_outside,
    rough_scale,
)
from leastwise.solvers.robust.plane import Plane, whitened_changes
from leastwise.solvers.robust.problem import Problem
from leastwise.solvers.solution import Solution

T = TypeVar("T")

STEPS = 1000
_WELL_CONDITIONED = 1e3  # whitening may multiply the columns' rounding by this
_FLAT = 1e-9  # a direction with less of its weight inside has no curvature
_BALANCED = 1e-6
_NEAR = 0.05  # scales: after a shorter step, the curvature is much as it was


class Newton:
    def __init__(self, problem: Problem, alpha: float) -> None:
        self._problem, self._moments, self._method = problem, problem.moments, problem.method
        moments, centred = problem.moments, problem.method.fit_intercept
        self._ridge = alpha * problem.penalty_scales**2 if alpha else None
        self._plain = least_squares.solve(moments, fit_intercept=centred)
        # Without a penalty, redundant columns keep the shares that they start with.
        given = problem.start if alpha or not len(self._plain.redundant) else None
        self._start = Plane.of(moments, centred, given or self._plain)
        self._sizes = np.hypot(moments.mean[:-1] - self._start.origin, moments.deviations[:-1])
        self._products = None if alpha else self._whitening(0.0)

    def solve(self) -> Solution:
        most = STEPS if self._method.steps is None else self._method.steps
        stepper = Stepper(self._moments.weight)
        here, curvature = self._curved(self._first_point())
        earlier = math.inf  # the size of the last step on this curvature
        for count in range(1, most + 1):
            noise = self._rounding(here.point.plane) / here.point.scale
            step, is_fresh = stepper.step(here, curvature, noise), earlier == math.inf
            if is_fresh and self._has_no_scale(step, noise):
                return self._solution(self._at_no_scale(here, curvature), 0.0, count)
            # On one curvature the steps shrink by a steady ratio, which foretells what is left.
            left = step.size if is_fresh else step.size * min(4 * step.size / earlier, 1.0)
            if left <= self._method.tol or step.size <= 4 * noise:
                return self._solution(step.end().plane, step.scale, count)
            if step.size < min(_NEAR, earlier / 8) and not step.flat_change.any():
                here, earlier = self._slopes(step.end()), step.size
            else:
                (here, curvature), earlier = self._curved(step.end()), math.inf
            if not (is_whole := step.size < 16 * noise or step.is_good_enough(here)):
                here, curvature = self._curved(step.best_part(here, self._slopes))
                earlier = math.inf
            stepper.learn(step, here, is_whole)
        solution = self._solution(here.point.plane, here.point.scale, most)
        return replace(solution, shortfall=f"Huber's fit had not settled after step {most:,}.")

    def _solution(self, plane: Plane, scale: float, steps: int) -> Solution:
        coef, intercept = plane.coef[None], np.array([plane.intercept])
        return replace(self._plain, coef=coef, intercept=intercept, scale=scale, passes=steps)

    def _first_point(self) -> Point:
        plane, epsilon, moments = self._start, self._method.epsilon, self._moments
        scale = rough_scale(self._problem.passes, moments.count, plane, epsilon)
        scale = max(scale, LEAST_SCALE * self._rounding(plane))
        if self._ridge is not None and scale < 1e-9 * moments.deviations[-1]:
            scale = moments.deviations[-1]  # the penalty will pull the plane off the rows
        return Point(plane, float(scale or abs(moments.mean[-1]) or 1.0), epsilon)

    def _rounding(self, plane: Plane) -> float:
        """About the error in working out a residual."""
        return EXACT * float(np.abs(plane.coef) @ self._sizes)

    def _total(self, of: Callable[[Run], T], point: Point) -> T:
        return self._problem.passes.reduce(partial(in_runs, of, point.plane, self._problem.n_jobs))

    def _slopes(self, point: Point, sums: Sums | None = None) -> Slopes:
        sums = sums or self._total(partial(Sums.of, point, None), point)
        net_weight, outside = self._moments.weight - sums.capped, sums.outside
        value = point.scale * (net_weight + sums.squares + 2 * sums.distances)
        if self._ridge is not None:
            shrinkage = self._ridge * point.plane.coef
            outside = outside - np.append(shrinkage, 0.0)
            value += float(shrinkage @ point.plane.coef)
        return Slopes(point, sums.inside, outside, sums.squares, net_weight, value)

    def _whitening(self, scale: float) -> Products:
        """A ridge counts as further rows, whose weight changes with the scale."""
        moments, centred = self._moments, self._method.fit_intercept
        if self._ridge is not None:
            further = np.diag(np.append(self._ridge * scale, 0.0))
            moments = replace(moments, exact_scatter=moments.exact_scatter + further)
        factor = factor_features(moments, centred)
        changes = whitened_changes(moments, factor, centred, self._start.origin)
        amplified = np.linalg.norm(
            changes[:, :-1] * (self._sizes * math.sqrt(moments.weight)), axis=1
        )
        return Products(changes, amplified.max(initial=0) > _WELL_CONDITIONED)

    def _curved(self, point: Point) -> tuple[Slopes, Curvature]:
        products = self._products or self._whitening(point.scale)
        sums, changes = self._total(partial(Sums.of, point, products), point), products.changes
        penalty: Floats | float = 0.0
        if self._ridge is not None:
            penalty = changes[:, :-1] * (self._ridge * point.scale) @ changes[:, :-1].T
        shares, directions = np.linalg.eigh(products.whitened(sums.products) + penalty)
        is_flat = shares < _FLAT
        root = (directions[:, ~is_flat] / np.sqrt(shares[~is_flat])).T
        if len(flat := directions[:, is_flat].T):
            outside = self._total(partial(products_outside, point, products), point)
            outside = products.whitened(outside) + penalty
            shares, directions = np.linalg.eigh(flat @ outside @ flat.T)
            least = 1e-14 * shares[-1] if shares[-1] > 0 else 1.0
            flat = (directions / np.sqrt(np.maximum(shares, least))).T @ flat
        return self._slopes(point, sums), Curvature(changes, root, flat)

    def _has_no_scale(self, step: Step, noise: float) -> bool:
        """Whether the plane is balanced, and the scale still falls where only rounding is left.
        Tied targets have no rounding, so there it is enough that it falls as fast as it may."""
        here = step.start
        if step.imbalance > max(_BALANCED, 4 * noise) or here.net_weight < here.squares:
            return False
        if (ratio := step.scale / here.point.scale) <= 2 * LEAST_SCALE * noise:
            return True
        if ratio > 2 * LEAST_RATIO:
            return False
        return len(set(self._total(partial(extremes_inside, here.point), here.point))) < 2

    def _at_no_scale(self, here: Slopes, curvature: Curvature) -> Plane:
        """The plane through the rows inside, with zeros for what is left of rounding errors."""
        (plane, scale, _), root = here.point, curvature.root @ curvature.changes
        plane = plane.moved(scale * (root @ here.inside) @ root)
        is_zero = np.abs(np.append(plane.coef * self._sizes, plane.level[0])) < 1e-9 * scale
        level = (0.0, 0.0) if is_zero[-1] else plane.level
        return Plane(plane.origin, np.where(is_zero[:-1], 0.0, plane.coef), level)
