"""Write LLVM IR for vector registers, and teach Numba to call it."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

_features = numba.config.CPU_FEATURES
if _features is None:
    _features = binding.get_host_cpu_features().flatten()
LANES = 8 if "+avx512f" in _features else 4
HAS_AVX2 = "+avx2" in _features
"""Without it, as on ARM, a "register" is two real ones, and no load can be masked."""
DOUBLE, INT32 = ir.DoubleType(), ir.IntType(32)
REGISTER = ir.VectorType(DOUBLE, LANES)


class Registers(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Registers({count})")


@register_model(Registers)
class _RegistersModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Registers) -> None:
        super().__init__(manager, kind, ir.ArrayType(REGISTER, kind.count))


def instruction(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that kernels can call from `emit(builder, *values)`, which writes LLVM IR.

    Registers reach `emit` as lists, and go back as lists. `returns` is a Numba type, or None for
    the widest of the arguments.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def name(*args: Any) -> Any:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        name.__name__ = name.__qualname__ = emit.__name__
        name.__doc__ = emit.__doc__
        teach(name, emit, returns, types.Any)
        return name

    return define


def teach(name: Any, emit: Callable[..., Any], returns: Any, takes: Any) -> None:
    def result_type(*kinds: Any) -> Any:
        if takes is Registers and not all(isinstance(kind, Registers) for kind in kinds):
            return None
        return returns or max(kinds, key=lambda kind: kind.count)

    # Numba reads the number of arguments from the signature.
    parameters = list(inspect.signature(emit).parameters.values())[1:]
    vars(result_type)["__signature__"] = inspect.Signature(parameters)
    type_callable(name)(lambda context: result_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            [builder.extract_value(value, i) for i in range(kind.count)]
            if isinstance(kind, Registers)
            else value
            for kind, value in zip(signature.args, args, strict=True)
        ]
        result = emit(builder, *values)
        if isinstance(result, list):
            return cgutils.pack_array(builder, result)
        return context.get_dummy_value() if result is None else result

    lower_builtin(name, *[takes] * len(parameters))(lower)


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def pointer(builder: Any, address: Any, to: Any, offset: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, address.type(offset)), to.as_pointer())


def procedure(emit: Callable[..., None]) -> Any:
    """An instruction on integers that is never inlined. Its loops then have every register, where
    inside a kernel LLVM would keep some for the caller and spill sums instead."""

    @functools.wraps(emit)
    def emit_call(builder: Any, *args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * len(args))
        function = ir.Function(builder.module, kind, builder.module.get_unique_name(emit.__name__))
        function.linkage = "internal"
        function.attributes.add("noinline")
        inner = ir.IRBuilder(function.append_basic_block())
        emit(inner, *function.args)
        inner.ret_void()
        builder.call(function, args)

    return instruction(types.none)(emit_call)


def cases(builder: Any, choice: Any, values: Iterable[int]) -> Iterator[int]:
    """Write a branch for each value that `choice` may have at run time."""
    done = builder.append_basic_block()
    switch = builder.switch(choice, done)
    for value in values:
        branch = builder.append_basic_block()
        switch.add_case(choice.type(value), branch)
        builder.position_at_end(branch)
        yield value
        builder.branch(done)
    builder.position_at_end(done)


@contextmanager
def loop(builder: Any, stop: Any, step: int) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, stop.type(0), stop, stop.type(step)) as (index, _):
        yield index


def load(builder: Any, address: Any, offset: int = 0, kind: Any = REGISTER) -> Any:
    return builder.load(pointer(builder, address, kind, offset), align=1)


def store(builder: Any, address: Any, offset: int, value: Any) -> None:
    builder.store(value, pointer(builder, address, value.type, offset), align=1)


def shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(lanes)), lanes))


def splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(REGISTER, ir.Undefined), value, INT32(0))
    return shuffle(builder, first, first, [0] * LANES)


def prefetch(builder: Any, address: Any, to_first_level: bool = False) -> None:
    at, locality = pointer(builder, address, ir.IntType(8)), INT32(3 if to_first_level else 2)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), at, INT32(0), locality, INT32(1))


def add_compensated(builder: Any, address: Any, high: int, low: int, more: Any) -> None:
    """Add to the total whose two parts lie at these offsets. Kahan's (1965) method errs by one
    rounding of `more`, however large the total grows."""
    before, more = load(builder, address, high), builder.fadd(more, load(builder, address, low))
    after = builder.fadd(before, more)
    store(builder, address, high, after)
    store(builder, address, low, builder.fsub(more, builder.fsub(after, before)))


def sum_lanes(builder: Any, registers: list[Any]) -> Any:
    """A register with the sum of each of these in a lane."""
    registers, step = registers + [REGISTER(None)] * (LANES - len(registers)), 1
    while step < LANES:
        pairs = zip(registers[::2], registers[1::2], strict=True)
        registers, step = [builder.fadd(*exchange(builder, *two, step)) for two in pairs], 2 * step
    return registers[0]


def exchange(builder: Any, a: Any, b: Any, step: int) -> tuple[Any, Any]:
    """One stage of a transposition: a's odd runs of `step` lanes change places with b's even."""
    upper = [LANES + j - step if j & step else j for j in range(LANES)]
    lower = [LANES + j if j & step else j + step for j in range(LANES)]
    return shuffle(builder, a, b, upper), shuffle(builder, a, b, lower)


class Accumulators:
    """Registers, zero at first, to which a loop adds products."""

    def __init__(self, builder: Any, count: int) -> None:
        self._builder = builder
        self._slots = [cgutils.alloca_once_value(builder, REGISTER(None)) for _ in range(count)]

    def add(self, k: int, a: Any, b: Any) -> None:
        builder, slot = self._builder, self._slots[k]
        total = call(builder, f"llvm.fma.v{LANES}f64", REGISTER, a, b, builder.load(slot))
        builder.store(total, slot)

    def values(self) -> list[Any]:
        return [self._builder.load(slot) for slot in self._slots]
