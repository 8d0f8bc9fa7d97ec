"""The fitting pass, begun again with a category absorbed if its levels crowd the summary."""

from leastwise.design.census import Census, TooManyLevels
from leastwise.design.schema import Schema
from leastwise.design.terms import summary_terms
from leastwise.fitting.tables.split import Split
from leastwise.fitting.tables.survey import Survey
from leastwise.fitting.tables.term_moments import Width
from leastwise.solvers import choose
from leastwise.solvers.method import Method
from leastwise.sources.source import Together
from leastwise.sources.tables.tables import Tables


def surveyed(
    tables: Tables, schema: Schema, width: Width, split: Split, may_absorb: bool
) -> tuple[Schema, Together]:
    """The schema that was used, and its `Survey`. A formula's terms stay as they are."""
    names = _absorbable(schema) if may_absorb and not schema.formula else []
    trial = Width(min(width.terms, choose.AUTO_EXACT_TERMS)) if names else width
    try:
        found = tables.read("Fitting", schema, any_size=True).reduce(Survey(schema, trial, split))
    except TooManyLevels as error:
        if error.name not in names:
            raise
        return surveyed(tables, schema.absorbing(error.name), width, split, True)
    census = sum((part.census for part in found[1].values()), Census()) if names else Census()
    if not census.rows or (terms := len(summary_terms(schema, census))) <= trial.terms:
        return schema, found
    largest = max(names, key=lambda name: len(census.spellings[name]))
    rest = terms - sum(len(census.spellings[name]) for name in names)
    if rest <= trial.terms and terms < census.rows:
        return surveyed(tables, schema.absorbing(largest), width, split, True)
    return (schema, found) if trial == width else surveyed(tables, schema, width, split, False)


def absorbing_hint(schema: Schema, census: Census, method: Method) -> list[str]:
    """For a formula whose levels were too many for a summary."""
    if not (schema.formula and method.solver == "sgd" and (names := _absorbable(schema))):
        return []
    largest = schema.feature[max(names, key=lambda name: len(census.spellings[name]))]
    if not largest.column or method.penalty:
        return []
    return [
        f"For an exact fit with errors, absorb {largest.column}: move it after a | in the formula."
    ]


def _absorbable(schema: Schema) -> list[str]:
    """The columns that are categories, and in no product."""
    multiplied = {
        name
        for powers, categories in schema.blocks
        if len(powers) + len(categories) > 1
        for name, _ in categories
    }
    return [v.name for v in schema.features if v.is_category and v.name not in multiplied]
