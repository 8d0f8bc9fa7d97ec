"""A schema, from the terms that are asked for and the kinds of their columns."""

from collections.abc import Mapping, Sequence
from itertools import chain

from leastwise.design import limits
from leastwise.design.formula.binding import Specification
from leastwise.design.names import title_of
from leastwise.design.schema import Column, Key, Kind, Schema
from leastwise.design.variables import Expression, Variable
from leastwise.errors import InputError, quoted
from leastwise.sources.cells.kinds import Verdict
from leastwise.sources.roles.choices import Choices
from leastwise.sources.roles.habits import with_habits
from leastwise.sources.roles.judging import judge_columns, require_values
from leastwise.sources.table import Table
from leastwise.sources.tables.tables import Tables
from leastwise.wording import option

_WEIGHTS, _ORDER = "(weights)", "(order)"


def assemble_schema(
    asked: Specification,
    kinds: Mapping[str, Kind],
    verdicts: Mapping[str, Verdict | None],
    weight: Sequence[str],
    absorbed: Sequence[Key],
    choices: Choices,
    table: Table,
    tables: Tables,
) -> Schema:
    weights = [Variable(_WEIGHTS, Expression("column", value=name)) for name in weight]
    order = [Variable(_ORDER, Expression("column", value=n)) for n in table.find(choices.orders)]
    variables = (asked.target, *asked.variables, *weights, *order)
    names = dict.fromkeys(name for v in variables for name in v.expression.columns)
    times = {str(v.column): _time_verdict(str(v.column), tables) for v in order}
    kinds, verdicts = {**kinds, **{n: v.kind for n, v in times.items()}}, {**verdicts, **times}
    columns = tuple(
        _column(name, kinds.get(name, "number"), verdicts.get(name), name in asked.pooled)
        for name in names
    )
    missing = choices.missing or ("fill" if choices.formula is None else "drop")
    if asked.first_stage and missing == "fill":
        raise InputError(
            f"A filled gap has no instrument, so leave out {option('missing', 'fill')}."
        )
    schema = Schema(
        columns, asked.target, asked.variables, asked.blocks, asked.intercept,
        next(iter(weights), None), missing, tables.options.na, choices.formula,
        clusters=cluster_columns(choices, table), order=next(iter(order), None),
        absorbed=_distinct(absorbed, asked.target), first_stage=asked.first_stage,
        by=tuple(table.find(choices.by)),
        read_defaults=tables.options.as_defaults([piece.size for piece in tables.pieces]),
    )  # fmt: skip
    return with_habits(schema.trimmed(), table, tables)


def cluster_columns(choices: Choices, table: Table) -> Key:
    return tuple(dict.fromkeys(chain(*map(table.find.key, choices.clusters))))


def _column(name: str, kind: Kind, verdict: Verdict | None, may_pool: bool) -> Column:
    measure = verdict.measure if verdict and kind != "category" else ""
    return Column(name, kind, measure=measure, may_pool=may_pool)


def keys_named(typed: Sequence[str], tables: Tables) -> list[Key]:
    """From "firm", or "firm:year"."""
    return [tables.open(0, []).find.key(title_of(text)) for text in typed]


def _distinct(absorbed: Sequence[Key], target: Variable) -> tuple[Key, ...]:
    if len(absorbed) > limits.EFFECTS:
        raise InputError(f"At most {limits.EFFECTS} effects can be absorbed.")
    if (target.subject,) in absorbed:
        raise InputError("The target cannot also be an absorbed effect.")
    by_columns = {frozenset(key): tuple(dict.fromkeys(key)) for key in reversed(absorbed)}
    return tuple(dict.fromkeys(by_columns[frozenset(key)] for key in absorbed))


def _time_verdict(name: str, tables: Tables) -> Verdict:
    verdict = require_values(name, judge_columns(tables, [name])[name], "the order")
    if verdict.kind == "category" and verdict.resembles == "date":  # as in a frame read from CSV
        return Verdict("date")
    if verdict.kind == "category":
        raise InputError(f"{option('order')} takes numbers or dates, but {quoted(name)} is text.")
    return verdict
