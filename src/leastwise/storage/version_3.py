"""Version 3 of the model file. These structs never change.

It only adds fields to version 2, each with the default that such a file means.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from leastwise.storage import version_1, version_2
from leastwise.storage.version_1 import Learned, Term
from leastwise.storage.version_2 import Variable


class Spelling(NamedTuple):
    exact: bool = False
    yes_no: tuple[str, str] | None = None
    apart: tuple[str, ...] = ()
    common: tuple[str, ...] | None = None


class Column(version_2.Column):
    kind: Literal["number", "date", "category", "key"]  # type: ignore[assignment]
    is_key: bool = False
    measure: str = ""
    may_pool: bool = False
    spelling: Spelling = Spelling()  # type: ignore[assignment]


class ReadDefaults(Struct, frozen=True):
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: str | None = None
    rows: str | None = None
    transpose: bool | None = None
    unreadable: Literal["error", "missing"] | None = None
    file_sizes: tuple[int, ...] = ()
    early_rules: bool = True


class Schema(version_2.Schema):
    columns: tuple[Column, ...]
    searched_from: SearchStart | None = None  # type: ignore[assignment]
    absorbed: tuple[tuple[str, ...], ...] = ()
    first_stage: tuple[version_2.Block, ...] = ()
    clusters: tuple[str, ...] = ()
    order: Variable | None = None
    by: tuple[str, ...] = ()
    read_defaults: ReadDefaults = ReadDefaults()


class SearchStart(Struct):
    schema: Schema
    named: tuple[str, ...]
    tunes_ridge: bool


class Method(version_2.Method):
    cov: str = "nonrobust"
    loss: Literal["squared", "huber", "quantile"] = "squared"
    epsilon: Annotated[float, Meta(ge=1)] = 1.35
    quantile: Annotated[float, Meta(gt=0, lt=1)] = 0.5


class Coverage(Struct):
    level: Annotated[float, Meta(gt=0, lt=1)]
    rows: Annotated[int, Meta(gt=0)]
    covered: Annotated[int, Meta(ge=0)]


class Intervals(Struct):
    method: Literal["classical", "calibrated"] | None
    objection: str
    coverage: Coverage | None


class Curve(Struct):
    knots: tuple[float, ...]
    values: tuple[float, ...]


class Scale(Struct):
    unit: Annotated[float, Meta(gt=0)]
    curves: dict[str, Curve]
    levels: dict[str, dict[str, float]]


class Tails(Struct):
    shares: tuple[Annotated[float, Meta(gt=0, lt=0.5)], ...]
    knots: tuple[float, ...]
    lower: tuple[tuple[float, ...], ...]
    upper: tuple[tuple[float, ...], ...]


class Calibration(Struct):
    rows: Annotated[int, Meta(ge=19)]
    scale: Scale
    tails: Tails
    usual_leverage: Annotated[float, Meta(ge=0)]
    is_discrete: bool
    unweighted: Calibration | None


class PinballScores(Struct):
    quantile: Annotated[float, Meta(gt=0, lt=1)]
    loss: Annotated[float, Meta(ge=0)]
    baseline_loss: Annotated[float, Meta(ge=0)]
    share_below: float
    share_on_line: float


class MedianErrors(Struct):
    error: Annotated[float, Meta(ge=0)]
    baseline: Annotated[float, Meta(gt=0)]


class Scores(version_1.Scores):
    pinball: PinballScores | None = None
    medians: MedianErrors | None = None


class CrossValidation(version_1.CrossValidation):
    overall: Scores
    folds: tuple[Scores, ...]


class Discounted(Struct):
    limit: Annotated[float, Meta(ge=0)]
    rows: Annotated[int, Meta(ge=0)]
    far: Annotated[int, Meta(ge=0)]
    farthest: tuple[int, ...]
    labels: tuple[str, ...] = ()


class Results(version_2.Results):
    train: Scores
    test: Scores | None
    cv: CrossValidation | None
    intervals: Intervals | None = None
    discounted: Discounted | None = None


class Ids(Struct, omit_defaults=True):
    """Dates count days from 1970, and times count their unit. None is a gap."""

    type: Literal["integer", "text", "flag", "date", "ms", "us", "ns"]
    values: list[int | str | None]
    zone: str | None = None


class Effect(Struct):
    """Each array has a little-endian value for each level."""

    ids: dict[str, Ids]
    values: bytes
    weights: bytes
    is_kept: bytes
    is_counted: bool


class LevelMoments(Struct):
    counts: bytes
    means: bytes
    remainders: bytes


class Absorbed(Struct):
    effects: tuple[Effect, ...]
    constant: float
    parts: list[tuple[int, int, bytes, bytes]]
    within: dict[str, Any]
    accuracy: list[float]
    spread: float
    level_moments: LevelMoments | None


class Covariance(Struct):
    """Its columns are the prediction at the terms' means, if there is an intercept, and then each
    fitted coefficient."""

    root: list[list[float]]
    signs: list[float]
    lone_rows: list[list[float]]
    clusters: tuple[int, ...]


class Dependency(Struct):
    coefficients: dict[str, float]
    intercept: float
    tolerance: Annotated[float, Meta(ge=0)]
    names: Annotated[tuple[str, ...], Meta(min_length=1)]


class FirstStage(Struct):
    term: str
    f_statistic: float | None
    p_value: float | None
    df: int
    partial_r2: float
    is_weak: bool


class Fitted(version_2.Fitted):
    scale: Annotated[float, Meta(ge=0)] | None = None


class Contents(version_2.Contents):
    fitted: Fitted
    schema: Schema
    method: Method
    results: Results
    absorbed: Absorbed | None = None
    covariance: Covariance | None = None
    dependencies: tuple[Dependency, ...] | None = None
    first_stages: tuple[FirstStage, ...] = ()
    calibration: Calibration | None = None
    plain_quantile: float | None = None


class Tallied(Struct):
    """Little-endian arrays, with the groups along the last axis. docs/reference/model-file.md."""

    triangles: bytes
    count: bytes
    resolution: list[Annotated[float, Meta(ge=0, le=1)]]
    low: bytes = b""
    high: bytes = b""
    tallies: list[tuple[Term, bytes]] = []


class Meats(Struct):
    scores: Tallied
    lone_rows: Tallied
    is_current: bytes


class Groups(Struct):
    ids: dict[str, Ids]
    types: dict[str, str | list[str]]
    """That a key came in, if it is not that of its ids: a name, or a categorical's levels."""
    frame: Literal["polars", "pandas", "arrow"]
    terms: list[Term]
    tallied: Tallied
    offsets: dict[str, bytes]
    meats: Meats | None


class GroupContents(Struct):
    """A file with a model for each group, which is told by its `groups`."""

    schema: Schema
    method: Method
    results: Results
    learned: tuple[Learned, ...]
    sketch: bytes
    census: version_2.Census
    groups: Groups
