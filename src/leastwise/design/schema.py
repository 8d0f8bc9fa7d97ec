"""What a model predicts from what. It is fixed by the first fit, and kept in the model file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

from leastwise.design.labels import Spelling
from leastwise.design.variables import Block, Variable
from leastwise.kernels.caching import cached_property

Kind = Literal["number", "date", "category", "key"]
Key = tuple[str, ...]
"""The columns whose ids together say which group a row is in."""
Missing = Literal["fill", "drop", "error"]
Notation = Literal[".", ",", "day-first", "month-first", "year-first"]
Unreadable = Literal["error", "missing"]
FIRST_YEAR = 1950


@dataclass(frozen=True)
class ReadDefaults:
    """The options with which the first files were read, which are the defaults for later ones."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: str | None = None
    rows: str | None = None
    transpose: bool | None = None
    unreadable: Unreadable | None = None
    file_sizes: tuple[int, ...] = ()  # a last line in `rows` holds for these files alone
    # Models before version 3 took their names from one row, and pooled a file's tables.
    early_rules: bool = False


@dataclass(frozen=True)
class Column:
    """A column that the model reads, and the habits of the first table that had it."""

    name: str
    kind: Kind = "number"
    typical: float = 0.0
    # How it was written, for a later file that is too short to tell.
    notation: Notation | None = None
    # A two-digit year is this year, or one of the 99 that follow.
    first_year: int = FIRST_YEAR
    # Stored in 32 bits, so that differences below their rounding mean nothing.
    float32: bool = False
    # Whole numbers, which carry no rounding at all.
    whole: bool = False
    # Its percent or currency sign; "s" for durations; "" for bare numbers.
    unit: str | None = None
    # A date is read as days since this day, and an integer that float64 would round as its excess
    # over this one. So they keep their last digits.
    origin: float = 0.0
    # The time zone in which a date has its month and hour, and is read if it has no zone of its
    # own. None is UTC.
    zone: str | None = None
    # Which of a category's spellings are one level.
    spelling: Spelling = field(default_factory=Spelling)
    # A categorical type's own order of levels.
    order: tuple[str, ...] = ()
    # Whether it is read as ids too. If it has no other use, its kind is "key".
    is_key: bool = False
    # The unit that is written in its cells and that they are read in, such as "kg" or "h:mm".
    measure: str = ""
    # Whether a category's rare levels become one, if it has little else.
    may_pool: bool = False

    @property
    def is_vast_integer(self) -> bool:
        return self.kind == "number" and self.origin != 0


@dataclass(frozen=True)
class Schema:
    """Variables are computed from the `columns`, the target's first, and multiplied in `blocks`."""

    columns: tuple[Column, ...]
    target: Variable
    features: tuple[Variable, ...]
    blocks: tuple[Block, ...]
    intercept: bool = True
    weight: Variable | None = None
    missing: Missing = "fill"
    na: tuple[str, ...] = ()
    formula: str | None = None  # as the user wrote it. It then means what it does in R.
    searched_from: "SearchStart | None" = None  # if a search wrote the formula
    absorbed: tuple[Key, ...] = ()
    first_stage: tuple[Block, ...] = ()  # with instruments: those, and the exogenous terms
    clusters: Key = ()  # what the errors are clustered by, or the units of a panel
    order: Variable | None = None  # the rows' time
    by: Key = ()  # each of these groups has a fit of its own
    read_defaults: ReadDefaults = ReadDefaults()

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return (self.target, *self.features, *filter(None, [self.weight, self.order]))

    @cached_property
    def all_blocks(self) -> tuple[Block, ...]:
        """Those that are summarised: the model's, and then the instruments."""
        return tuple(dict.fromkeys(self.blocks + self.first_stage))

    @cached_property
    def instruments(self) -> frozenset[str]:
        """The features that only the first stages use, and a prediction does not."""
        own, used = (
            {name for block in blocks for name, _ in (*block.powers, *block.categories)}
            for blocks in (self.blocks, self.first_stage)
        )
        return frozenset(used - own)

    @property
    def has_constant_term(self) -> bool:
        """Absorbed effects span the constant, and so take the place of an intercept."""
        return self.intercept and not self.absorbed

    @property
    def required_keys(self) -> Key:
        """The columns of ids in which a gap drops the row."""
        effects = () if self.blank_is_level else self.absorbed
        return tuple(dict.fromkeys([*chain(*effects), *self.clusters]))

    @property
    def keys(self) -> Key:
        return tuple(dict.fromkeys([*chain(*self.absorbed), *self.clusters, *self.by]))

    @property
    def essential(self) -> tuple[Variable, ...]:
        """The target and the weight, without which a row can be neither learned nor scored."""
        return (self.target, *([self.weight] if self.weight else []))

    @cached_property
    def column(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def feature(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.features}

    @cached_property
    def crossings(self) -> tuple[tuple[str, ...], ...]:
        """The categories that interact with each other."""
        names = (tuple(name for name, _ in block.categories) for block in self.all_blocks)
        return tuple(dict.fromkeys(group for group in names if len(group) > 1))

    @cached_property
    def clocks(self) -> frozenset[str]:
        """The features that are in no term: dates that are read only to order the rows."""
        in_terms = {name for block in self.all_blocks for name, _ in block.powers}
        dates = (v.name for v in self.features if self.kind_of(v) == "date")
        return frozenset(dates) - in_terms

    @cached_property
    def own_features(self) -> dict[str, Variable]:
        """By column, the feature that is just its values."""
        return {
            v.column: v
            for v in self.features
            if v.column and (not v.is_category or self.column[v.column].kind == "category")
        }

    @cached_property
    def inner_columns(self) -> frozenset[str]:
        """Those that the features have only inside functions, as in `log(age)`."""
        read = chain.from_iterable([v.expression.columns for v in self.features])
        return frozenset(read).difference(self.own_features)

    def with_clocks(self) -> "Schema":
        """With a feature for each date that is only inside a function, as in `month(d)`."""
        dates = (c.name for c in self.columns_of(self.features) if c.kind == "date")
        taken = {variable.name for variable in self.variables}
        clocks = (Variable.of_column(name) for name in dates if name not in taken)
        return replace(self, features=(*self.features, *clocks))

    @property
    def blank_is_level(self) -> bool:
        """Whether a missing category is a level of its own, and not a gap."""
        return self.formula is None or self.missing == "fill"

    def kind_of(self, variable: Variable) -> Kind:
        if variable.column:
            return self.column[variable.column].kind if not variable.is_category else "category"
        return "category" if variable.is_category else "number"

    def is_as_read(self, variable: Variable) -> bool:
        """Whether its values are those of a column, with nothing to compute."""
        column = self.column.get(variable.column or "")
        if column is None or variable.is_category:
            return column is not None and column.kind == "category"
        return variable.origin == column.origin

    def spelling_of(self, name: str) -> Spelling:
        """Of a feature that is a category. A computed one is never misspelled."""
        column = self.column.get(self.feature[name].column or "")
        return column.spelling if column and column.kind == "category" else Spelling(exact=True)

    def columns_of(self, variables: Iterable[Variable]) -> tuple[Column, ...]:
        names = dict.fromkeys([name for v in variables for name in v.expression.columns])
        return tuple(map(self.column.__getitem__, names))

    def columns_to_predict(self, variables: Iterable[Variable]) -> tuple[Column, ...]:
        """Those of these variables, the absorbed effects and the groups."""
        keys = (self.column[name] for name in chain(*self.absorbed, self.by))
        return tuple(dict.fromkeys([*self.columns_of(variables), *keys]))

    def only(self, features: Iterable[Variable]) -> "Schema":
        """For a pass that reads just these features, and makes no terms."""
        return replace(self, features=tuple(features), blocks=(), first_stage=()).trimmed()

    def absorbing(self, name: str) -> "Schema":
        """With a category that is a term by itself absorbed instead."""
        return replace(
            self,
            features=tuple(v for v in self.features if v.name != name),
            blocks=tuple(b for b in self.blocks if name not in dict(b.categories)),
            absorbed=(*self.absorbed, self.feature[name].expression.columns),
        ).trimmed()

    def for_predicting(self) -> "Schema":
        """Without the columns that only fitting and its errors need."""
        if not (self.clusters or self.order or self.first_stage):
            return self
        features = tuple(v for v in self.features if v.name not in self.instruments)
        return replace(self, features=features, clusters=(), order=None, first_stage=()).trimmed()

    def trimmed(self) -> "Schema":
        """With just the columns that its variables and keys are read from."""
        keys, used = self.keys, {c.name: c for c in self.columns_of(self.variables)}
        used |= {name: Column(name, "key", is_key=True) for name in keys if name not in used}
        columns = (
            column if column.is_key == (name in keys) else replace(column, is_key=name in keys)
            for name, column in used.items()
        )
        return replace(self, columns=tuple(columns))


@dataclass(frozen=True)
class SearchStart:
    """What a search for terms began with, so that it can be repeated on other rows."""

    schema: Schema  # of the plain model
    named: tuple[str, ...]  # the user's own columns, whose terms stay
    tunes_ridge: bool  # unless the user gave a penalty
