"""All that is kept of the errors that a model made on unseen rows."""

from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable
from leastwise.fitting.intervals.scale import Coded, Covariates, Scale, learn_scale
from leastwise.fitting.intervals.tails import Tails, learn_tails
from leastwise.kernels.arrays import Floats

FEWEST_ERRORS = 19  # for a 90% interval
PREDICTION, DISTANCE, _WEIGHT = "prediction", "distance", "weight"
VALUE, GAP, LEVEL = "value of ", "gap in ", "level of "  # so that no column's name is taken
_LEAST_DISTANCES = 0.5  # their range: within less, leaving a row out would count for too much
_USUAL_LEVERAGE = 0.2
_SIDES = np.array([[-1], [1]])
_TIED, _TIED_SHARE, DISCRETE_SLACK = 4, 0.05, 0.02


@dataclass(frozen=True)
class Calibration:
    """An error is √(1 + leverage), times its row's `scale`, times a draw from the `tails`."""

    rows: int
    scale: Scale
    tails: Tails
    usual_leverage: float  # up to which the tails hold as they are
    is_discrete: bool  # whether many errors were equal, as with counts in a few categories
    unweighted: "Calibration | None" = None  # for a row with no weight, if `scale` needs one

    @classmethod
    def learn(cls, errors: Floats, covariates: Covariates, has_drift: bool) -> "Calibration":
        """From the errors of rows that their predictions did not learn from.

        If they drift, where they lay in one period says nothing of the next.
        """
        lasting = covariates.without(covariates.timed if has_drift else ())
        if np.ptp(covariates.numbers[DISTANCE]) < _LEAST_DISTANCES:
            lasting = lasting.without([DISTANCE])
        scale, scaled = learn_scale(errors / _widening(covariates), lasting)
        tails = learn_tails(scaled, covariates.numbers[PREDICTION], not has_drift)
        counts, unweighted = np.unique(errors, return_counts=True)[1], None
        is_discrete = bool(counts[counts >= _TIED].sum() > _TIED_SHARE * len(errors))
        usual = max(float(np.quantile(covariates.leverage, 0.8)), _USUAL_LEVERAGE)
        if _WEIGHT in scale.curves:
            unweighted = cls.learn(errors, covariates.without([_WEIGHT]), has_drift)
        return cls(len(errors), scale, tails, usual, is_discrete, unweighted)

    @property
    def highest_level(self) -> float:
        """A new error is the least or the greatest of all with probability 2 / (rows + 1)."""
        return (self.rows - 1) / (self.rows + 1)

    def check(self, design: Design) -> None:
        """Raise ValueError unless it is whole, and reads only what a row of this design has."""
        variables, tails, curves = variables_in(design), self.tails, self.scale.curves
        values = [name for name in variables if name not in design.levels]
        numbers = {VALUE + name for name in values}
        numbers |= {GAP + name for name in values if design.census.numbers[name].missing}
        numbers |= {PREDICTION, DISTANCE, *[_WEIGHT] * bool(design.schema.weight)}
        rising = (tails.shares[::-1], tails.knots, *(curve.knots for curve in curves.values()))
        if not (
            curves.keys() <= numbers
            and self.scale.levels.keys() <= {LEVEL + n for n in variables if n in design.levels}
            and (_WEIGHT in curves) == bool(self.unweighted)
            and all(len(curve.values) == len(curve.knots) > 1 for curve in curves.values())
            and all(len(each) and (np.diff(each) > 0).all() for each in rising)
            and len(tails.lower) == len(tails.upper) == len(tails.shares)
            and all(len(row) == len(tails.knots) for row in tails.lower + tails.upper)
            and np.less_equal(tails.lower, tails.upper).all()
        ):
            raise ValueError("its calibration does not go with its columns")
        if self.unweighted:
            self.unweighted.check(design)

    def offsets(self, covariates: Covariates, level: float) -> Floats:
        """(2, rows): what to add to each prediction for its lower and its upper bound."""
        quantiles = self.tails.at(covariates.numbers[PREDICTION], (1 - level) / 2)
        offsets: Floats = quantiles * (self.scale.of(covariates) * _widening(covariates))
        if (high := covariates.leverage > self.usual_leverage).any():
            unusual = covariates.leverage[high]
            share = (unusual - self.usual_leverage) / (1 + unusual)
            offsets[:, high] = _evened(offsets[:, high], share)
        # Leaving a row out takes its error further from zero. That narrows an interval where the
        # prediction lies outside it, and can lose a common value that a bound sits on.
        is_outside = np.array([offsets[0] > 0, offsets[1] < 0])
        if self.is_discrete or is_outside.any():
            slack = np.minimum(3 * covariates.leverage, 1)
            slack = DISCRETE_SLACK + slack if self.is_discrete else slack * is_outside
            offsets += np.abs(offsets) * slack * _SIDES
        if self.unweighted and (gaps := np.isnan(covariates.numbers[_WEIGHT])).any():
            return np.where(gaps, self.unweighted.offsets(covariates, level), offsets)
        return offsets


def covariates_of(design: Design, rows: Rows, predictions: Floats, leverage: Floats) -> Covariates:
    """A row's distance from the others is its leverage, in a form that outlasts an update."""
    schema, distance = design.schema, np.log1p(leverage * design.census.rows)
    numbers = {PREDICTION: predictions, DISTANCE: distance}
    if weight := schema.weight:
        given = rows.numbers.get(weight.name, np.zeros(len(rows)))
        numbers[_WEIGHT] = np.log(np.where(given > 0, given, np.nan))
    likely, categories = tuple(numbers), {}
    for name in variables_in(design):
        if name in design.levels:
            codes, meanings = design.encoder.levels(rows, [name])
            categories[LEVEL + name] = Coded(codes, [level for (level,) in meanings])
        else:
            numbers[VALUE + name] = rows.numbers[name]
            if design.census.numbers[name].missing:
                numbers[GAP + name] = 1.0 * rows.gaps(name)
    timed = [VALUE + v.name for v in schema.features if _has_date(schema, v)]
    return Covariates(numbers, categories, leverage, likely, [DISTANCE, *timed])


def variables_in(design: Design) -> list[str]:
    """Those of its terms, which are the ones that a row must have to be predicted."""
    names = (name for term in design.terms for name, _ in (*term.powers, *term.levels))
    return [*dict.fromkeys(names)]


def _has_date(schema: Schema, variable: Variable) -> bool:
    return any(column.kind == "date" for column in schema.columns_of([variable]))


def _evened(offsets: Floats, share: Floats) -> Floats:
    """The prediction's own error lacks the skew of the noise. So the shorter side gains on the
    longer, by the `share` of the variance that an unusual leverage brings."""
    reaches = np.maximum(offsets * _SIDES, 0)
    evened = np.hypot(reaches * np.sqrt(1 - share), reaches.max(axis=0) * np.sqrt(share))
    return np.asarray(offsets + _SIDES * (evened - reaches))


def _widening(covariates: Covariates) -> Floats:
    return np.asarray(np.sqrt(1 + covariates.leverage))
