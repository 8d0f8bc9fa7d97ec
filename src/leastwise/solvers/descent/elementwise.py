"""What lets one source serve as a compiled loop, and as NumPy on all of the loop's elements."""

from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar

import numpy as np

from leastwise.kernels.jit import Kernel, compiled_as

P = ParamSpec("P")
R = TypeVar("R")

inlined_as = partial(compiled_as, jit_options={"forceinline": True, "error_model": "numpy"})


def descent_kernel(seconds: Callable[..., float]) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """An `optional_kernel` that is also a `reordering_kernel`."""
    return lambda function: Kernel(function, seconds, {"fastmath": {"reassoc", "contract"}})


@inlined_as(lambda a, b: lambda a, b: a * b)
def inner(a: Any, b: Any) -> Any:
    """What these elements add to an inner product."""
    return a.dot(b)


@inlined_as(lambda terms: lambda terms: terms)
def summed(terms: Any) -> Any:
    """What these elements add to a sum."""
    return terms.sum()


@inlined_as(lambda condition, a, b: lambda condition, a, b: a if condition else b)
def where(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return np.where(condition, a, b)
    return a if condition else b
