"""Giving each column its role, from the user's choices and the first rows of the tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from leastwise.design.formula.binding import bind
from leastwise.design.formula.describing import with_effects
from leastwise.design.formula.syntax import parse
from leastwise.design.names import title_of
from leastwise.design.schema import Kind, Schema
from leastwise.errors import InputError, quoted
from leastwise.sources.cells.kinds import MANY_LEVELS, MONTH_INDEX, RISING_ID, ROW_COUNTER, Verdict
from leastwise.sources.cells.rarity import RARE_LEVELS
from leastwise.sources.roles.assembling import assemble_schema, cluster_columns, keys_named
from leastwise.sources.roles.choices import Choices
from leastwise.sources.roles.judging import judge_columns, kinds_by_type, require_values
from leastwise.sources.roles.option_terms import interaction_named, specify, with_parts
from leastwise.sources.roles.rising import sorted_measurements
from leastwise.sources.table import Table
from leastwise.sources.tables.tables import Tables
from leastwise.wording import listed, option

_CLUSTER_ID = "an id that the errors are grouped by"
_IF_NO_OTHER = (ROW_COUNTER, RISING_ID, MONTH_INDEX, RARE_LEVELS)  # used when no other column is
_LOOK_ALIKES = {  # by a column's kind, and the one that it resembles
    ("category", "number"): "Taken as categories, since they are text",
    ("category", "date"): "Taken as categories, since they are text",
    ("number", "date"): "Taken as quantities, since they are numbers",
}


@dataclass(frozen=True)
class Roles:
    """The schema, and what the user should know of how it came about."""

    schema: Schema
    set_aside: dict[str, str]
    notes: list[str]
    named: tuple[str, ...] = ()  # the features that the user asked for by name
    absorbed_unasked: str | None = None  # a column that would otherwise be set aside


def assign_roles(tables: Tables, choices: Choices) -> Roles:
    """The first table's columns are the candidates; later ones must have those that are used."""
    if choices.formula is None:
        return _chosen(tables, choices)
    return _of_formula(tables, choices, choices.formula)


def _of_formula(tables: Tables, choices: Choices, text: str) -> Roles:
    formula = parse(text)
    if choices.absorb:
        formula = parse(text := with_effects(formula, keys_named(choices.absorb, tables)))
        choices = replace(choices, formula=text)
    table = tables.open(
        0,
        [
            *formula.names,
            *chain(*formula.effects),
            *choices.weights,
            *choices.orders,
            *choices.clusters,
            *(name for key in choices.clusters for name in key.split(":")),
            *choices.by,
        ],
    )
    named = [*filter(None, map(table.find.get, formula.names))]
    weight, categories = table.find(choices.weights), table.find(choices.categories)
    omitted = {
        *weight,
        *filter(None, map(table.find.get, formula.later_names)),
        *table.find([*choices.drop, *choices.by]),
    }
    dot = [name for name in table.names if name not in omitted] if formula.has_dot else []
    verdicts = kinds_by_type(table, [*named, *weight])
    if unjudged := [
        name for name in dict.fromkeys([*named, *weight, *dot]) if name not in verdicts
    ]:
        verdicts |= judge_columns(tables, unjudged)
    set_aside = _set_aside(dot, verdicts, table, ("no values", "not single values"))
    kinds: dict[str, Kind] = {
        name: verdict.kind if verdict else "number" for name, verdict in verdicts.items()
    }
    kinds |= dict.fromkeys(categories, "category")
    if named and (_has_codes(table, named[0]) or _has_unit(verdicts[named[0]])):
        kinds[named[0]] = "number"
    asked = bind(
        formula,
        table.find,
        kinds,
        [name for name in dot if verdicts[name] and name not in set_aside],
        [name for name in named if _is_flag(table, name) or ((v := verdicts[name]) and v.is_flag)],
    )
    uses = [(name, v) for v in (asked.target, *asked.variables) for name in v.expression.columns]
    for name, _ in uses:
        require_values(name, verdicts[name], "used")
    # Codes that are only ever levels are read as text, which tells 007 from 7.
    computed = {name for name, v in uses if not (v.column and v.is_category)}
    kinds |= {name: "category" for name, _ in uses if name not in computed}
    kinds |= dict.fromkeys(weight, "number")
    notes = [
        f"The dot includes {name}, which looks like {verdict.unusable}. '- {name}' leaves it out."
        for name in dict.fromkeys(name for name, _ in uses)
        if name not in named and (verdict := verdicts[name]) and verdict.unusable
    ]
    for name in weight:
        _require_numbers(name, verdicts[name], table, "weight")
    notes += _remarks(verdicts, [name for name, _ in uses if kinds[name] == "category"], categories)
    absorbed = [tuple(table.find(names)) for names in formula.effects]
    schema = assemble_schema(asked, kinds, verdicts, weight, absorbed, choices, table, tables)
    return Roles(schema.with_clocks() if choices.split_by_date else schema, set_aside, notes)


def _chosen(tables: Tables, choices: Choices) -> Roles:
    assert choices.target is not None
    table = tables.open(0, [*map(title_of, [choices.target, *choices.features])])
    find = table.find
    [target], weight = find([choices.target]), find(choices.weights)
    categories, logs, dropped = find(choices.categories), find(choices.log), find(choices.drop)
    degrees = dict(zip(find(list(choices.poly)), choices.poly.values(), strict=True))
    interactions = with_parts([interaction_named(names, table) for names in choices.interact])
    asked = [*find(choices.features), *categories, *degrees, *(n for i in interactions for n in i)]
    asked += [name for name in logs if name != target]
    for name in [*asked, *weight]:
        if name == target or name in dropped or (name in weight and name in asked):
            role = (
                "the target" if name == target else "dropped" if name in dropped else "the weight"
            )
            raise InputError(f"{quoted(name)} is {role}, so it cannot have another role too.")

    absorbed = keys_named(choices.absorb, tables)
    taken, wanted = {target, *weight, *dropped, *find(choices.by)}, set(asked)
    taken |= {name for name in chain(*absorbed) if name not in wanted}
    candidates = dict.fromkeys(asked if choices.features else table.names)
    names = [name for name in candidates if name not in taken]
    verdicts = judge_columns(tables, [target, *weight, *names])
    for name in [target, *weight]:
        _require_numbers(name, verdicts[name], table, "target" if name == target else "weight")
    for name in asked:
        require_values(name, verdicts[name], "a feature")
    for name in sorted_measurements(table, target, names, verdicts):
        verdicts[name] = Verdict("number")
    set_aside = _set_aside([name for name in names if name not in wanted], verdicts, table)
    for name in cluster_columns(choices, table):
        if name in names and name not in wanted and (v := verdicts[name]) and v.kind != "category":
            set_aside[name] = _CLUSTER_ID
    taken_out: list[str] = []
    if choices.may_absorb and not absorbed:  # one, since more would hold the rows in memory
        taken_out = [name for name, why in set_aside.items() if why == MANY_LEVELS][:1]
        absorbed += [(name,) for name in taken_out]
        set_aside = {name: why for name, why in set_aside.items() if name not in taken_out}
        names = [name for name in names if name not in taken_out]
    if not absorbed and all(name in set_aside or not verdicts[name] for name in names):
        # x = 1, 2, 3 beside y is the feature, not a counter.
        set_aside = {name: why for name, why in set_aside.items() if why not in _IF_NO_OTHER}
    kinds: dict[str, Kind] = {
        name: "category" if name in categories else verdict.kind
        for name in names
        if name not in set_aside and (verdict := verdicts[name])
    }
    if not (kinds or absorbed):
        reasons = [f"{name} ({why})" for name, why in set_aside.items()]
        hint = (
            f" Set aside: {listed(reasons)}. Use one anyway with {option('features')}."
            if reasons
            else ""
        )
        raise InputError(f"{table.name} has no column to predict the target from.{hint}")

    as_numbers = names if choices.auto else [*logs, *degrees]  # a search tries codes as levels
    notes = _notes_on_kinds(names, kinds, verdicts, categories, as_numbers)
    specification = specify(target, kinds, logs, degrees, interactions)
    if not choices.auto:  # a search weighs each level itself
        pooled = frozenset(name for name, kind in kinds.items() if kind == "category") - wanted
        specification = specification._replace(pooled=pooled)
    schema = assemble_schema(
        specification, kinds, verdicts, weight, absorbed, choices, table, tables
    )
    return Roles(schema, set_aside, notes, tuple(dict.fromkeys(asked)), *taken_out)


def _notes_on_kinds(
    names: Sequence[str], kinds: Mapping[str, Kind], verdicts: Mapping[str, Verdict | None],
    categories: Sequence[str], as_numbers: Sequence[str],
) -> list[str]:  # fmt: skip
    """Of columns that could be of another kind, apart from those that the user has settled."""
    notes = []
    numbers = [n for n, kind in kinds.items() if kind == "number" and n not in as_numbers]
    codes = [name for name in numbers if (v := verdicts[name]) and v.may_be_codes]
    if codes:
        notes.append(
            f"Read as quantities, though they may be codes: {listed(codes, 6)}. "
            f"If one is, use {option('categories')}."
        )
    notes += _remarks(verdicts, [n for n in names if kinds.get(n) != "number"], categories)
    for (held, kind), note in _LOOK_ALIKES.items():
        alike = [n for n in kinds if (v := verdicts[n]) and (v.kind, v.resembles) == (held, kind)]
        if alike := [name for name in alike if name not in categories]:
            notes.append(f"{note}: {listed(alike, 6)}. Convert them to use them as {kind}s.")
    return notes


def _remarks(
    verdicts: Mapping[str, Verdict | None], names: Sequence[str], categories: Sequence[str]
) -> list[str]:
    """Why these columns are not used as numbers, unless the user asked for their levels."""
    unasked = (name for name in dict.fromkeys(names) if name not in categories)
    return [f"{name} {v.remark}" for name in unasked if (v := verdicts[name]) and v.remark]


def _has_unit(verdict: Verdict | None) -> bool:
    """Whether it can be read as numbers, even if it would rather be levels."""
    return bool(verdict and verdict.measure and verdict.kind != "date")


def _set_aside(
    names: Sequence[str],
    verdicts: Mapping[str, Verdict | None],
    table: Table,
    only: Sequence[str] = (),
) -> dict[str, str]:
    """Why each column is not used. One with neither a title nor values is not worth a word."""
    untitled = {
        name for name, title in zip(table.names, table.titles, strict=True) if not title.strip()
    }
    if table.headings:
        verdicts = {**verdicts, table.headings: Verdict("category", "the file's headings")}
    return {
        name: reason
        for name in names
        if (reason := verdict.unusable if (verdict := verdicts[name]) else "no values")
        and (verdict or name not in untitled)
        and (reason in only or not only)
    }


def _is_flag(table: Table, name: str) -> bool:
    return table.type_of(name) == pl.Boolean


def _has_codes(table: Table, name: str) -> bool:
    """Whether a category is stored as numbers, which a target then takes."""
    return _is_flag(table, name) or name in table.codes


def _require_numbers(name: str, verdict: Verdict | None, table: Table, role: str) -> None:
    kind = require_values(name, verdict, f"the {role}").kind
    if kind != "number" and not (_has_codes(table, name) or _has_unit(verdict)):
        remedy = "convert it" if table.is_believed else "write yes and no as 1 and 0"
        raise InputError(
            f"Column {quoted(name)} holds {'dates' if kind == 'date' else 'text'}, but the {role} "
            f"must be a number. Choose another column, or {remedy}."
        )
