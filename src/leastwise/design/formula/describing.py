"""The formula of a model that leastwise chose."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from leastwise.design.design import Design
from leastwise.design.formula.syntax import Formula
from leastwise.design.formula.writing import write, write_factor
from leastwise.design.levels import first_level
from leastwise.design.schema import Key
from leastwise.design.variables import Expression


def formula_of(design: Design) -> str:
    """With the model's other options, it fits the same terms and base levels again."""
    schema = design.schema
    if schema.formula:
        return schema.formula
    written = {name: written_category(design, name) for name in design.levels}
    products = dict.fromkeys(
        ":".join(
            [write_factor(schema.feature[name], power) for name, power in term.powers]
            + [written[name] for name, _ in term.levels]
        )
        for term in design.terms
        if all(power for _, power in term.powers)
    )
    effects = f" | {_written_effects(schema.absorbed)}" if schema.absorbed else ""
    return f"{write(schema.target.expression)} ~ {' + '.join(products) or 1}{effects}"


def with_effects(formula: Formula, effects: Sequence[Key]) -> str:
    """The formula's text, with these effects to absorb as well."""
    terms_end, effects_end = formula.ends
    before = formula.text[: effects_end if formula.effects else terms_end].rstrip()
    added = f"{'+' if formula.effects else '|'} {_written_effects(effects)}"
    return f"{before} {added} {formula.text[effects_end:]}".rstrip()


def _written_effects(effects: Sequence[Key]) -> str:
    return " + ".join(
        ":".join(write(Expression("column", value=n)) for n in key) for key in effects
    )


def written_category(design: Design, name: str) -> str:
    """A factor that is again this category, with its base level."""
    variable, levels, base = design.schema.feature[name], design.levels[name], design.base[name]
    pools = design.schema.spelling_of(name).common is not None
    if base != first_level(levels):
        return write_factor(replace(variable, base=levels[base].shown), pools=pools)
    if pools or may_be_numbers(levels):
        return write_factor(variable, pools=pools)
    return write(variable.expression)


def may_be_numbers(levels: Iterable[str]) -> bool:
    """Whether a formula needs C() to be sure that these are read as levels."""
    return any(level[:1] in tuple("0123456789+-.") for level in levels)
