"""Refusing rows that a model has already learned."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NoReturn, Protocol

from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.errors import InputError
from leastwise.fitting.tables.repeats.fingerprint import (
    Fingerprint,
    LearnedTable,
    fingerprints_of,
    learned_from,
)
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.sources.tables.tables import Tables
from leastwise.wording import counted, listed, option


class Learner(Protocol):
    """A model that recognises the rows that it has learned."""

    @property
    def design(self) -> Design: ...

    @property
    def learned(self) -> Sequence[LearnedTable]: ...

    @property
    def sketch(self) -> Sketch: ...


def repeated_tables(learned: Sequence[LearnedTable]) -> list[str]:
    """A warning, if one fit was given the same rows twice."""
    digests = [table.digest for table in learned]
    copies = [table.name for i, table in enumerate(learned) if table.digest in digests[:i]]
    return [f"The rows of {listed(copies)} are repeats, and count twice."] if copies else []


def refuse_repeats(
    old: Learner, tables: Tables, prints: Mapping[int, Fingerprint], census: Census
) -> None:
    """Exact sums find a table that was learned whole, and the sketch any other large overlap."""
    learned, new, sketch = old.learned, learned_from(tables, prints), old.sketch
    first_rows = [fingerprint.starts[1] for fingerprint in prints.values()]
    # Where the old rows would start is only known once the file has been counted.
    extra = {a.rows - b.rows for a in new for b in learned if a.rows > b.rows}
    may_end_alike = extra and _spans(census, old.design.census)
    if may_end_alike or len(set(first_rows)) < len(first_rows):  # or one new file starts another
        lengths = [*extra, *(file.rows for file in (*learned, *new))]
        source = tables.read("Comparing the files", old.design.schema)
        prints = source.reduce(partial(fingerprints_of, old.design.schema, lengths))
    for own, (position, fingerprint) in zip(new, sorted(prints.items()), strict=True):
        name = tables.pieces[position].name
        for file in (*learned, *new):
            if file is own or not (file.begins(fingerprint) or file.ends(fingerprint)):
                continue
            origin = "which is given too" if file not in learned else "which was already learned"
            if file.rows == fingerprint.rows and file.name == name and file in learned:
                problem = f"The rows of {name} were already learned."
            elif file.rows == fingerprint.rows:
                problem = f"{name} has the same rows as {file.name}, {origin}."
            else:
                verb = "begins" if file.begins(fingerprint) else "ends"
                problem = (
                    f"{name} {verb} with the {counted(file.rows, 'row')} of {file.name}, {origin}. "
                    "Give only the new rows, or fit again on the longer file."
                )
            _refuse(problem)
        if shared := sketch.overlap(fingerprint.sketch):
            _refuse(
                f"About {counted(shared, 'row')} of {name} are already in the model. "
                "Give only the new rows."
            )
        sketch += fingerprint.sketch


def _refuse(problem: str) -> NoReturn:
    raise InputError(
        f"{problem} No row may count twice, so the model is unchanged. "
        f"If these are new observations, use {option('allow_repeats', True)}."
    )


def _spans(new: Census, old: Census) -> bool:
    """Whether the new rows reach every extreme of the old, as they must if they include them."""
    return all(
        name in new.numbers
        and new.numbers[name].low <= spread.low
        and new.numbers[name].high >= spread.high
        for name, spread in old.numbers.items()
    )
