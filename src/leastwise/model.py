"""A model of a table: what ``lw.fit``, ``lw.fit_file`` and ``lw.load`` return."""

import json
import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.design.formula.describing import formula_of
from leastwise.design.names import unique_names
from leastwise.diagnostics.advice import Advice
from leastwise.errors import InputError
from leastwise.fitting.intervals.bounds import Bounds, IntervalKind
from leastwise.fitting.intervals.choosing import bounds_for, needs_calibrating
from leastwise.fitting.report_data import ReportData
from leastwise.fitting.serving import RowPredictor, as_record
from leastwise.fitting.tables.checking.examining import examined, report_data
from leastwise.fitting.tables.checking.rereading import before_reporting
from leastwise.fitting.tables.predicting.answers import Answerer, Unknown
from leastwise.fitting.tables.predicting.contributions import explained_columns
from leastwise.fitting.tables.predicting.scoring import score_tables
from leastwise.fitting.tables.remarks import skipped_note
from leastwise.fitting.tables.results import IntervalMethod, Results
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.fitting.tables.updating import updated
from leastwise.inference.hypotheses import Anova, FTest
from leastwise.inference.summary_table import Summary
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.reporting.model_json import model_json
from leastwise.reporting.model_text import model_text
from leastwise.sources.files.paths import PathLike
from leastwise.sources.frames.outputs import frame_like
from leastwise.sources.opening import are_paths, open_tables
from leastwise.wording import spelled

if TYPE_CHECKING:
    from onnx import ModelProto

    from leastwise.reporting.page import Report


class Model:
    """The equation, the summary of the rows that it came from, and how well it did.

    Its methods take any table that ``lw.fit`` does, and find the columns by name. It never changes.
    """

    def __init__(self, fitted: TableFit) -> None:
        self._fitted = fitted

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """A pickle holds the findings, and not the sample of rows that gave them."""
        fitted, absorbed = self._examined, self._fitted.seen.absorbed
        seen = replace(fitted.seen, absorbed=absorbed and absorbed.without_tables())
        return Model, (replace(fitted, seen=seen, sampled=None),)

    def __getstate__(self) -> dict[str, str]:
        """skops asks for this, and not for the above. It gets the contents of the model file."""
        from leastwise.storage.model_file import body_of

        return {"version_3": json.dumps(body_of(self._examined))}

    def __setstate__(self, state: dict[str, str]) -> None:
        from leastwise.storage.model_file import live_table_fit

        self._fitted = live_table_fit(json.loads(state["version_3"]))

    @cached_property
    def _examined(self) -> TableFit:
        return examined(self._fitted)

    @cached_property
    def _calibrated(self) -> TableFit:
        """Without waiting for advice."""
        return vars(self).get("_examined") or examined(self._fitted, advises=False)

    @cached_property
    def _reported(self) -> TableFit:
        return before_reporting(self._examined)

    @cached_property
    def _predictor(self) -> RowPredictor:
        return RowPredictor(self._fitted)

    @property
    def formula(self) -> str:
        """The formula that was given, or else one for the terms that were chosen."""
        return formula_of(self._fitted.design)

    @property
    def coefficients(self) -> dict[str, float]:
        """Each term's coefficient, in the units of the table."""
        return self._fitted.coefficients

    @property
    def intercept(self) -> float:
        """The equation's constant, or 0 if it has none."""
        return self._fitted.intercept

    @property
    def results(self) -> Results:
        """Counts of rows, scores and checks."""
        return self._examined.results

    @property
    def notes(self) -> list[str]:
        """What was done with the data."""
        return self._fitted.notes

    @property
    def warnings(self) -> list[str]:
        """What deserves a look before the model is trusted."""
        return self._examined.warnings

    @property
    def advice(self) -> tuple[Advice, ...]:
        """The remedies for its warnings that were tried and helped, best first."""
        return self.results.advice

    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, p-values and intervals, as ``LinearRegression.summary()`` has them."""
        return self._fitted.fit.summary(self._fitted.design.names, level)

    def test(self, hypothesis: str) -> FTest:
        """An F test of linear restrictions, such as "a = b, c = 0", under the model's errors."""
        return self.summary().test(hypothesis)

    def anova(self) -> Anova:
        """An F test for each term, with all the levels of a category together."""
        from leastwise.fitting.tables.checking.anova import term_tests

        return term_tests(self._fitted)

    def influence(self, frame: Any) -> Any:
        """For all the rows that were learned, a frame of each one's residual, leverage, studentised
        residual and Cook's distance. For files it has each row's line too. With Huber's loss, the
        `weight` that the fit left it takes the place of the last two."""
        from leastwise.fitting.tables.checking.influence import influence_of

        with open_tables(frame) as tables:
            lines, measures = influence_of(self._fitted, tables)
        return frame_like(frame, {"line": lines} | measures if are_paths(frame) else measures)

    def effects(self, name: str) -> dict[Any, float]:
        """From each level of an absorbed effect to what it adds to a prediction. The first effect
        holds the constant, and each other has a mean of zero."""
        return self._fitted.effects(name)

    def predict(self, frame: Any, unknown: Unknown = "blank") -> Floats:
        """A prediction for each row.

        The model has no rule for a row with a new level or a new kind of gap. `unknown` gives such
        a row NaN ("blank"), or the "average" level and the training mean, or raises an "error".
        A warning counts those rows.
        """
        few = self._predictor.few(frame, unknown)
        return self._answer(frame, unknown)["prediction"] if few is None else few

    def predict_one(self, row: Mapping[str, Any], unknown: Unknown = "blank") -> float:
        """What `predict` gives for one row, from columns' names to values, in microseconds."""
        value = self._predictor.one(row := as_record(row), unknown)
        return float(self._answer([row], unknown)["prediction"][0]) if value is None else value

    def explain(self, frame: Any, unknown: Unknown = "blank") -> Any:
        """A frame whose rows add up to the predictions: the `average` prediction of the training
        rows, and then what each of the model's columns contributes. `unknown` is as for `predict`.
        """
        _, average, *parts = self._answer(frame, unknown, explains=True).values()
        *names, first = unique_names([*explained_columns(self._fitted.schema), "average"])
        return frame_like(frame, dict(zip([first, *names], [average, *parts], strict=True)))

    def predict_interval(
        self, frame: Any, level: float = 0.95, kind: IntervalKind = "observation",
        method: IntervalMethod | None = None,
    ) -> tuple[Floats, Floats]:  # fmt: skip
        """(lower, upper): with probability `level`, they hold each row's new "observation", or the
        "mean" of all such.

        "classical" intervals take the errors to be normal and of one size. "calibrated" ones follow
        the errors of unseen rows. `results.intervals` says which `method` is the model's own.
        """
        model = self._calibrated if needs_calibrating(self._fitted, kind, method) else self._fitted
        answers = self._answer(frame, "blank", bounds_for(model, level, kind, method))
        return answers["lower"], answers["upper"]

    def score(self, frame: Any, unknown: Unknown = "average") -> float:
        """R² on the rows that have a target. `unknown` is as for `predict`, but by
        default no row is left out for want of a rule, since that would flatter the model."""
        with open_tables(frame) as tables:
            scored = score_tables(self._fitted, tables, unknown)
        warn_of([*(skipped_note(scored.rows) if scored.rows.missing else ()), *scored.warnings], 3)
        return math.nan if scored.scores is None or scored.scores.r2 is None else scored.scores.r2

    def update(self, frame: Any, *, allow_repeats: bool = False) -> "Model":
        """A new model, of the old rows and these. Rows that were learned before are refused."""
        with open_tables(frame) as tables:
            return Model(updated(self._calibrated, tables, allow_repeats))

    def save(self, path: PathLike) -> None:
        """Write the model file, which holds no rows. It is written whole or not at all."""
        from leastwise.storage.model_file import save

        save(self._examined, path)

    def report(self) -> "Report":
        """The interactive page. It draws a sample of the rows, so only a fresh fit has one."""
        from leastwise.reporting.page import Report

        if (data := self.report_data()) is None:
            raise InputError(
                "There is no report for this model: it takes a fresh fit, of few enough terms for "
                "an exact summary. A loaded or updated model holds no rows to draw, so use "
                "leastwise.report(model, table)."
            )
        return Report(data)

    def report_data(self) -> ReportData | None:
        """What the page and the checks are made from, if there is any."""
        return report_data(self._reported)

    def to_sql(self, dialect: str, unknown: Unknown = "blank") -> str:
        """One expression that gives `predict` for each row of a table, with NULL for a gap.

        `dialect` is duckdb, postgres, sqlite, mysql, bigquery, snowflake or spark.
        """
        from leastwise.storage.export.exporting import to_sql

        expression, notes = to_sql(self._fitted, dialect, unknown)
        warn_of(notes, 3)
        return expression

    def to_onnx(self, unknown: Unknown = "blank") -> "ModelProto":
        """`predict` as an ONNX model, with an input for each column: float64, or text."""
        from leastwise.storage.export.exporting import to_onnx

        model, notes = to_onnx(self._fitted, unknown)
        warn_of(notes, 3)
        return model

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return model_json(self._examined)

    def to_text(self, fold: bool = False) -> str:
        """What ``print`` shows. To `fold` a long table leaves only its strongest levels."""
        return model_text(self._examined, fold)

    def __repr__(self) -> str:
        return self.to_text()

    def _answer(
        self, frame: Any, unknown: Unknown, bounds: Bounds | None = None, explains: bool = False
    ) -> dict[str, Floats]:
        with open_tables(frame) as tables:
            answerer = Answerer(self._fitted, tables.options, unknown, bounds, explains)
            tables.expect_last_pass()
            answers = tables.add_up("Predicting", answerer.all_answers)
        warn_of(answers.caveats.sentences(), 4)
        columns = np.hstack([np.empty((len(answerer.titles), 0)), *answers.parts])
        return dict(zip(answerer.titles, columns, strict=True))


def warn_of(sentences: Iterable[str], stacklevel: int) -> None:
    for sentence in sentences:
        warnings.warn(spelled(sentence), stacklevel=stacklevel)
