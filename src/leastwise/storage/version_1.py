"""Version 1 of the model file, as release 0.1.0 wrote it. These structs never change."""

from typing import Any, Literal

from msgspec import Struct

Term = tuple[tuple[tuple[str, int], ...], tuple[tuple[str, str], ...]]


class Column(Struct):
    name: str
    kind: Literal["number", "date", "category"] = "number"
    log: bool = False
    degree: int = 1
    placeholder: float = 0.0
    notation: Literal[".", ",", "day-first", "month-first", "year-first"] | None = None
    float32: bool = False
    unit: str | None = None
    yes_no: tuple[str, str] | None = None


class Schema(Struct):
    target: Column
    features: tuple[Column, ...]
    interactions: tuple[tuple[str, ...], ...] = ()
    weight: Column | None = None
    missing: Literal["fill", "drop", "error"] = "fill"
    na: tuple[str, ...] = ()


class Method(Struct):
    solver: Literal["exact", "gd", "sgd"]
    why: str
    penalty: Literal["ridge", "lasso"] | None
    alpha: float
    tuned: bool
    learning_rate: float | None
    steps: int | None
    seed: int


class RowCounts(Struct):
    read: int
    used: int
    reasons: dict[str, int]
    missing: dict[str, int]


class Scores(Struct):
    rows: int
    mae: float | None
    mse: float | None
    rmse: float | None
    r2: float | None
    baseline_rmse: float | None
    mae_is_estimate: bool


class CrossValidation(Struct):
    overall: Scores
    folds: tuple[Scores, ...]


class Check(Struct):
    status: str
    message: str
    value: float | None
    terms: tuple[str, ...]


class Results(Struct):
    rows: RowCounts
    train: Scores
    test: Scores | None
    split: str
    split_note: str
    cv: CrossValidation | None
    set_aside: dict[str, str]
    checks: dict[str, Check]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


class Learned(Struct):
    name: str
    rows: int
    digest: str


class Spread(Struct):
    missing: int
    weight: float
    mean: float
    low: float
    high: float


class Census(Struct):
    rows: int
    numbers: dict[str, Spread]
    spellings: dict[str, dict[str, int]]
    combinations: dict[int, frozenset[tuple[str, ...]]]


class Summary(Struct):
    terms: list[Term]
    moments: dict[str, Any]


class Contents(Struct):
    intercept: float
    coefficients: dict[str, float]
    terms: dict[str, Term]
    schema: Schema
    method: Method
    results: Results
    learned: tuple[Learned, ...]
    census: Census
    summary: Summary | None
