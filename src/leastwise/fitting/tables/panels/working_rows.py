"""A table's rows as least squares sees them: in the model's terms, less any absorbed effects, and
with each endogenous term as its first stage predicts it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.fitting.effects import Effects, Levels, codes_of, without_singletons
from leastwise.fitting.tables.reading.term_moments import TermMoments
from leastwise.inference.adjustments import Adjustments
from leastwise.inference.covariance.scores import Observed, as_terms
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.kernels.numbering import Codes
from leastwise.matrices.columns import Columns
from leastwise.matrices.predict import predict
from leastwise.moments.factor import require_light_rows, rounding_noise
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.least_squares import with_exact_dependencies
from leastwise.solvers.exact.two_stage import Mixing, TwoStages
from leastwise.solvers.method import Method

ABSORBED_LEVERAGE = "(absorbed leverage)"  # a number that rows with several effects must bring


@dataclass(frozen=True)
class Observer:
    """Turns rows that were learned into working rows, on any thread or worker."""

    schema: Schema
    encoder: Encoder
    mixing: Mixing | None = None
    levels: Sequence[Levels] = ()
    tables: Sequence[Floats] = ()
    """Each effect on each of the encoder's terms and on the target."""
    needs_leverage: bool = False

    @property
    def width(self) -> int:
        is_sparse = self.encoder.is_sparse and not (self.mixing or self.levels)
        return 1 if is_sparse else self.encoder.size

    def __call__(self, rows: Rows, codes: Sequence[Codes] = ()) -> Observed:
        """Singletons are left out. The `codes` of the rows' levels may be at hand."""
        (rows, codes), schema = self._kept(rows, codes), self.schema
        weights, leverage = rows.weights(schema), None
        if self.needs_leverage and self.levels[1:]:
            leverage = rows.numbers[ABSORBED_LEVERAGE]
        elif self.needs_leverage and self.levels:
            leverage = (1.0 if weights is None else weights) / self.levels[0].weights[codes[0]]
        time = rows.numbers.get(schema.order.name) if schema.order else None
        return Observed(*self.values(rows, codes), weights, rows.keys, time, leverage)

    def _kept(self, rows: Rows, codes: Sequence[Codes]) -> tuple[Rows, Sequence[Codes]]:
        kept = without_singletons(self.levels, codes := codes or codes_of(self.levels, rows))
        return (rows, codes) if kept is None else (rows.where(kept), [own[kept] for own in codes])

    def as_stored(self, rows: Rows, codes: Sequence[Codes]) -> Observed | None:
        """As `Batch.as_stored`."""
        if self.mixing or not self.encoder.has_views:
            return None
        (rows, codes), schema = self._kept(rows, codes), self.schema
        y, effects = rows.numbers[schema.target.name], [*zip(codes, self.tables, strict=True)]
        return Observed(
            self.encoder.views(rows), y, rows.weights(schema), rows.keys, effects=effects
        )

    def values(self, rows: Rows, codes: Sequence[Codes]) -> tuple[Any, Floats]:
        """The terms and the target, of rows with these codes for their levels."""
        y = rows.numbers[self.schema.target.name]
        if not (self.levels or self.mixing):
            return as_terms(self.encoder.compact(rows)), y
        both = (
            self.encoder.columns(rows)[:] if self.encoder.size else Columns([np.empty((len(y), 0))])
        ).beside(y)
        if self.levels:
            from leastwise.solvers.absorbing.residuals import Within

            both = Within(both, codes, self.tables)[:]
        values = predict(both, *self.mixing) if self.mixing else both.to_array()
        return Columns([values[:, :-1]]), values[:, -1]


class WorkingRows:
    """Their summary, and what it takes to make them, from all that is kept of the table."""

    def __init__(self, design: Design, seen: TermMoments) -> None:
        self.seen, self.absorbed, schema = seen, seen.absorbed, design.schema
        self.design = self._wide = design
        if schema.first_stage:
            self._wide = Design(replace(schema, blocks=schema.all_blocks), design.census)

    @classmethod
    def of(cls, schema: Schema, seen: TermMoments, method: Method) -> "WorkingRows":
        return cls(Design(schema, seen.census, method.depends_on_origin), seen)

    @cached_property
    def _recipe(self) -> Floats:
        """From the summary's columns to the terms, the instruments and the target."""
        recipe = np.zeros((len(self.seen.terms) + 1, len(self._wide.terms) + 1))
        recipe[:-1, :-1], recipe[-1, -1] = self.seen.recipe(self._wide), 1
        return recipe

    @cached_property
    def _wide_moments(self) -> Moments:
        moments = self.seen.moments_of(self._wide)
        assert moments is not None
        if not self.absorbed:
            return moments
        assert self.seen.moments
        norms = np.sqrt(np.abs(self.seen.moments.scatter.diagonal()))
        errors = ((self.absorbed.accuracy * norms) @ np.abs(self._recipe))[:-1]
        within = self.absorbed.within
        if not self.seen.is_in_terms_of(self._wide):
            within = within.mixed(self._recipe.T)
        within = with_exact_dependencies(within, rounding_noise(moments, True) + errors**2)
        require_light_rows(
            replace(within, exact_mean=moments.exact_mean, heaviest=moments.heaviest), True
        )
        return within

    @cached_property
    def stages(self) -> TwoStages | None:
        if not (schema := self.design.schema).first_stage:
            return None
        first = Design(replace(schema, blocks=schema.first_stage), self.design.census).terms
        places = {term: j for j, term in reversed([*enumerate(self._wide.terms)])}
        exogenous = np.array([places[term] for term in first], np.intp)
        return TwoStages(
            self._wide_moments, len(self.design.terms), exogenous, schema.has_constant_term
        )

    @cached_property
    def _mixing(self) -> Mixing | None:
        return self.stages.second_stage() if self.stages else None

    @property
    def moments(self) -> Moments | None:
        if self.seen.moments is None:
            return None
        return self._wide_moments.mixed(*self._mixing) if self._mixing else self._wide_moments

    def adjustments(self) -> Adjustments | None:
        if absorbed := self.absorbed:
            levels = {each.name: each.count for each in absorbed.levels}
            within = float(absorbed.within.scatter[-1, -1])
            return Adjustments(
                absorbed.spread, absorbed.spread, within, absorbed.parameters, levels
            )
        if not self.stages:
            return None
        total, spread = (
            self._wide_moments.products(c).hi[-1, -1] for c in (self.stages.centred, True)
        )
        return Adjustments(float(total), float(spread))

    def effects(self, coef: Floats) -> Effects | None:
        """What the terms, with these coefficients, leave for each level."""
        if not self.absorbed:
            return None
        contrast = np.zeros(len(self._wide.terms) + 1)
        contrast[: len(coef)], contrast[-1] = -coef, 1
        effects, design = self.absorbed.effects(self._recipe @ contrast), self.design
        moved = design.shift_matrix(design.shifts).hi[0, 1:] @ coef if design.shifts else 0.0
        return replace(effects, constant=effects.constant - float(moved))

    def observer(self, mixing: Mixing | None = None, needs_leverage: bool = False) -> Observer:
        """Of the model's working rows, or of another `mixing` of its terms and instruments."""
        wide = self._wide
        fills = {name: s.mean for name, s in wide.census.numbers.items() if s.missing}
        encoder = Encoder(wide.terms, fills, wide.spellings, wide.shifts)
        observer = Observer(self.design.schema, encoder, mixing or self._mixing)
        if not self.absorbed:
            return observer
        return replace(
            observer,
            levels=self.absorbed.levels,
            tables=self._tables,
            needs_leverage=needs_leverage,
        )

    @cached_property
    def _tables(self) -> Sequence[Floats]:
        assert self.absorbed
        tables, design = self.absorbed.tables, self.design
        if self.seen.is_in_terms_of(self._wide) and not design.shifts:
            return tables
        tables = [table @ self._recipe for table in tables]
        if design.shifts:
            tables[0][:, :-1] += design.shift_matrix(design.shifts).hi[0, 1:]
        return tables
