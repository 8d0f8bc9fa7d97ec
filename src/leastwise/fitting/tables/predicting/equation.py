"""A fitted equation, and its answers for rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.design.rules import TOO_LARGE, without_rule
from leastwise.diagnostics.pinball import PlainQuantile
from leastwise.diagnostics.scores import Misses
from leastwise.fitting.effects import Effects
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.inference.uncertainty import Uncertainty
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import solve, with_exact_dependencies
from leastwise.wording import listed

_INVOLVED = 1e-7  # of a dependency's largest coefficient
_NEGLIGIBLE = 1e-6  # of its tolerance


@dataclass(frozen=True)
class Dependency:
    """A combination of terms, levels among them, that was zero in every training row.

    Where it is not, the prediction would change with the choice of base levels.
    """

    coef: Floats
    intercept: float
    tolerance: float
    names: tuple[str, ...]  # of the variables in it

    @property
    def reason(self) -> str:
        return f"the training rows cannot tell apart the effects of {listed(self.names)} here"


@dataclass(frozen=True)
class Equation:
    """A coefficient for each of the design's terms, as they were fitted."""

    design: Design
    coef: Floats
    intercept: float
    dependencies: Sequence[Dependency] = ()
    # If this one answers every row, taking averages for what is unknown: the one that does not.
    strict: "Equation | None" = None
    effects: Effects | None = None
    plain: PlainQuantile | None = None  # the guess that a quantile has to beat
    for_new_levels: "Equation | None" = None  # of one effect, if it spans some terms

    @classmethod
    def of(
        cls, fit: Fit, seen: TermMoments, averages: bool = False,
        dependencies: Sequence[Dependency] | None = None,
    ) -> "Equation":  # fmt: skip
        """The little of a fit that predicting takes. `seen` is the summary that it came from, in
        which the `dependencies` are found unless they are given."""
        design, solution = fit.design, fit.solution
        assert design is not None
        if fit.effects:
            equation = cls(design, solution.coef[0], 0.0, effects=fit.effects)
            if not averages:
                return equation
            between = _between_levels(fit, seen, equation)
            return replace(equation, strict=equation, for_new_levels=between)
        if dependencies is None:
            dependencies = _dependencies(design, fit, seen)
        equation = cls(design, solution.coef[0], float(solution.intercept[0]), dependencies)
        if solution.plain_quantile is not None:
            guess = float(equation.in_target_units(np.array(solution.plain_quantile)))
            equation = replace(equation, plain=PlainQuantile(fit.method.quantile, guess))
        if not averages:
            return equation
        if (
            fit.method.is_least_squares
            and not fit.adjustments
            and (dependencies or design.combinations)
        ):
            # The shortest solution with a term for every level favours no base.
            design = Design(design.schema, design.census, every_level=True)
            if moments := seen.moments_of(design):
                solution = solve(moments, fit_intercept=design.schema.intercept)
        coef, intercept = solution.coef[0], float(solution.intercept[0])
        return cls(design, coef, intercept, (), equation, plain=equation.plain)

    @property
    def target_mean(self) -> float:
        """The guess that the equation has to beat."""
        return self.design.means[self.design.schema.target.name]

    def misses(self, actual: Floats, predicted: Floats, weights: Floats | None) -> Misses:
        return Misses.of(actual, predicted, weights, self.target_mean, self.plain)

    def misses_on(
        self, moments: Moments, mae: float = math.nan, is_estimate: bool = False
    ) -> Misses:
        """The errors on summarised rows."""
        return Misses.from_moments(
            moments, self.coef, self.intercept, self.target_mean, mae, is_estimate
        )

    def linear(self, rows: Rows) -> Floats:
        """The equation's value, which for a logged target is the logarithm of the prediction."""
        values = self.with_effects(rows)
        if self.for_new_levels and self.effects:
            is_new = self.effects.levels[0].index.find(rows.keys) < 0
            return np.where(is_new, self.for_new_levels.linear(rows), values)
        return values

    def with_effects(self, rows: Rows) -> Floats:
        """The terms, and the intercept or the absorbed effects."""
        with np.errstate(all="ignore"):
            constant = self.effects(rows) if self.effects else self.intercept
            return self.design.encoder.combine(rows, self.coef, self.shares) + constant

    @cached_property
    def shares(self) -> dict[str, dict[str, float]] | None:
        """Each level's share of its category, if the equation takes averages."""
        rows = self.design.census.rows
        return (
            {
                name: {level: seen.rows / rows for level, seen in levels.items()}
                for name, levels in self.design.levels.items()
            }
            if self.strict
            else None
        )

    def in_target_units(self, linear: Floats) -> Floats:
        """Undo the target's logarithm, if it has one."""
        with np.errstate(over="ignore"):
            return np.exp(linear) if self.design.schema.target.is_log else linear

    def without_rule(self, rows: Rows) -> dict[str, Mask]:
        """The rows of which the training rows say too little, by reason."""
        if self.strict:
            return self.strict.without_rule(rows)
        reasons = without_rule(self.design, rows)
        reasons |= self.effects.without_rule(rows) if self.effects else {}
        undecided = ~rows.in_any(reasons.values())
        for each in self.dependencies:
            involved = np.flatnonzero(each.coef)
            encoder = self.design.encoder_of([self.design.terms[j] for j in involved])
            with np.errstate(all="ignore"):
                gap = np.abs(encoder.combine(rows, each.coef[involved]) + each.intercept)
            suspects = np.flatnonzero(undecided & (gap > each.tolerance))
            if len(suspects):
                size = 1 + encoder.combine(rows[suspects], each.coef[involved], absolute=True)
                broken = suspects[gap[suspects] > each.tolerance * size]
                if len(broken):
                    reasons.setdefault(each.reason, np.zeros(len(rows), bool))[broken] = True
                    undecided[broken] = False
        return reasons

    def predict(self, rows: Rows) -> tuple[Floats, dict[str, Mask]]:
        """Predictions, and the rows that have no rule. Unless it averages, those are NaN."""
        values, reasons = self.in_target_units(self.linear(rows)), self.without_rule(rows)
        blank = rows.in_any(() if self.strict else reasons.values())
        if (overflow := ~np.isfinite(values) & ~blank).any():
            reasons[TOO_LARGE] = overflow
        values[blank | overflow] = np.nan
        return values, reasons


def _between_levels(fit: Fit, seen: TermMoments, strict: Equation) -> Equation | None:
    """An effect holds the part of the terms that it spans, such as a shop's size. A new level gets
    that part back from a regression of the effect on them."""
    design, coef = strict.design, strict.coef
    if design.schema.absorbed[1:] or not len(spanned := fit.whitening.null_directions.coef):
        return None
    moments = seen.moments_of(design)
    assert moments
    mixing = np.vstack([np.pad(spanned, ((0, 0), (0, 1))), np.append(-coef, 1)])
    noise = (_INVOLVED * np.abs(spanned) @ np.sqrt(np.abs(moments.scatter.diagonal()[:-1]))) ** 2
    line = solve(with_exact_dependencies(moments.mixed(mixing), noise), fit_intercept=True)
    return Equation(design, coef + line.coef[0] @ spanned, float(line.intercept[0]), (), strict)


def _dependencies(design: Design, fit: Fit, seen: TermMoments) -> list[Dependency]:
    is_settled = fit.method.penalty or fit.solution.rank == len(design.terms)
    if is_settled or not (design.levels and seen.moments):
        return []
    moments = seen.moments_of(design) if fit.adjustments else fit.moments
    assert moments
    return dependencies_in(design, moments, with_levels=True)


def dependencies_in(
    design: Design, moments: Moments, with_levels: bool = False
) -> list[Dependency]:
    """All of them, or only those that have levels among their terms."""
    directions, found = Uncertainty(moments, design.schema.intercept).null_directions, []
    sizes = np.sqrt(moments.squares()[:-1] / moments.weight)
    for coef, intercept, tolerance in zip(*directions, strict=True):
        part = np.abs(coef) * np.where(sizes > 0, sizes, 1.0)
        terms = [design.terms[j] for j in np.flatnonzero(part > _INVOLVED * part.max())]
        if not with_levels or any(term.levels for term in terms):
            names = dict.fromkeys(
                name for term in terms for name, _ in (*term.powers, *term.levels)
            )
            coef = np.where(part < _NEGLIGIBLE * tolerance, 0.0, coef)
            found.append(Dependency(coef, float(intercept), float(tolerance), tuple(names)))
    return found
