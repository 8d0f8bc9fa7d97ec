"""A `Level` as tables, for an engine that can do little more to text than trim and lower it."""

import functools
import string
from typing import Literal, NamedTuple

from leastwise.fitting.graph.nodes import GAP, Cell, Input, Level

Form = Literal["exact", "spaced", "lowered"]
"""A cell as it is; with single spaces, between its words only; and that in lower case."""

_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Spellings(NamedTuple):
    """The first table that has a cell, in its form, gives the code. Else it is `Level.other`."""

    tables: dict[Form, dict[Cell, int]]
    gap: int


def is_text(level: Level) -> bool:
    return isinstance(level.source, Input) and level.source.type == "text"


def spellings_of(level: Level) -> Spellings:
    """Each cell goes in the loosest table that `code_of` bears out."""
    if not is_text(level):
        exact = {cell: level.code_of(cell) for cell in level.cells()}
        return Spellings({"exact": exact}, level.code_of(GAP))
    code_of = functools.lru_cache(64)(level.code_of)
    tables: dict[Form, dict[Cell, int]] = {"exact": {}, "spaced": {}, "lowered": {}}
    for text in map(str, [*level.cells(), ""]):
        code, spaced = code_of(text), " ".join(filter(None, text.split(" ")))
        if code_of(f"{text} ") != code or code_of(spaced) != code:
            tables["exact"][text] = code
        elif any(code_of(each) != code for each in (spaced.lower(), spaced.swapcase())):
            tables["spaced"][spaced] = code
        else:  # some engines lower only ASCII
            typed = (spaced, spaced.lower(), spaced.upper(), spaced.title(), spaced.capitalize())
            keys = (each.translate(_LOWER_ASCII) for each in typed)
            tables["lowered"] |= {key: code for key in keys if code_of(key) == code}
    return Spellings({form: table for form, table in tables.items() if table}, code_of(""))
