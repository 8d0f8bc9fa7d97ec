"""Fit every group of a table's rows with one call."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from leastwise.design.formula.describing import formula_of
from leastwise.design.names import title_of
from leastwise.design.schema import Missing
from leastwise.errors import InputError
from leastwise.fitting.groups.answers import GroupAnswerer, GroupEquations, score_by_group
from leastwise.fitting.groups.group_fit import GroupFit
from leastwise.fitting.groups.keys import key_types, sorted_codes, typed_keys
from leastwise.fitting.groups.one_group import fit_of_group
from leastwise.fitting.groups.options import group_method
from leastwise.fitting.groups.table import GroupTable
from leastwise.fitting.groups.training import train_groups, updated_groups
from leastwise.fitting.serving import RowPredictor, as_record
from leastwise.fitting.tables.remarks import skipped_note
from leastwise.kernels.arrays import Floats
from leastwise.kernels.caching import cached_property
from leastwise.model import Model, warn_of
from leastwise.reporting.groups import groups_json, groups_text
from leastwise.sources.arrays.inputs import is_instance
from leastwise.sources.files.paths import PathLike
from leastwise.sources.frames.frame_table import with_index_levels
from leastwise.sources.frames.outputs import frame_kind
from leastwise.sources.opening import are_paths, open_tables
from leastwise.sources.read_options import ReadOptions
from leastwise.sources.roles.assigning import assign_roles
from leastwise.sources.roles.choices import Choices
from leastwise.sources.tables.tables import Progress
from leastwise.tables import files_of, many
from leastwise.wording import option

if TYPE_CHECKING:
    from onnx import ModelProto

    from leastwise.reporting.groups_page import GroupReport

_READING = {"cluster", *(each.name for each in fields(ReadOptions))} - {"defaults", "defaulted"}


def fit_groups(
    table: Any,
    formula: str | None = None,
    *,
    by: str | Sequence[str],
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    categories: str | Sequence[str] = (),
    weight: str | None = None,
    log: str | Sequence[str] = (),
    poly: Mapping[str, int] | None = None,
    interact: str | Sequence[str | Sequence[str]] = (),
    missing: Missing | None = None,
    na: str | float | Sequence[str | float] = (),
    ridge: float | None = None,
    cov: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> "GroupModels":
    """Fit a linear model to each group of rows. They may come in any order, from any source.

    Parameters
    ----------
    by : The column or columns whose values say which group a row is in. A gap is a value too.
        A level of pandas' index serves as a column.
    ridge : A penalty on the terms, as each group standardises them.
    cov : "HC0" to "HC3", for errors that are robust to unequal variance.
    options : For paths, those with which `fit_file` reads them.

    The rest are as for `fit`. No rows are held out.

    Examples
    --------
    >>> table = {"store": ["A", "A", "B", "B"], "price": [1, 2, 1, 3], "units": [9, 7, 8, 2]}
    >>> fit_groups(table, "units ~ price", by="store").to_frame()["price"].to_list()
    [-2.0, -3.0]
    """
    reading = {name: options.pop(name) for name in options.keys() & _READING}
    method = group_method(formula, ridge, cov, options)
    if hasattr(by, "dtype") and not is_instance(by, "pandas", "Index"):
        raise InputError(f"{option('by')} takes columns' names. Put the keys in the table.")
    if not (keys := [*map(title_of, many("by", by))]):
        raise InputError(f"{option('by')} takes at least one column.")
    if reading and not are_paths(table):
        raise InputError(f"{option(min(reading))} is for reading files, and this table is not one.")
    choices = Choices(
        formula, target, many("features", features), many("drop", drop),
        many("categories", categories), weight, many("log", log), poly or {},
        many("interact", interact), missing, by=keys,
    )  # fmt: skip
    table = with_index_levels(table, keys)
    given = files_of(table, **reading) if reading else table
    with open_tables(given, [*map(str, many("na", na))], progress) as tables:
        roles = assign_roles(tables, choices)
        types = key_types(table, tables.open(0, keys), roles.schema.by)
        return GroupModels(train_groups(tables, roles, method, types, frame_kind(table)))


class GroupModels(Mapping[Any, Model]):
    """A line for each group. It never changes.

    As a mapping it leads from each key, in order, to that group's `Model`. A key of several
    columns is a tuple, and a gap is None. Only `to_frame` lists a group with no usable row.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, fitted: GroupFit) -> None:
        self._fitted = fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupModels, (self._fitted,)

    @property
    def formula(self) -> str:
        """The formula that was given, or else one for the terms that were chosen."""
        return formula_of(self._fitted.design)

    @property
    def by(self) -> tuple[str, ...]:
        """The columns of the keys."""
        return self._fitted.schema.by

    @property
    def notes(self) -> list[str]:
        """What was done with the data."""
        return self._fitted.notes

    @property
    def warnings(self) -> list[str]:
        """What deserves a look before the models are trusted."""
        return self._fitted.warnings

    def to_frame(self, errors: bool | None = None) -> Any:
        """A row for each group, sorted by key, in the kind of frame that was fitted.

        It has the keys, `rows`, `r2`, `residual_sd`, `intercept`, a column for each term, and the
        `reason` for any gap. With `errors`, as by default if `cov` was given, each term also has
        `TERM_stderr` and `TERM_p`.
        """
        kind, table = self._fitted.frame_kind, GroupTable.of(self._fitted, errors)
        # A model file may have come from where pandas was installed.
        return table.frame("polars" if kind == "pandas" and not find_spec(kind) else kind)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._counts))

    def __iter__(self) -> Iterator[Any]:
        keys = typed_keys(self._fitted.index, self._fitted.key_types)
        order = sorted_codes(keys).to_numpy()
        frame = pl.DataFrame(keys)[order[self._counts[order] > 0]]
        return (row if row[1:] else row[0] for row in frame.iter_rows())

    def __contains__(self, key: object) -> bool:
        return self._code(key) >= 0

    def __getitem__(self, key: Any) -> Model:
        """What `fit` gives for that group's rows, less the checks that need a sample of them."""
        if (code := self._code(key)) < 0:
            raise KeyError(key)
        return Model(fit_of_group(self._fitted, code))

    def predict(self, frame: Any, unknown: Literal["blank", "error"] = "blank") -> Floats:
        """A prediction for each row, by its own group's line.

        A row of a new group, or one that its group's rows do not determine, gets NaN ("blank") and
        is counted in a warning, or raises an "error".
        """
        few = self._predictor.few(frame, unknown)
        return self._answer(frame, unknown) if few is None else few

    def predict_one(
        self, row: Mapping[str, Any], unknown: Literal["blank", "error"] = "blank"
    ) -> float:
        """What `predict` gives for one row, from columns' names to values, in microseconds."""
        value = self._predictor.one(row := as_record(row), unknown)
        return float(self._answer([row], unknown)[0]) if value is None else value

    def score(self, frame: Any, unknown: Literal["blank", "error"] = "blank") -> float:
        """R² over all the rows that have a target and a prediction."""
        with open_tables(with_index_levels(frame, self.by)) as tables:
            scored = score_by_group(self._equations, tables, unknown)
        warn_of([*(skipped_note(scored.rows) if scored.rows.missing else ()), *scored.warnings], 3)
        return math.nan if scored.scores is None or scored.scores.r2 is None else scored.scores.r2

    def update(self, frame: Any, *, allow_repeats: bool = False) -> "GroupModels":
        """New models, of the old rows and these. Rows that were learned before are refused."""
        with open_tables(with_index_levels(frame, self.by)) as tables:
            return GroupModels(updated_groups(self._fitted, tables, allow_repeats))

    def save(self, path: PathLike) -> None:
        """Write one model file for all the groups, whole or not at all."""
        from leastwise.storage.model_file import save

        save(self._fitted, path)

    def report(self) -> "GroupReport":
        """An interactive page of the coefficients across the groups. It needs no rows."""
        from leastwise.reporting.groups_page import GroupReport

        return GroupReport(self._fitted)

    def to_sql(self, dialect: str, unknown: Literal["blank", "error"] = "blank") -> str:
        """As `Model.to_sql`. Each coefficient is looked up by the row's group."""
        from leastwise.storage.export.exporting import to_sql

        expression, notes = to_sql(self._fitted, dialect, unknown)
        warn_of(notes, 3)
        return expression

    def to_onnx(self, unknown: Literal["blank", "error"] = "blank") -> "ModelProto":
        """As `Model.to_onnx`."""
        from leastwise.storage.export.exporting import to_onnx

        model, notes = to_onnx(self._fitted, unknown)
        warn_of(notes, 3)
        return model

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return groups_json(GroupTable.of(self._fitted, False))

    def to_text(self, fold: bool = False) -> str:
        """An overview of the groups. To `fold` it is to leave out all but the first terms."""
        return groups_text(GroupTable.of(self._fitted, False), fold)

    def __repr__(self) -> str:
        return self.to_text(fold=True)

    def _answer(self, frame: Any, unknown: Literal["blank", "error"]) -> Floats:
        with open_tables(with_index_levels(frame, self.by)) as tables:
            answerer = GroupAnswerer(self._equations, tables.options, unknown)
            tables.expect_last_pass()
            answers = tables.add_up("Predicting", answerer.all_answers)
        warn_of(answers.caveats.sentences(answerer.can_average), 4)
        return np.concatenate([np.empty(0), *(part[0] for part in answers.parts)])

    @cached_property
    def _equations(self) -> GroupEquations:
        return GroupEquations.of_groups(self._fitted)

    @cached_property
    def _predictor(self) -> RowPredictor:
        return RowPredictor(self._equations)

    @property
    def _counts(self) -> Any:
        return self._fitted.summaries.tallied.stack.count

    def _code(self, key: object) -> int:
        try:
            code = self._fitted.index.code_of(key)
        except (TypeError, pl.exceptions.PolarsError):  # nothing that a column of ids could hold
            return -1
        return code if code >= 0 and self._counts[code] else -1
