"""From each older version of the model file to the next."""

import math

from msgspec.structs import asdict

from leastwise.design.labels import family_of
from leastwise.design.names import unique_names
from leastwise.storage import version_1 as v1
from leastwise.storage import version_2 as v2


def from_version_1(old: v1.Contents) -> v2.Contents:
    """Version 1 had a variable for each column, no origins, and a summary of levels as merged."""
    schema, census = old.schema, old.census
    columns = [schema.target, *schema.features, *filter(None, [schema.weight])]
    names = {column.name: column.name for column in columns}
    logged = [column.name for column in columns if column.log]
    distinct = unique_names([*names, *(f"log({name})" for name in logged)])
    names |= zip(logged, distinct[len(names) :], strict=True)
    variables = [_variable(column, names[column.name]) for column in columns]
    # Any spelling stands for its level, so the summary's terms take the commonest.
    spelled = {
        name: {family_of(text): text for text in sorted(counts, key=counts.__getitem__)}
        for name, counts in census.spellings.items()
    }

    def renamed(term: v1.Term) -> v1.Term:
        return tuple((names[name], power) for name, power in term[0]), term[1]

    def as_spelled(term: v1.Term) -> v1.Term:
        return renamed(term)[0], tuple((name, spelled[name][level]) for name, level in term[1])

    def block(factors: tuple[str, ...]) -> v2.Block:
        used = [column for column in schema.features if column.name in factors]
        numbers = (column.name for column in used if column.kind != "category")
        powers = tuple((names[name], factors.count(name)) for name in numbers)
        return powers, tuple((column.name, True) for column in used if column.kind == "category")

    alone = [(c.name,) * (k + 1) for c in schema.features for k in range(min(c.degree, 11))]
    combinations = {}
    for position, seen in census.combinations.items():
        crossing = tuple(name for name, _ in block(schema.interactions[position])[1])
        combinations[crossing] = [
            tuple(spelled[n][level] for n, level in zip(crossing, levels, strict=True))
            for levels in sorted(seen)
        ]
    features = tuple(variables[1 : 1 + len(schema.features)])
    return v2.Contents(
        old.intercept,
        old.coefficients,
        {name: renamed(term) for name, term in old.terms.items()},
        v2.Fitted(old.intercept, old.coefficients, None),
        v2.Schema(
            tuple(map(_column, columns)), variables[0], features,
            tuple(dict.fromkeys(map(block, [*alone, *schema.interactions]))), True,
            variables[-1] if schema.weight else None, schema.missing, schema.na, None,
        ),
        v2.Method(**asdict(old.method)),
        v2.Results(**asdict(old.results)),
        old.learned,
        None,
        v2.Census(
            census.rows, {names[name]: spread for name, spread in census.numbers.items()},
            census.spellings, list(combinations.items()),
        ),
        old.summary and v1.Summary([*map(as_spelled, old.summary.terms)], old.summary.moments),
    )  # fmt: skip


def _column(old: v1.Column) -> v2.Column:
    typical = math.exp(old.placeholder) if old.log else old.placeholder
    spelling = False, old.yes_no, ()
    return v2.Column(
        old.name, old.kind, typical, old.notation, old.float32, unit=old.unit, spelling=spelling
    )


def _variable(old: v1.Column, name: str) -> v2.Variable:
    expression = v2.Expression("column", value=old.name)
    expression = v2.Expression("log", (expression,)) if old.log else expression
    return v2.Variable(name, expression, old.kind == "category", placeholder=old.placeholder)
