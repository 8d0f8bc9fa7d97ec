"""The values of parameters, and arrays of any shape, in a model file."""

import math
import numbers
from collections.abc import Callable, Mapping, Set
from typing import Any, TypeVar

import numpy as np

from leastwise.storage.arrays import packed, unpacked
from leastwise.storage.estimators import version_3 as stored

T = TypeVar("T")

_DTYPES: dict[str, Any] = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
_TWISTER_WORDS = 624


class UnstorableError(TypeError):
    """A value that only code could make again."""


def refuse(value: object) -> stored.Value:
    raise UnstorableError(type(value).__name__)


def required(part: T | None, name: str) -> T:
    if part is None:
        raise ValueError(f"its {name} is missing")
    return part


def stored_value(value: Any, other: Callable[[Any], stored.Value] = refuse) -> stored.Value:
    """`other` is given whatever is not plain data."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if value is None or isinstance(value, str):
        return value if value is None else str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        number: Any = float(value)
        return number if math.isfinite(number) else stored.NotFinite(repr(number))  # type: ignore[arg-type]
    if isinstance(value, list | tuple | range | Set):
        items = [stored_value(item, other) for item in value]
        return stored.TupleValue(items) if isinstance(value, tuple) else stored.ListValue(items)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return stored.DictValue({str(k): stored_value(v, other) for k, v in value.items()})
    if isinstance(value, np.random.RandomState):
        state: Any = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            key, position = packed(state["state"]["key"], "<u4"), state["state"]["pos"]
            return stored.Twister(key, position, state["gauss"] if state["has_gauss"] else None)
    if hasattr(value, "__array__"):
        if (array := np.asarray(value)).dtype.kind in _DTYPES:
            return stored_array(array)
        if array.dtype.kind in "OU" and array.ndim:
            return stored_value(array.tolist(), other)
    return other(value)


def live_value(value: stored.Value, splitter: Callable[[str, dict[str, Any]], Any]) -> Any:
    """`splitter` makes one from its name and its parameters."""
    match value:
        case stored.NotFinite(text):
            return float(text)
        case stored.ListValue(items):
            return [live_value(item, splitter) for item in items]
        case stored.TupleValue(items):
            return tuple(live_value(item, splitter) for item in items)
        case stored.DictValue(named):
            return {name: live_value(item, splitter) for name, item in named.items()}
        case stored.ArrayValue():
            return live_array(value)
        case stored.Twister(key, position, spare):
            state, words = np.random.RandomState(0), unpacked(key, _TWISTER_WORDS, dtype="<u4")
            if not words[1:].any():
                raise ValueError("its random state would give only zeros")
            state.set_state(("MT19937", words, position, spare is not None, spare or 0.0))
            return state
        case stored.Splitter(name, parameters):
            return splitter(name, live_value(stored.DictValue(parameters), splitter))
    return value


def stored_array(values: Any) -> stored.ArrayValue:
    dtype = _DTYPES[(array := np.asarray(values)).dtype.kind]
    return stored.ArrayValue(dtype, array.shape, packed(array, dtype))


def live_array(array: stored.ArrayValue) -> Any:
    """It may hold NaN. With no axes it is a NumPy number."""
    return np.frombuffer(array.values, array.dtype).reshape(array.shape).astype(array.dtype[1:])[()]
