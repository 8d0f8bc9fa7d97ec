"""All that the report's scripts need to predict a row, explain it and bound it, as plain data."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.design.keys import as_text
from leastwise.design.schema import Column
from leastwise.design.terms import Term
from leastwise.fitting.by_column.axes import LevelAxis
from leastwise.fitting.by_column.view import ColumnView
from leastwise.fitting.graph.columns import MICROSECONDS, Reader
from leastwise.fitting.graph.equations import broken, linear_and_reasons
from leastwise.fitting.graph.nodes import (
    Cell,
    Input,
    Node,
    apply,
    by_code,
    lookup,
    product,
    total,
    walk,
)
from leastwise.fitting.graph.plain_data import PlainGraph, plain
from leastwise.fitting.graph.ranges import missing
from leastwise.fitting.graph.terms import Terms
from leastwise.fitting.intervals import calibration as covariate
from leastwise.fitting.intervals.bounds import Bounds
from leastwise.fitting.intervals.calibration import Calibration
from leastwise.fitting.intervals.leverage import Leverage
from leastwise.fitting.tables.predicting.equation import dependencies_in
from leastwise.inference.covariance.robust import LONE_INFLUENCE
from leastwise.inference.distributions import critical_t
from leastwise.kernels.arrays import Floats
from leastwise.wording import spelled

Plain = dict[str, Any]

_FEWEST_DIGITS = 6


class Calculator:
    """The `controlled` columns come first. Any others in its terms keep their typical values."""

    def __init__(self, view: ColumnView, controlled: Sequence[str]) -> None:
        self._view, self._controlled, self._design = view, controlled, view.equation.design
        self._effects = view.equation.effects
        self._levels = self._effects.levels if self._effects else ()
        indexes = [each.index for each in self._levels]
        self._reader = Reader(self._design, indexes, spells_levels=True)
        self._terms = Terms(self._design, self._reader)
        self._ids = functools.cache(self._reader.ids)
        self._names = [*dict.fromkeys([*controlled, *view.strengths, *view.axes])]
        self._offered = {
            name: self._cells(axis)
            for name, axis in view.axes.items()
            if isinstance(axis, LevelAxis)
        }

    def described(self, bounds: Bounds | None) -> Plain:
        self._graph = PlainGraph(self._names, self._offered)
        view, terms, add = self._view, self._terms, self._graph.add
        linear, reasons = linear_and_reasons(view.equation, terms, self._reader)
        others = self._names[len(self._controlled) :]
        return {
            "columns": [*map(self._control, self._controlled)],
            "fixed": [self._fixed_cell(name) for name in others if name in view.strengths],
            "linear": add(linear),
            "isLog": view.schema.target.is_log,
            "average": view.contributions.average,
            "spread": float(np.std(view.drawn.predicted[view.drawn.is_random])),
            "reasons": [
                (spelled(reason.text), add(reason.condition))
                for reason in (*terms.faults(), *reasons)
                if reason.condition != 0 and not (others and self._is_fixed(reason.condition))
            ],
            "interval": bounds and self._interval(bounds),
            "graph": self._graph.entries,
        }

    def _is_fixed(self, node: Node) -> bool:
        read = (each.name for each in walk([node]) if isinstance(each, Input))
        return set(self._controlled).isdisjoint(read)

    def values(self, name: str, points: Floats) -> list[Cell | None]:
        """As a control holds them: a date in microseconds, and a level by its place."""
        column = self._view.schema.column[name]
        values = points.tolist() if name in self._offered else _as_read(column, points)
        return [int(x) if x.is_integer() and abs(x) < 1e18 else plain(x) for x in values]

    def _cells(self, axis: LevelAxis) -> list[Cell]:
        name, cells = axis.column.name, axis.cells
        if name in cells.numbers:
            return [*_as_read(axis.column, cells.numbers[name])]
        if name in cells.labels:
            return [cells.labels[name].spellings[code] for code in cells.labels[name].codes]
        return [*as_text(cells.keys[name]).fill_null("")]

    def _fixed_cell(self, name: str) -> Cell | None:
        typical = self._view.typical[name]
        if name in self._offered:
            return plain(self._offered[name][int(typical)])
        return self.values(name, np.array([typical]))[0]

    def _control(self, name: str) -> Plain:
        view, axis = self._view, self._view.axes[name]
        control = {
            "name": name,
            "typical": self.values(name, np.array([view.typical[name]]))[0],
            "contribution": self._graph.add(self._contribution(name)),
        }
        if isinstance(axis, LevelAxis):
            cells = [*map(plain, self._offered[name])]
            return control | {"kind": "level", "labels": axis.labels, "cells": cells}
        return control | {
            "kind": axis.column.kind,
            "origin": axis.column.origin,
            "isZoned": bool(axis.column.zone),
            "range": self.values(name, np.array([axis.low, axis.high])),
            "clip": self.values(name, np.array(view.clips.get(name, ()), np.float64)),
            "isTrainingRange": axis.is_training_range and view.knows_training,
            "isWhole": axis.is_whole,
            "hasGaps": axis.has_gaps,
        }

    def _contribution(self, name: str) -> Node:
        """As `Contributions.of` has it, on the scale that was fitted."""
        parts: list[Node] = []
        if share := self._view.contributions.shares.get(name):
            parts += [*self._terms.parts(share.encoder, share.coef), float(share.constant)]
        for place, levels in enumerate(self._levels):
            if self._effects and name in (names := levels.index.names):
                parts.append(self._by_level(place, self._effects.values[place] / len(names)))
        return total(parts)

    def _by_level(self, place: int, values: Floats) -> Node:
        return by_code(*self._ids(self._levels[place].index), values)

    def _interval(self, bounds: Bounds) -> Plain:
        assert bounds.leverage
        method = (
            self._calibrated(bounds.calibration.unweighted or bounds.calibration, bounds.level)
            if bounds.calibration
            else _classical(bounds)
        )
        return {"leverage": self._leverage(bounds.leverage)} | method

    def _leverage(self, leverage: Leverage) -> Plain:
        """As `Leverage.of_new` has it."""
        own, add = leverage.for_new_rows, self._graph.add
        terms, centres = [*map(self._term, self._design.terms)], own.centre.tolist()
        if own.fit.effects:
            centres = [self._by_level(0, each) for each in own.observer.tables[0].T[:-1]]
        widenings = (
            self._by_level(place, 1 + each.is_counted * leverage.mean_weight / each.weights)
            for place, each in enumerate(self._levels)
        )
        ties = (
            dependencies_in(self._design, own.fit.require_moments()) if own.needs_estimable else []
        )
        return {
            "centred": [add(apply("-", *pair)) for pair in zip(terms, centres, strict=True)],
            "constant": own.constant,
            "whitener": self._columns_of(own),
            "meanWeight": leverage.mean_weight,
            "ofEffects": add(total([product(widenings), -1.0])),
            "broken": [add(broken(each, self._design, self._terms)) for each in ties],
        }

    def _columns_of(self, leverage: Leverage) -> list[list[float]]:
        """Of the whitener, but for the constant's, to the digits that cancellation calls for."""
        moments, whitener = leverage.fit.require_moments(), leverage.whitener[:, 1:]
        norms = np.sqrt(np.abs(moments.products(leverage.fit.method.fit_intercept).hi.diagonal()))
        cancelling = (norms[:-1] @ np.abs(whitener)).max(initial=1)
        return _listed(whitener.T, _FEWEST_DIGITS + math.ceil(math.log10(cancelling)))

    def _term(self, term: Term) -> Node:
        return total(self._terms.parts(self._design.encoder_of([term]), np.ones(1)))

    def _calibrated(self, calibration: Calibration, level: float) -> Plain:
        """As `Calibration.offsets` has it."""
        scale, tails, variables = calibration.scale, calibration.tails, self._terms.variables
        effects = []
        for name, by_level in scale.levels.items():
            codes = variables.codes[name := name.removeprefix(covariate.LEVEL)]
            entries: dict[tuple[int, ...], float]
            entries = {(codes[key],): value for key, value in by_level.items() if key in codes}
            effects.append(lookup([variables.level(name)], entries))
        return {
            "calibration": {
                "curves": [
                    (self._covariate(name), curve.knots, curve.values)
                    for name, curve in scale.curves.items()
                ],
                "ofLevels": self._graph.add(total(effects)),
                "unit": scale.unit,
                "knots": tails.knots,
                "tails": tails.at(np.array(tails.knots), (1 - level) / 2).tolist(),
                "usualLeverage": calibration.usual_leverage,
                "discreteSlack": covariate.DISCRETE_SLACK if calibration.is_discrete else None,
                "rows": self._design.census.rows,
            }
        }

    def _covariate(self, name: str) -> Any:
        """An operand, or the name of what the script works out."""
        if name in (covariate.PREDICTION, covariate.DISTANCE):
            return name
        number = self._terms.variables.number
        if name.startswith(covariate.GAP):
            return self._graph.add(missing(number(name.removeprefix(covariate.GAP))))
        return self._graph.add(number(name.removeprefix(covariate.VALUE)))


def _as_read(column: Column, values: Floats) -> list[float]:
    """By a graph's input."""
    return [*(np.rint(values * MICROSECONDS) if column.kind == "date" else values).tolist()]


def _classical(bounds: Bounds) -> Plain:
    """As `Bounds.around` has it, for a row of average weight."""
    fit, exact = bounds.fit, bounds.fit.require_uncertainty()
    robust, deviation = None if fit.effects else fit.robust, float(exact.residual_sd[0])
    df = robust.degrees_of_freedom(exact.df_residual) if robust else exact.df_residual
    return {
        "margin": deviation * critical_t(bounds.level, df),
        "robust": robust
        and {
            "root": _listed(robust.root / (deviation or 1), _FEWEST_DIGITS + 1),
            "start": int(not exact.fit_intercept),
            "signs": robust.signs.tolist(),
            "loneRows": _listed(robust.lone_rows / LONE_INFLUENCE, 17),
        },
    }


def _listed(matrix: Floats, digits: int) -> list[list[float]]:
    """Each row without its last zeros, which are half of a triangle."""
    return [[float(f"{x:.{digits}g}") for x in np.trim_zeros(row, "b").tolist()] for row in matrix]
