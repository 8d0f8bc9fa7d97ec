"""Which rows a model has a rule for."""

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.design.schema import Schema
from leastwise.design.variables import Variable
from leastwise.errors import quoted

TOO_LARGE = "the prediction is too large for a 64-bit number"


def covers(design: Design, other: Census) -> bool:
    """Whether there is a rule for every one of the rows that ``other`` counted."""
    for name, seen in other.spellings.items():
        if not set(map(design.spellings[name].level, seen)) <= design.levels[name].keys():
            return False
    for name, theirs in other.numbers.items():
        ours = design.census.numbers[name]
        if (theirs.missing and not ours.missing) or (theirs.weight and not ours.weight):
            return False
    return all(
        seen <= design.census.combinations[names] for names, seen in other.combinations.items()
    )


def without_rule(design: Design, rows: Rows) -> dict[str, Mask]:
    """The rows that the model cannot answer, by reason. They need not have a constant."""
    schema, reasons = design.schema, dict[str, Mask]()

    def add(reason: str, mask: Mask) -> None:
        """Variables of one column share their reasons."""
        reasons[reason] = reasons[reason] | mask if reason in reasons else mask

    for variable in schema.features:
        if (name := variable.name) in schema.clocks or name in schema.instruments:
            continue
        if name in rows.labels:
            codes, meanings = design.encoder.levels(rows, [name])
            unseen = np.array([level not in design.levels[name] for (level,) in meanings], bool)
            if unseen.any():
                blank = np.array([not level for (level,) in meanings], bool)
                reasons[new_level_reason(name)] = (unseen & ~blank)[codes]
                add(gap_reason(schema, variable), (unseen & blank)[codes])
        elif name in rows.numbers:
            spread, gaps = design.census.numbers[name], np.isnan(rows.numbers[name])
            if not spread.missing:
                add(gap_reason(schema, variable), gaps)
            elif not spread.weight:
                add(value_reason(variable), ~gaps)
    for names, seen in design.combinations.items():
        if not schema.instruments.isdisjoint(names):
            continue
        codes, meanings = design.encoder.levels(rows, names)
        known = [design.levels[name] for name in names]
        unmet = [
            levels not in seen and all(map(dict.__contains__, known, levels)) for levels in meanings
        ]
        reasons[unmet_reason(names)] = np.array(unmet, bool)[codes]
    return {reason: mask for reason, mask in reasons.items() if mask.any()}


def new_level_reason(name: str) -> str:
    return f"{quoted(name)} has a level not seen in training"


def gap_reason(schema: Schema, variable: Variable) -> str:
    is_learned = schema.blank_is_level if variable.is_category else schema.missing == "fill"
    why = "as it never was in training" if is_learned else "and such rows were left out of training"
    return f"{_shown(variable)} is missing, {why}"


def value_reason(variable: Variable) -> str:
    return f"{_shown(variable)} has a value, as it never had in training"


def unmet_reason(names: tuple[str, ...]) -> str:
    return f"these levels of {' and '.join(names)} never met in training"


def undefined_reason(variable: Variable) -> str:
    if variable.subject != variable.name:
        return f"{quoted(variable.subject)} is not a number above 0"
    if variable.column:
        return f"{quoted(variable.name)} is infinite or too large"
    return f"{variable.name} has no finite value"


def _shown(variable: Variable) -> str:
    columns = variable.expression.columns
    return quoted(columns[0] if len(columns) == 1 else variable.name)
