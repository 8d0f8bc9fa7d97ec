"""Which rows a model has a rule for."""

import numpy as np

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Mask, Rows
from leastwise.errors import quoted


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
    schema, reasons = design.schema, {}
    left_out, never = "and such rows were left out of training", "as it never was in training"
    for variable in schema.features:
        if (name := variable.name) in schema.clocks or name in schema.instruments:
            continue
        shown = quoted(
            variable.expression.columns[0] if len(variable.expression.columns) == 1 else name
        )
        if name in rows.labels:
            codes, meanings = design.encoder.levels(rows, [name])
            unseen = np.array([level not in design.levels[name] for (level,) in meanings], bool)
            if unseen.any():
                blank = np.array([not level for (level,) in meanings], bool)
                reasons[f"{quoted(name)} has a level not seen in training"] = (unseen & ~blank)[
                    codes
                ]
                reasons[f"{shown} is missing, {never if schema.blank_is_level else left_out}"] = (
                    unseen & blank
                )[codes]
        elif name in rows.numbers:
            spread, gaps = design.census.numbers[name], np.isnan(rows.numbers[name])
            if not spread.missing:
                reasons[
                    f"{shown} is missing, {never if schema.missing == 'fill' else left_out}"
                ] = gaps
            elif not spread.weight:
                reasons[f"{shown} has a value, as it never had in training"] = ~gaps
    for names, seen in design.combinations.items():
        if not schema.instruments.isdisjoint(names):
            continue
        codes, meanings = design.encoder.levels(rows, names)
        known = [design.levels[name] for name in names]
        unmet = [
            levels not in seen and all(map(dict.__contains__, known, levels)) for levels in meanings
        ]
        reasons[f"these levels of {' and '.join(names)} never met in training"] = np.array(
            unmet, bool
        )[codes]
    return {reason: mask for reason, mask in reasons.items() if mask.any()}
