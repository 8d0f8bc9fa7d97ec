"""The estimators as steps of skl2onnx, which finds them by their hooks and needs no registering.

The arithmetic is in float64 whatever comes in, and the result is float32 unless float64 did.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leastwise.kernels.arrays import Floats

Step = tuple[str, Floats]
"""An ONNX operator, and its second operand."""


def shape_calculator(width: int) -> Callable[[Any], None]:
    def calculate(operator: Any) -> None:
        from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

        is_double = any(isinstance(each.type, DoubleTensorType) for each in operator.inputs)
        kind = DoubleTensorType if is_double else FloatTensorType
        operator.outputs[0].type = kind([operator.inputs[0].get_first_dimension(), width])

    return calculate


def converter(steps: Sequence[Step]) -> Callable[[Any, Any, Any], None]:
    def convert(scope: Any, operator: Any, container: Any) -> None:
        from skl2onnx.common.data_types import DoubleTensorType, guess_proto_type

        def node(kind: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
            output = output or scope.get_unique_variable_name(kind.lower())
            name, version = scope.get_unique_operator_name(kind), container.target_opset
            container.add_node(kind, inputs, [output], name=name, op_version=version, **attributes)
            return output

        double, result = guess_proto_type(DoubleTensorType()), operator.outputs[0]
        columns = [node("Cast", [each.full_name], to=double) for each in operator.inputs]
        value = node("Concat", columns, axis=1) if columns[1:] else columns[0]
        for kind, operand in steps:
            name, values = scope.get_unique_variable_name("operand"), np.atleast_1d(operand)
            container.add_initializer(name, double, values.shape, values.ravel().tolist())
            value = node(kind, [value, name])
        node("Cast", [value], result.full_name, to=guess_proto_type(result.type))

    return convert
