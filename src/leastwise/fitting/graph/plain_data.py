"""Nodes as lists of numbers and text, which the report's `graph.js` evaluates.

Each entry is its kind and then its parts. An operand is the place of an earlier entry, or a
constant in a list of its own. A gap is None.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.fitting.graph.nodes import GAP, Apply, Cell, Input, Level, Lookup, Node, operands_of

Operand = int | list[float | None]


def plain(value: Cell) -> Cell | None:
    return value if isinstance(value, str) or math.isfinite(value) else None


class PlainGraph:
    """A row comes as a list of cells, in the order of `columns`. Where a column has `offered`
    cells, no table lists what others would need."""

    def __init__(self, columns: Sequence[str], offered: Mapping[str, Sequence[Cell]]) -> None:
        self._columns, self._offered = {name: i for i, name in enumerate(columns)}, offered
        self._places: dict[Node, int] = {}
        self._codes: dict[Level, list[int]] = {}  # that a row can have
        self.entries: list[list[Any]] = []

    def add(self, node: Node) -> Operand:
        if isinstance(node, float):
            # JSON has no infinity.
            return [None if math.isnan(node) else float(np.nan_to_num(node))]
        if node not in self._places:
            operands = [*map(self.add, operands_of(node))]
            self._places[node] = len(self.entries)
            self.entries.append(self._entry(node, operands))
        return self._places[node]

    def _entry(self, node: Input | Level | Lookup | Apply, operands: list[Operand]) -> list[Any]:
        if isinstance(node, Input):
            return ["input", [], self._columns[node.name]]
        if isinstance(node, Level):
            offered = (
                self._offered.get(node.source.name) if isinstance(node.source, Input) else None
            )
            cells = [*node.cells(), GAP] if offered is None else offered
            codes = [*map(node.code_of, cells)]
            self._codes[node] = [*codes, node.other]
            return ["level", operands, [*zip(map(plain, cells), codes, strict=True)], node.other]
        if isinstance(node, Lookup):
            pairs = zip(node.keys, node.codes.T, strict=True)
            is_met = np.logical_and.reduce([np.isin(own, self._codes[key]) for key, own in pairs])
            values = map(plain, node.values[is_met].tolist())
            table = [*zip(node.codes[is_met].tolist(), values, strict=True)]
            return ["lookup", operands, table, plain(node.default)]
        return [node.operation, operands, *filter(None, [node.zone])]
