"""What lets one source serve as a compiled loop, and as NumPy on all of the loop's elements."""

from functools import partial
from typing import Any

import numpy as np

from leastwise.kernels.jit import compiled_as

inlined_as = partial(compiled_as, jit_options={"forceinline": True, "error_model": "numpy"})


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
