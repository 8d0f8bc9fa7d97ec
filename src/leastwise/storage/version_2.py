"""Version 2 of the model file. These structs never change."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from leastwise.storage import version_1
from leastwise.storage.version_1 import Learned, Spread, Summary, Term


class Column(Struct):
    name: str
    kind: Literal["number", "date", "category"]
    typical: float = 0.0
    notation: Literal[".", ",", "day-first", "month-first", "year-first"] | None = None
    float32: bool = False
    whole: bool = False
    unit: str | None = None
    origin: float = 0.0
    zone: str | None = None
    first_year: int = 1950
    spelling: tuple[bool, tuple[str, str] | None, tuple[str, ...]] = (False, None, ())
    order: tuple[str, ...] = ()


class Spline(Struct):
    kind: Literal["bs", "cr"]
    degree: int
    inner_count: int
    inner: tuple[float, ...]
    bounds: tuple[float, float]


class Expression(Struct, omit_defaults=True):
    function: str
    arguments: tuple[Expression, ...] = ()
    value: int | float | str | None = None
    spline: Spline | None = None


class Variable(Struct):
    name: str
    expression: Expression
    is_category: bool = False
    base: str | None = None
    origin: float = 0.0
    placeholder: float = 0.0
    blank_is_level: bool = False


Block = tuple[tuple[tuple[str, int], ...], tuple[tuple[str, bool], ...]]


class Schema(Struct):
    columns: tuple[Column, ...]
    target: Variable
    features: tuple[Variable, ...]
    blocks: tuple[Block, ...]
    intercept: bool
    weight: Variable | None
    missing: Literal["fill", "drop", "error"]
    na: tuple[str, ...]
    formula: str | None
    searched_from: SearchStart | None = None


class SearchStart(Struct):
    schema: Schema
    named: tuple[str, ...]
    tunes_ridge: bool


class SearchStep(Struct):
    what: str
    before: float
    after: float


class SearchRecord(Struct):
    rows: int
    held_out: int
    mean_rmse: float
    plain_rmse: float
    repeated_rmse: float
    steps: tuple[SearchStep, ...]
    ranges: dict[str, tuple[float, float]]


class Census(Struct):
    rows: int
    numbers: dict[str, Spread]
    spellings: dict[str, dict[str, int]]
    combinations: list[tuple[tuple[str, ...], list[tuple[str, ...]]]]


class Method(version_1.Method):
    least_deviation: float = 0.0


class Advice(Struct):
    check: str
    action: str
    rmse: float
    expected_rmse: float
    options: dict[str, Any]


class Results(version_1.Results):
    advice: tuple[Advice, ...] = ()
    search: SearchRecord | None = None


class Fitted(Struct):
    intercept: float
    coefficients: dict[str, float]
    rank: int | None


class Holdout(Struct):
    test_size: float
    how: Literal["auto", "random", "last"]
    cv: int | None
    seed: int


class Contents(Struct):
    intercept: float
    coefficients: dict[str, float]
    terms: dict[str, Term]
    fitted: Fitted
    schema: Schema
    method: Method
    results: Results
    learned: tuple[Learned, ...]
    sketch: bytes | None
    census: Census
    summary: Summary | None
    holdout: Holdout | None = None  # version 1 did not record it
