"""A table's rows as least squares sees them: in the model's terms, less any absorbed effects, and
with each endogenous term as its first stage predicts it."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.design import Design
from leastwise.design.encoder import Encoder
from leastwise.design.rows import Rows
from leastwise.design.schema import Schema
from leastwise.fitting.tables.term_moments import TermMoments
from leastwise.inference.adjustments import Adjustments
from leastwise.inference.covariance.scores import Observed, as_terms
from leastwise.kernels.arrays import is_sparse
from leastwise.kernels.caching import cached_property
from leastwise.matrices.columns import Columns, dense_rows
from leastwise.matrices.predict import predict
from leastwise.moments.moments import Moments
from leastwise.solvers.exact.two_stage import Mixing, TwoStages


@dataclass(frozen=True)
class Observer:
    """Turns rows into working rows, on any thread or worker."""

    schema: Schema
    encoder: Encoder
    mixing: Mixing | None = None

    @property
    def width(self) -> int:
        return 1 if self.encoder.is_sparse and not self.mixing else self.encoder.size

    def __call__(self, rows: Rows) -> Observed:
        schema = self.schema
        X, y = as_terms(self.encoder.compact(rows)), rows.numbers[schema.target.name]
        if self.mixing:
            X = Columns([dense_rows(X, slice(None))]) if is_sparse(X) else X
            mixed = predict(X.beside(y), *self.mixing)
            X, y = Columns([mixed[:, :-1]]), mixed[:, -1]
        time = rows.numbers.get(schema.order.name) if schema.order else None
        return Observed(X, y, rows.weights(schema), rows.keys, time)


class WorkingRows:
    """Their summary, and what it takes to make them, from all that is kept of the table."""

    def __init__(self, design: Design, seen: TermMoments) -> None:
        self._seen, schema = seen, design.schema
        self.design = self._wide = design
        if schema.first_stage:
            self._wide = Design(replace(schema, blocks=schema.all_blocks), design.census)

    @cached_property
    def _wide_moments(self) -> Moments:
        moments = self._seen.moments_of(self._wide)
        assert moments is not None
        return moments

    @cached_property
    def stages(self) -> TwoStages | None:
        if not (schema := self.design.schema).first_stage:
            return None
        first = Design(replace(schema, blocks=schema.first_stage), self.design.census).terms
        places = {term: j for j, term in reversed([*enumerate(self._wide.terms)])}
        exogenous = np.array([places[term] for term in first], np.intp)
        return TwoStages(self._wide_moments, len(self.design.terms), exogenous, schema.intercept)

    @cached_property
    def _mixing(self) -> Mixing | None:
        return self.stages.second_stage() if self.stages else None

    @property
    def moments(self) -> Moments | None:
        if self._seen.moments is None:
            return None
        return self._wide_moments.mixed(*self._mixing) if self._mixing else self._wide_moments

    def adjustments(self) -> Adjustments | None:
        if not self.stages:
            return None
        total, spread = (
            self._wide_moments.products(c).hi[-1, -1] for c in (self.stages.centred, True)
        )
        return Adjustments(float(total), float(spread))

    def observer(self, mixing: Mixing | None = None) -> Observer:
        """Of the model's working rows, or of another `mixing` of its terms and instruments."""
        return Observer(self.design.schema, self._wide.encoder, mixing or self._mixing)
