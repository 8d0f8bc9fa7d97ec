"""Adding operators and constants to an ONNX graph."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from leastwise.kernels.arrays import Array

Operand = str | int | float | Array
"""The name of a tensor, or else a constant."""


class Builder:
    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken, self._scalars, self._count = set(taken), dict[str, str](), 0

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.several(operator, 1, *operands, **attributes)[0]

    def several(
        self, operator: str, outputs: int, *operands: Operand, **attributes: Any
    ) -> list[str]:
        inputs = [*map(self.named, operands)]
        names = [self._new_name(operator) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, np.ndarray):
            if (key := repr(operand)) not in self._scalars:
                self._scalars[key] = self.named(np.array(operand))
            return self._scalars[key]
        self.constants.append(numpy_helper.from_array(operand, self._new_name("constant")))
        return self.constants[-1].name

    def mapped(self, keys: str, table: Mapping[Any, float], default: float) -> str:
        """Values have the type of the `default`."""
        kind = object if isinstance(next(iter(table)), str) else None
        return self(
            "LabelEncoder", keys, domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(np.array([*table], kind)),
            values_tensor=numpy_helper.from_array(np.array([*table.values()], type(default))),
            default_tensor=numpy_helper.from_array(np.array([default])),
        )  # fmt: skip

    def _new_name(self, stem: str) -> str:
        self._count += 1
        name = f"{stem}_{self._count}"
        return self._new_name(stem) if name in self._taken else name


def texts(*values: str) -> Array:
    return np.array(values, object)
