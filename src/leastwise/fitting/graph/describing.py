"""From a fitted model to the graph of its prediction."""

import datetime
from collections.abc import Iterable, Iterator

from leastwise.design.instants import time_zone
from leastwise.design.schema import Column
from leastwise.errors import quoted
from leastwise.fitting.graph.columns import Reader
from leastwise.fitting.graph.equations import linear_and_reasons
from leastwise.fitting.graph.graph import Graph
from leastwise.fitting.graph.groups import GroupLines
from leastwise.fitting.graph.nodes import apply
from leastwise.fitting.graph.terms import Terms
from leastwise.fitting.groups.answers import GroupEquations, require_known
from leastwise.fitting.tables.predicting.answers import Unknown, equation_for
from leastwise.fitting.tables.table_fit import TableFit
from leastwise.sources.cells.durations import SECONDS


def describe(
    model: TableFit | GroupEquations, unknown: Unknown, spells_levels: bool = False
) -> Graph:
    """If it `spells_levels`, categories and ids come as text, in a frame's own spelling."""
    if isinstance(model, GroupEquations):
        require_known(unknown)
        reader = Reader(model.design, [model.index], spells_levels)
        terms = Terms(model.design, reader)
        linear, reasons = GroupLines(model, terms, reader).linear_and_reasons()
    else:
        equation = equation_for(model, unknown)
        effects = equation.effects.levels if equation.effects else ()
        reader = Reader(model.design, [each.index for each in effects], spells_levels)
        terms = Terms((equation.strict or equation).design, reader, unknown == "average")
        linear, reasons = linear_and_reasons(equation, terms, reader)
    schema = model.design.schema
    columns = schema.columns_to_predict(terms.features)
    return Graph(
        {column.name: reader.input(column.name) for column in columns},
        apply("exp", linear) if schema.target.is_log else linear,
        tuple(reason for reason in (*terms.faults(), *reasons) if reason.condition != 0),
        unknown,
        tuple(reason for reason in terms.refusals() if reason.condition != 0),
        {v.name: terms.variables.number(v.name) for v in terms.features if not v.is_category},
        terms.variables.value_of,
        tuple(_notes(columns)),
    )


def _notes(columns: Iterable[Column]) -> Iterator[str]:
    for column in columns:
        name, unit = quoted(column.name), column.measure or column.unit
        if column.kind == "date" and column.measure:
            yield f"{name} must be a date: the first day of its month, not a code such as 202403."
        elif column.zone and time_zone(column.zone).utcoffset(None) != datetime.timedelta():
            yield f"{name} must hold instants. A time with no zone is in UTC, not in {column.zone}."
        elif column.kind == "number" and unit:
            words = {SECONDS: "of seconds"} if not column.measure else {}
            how = {"%": "in percent, so that 12% is 12", **words}.get(unit, f"in {unit}")
            yield f"{name} must be a plain number {how}. Text with a unit is not read."
