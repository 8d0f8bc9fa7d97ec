"""Huber's regression as scikit-learn has it. With r the residuals, w the weights and s the scale,
it minimises the convex function

    Σ w·s·(1 + H(r / s)) + alpha·‖coef‖²

where H(z) = z² if |z| ≤ epsilon, and else 2·epsilon·|z| − epsilon².
"""

import math
from dataclasses import replace

from leastwise.moments.moments import Moments
from leastwise.solvers.method import Method
from leastwise.solvers.robust.huber.bracket import MOST_TRIALS, Bracket
from leastwise.solvers.robust.huber.newton import Newton
from leastwise.solvers.robust.plane import rounding_error
from leastwise.solvers.robust.problem import Problem
from leastwise.solvers.solution import Solution


def solve_huber(problem: Problem) -> Solution:
    """A standardised ridge has the meaning that it has in least squares, whatever the target's
    units: its alpha is divided by the scale that results."""
    method = problem.method
    if not method.penalty:
        return _unpenalised(problem)
    if not method.standardise:
        return Newton(problem, method.alpha).solve()
    unit = float(problem.moments.deviations[-1]) or 1.0
    guess, last, bracket = -math.log(unit), (0.0, 0.0), None  # at the logarithm of 1 / s
    for _ in range(MOST_TRIALS):
        solution = Newton(problem, method.alpha * math.exp(guess)).solve()
        miss = guess + math.log(solution.scale or 1e-12 * unit)
        if bracket:
            bracket.narrow(guess, miss)
        elif miss * last[1] < 0:
            bracket = Bracket(*min(last, (guess, miss)), *max(last, (guess, miss)))
        last, guess = (guess, miss), bracket.guess if bracket else guess - miss
        if abs(guess - last[0]) < 1e-8:
            return solution
        problem = replace(problem, start=solution if solution.scale else None)
    return replace(solution, shortfall="The penalty on Huber's fit had not settled.")


def _unpenalised(problem: Problem) -> Solution:
    """With no scale the loss is the median's. If the weights are stiff too, only that exact solver
    feels the light rows."""
    solution = Newton(problem, 0.0).solve()
    if solution.scale or problem.moments.heaviest is None:
        return solution
    from leastwise.solvers.robust.quantile.solve import solve_quantile

    median = replace(problem.method, loss="quantile", quantile=0.5)
    exact = solve_quantile(replace(problem, method=median))
    return replace(exact, scale=0.0, passes=solution.passes + exact.passes)


def outlier_limit(method: Method, moments: Moments, solution: Solution) -> float:
    """The size of residual beyond which a row is discounted."""
    return max(method.epsilon * (solution.scale or 0.0), rounding_error(moments, solution))
