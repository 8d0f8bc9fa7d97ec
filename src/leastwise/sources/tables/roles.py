"""Giving each column its role, from the user's choices and the first rows of the files."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import polars as pl

from leastwise.design import limits
from leastwise.design.labels import Labels
from leastwise.design.schema import Column, Missing, Schema
from leastwise.errors import InputError, quoted
from leastwise.sources.cells.centuries import with_first_years
from leastwise.sources.cells.kinds import Verdict, judge
from leastwise.sources.cells.numbers import unit_of
from leastwise.sources.cells.parser import Parser
from leastwise.sources.tables.table import ReadOptions, Table
from leastwise.sources.tables.tables import Tables
from leastwise.wording import listed, option

_SAMPLE_ROWS = 5_000


@dataclass(frozen=True)
class Choices:
    """What the user asked for, with names as typed."""

    target: str
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    categories: Sequence[str] = ()
    weight: str | None = None
    log: Sequence[str] = ()
    poly: Mapping[str, int] = field(default_factory=dict)
    interact: Sequence[str | Sequence[str]] = ()  # "A:B", or the names apart
    missing: Missing = "fill"


@dataclass(frozen=True)
class Roles:
    """The schema, and what the user should know of how it came about."""

    schema: Schema
    set_aside: dict[str, str]
    notes: list[str]


def assign_roles(tables: Tables, choices: Choices) -> Roles:
    """The first file's columns are the candidates; later files must have those that are used."""
    table, options = tables.open(0, [choices.target, *choices.features]), tables.options
    find = table.find
    [target], weight = find([choices.target]), find([choices.weight] if choices.weight else [])
    categories, logs, dropped = find(choices.categories), find(choices.log), find(choices.drop)
    degrees = dict(zip(find(list(choices.poly)), choices.poly.values(), strict=True))
    interactions = _with_parts([_interaction(names, table) for names in choices.interact])
    asked = [*find(choices.features), *categories, *degrees, *(n for i in interactions for n in i)]
    asked += [name for name in logs if name != target]
    for name in [*asked, *weight]:
        if name == target or name in dropped or (name in weight and name in asked):
            role = (
                "the target" if name == target else "dropped" if name in dropped else "the weight"
            )
            raise InputError(f"{quoted(name)} is {role}, so it cannot have another role too.")

    taken = {target, *weight, *dropped}
    candidates = dict.fromkeys(asked if choices.features else table.names)
    names = [name for name in candidates if name not in taken]
    verdicts = _judge_columns(tables, [target, *weight, *names])
    for name in [target, *weight]:
        _require_numbers(name, verdicts[name], "target" if name == target else "weight")
    for name in asked:
        if verdicts[name] is None:
            raise InputError(f"Column {quoted(name)} has no values, so it cannot be a feature.")

    set_aside = {
        name: reason
        for name in names
        if name not in asked
        and (reason := verdict.unusable if (verdict := verdicts[name]) else "no values")
    }
    if len(set_aside) == len(names):  # x = 1, 2, 3 beside y is the feature, not a counter
        set_aside = {name: why for name, why in set_aside.items() if why != "a row counter"}
    features = [
        Column(
            name,
            "category" if name in categories else verdict.kind,
            name in logs,
            degrees.get(name, 1),
        )
        for name in names
        if name not in set_aside and (verdict := verdicts[name])
    ]
    _check_features(features, set_aside, table)
    schema = Schema(
        Column(target, log=target in logs),
        tuple(features),
        interactions,
        Column(weight[0]) if weight else None,
        choices.missing,
        options.na,
    )
    untitled = {
        name for name, title in zip(table.names, table.titles, strict=True) if not title.strip()
    }
    set_aside = {n: why for n, why in set_aside.items() if verdicts[n] or n not in untitled}
    notes = []
    numbers = [column.name for column in features if column == Column(column.name)]
    if codes := [name for name in numbers if (v := verdicts[name]) and v.may_be_codes]:
        notes.append(
            f"Read as quantities, though they may be codes: {listed(codes, 6)}. "
            f"If one is, use {option('categories')}."
        )
    if measures := [name for name in names if (v := verdicts[name]) and v.has_unit]:
        notes.append(
            f"Read as text, since a unit follows the numbers: {listed(measures, 6)}. "
            "Move the unit to the header to use them as quantities."
        )
    schema = _with_habits(schema, table, options)
    opened = (tables.open(position, [target]) for position in range(len(tables.files)))
    features = with_first_years(schema.features, opened, options.first_year)
    return Roles(replace(schema, features=tuple(features)), set_aside, notes)


def _interaction(names: str | Sequence[str], table: Table) -> tuple[str, ...]:
    if isinstance(names, str):
        text, parts = names, names.split(":")
        for cut in range(1, len(parts)):  # a name may itself contain a colon
            with contextlib.suppress(InputError):
                pair = [":".join(parts[:cut]), ":".join(parts[cut:])]
                return tuple(table.find(pair))
        names = parts
    else:
        text = ":".join(names)
    if len(names) < 2:
        raise InputError(
            f"{option('interact')} needs two columns, as in A:B, but got {quoted(text)}."
        )
    return tuple(table.find(names))


def _with_parts(interactions: list[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
    """A:B:C brings A:B, A:C and B:C, or the fit would change with the base levels."""
    parts: dict[tuple[str, ...], tuple[str, ...]] = {}
    for names in interactions:
        if len(names) > limits.FACTORS:
            raise InputError(
                f"{option('interact')} takes at most {limits.FACTORS} columns at a time."
            )
        for size in range(2, len(names) + 1):
            for part in combinations(names, size):
                parts.setdefault(tuple(sorted(part)), part)
    return tuple(parts.values())


def _judge_columns(tables: Tables, names: list[str]) -> dict[str, Verdict | None]:
    """Read until each column has shown enough values, which may take to the end."""
    samples: dict[str, list[pl.Series]] = {name: [] for name in names}
    verdicts: dict[str, Verdict | None] = dict.fromkeys(names)
    waiting, rows, options = names, 0, tables.options
    for position in range(len(tables.files)):
        table = tables.open(position, names[:1])
        # A column that this file lacks is reported later, if it is used.
        local = {name: found for name in waiting if (found := table.find.get(name))}
        for batch in table.batches(list(local.values())):
            rows += batch.cells.height
            for name in filter(local.__contains__, waiting):
                samples[name].append(batch.cells[local[name]].drop_nulls())
            if rows >= _SAMPLE_ROWS:
                verdicts.update({name: _judge(name, samples[name], options) for name in waiting})
                if not (waiting := [name for name in waiting if verdicts[name] is None]):
                    return verdicts
                samples = {name: [] for name in waiting}
    if not rows:
        raise InputError(f"{tables.files[0].name} has a header but no rows.")
    return verdicts | {name: _judge(name, samples[name], options) for name in waiting}


def _judge(name: str, parts: list[pl.Series], options: ReadOptions) -> Verdict | None:
    if not (parts := [part for part in parts if len(part)]):
        return None
    if len({part.dtype for part in parts}) > 1:
        is_category = parts[0].dtype in (pl.Categorical, pl.Enum)
        parts = [
            part.cast(pl.String).cast(pl.Categorical if is_category else pl.String)
            for part in parts
        ]
    cells = pl.concat(parts)
    # The first values can all be NA.
    return judge(name, cells.head(_SAMPLE_ROWS), options.na) or judge(name, cells, options.na)


def _require_numbers(name: str, verdict: Verdict | None, role: str) -> None:
    if verdict is None:
        raise InputError(f"Column {quoted(name)} has no values, so it cannot be the {role}.")
    if verdict.kind != "number":
        held = "dates" if verdict.kind == "date" else "text"
        raise InputError(
            f"Column {quoted(name)} holds {held}, but the {role} must be a number. "
            "Choose another column, or write yes and no as 1 and 0."
        )


def _check_features(features: list[Column], set_aside: dict[str, str], table: Table) -> None:
    if not features:
        reasons = [f"{name} ({why})" for name, why in set_aside.items()]
        hint = (
            f" Set aside: {listed(reasons)}. Use one anyway with {option('features')}."
            if reasons
            else ""
        )
        raise InputError(f"{table.name} has no column to predict the target from.{hint}")
    for column in features:
        name = quoted(column.name)
        if column.log and column.kind != "number":
            raise InputError(f"{option('log')} needs numbers, but {name} is a {column.kind}.")
        if column.degree != 1 and column.kind == "category":
            raise InputError(f"{option('poly')} needs numbers or dates, but {name} is a category.")
        if not 1 <= column.degree <= limits.POWER:
            raise InputError(
                f"{option('poly')} takes a degree from 1 to {limits.POWER} for {name}."
            )


def _with_habits(schema: Schema, table: Table, options: ReadOptions) -> Schema:
    """Record each column's notation and unit, and a typical value."""
    parser = Parser(table, schema.columns, options)
    batch = next(table.batches(list(parser.columns)), None)
    if batch is None:
        return schema
    head = replace(batch, cells=batch.cells.head(200), lines=batch.lines[:200])
    rows = parser.parse(head).rows

    def observed(column: Column) -> Column:
        if column.kind == "category":
            if not rows.labels[column.name].yes_no():
                return column
            return replace(
                column, yes_no=Labels.parse(batch.cells[column.name], options.na).yes_no()
            )
        values = np.sort(rows.numbers[column.name])  # NaN sorts last
        count = np.count_nonzero(~np.isnan(values))
        typical = float(values[count // 2]) if count else 0.0
        cells = head.cells[column.name]
        return replace(
            column,
            placeholder=typical,
            notation=parser.notations[column.name],
            float32=cells.dtype == pl.Float32,
            unit=unit_of(cells) if cells.dtype == pl.String else "",
        )

    return replace(
        schema,
        target=observed(schema.target),
        features=tuple(map(observed, schema.features)),
        weight=schema.weight and observed(schema.weight),
    )
