"""Finding levels and their values in ONNX."""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.errors import InputError
from leastwise.fitting.graph.nodes import GAP, Level, Lookup
from leastwise.storage.export.onnx_graph import Builder, texts
from leastwise.storage.export.refusals import columns_in
from leastwise.storage.export.spellings import is_text, spellings_of

_ABSENT = -2


def level_codes(add: Builder, level: Level, source: str) -> str:
    tables, gap = spellings_of(level)
    if not is_text(level):
        return add.mapped(source, tables["exact"] | {GAP: gap}, level.other)
    codes = None
    for form, table in reversed(tables.items()):
        cells = source
        if form != "exact":
            words = max(str(cell).count(" ") for cell in table) + 1
            cells = spaced(add, source, words, form == "lowered")
            table = {str(c) + " " * (words - str(c).count(" ")): code for c, code in table.items()}
        found = add.mapped(cells, table, level.other if codes is None else _ABSENT)
        codes = add("Where", add("Equal", found, _ABSENT), codes, found) if codes else found
    assert codes
    return codes


def spaced(add: Builder, text: str, words: int, lowers: bool = False) -> str:
    """So many words, of which some may be empty, and then the rest, with one space between each.

    An extra row gives the split its full width, and the normaliser something to work on.
    """
    text = add("Concat", text, texts("x " * words + "x"), axis=0)
    if lowers:  # any other locale may be missing where it runs
        text = add("StringNormalizer", text, case_change_action="LOWER", locale="C")
    split, _ = add.several("StringSplit", 2, text, maxsplit=words)
    joined, space = add("Gather", split, 0, axis=1), add.named(texts(" "))
    for word in range(1, words + 1):
        joined = add(
            "StringConcat", add("StringConcat", joined, space), add("Gather", split, word, axis=1)
        )
    return add("Slice", joined, np.array([0]), np.array([-1]))


def looked_up(add: Builder, table: Lookup, keys: Sequence[str]) -> str:
    sizes = [key.count + 1 for key in table.keys]  # with an unknown level, at -1
    if len(keys) == 1:
        values = np.full(sizes[0], table.default)
        values[table.codes[:, 0]] = table.values
        return add("Gather", values, keys[0])
    if math.prod(sizes) >= 2**63:
        raise InputError(f"ONNX cannot number all the combinations of {columns_in([table])}.")
    combined, listed = keys[0], table.codes[:, 0].astype(np.int64)
    for key, size, codes in zip(keys[1:], sizes[1:], table.codes.T[1:], strict=True):
        combined, listed = add("Add", add("Mul", combined, size), key), listed * size + codes
    entries = dict(zip(listed.tolist(), table.values.tolist(), strict=True))
    return add.mapped(combined, entries, float(table.default))
