"""One search, from a sample of a table's rows to a formula and a penalty."""

from collections.abc import Sequence

import numpy as np

from leastwise.design.census import Census
from leastwise.design.rows import Mask
from leastwise.design.schema import Schema, SearchStart
from leastwise.diagnostics.search_record import SearchRecord
from leastwise.errors import InputError
from leastwise.fitting.intervals.unseen import OutOfFold
from leastwise.fitting.search.choosing import Chooser, InnerFold, inner_folds
from leastwise.fitting.search.dictionary import Dictionary, knots_for
from leastwise.fitting.search.forward import MOST_TERMS
from leastwise.fitting.search.inputs import Input, NumberInput, Timeline, inputs_of
from leastwise.fitting.search.leakage import leaking_columns
from leastwise.fitting.search.plain import plain_terms, without_constants
from leastwise.fitting.search.steps import steps_of
from leastwise.fitting.search.writing import formula_for
from leastwise.fitting.tables.reading.sample import Sample
from leastwise.fitting.tables.reading.spellings import with_levels_told_apart
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.kernels.arrays import Floats
from leastwise.solvers.choose import AUTO_EXACT_TERMS
from leastwise.sources.tables.row_ids import uniform
from leastwise.wording import counted, option

_FEWEST_ROWS = 5
_MOST_ROWS, _MOST_VALUES = 25_000, 35_000_000
_MOST_INPUTS = 300
_FOLD_SEED = 0xF01D << 32  # apart from the hold-out's


def sample_size(start: SearchStart) -> int:
    """As many rows as leave room for the values of every basis function."""
    inputs = min(len(start.schema.features), _MOST_INPUTS)
    rows = min(_MOST_ROWS, _MOST_VALUES // (inputs * (3 * knots_for(inputs) + 3)))
    return min(rows, max(500, _MOST_VALUES // len(start.schema.features))) // 2 * 2


class Search:
    """The search of a sample's `searched` rows. The `tested` ones only measure its steps."""

    def __init__(
        self, start: SearchStart, sample: Sample, table: Census, split: Split, searched: Mask,
        tested: Mask, alpha: float | None,
    ) -> None:  # fmt: skip
        self._schema = schema = start.schema
        self._ranges = _ranges(schema, table)
        self._count = count = int(searched.sum())
        if count < _FEWEST_ROWS:
            raise InputError(
                f"{option('auto', True)} has {counted(count, 'row')} to search, and takes at "
                f"least {_FEWEST_ROWS}."
            )
        order = np.append(np.flatnonzero(searched), np.flatnonzero(tested))
        rows, ids = sample.rows[order], sample.ids[order]
        self._ids, given = ids[:count], rows.weights(schema)
        unit = 1.0 if given is None else float(given[:count].mean())
        self._weights = np.ones(len(rows)) if given is None else given / unit
        self._actual = rows.actual(schema)
        actual, weights = self._actual[:count], self._weights[:count]

        if table.mixed:
            seen = TermMoments.of(schema, Width(AUTO_EXACT_TERMS), sample.rows.where(searched))
            schema = with_levels_told_apart(schema, seen)
        timeline = None
        if split.order != "random":
            timeline = Timeline(split.keys(rows, ids)[:count], count / len(searched))
        inputs = _likeliest(inputs_of(schema, rows, count, table, timeline), actual, start.named)
        self._dictionary = Dictionary(inputs, count)
        in_order = inner_folds(timeline.keys, weights, True) if timeline else []
        self._folds = in_order or inner_folds(
            uniform(ids[:count], _FOLD_SEED + split.seed), weights, False
        )
        may_log = table.numbers[schema.target.name].low > 0  # or the fit would lose rows
        logs = [True] if schema.target.is_log else [False, True] if may_log else [False]
        plains = {log: plain_terms(schema, inputs, weights, start.named, log) for log in logs}
        self._plain = without_constants(plains)
        chooser = Chooser(self._dictionary, actual, weights, self._folds, alpha and alpha / unit)
        self._found = chooser.best(self._plain)
        self.formula = formula_for(self._found, self._dictionary, schema.target, count)
        self.alpha = float(f"{self._found.alpha * unit:.2g}")  # exactly as it is printed

    def leaking_columns(self) -> dict[str, str]:
        actual = self._actual[: self._count]
        return leaking_columns(self._dictionary.inputs, actual, self._schema.target.subject)

    @property
    def hits_term_limit(self) -> bool:
        """Whether the plain model has more terms than an equation may, and the limit was met."""
        plain, found = self._plain[self._found.target.is_log], self._found
        size = sum(term.size for term in found.plain) + len(found.added)
        return size >= MOST_TERMS and sum(term.size for term in plain) > size

    def out_of_fold(self) -> OutOfFold:
        tested, target = np.concatenate([fold.tested for fold in self._folds]), self._found.target
        predictions = self._found.out_of_fold * target.deviation + target.mean
        return OutOfFold(self._ids, self._ids[tested], predictions)

    def record(self) -> SearchRecord:
        """The steps are measured on the tested rows, or with none, in the search's own folds."""
        count, weights, target = self._count, self._weights, self._schema.target
        tested, folds = np.arange(count, len(weights)), self._folds
        if len(tested):
            folds = [InnerFold(weights * (np.arange(len(weights)) < count), tested)]
        mean, plain, steps = steps_of(
            self._found, self._dictionary, self._plain, self._actual, weights, count, folds,
            target.subject, target.is_log,
        )  # fmt: skip
        weight = sum(weights[fold.tested].sum() for fold in self._folds)
        repeated = float(self._found.errors.sum() / weight) ** 0.5
        return SearchRecord(count, len(tested), mean, plain, repeated, steps, self._ranges)


def _ranges(schema: Schema, table: Census) -> dict[str, tuple[float, float]]:
    numbers = (v for v in schema.features if schema.kind_of(v) == "number" and not v.is_category)
    spreads = {v.expression.columns[0]: table.numbers[v.name].plus(v.origin) for v in numbers}
    return {name: (spread.low, spread.high) for name, spread in spreads.items()}


def _likeliest(inputs: list[Input], actual: Floats, named: Sequence[str]) -> list[Input]:
    """Of very many, those most correlated with the target (Fan and Lv's screening, 2008)."""
    if len(inputs) <= _MOST_INPUTS:
        return inputs
    y = actual - actual.mean()

    def explained(each: Input) -> float:
        if each.variable.expression.columns[0] in named:
            return np.inf
        if isinstance(each, NumberInput):
            x = each.values[: len(y)] - each.values[: len(y)].mean()
            return float((x @ y) ** 2 / (x @ x or 1))
        counts = np.bincount(codes := each.codes[: len(y)])
        between = np.bincount(codes, y) ** 2 @ (1 / np.maximum(counts, 1))
        return float(between - (np.count_nonzero(counts) - 2) * y.var())

    best = set(sorted(inputs, key=explained, reverse=True)[: max(_MOST_INPUTS, len(named))])
    return [each for each in inputs if each in best]
