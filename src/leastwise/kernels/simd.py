"""Vector registers for Numba, whose own vectoriser cannot keep a block of sums in registers.

A value is one register of `LANES` float64 numbers, or a square block of `LANES` registers. The
operators `+ - *` work on both, and repeat a register down a block as NumPy would. Memory is
reached by byte address, so that one compiled kernel serves every array layout.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from leastwise.kernels.arrays import FLOAT32, FLOAT64, INT64

_features = numba.config.CPU_FEATURES
if _features is None:
    _features = binding.get_host_cpu_features().flatten()
LANES = 8 if "+avx512f" in _features else 4
REGISTER_BYTES = 8 * LANES

_DOUBLE, _INT32 = ir.DoubleType(), ir.IntType(32)
_REGISTER = ir.VectorType(_DOUBLE, LANES)
_STORED_AS = {FLOAT64: _DOUBLE, FLOAT32: ir.FloatType(), INT64: ir.IntType(64)}


class Registers(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Registers({count})")


@register_model(Registers)
class _RegistersModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Registers) -> None:
        super().__init__(manager, kind, ir.ArrayType(_REGISTER, kind.count))


_ONE, _BLOCK = Registers(1), Registers(LANES)


def _instruction(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that kernels can call from `emit(builder, *values)`, which writes LLVM IR.

    Registers reach `emit` as lists, and go back as lists. `returns` is a Numba type, or None for
    the widest of the arguments.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def name(*args: Any) -> Any:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        name.__name__ = name.__qualname__ = emit.__name__
        name.__doc__ = emit.__doc__
        _teach(name, emit, returns, types.Any)
        return name

    return define


def _teach(name: Any, emit: Callable[..., Any], returns: Any, takes: Any) -> None:
    arity = emit.__code__.co_argcount - 1

    def result_type(*kinds: Any) -> Any:
        if takes is Registers and not all(isinstance(kind, Registers) for kind in kinds):
            return None
        return returns or max(kinds, key=lambda kind: kind.count)

    # Numba reads the number of arguments from the signature.
    typers = {
        1: lambda a: result_type(a),
        2: lambda a, b: result_type(a, b),
        3: lambda a, b, c: result_type(a, b, c),
    }
    type_callable(name)(lambda context: typers[arity])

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

    lower_builtin(name, *[takes] * arity)(lower)


def _each(emit: Callable[..., Any], *operands: list[Any]) -> list[Any]:
    count = max(map(len, operands))
    return [emit(*(operand[i % len(operand)] for operand in operands)) for i in range(count)]


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _math(builder: Any, name: str, *operands: list[Any]) -> list[Any]:
    return _each(lambda *x: _call(builder, f"llvm.{name}.v{LANES}f64", _REGISTER, *x), *operands)


def _pointer(builder: Any, address: Any, to: Any, offset: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, address.type(offset)), to.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, LANES), lanes))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_REGISTER, ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _load_stored(
    builder: Any, address: Any, kind: Any, wanted: Any, read: Callable[[Any], Any]
) -> Any:
    """Load a number or a register, of a kind known only at run time, as float64."""
    result = cgutils.alloca_once(builder, wanted)
    done = builder.append_basic_block()
    switch = builder.switch(kind, done)
    for code, stored in _STORED_AS.items():
        branch = builder.append_basic_block()
        switch.add_case(kind.type(code), branch)
        builder.position_at_end(branch)
        to = ir.VectorType(stored, LANES) if wanted is _REGISTER else stored
        value = read(_pointer(builder, address, to))
        if code != FLOAT64:
            convert = builder.sitofp if code == INT64 else builder.fpext
            value = convert(value, wanted)
        builder.store(value, result)
        builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)


_teach(operator.add, lambda builder, a, b: _each(builder.fadd, a, b), None, Registers)
_teach(operator.sub, lambda builder, a, b: _each(builder.fsub, a, b), None, Registers)
_teach(operator.mul, lambda builder, a, b: _each(builder.fmul, a, b), None, Registers)


@_instruction(None)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return _math(builder, "fma", a, b, c)


@_instruction(None)
def sqrt(builder: Any, a: Any) -> Any:
    return _math(builder, "sqrt", a)


@_instruction(None)
def larger_magnitude(builder: Any, peak: Any, a: Any) -> Any:
    """max(peak, |a|)."""
    return _each(
        lambda x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y),
        peak,
        _math(builder, "fabs", a),
    )


@_instruction(None)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """min(a, b), or b where a is NaN."""
    return _each(lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@_instruction(None)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """max(a, b), or b where a is NaN."""
    return _each(lambda x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@_instruction(None)
def instead_of_nan(builder: Any, a: Any, b: Any) -> Any:
    """a, or b where a is NaN."""
    return _each(lambda x, y: builder.select(builder.fcmp_ordered("==", x, x), x, y), a, b)


@_instruction(None)
def unless_nan(builder: Any, probe: Any, a: Any) -> Any:
    """a, with zero in the lanes where the probe is NaN."""
    zero = ir.Constant(_REGISTER, [0.0] * LANES)
    return _each(lambda x, y: builder.select(builder.fcmp_ordered("==", x, x), y, zero), probe, a)


@_instruction(_ONE)
def splat(builder: Any, value: Any) -> Any:
    """A register with this float in every lane."""
    return [_splat(builder, value)]


@_instruction(_BLOCK)
def fill_block(builder: Any, value: Any) -> Any:
    return [_splat(builder, value)] * LANES


@_instruction(_BLOCK)
def spread(builder: Any, address: Any) -> Any:
    """A block whose row i repeats the i-th float at this address."""
    pointers = [_pointer(builder, address, _DOUBLE, 8 * i) for i in range(LANES)]
    return [_splat(builder, builder.load(pointer)) for pointer in pointers]


@_instruction(_ONE)
def load(builder: Any, address: Any) -> Any:
    return [builder.load(_pointer(builder, address, _REGISTER), align=1)]


@_instruction(_BLOCK)
def load_block(builder: Any, address: Any) -> Any:
    pointers = [_pointer(builder, address, _REGISTER, REGISTER_BYTES * i) for i in range(LANES)]
    return [builder.load(pointer, align=1) for pointer in pointers]


@_instruction(Registers(LANES // 2))
def load_half(builder: Any, address: Any) -> Any:
    """Half of a block."""
    offsets = range(0, REGISTER_BYTES * LANES // 2, REGISTER_BYTES)
    return [builder.load(_pointer(builder, address, _REGISTER, at), align=1) for at in offsets]


@_instruction(_ONE)
def load_as(builder: Any, address: Any, kind: Any) -> Any:
    """A register from numbers stored as FLOAT64, FLOAT32 or INT64."""
    return [_load_stored(builder, address, kind, _REGISTER, partial(builder.load, align=1))]


@_instruction(_ONE)
def load_first(builder: Any, address: Any, kind: Any, count: Any) -> Any:
    """As `load_as`, but reading only `count` numbers. The other lanes are zero."""
    lanes = ir.Constant(_REGISTER, list(map(float, range(LANES))))
    mask = builder.fcmp_ordered("<", lanes, _splat(builder, builder.sitofp(count, _DOUBLE)))

    def read(pointer: Any) -> Any:
        vector = pointer.type.pointee
        name = f"llvm.masked.load.v{LANES}{vector.element.intrinsic_name}.p0"
        return _call(builder, name, vector, pointer, _INT32(1), mask, ir.Constant(vector, None))

    return [_load_stored(builder, address, kind, _REGISTER, read)]


@_instruction(types.float64)
def load_number(builder: Any, address: Any, kind: Any) -> Any:
    return _load_stored(builder, address, kind, _DOUBLE, partial(builder.load, align=1))


@_instruction(types.int64)
def load_code(builder: Any, address: Any, size: Any) -> Any:
    """An integer of 1, 2, 4 or 8 bytes. All but the last are taken as unsigned."""
    wanted = ir.IntType(64)
    result, done = cgutils.alloca_once(builder, wanted), builder.append_basic_block()
    switch = builder.switch(size, done)
    for count in (1, 2, 4, 8):
        branch = builder.append_basic_block()
        switch.add_case(size.type(count), branch)
        builder.position_at_end(branch)
        value = builder.load(_pointer(builder, address, ir.IntType(8 * count)), align=1)
        builder.store(builder.zext(value, wanted), result)
        builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)


@_instruction(types.none)
def store(builder: Any, address: Any, value: Any) -> None:
    """Write a float, a register or a block."""
    for i, item in enumerate(value if isinstance(value, list) else [value]):
        builder.store(item, _pointer(builder, address, item.type, REGISTER_BYTES * i), align=1)


@_instruction(types.none)
def store_rows(builder: Any, address: Any, stride: Any, block: Any) -> None:
    """Write a block into a matrix whose rows are `stride` bytes apart."""
    for row in block:
        builder.store(row, _pointer(builder, address, _REGISTER), align=1)
        address = builder.add(address, stride)


@_instruction(_BLOCK)
def push_row(builder: Any, block: Any, register: Any) -> Any:
    """The block without its first row, and with this one at the end."""
    return block[1:] + register


@_instruction(_BLOCK)
def transpose(builder: Any, block: Any) -> Any:
    step = 1
    while step < LANES:
        upper = [LANES + j - step if j & step else j for j in range(LANES)]
        lower = [LANES + j if j & step else j + step for j in range(LANES)]
        block = [
            _shuffle(builder, block[i & ~step], block[i | step], lower if i & step else upper)
            for i in range(LANES)
        ]
        step *= 2
    return block


@_instruction(_ONE)
def sum_rows(builder: Any, block: Any) -> Any:
    while len(block) > 1:
        block = _each(builder.fadd, block[::2], block[1::2])
    return block


@_instruction(types.none)
def prefetch(builder: Any, address: Any) -> None:
    """Start bringing this address into the cache. Any address is safe."""
    pointer = _pointer(builder, address, ir.IntType(8))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(2), _INT32(1))


@intrinsic  # type: ignore[untyped-decorator]
def scalar_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.fma(*args)
