"""What a saved estimator of arrays predicts with, apart from scikit-learn; and its answers for
the rows of files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.schema import Column
from leastwise.errors import InputError, quoted
from leastwise.fitting.fit import Fit
from leastwise.fitting.tables.predicting.answers import Answers, Caveats, Unknown
from leastwise.fitting.target_groups import prediction_origin
from leastwise.inference.distributions import check_level
from leastwise.kernels.arrays import Floats
from leastwise.kernels.pipeline import map_ahead
from leastwise.kernels.threads import thread_count
from leastwise.matrices.columns import Columns
from leastwise.matrices.predict import predict
from leastwise.sources.cells.parser import Parser
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.table import Cells, Loader, Table
from leastwise.sources.tables.counts import Occurrences
from leastwise.sources.tables.observations import REMARKS
from leastwise.sources.tables.odd_cells import OddCells
from leastwise.sources.tables.tables import Advance, Piece
from leastwise.wording import option

_TRUTHS = {"True": "1", "true": "1", "TRUE": "1", "False": "0", "false": "0", "FALSE": "0"}


@dataclass(frozen=True)
class EstimatorLine:
    name: str
    names: list[str] | None
    targets: list[str]
    coef: Floats
    """(targets, features)"""
    intercept: Floats
    fits: list[Fit]
    """Empty for descent and the baselines."""

    @property
    def means(self) -> Floats | None:
        moments = self.fits[0].moments if self.fits else None
        return None if moments is None else moments.mean[: moments.n_features]


class LineAnswerer:
    """Applies the line to tables, as an `Answerer` does a model. `level` asks for intervals."""

    def __init__(
        self, line: EstimatorLine, options: ReadOptions, unknown: Unknown, level: float | None,
        kind: str,
    ) -> None:  # fmt: skip
        if line.names is None:
            raise InputError(
                f"This {line.name} was fitted to columns without names, so they cannot be found "
                "in a file. Fit it to a data frame, or predict in Python."
            )
        self.can_average = line.means is not None
        if unknown == "average" and not self.can_average:
            raise InputError(
                f"This {line.name} keeps no means, which {option('unknown', 'average')} needs."
            )
        if level is not None:
            check_level(level)
            if not line.fits:
                raise InputError(f"A {line.name} gives no {option('interval')}.")
            line.fits[0].require_uncertainty()
        self._line, self._names, self._options = line, line.names, options
        self._unknown, self._level, self._kind = unknown, level, kind
        self._origin, self._intercept = prediction_origin(line.fits, line.coef, line.intercept)
        self.titles = ["prediction"] if level is None else ["prediction", "lower", "upper"]
        if len(line.targets) > 1:
            self.titles = [f"{target}_{what}" for what in self.titles for target in line.targets]

    def open(self, piece: Piece) -> Table:
        return piece.open(self._options, self._names)

    def answers(
        self, table: Table, piece: Piece, advance: Advance, whole: bool = True
    ) -> Iterator[tuple[Cells, Answers]]:
        parser = Parser(table, [*map(Column, self._names)], self._options)

        def work(load: Loader) -> tuple[Cells, Answers]:
            return (batch := load()), self._answer(parser, batch)

        loaders = table.loaders(table.names, piece.groups)
        for batch, answers in map_ahead(work, loaders, thread_count()):
            advance(len(batch.lines), batch.share)
            yield batch, answers

    def _answer(self, parser: Parser, batch: Cells) -> Answers:
        parsed, table = parser.parse(batch), parser.table
        if parsed.faults:  # a frame's true and false were numbers
            text = (pl.col(n).replace(_TRUTHS) for n in parser.columns if _is_text(batch, n))
            parsed = parser.parse(replace(batch, cells=batch.cells.with_columns(text)))
        faults = [] if parser.skips_unreadable else parsed.faults
        odd = OddCells.of(parser, parsed if parser.skips_unreadable else replace(parsed, faults=[]))
        if batch.ragged and not parser.skips_unreadable:
            raise odd.error()
        rows = parsed.rows
        gaps = {name: np.isnan(rows.numbers[name]) for name in self._names}
        for fault in faults:
            gaps[fault.column.name][fault.positions] = False
        reasons = {f"{quoted(name)} is missing": mask for name, mask in gaps.items()}
        unknown = Occurrences.of_faults(faults, batch, table) + Occurrences.of(reasons, rows, table)
        if self._unknown == "error" and unknown.found:
            problem = unknown.sentences("No prediction for {count}: {what}")[0]
            raise InputError(f"{problem} {option('unknown', 'blank')} goes on past such rows.")
        values = self._values(np.column_stack([rows.numbers[name] for name in self._names]))
        averages = self._unknown == "average"
        caveats = Caveats(
            len(rows),
            int(np.isnan(values[0]).sum()),
            Occurrences() if averages else unknown,
            unknown if averages else Occurrences(),
            left_out=Occurrences.of_lines({REMARKS: batch.remarks}, table),
            odd=odd,
            table_warnings=tuple(table.warnings),
        )
        return Answers((values,), caveats)

    def _values(self, X: Floats) -> Floats:
        """A row for each title. A row of X with a gap has no bounds, even if it is answered."""
        line, is_whole = self._line, ~np.isnan(X).any(axis=1)
        if self._unknown == "average":
            means: Any = line.means
            X = np.where(np.isnan(X), means, X)
        values = predict(X, line.coef, self._intercept, origin=self._origin)
        values[~np.isfinite(values)] = np.nan
        if self._level is None:
            return values.T
        margins = np.full(values.shape, np.nan)
        if is_whole.any():
            whole = Columns([X[is_whole]])
            each = [fit.margins(whole, self._level, self._kind) for fit in line.fits]
            margins[is_whole] = np.hstack(each)
        return np.hstack([values, values - margins, values + margins]).T


def _is_text(batch: Cells, name: str) -> bool:
    return batch.cells.schema.get(name) == pl.String
